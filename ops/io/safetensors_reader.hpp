// A safetensors file, or a model in shards, that is open and checked but not loaded. A caller can judge every name,
// shape and dtype first, and then take one array at a time. A fault throws a FileError that names the file.
#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "../../runtime/host/user_file.hpp"
#include "../core/bytes.hpp"
#include "stored_array.hpp"

namespace kiln::detail {

class SafetensorsReader {
 public:
  /// Its `dtype` is that of the loaded array: bf16 for floats of 8 bits.
  struct Entry : StoredArray {
    size_t file = 0;
  };

  /// `path` is a file, an index, or a folder that holds one model. The files stay open, so a save that replaces one
  /// meanwhile changes nothing that is read.
  explicit SafetensorsReader(const std::filesystem::path& path) { open(path, nullptr); }

  /// Has only these entries, which must be there. The others may have any dtype, and their shards may be absent.
  SafetensorsReader(const std::filesystem::path& path, const std::vector<std::string>& names) { open(path, &names); }

  const std::map<std::string, Entry>& entries() const { return entries_; }

  /// Of all shards. Where they differ, of the first.
  const std::map<std::string, std::string>& metadata() const { return metadata_; }

  /// An entry on the current device, converted on the host as by astype. It takes no device memory but its own, and
  /// throws OutOfMemory before it reads.
  KILN_INLINE Array load(const std::string& name, DType dtype);

  /// Throws OutOfMemory before it reads any.
  KILN_INLINE std::map<std::string, Array> load_all();

  /// An entry's elements on the host, in its `dtype`. A FileError from `take` gains the file's path.
  KILN_INLINE void read_pieces(const std::string& name, const TakePiece& take);

 private:
  KILN_INLINE void open(const std::filesystem::path& path, const std::vector<std::string>* names);

  std::deque<InputFile> files_;
  std::map<std::string, Entry> entries_;
  std::map<std::string, std::string> metadata_;
};

}  // namespace kiln::detail
