// Reading and replacing users' files, with errors that name the file and the cause.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string_view>

#include "../../compiler/base/linkage.hpp"

namespace kiln::detail {

/// Throws the FileError "cannot `verb` `path`: `cause`".
[[noreturn]] KILN_INLINE void throw_file_error(std::string_view verb, const std::filesystem::path& path,
                                               std::string_view cause);

/// Calls `work`. A FileError from it gives only the cause, and gains the verb and the path here.
KILN_INLINE void with_path(std::string_view verb, const std::filesystem::path& path, const std::function<void()>& work);

/// An open regular file, which stays the same one if a save puts another in its place.
class InputFile {
 public:
  using Read = std::function<void(std::istream&, int64_t size)>;

  KILN_INLINE explicit InputFile(std::filesystem::path path);

  /// Calls `read`, as with_path() does.
  void read(const Read& read) {
    with_path("load", path_, [&] { read(in_, size_); });
  }

 private:
  std::filesystem::path path_;
  std::ifstream in_;
  int64_t size_ = 0;
};

inline void read_file(const std::filesystem::path& path, const InputFile::Read& read) { InputFile(path).read(read); }

using Write = std::function<void(std::ostream&)>;

/// Has `write` fill a new file, which takes the place of `path` once it is whole and on the disk. If anything fails,
/// the old file is untouched. A symbolic link is followed, the owner and rights are kept, and a read-only file is
/// refused.
KILN_INLINE void write_file(const std::filesystem::path& path, const Write& write);

/// As write_file(), but a pipe or a device, such as /dev/stdout, is simply written to.
KILN_INLINE void write_output(const std::filesystem::path& path, const Write& write);

/// Throws now if write_output() could not start, and leaves `path` as it is.
KILN_INLINE void check_output(const std::filesystem::path& path);

}  // namespace kiln::detail
