// How much the cache's folder holds, known without listing it. The file `tally` there has a byte for each KiB. Writers
// only append to it, so processes need no lock.
//
// Each write also gives it the folder's date. If the two differ, something else has changed the folder, and the tally
// is not believed.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>

#include "../../compiler/base/linkage.hpp"

namespace kiln::detail {

/// No member throws for a fault of the disk.
class Tally {
 public:
  explicit Tally(const std::filesystem::path& folder) : folder_(folder), file_(folder / "tally") {}

  KILN_INLINE std::optional<int64_t> bytes() const;

  /// Calls `write`, which adds at most `growth` bytes to the folder.
  KILN_INLINE void add(int64_t growth, const std::function<void()>& write) const;

  /// Starts again from what `count` finds, and what others add meanwhile.
  KILN_INLINE void recount(const std::function<int64_t()>& count) const;

  KILN_INLINE void remove() const;

 private:
  static constexpr int64_t unit = 1024;

  KILN_INLINE int64_t length() const;
  KILN_INLINE void append(int64_t bytes) const;
  KILN_INLINE void stamp(bool believed) const;

  std::filesystem::path folder_, file_;
};

}  // namespace kiln::detail
