// Replaces the arrays of a module or an optimiser by those of a file: all of them or none, and in the memory that the
// old ones have.
//
// All that can fail is tried first. An array that can take over an old one's memory is read through and checked, and
// any other is loaded beside the old ones. Only then are the old ones let go, and the first kind read again.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "../../compiler/base/convert.hpp"
#include "../io/safetensors_reader.hpp"
#include "module.hpp"
#include "state_fit.hpp"

namespace kiln::detail {

/// A state that does not fit throws FileError.
class StateFile {
 public:
  /// A file, the index of a model in shards, or its folder.
  explicit StateFile(const std::filesystem::path& path) : path_(path), reader_(path) {}

  const SafetensorsReader& contents() const { return reader_; }

  /// The keys that begin with `prefix` must be those of `expected`, with its shapes.
  KILN_INLINE void require(std::string_view what, const std::string& prefix, const nn::StateDict& expected) const;

  /// An array of the file, on the host.
  template <Number T>
  std::vector<T> numbers(const std::string& key) {
    const StoredArray& stored = reader_.entries().at(key);
    std::vector<T> all;
    reader_.read_pieces(key, [&](std::span<const std::byte> piece) {
      const size_t done = all.size(), count = piece.size() / size_of(stored.dtype);
      all.resize(done + count);
      convert(stored.dtype, piece.data(), dtype_of<T>, all.data() + done, count);
    });
    return all;
  }

  /// Has commit() put the array `key` in `field`, in the dtype that is there.
  void plan(const std::string& key, Array& field) { planned_[&field] = key; }

  /// Requires and plans a module's whole state.
  void plan(const std::string& prefix, nn::Module& module) { plan(module, {.prefix = prefix}); }
  KILN_INLINE nn::LoadResult plan(nn::Module& module, const nn::LoadOptions& options);

  /// Changes nothing unless it succeeds, and then takes the values of `obsolete` too. Only if the device or the disk
  /// gives out for good in the second reading are some fields left with no value, so that any use of them throws.
  KILN_INLINE void commit(Arrays* obsolete = nullptr);

 private:
  KILN_INLINE ArrayTypes types_under(const std::string& prefix) const;
  KILN_INLINE void read_through(const std::string& key, DType dtype);

  std::filesystem::path path_;
  SafetensorsReader reader_;
  std::map<Array*, std::string> planned_;
};

}  // namespace kiln::detail
