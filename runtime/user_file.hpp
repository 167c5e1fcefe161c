// Reading and replacing users' files, with errors that name the file and the cause.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <string_view>

#include "../compiler/linkage.hpp"

namespace kiln::detail {

/// Throws the FileError "cannot `verb` `path`: `cause`".
[[noreturn]] KILN_INLINE void throw_file_error(std::string_view verb, const std::filesystem::path& path,
                                               std::string_view cause);

/// Calls `read` with the open file and its size. A FileError from `read` gives only the cause, and gains the path here.
KILN_INLINE void read_file(const std::filesystem::path& path,
                           const std::function<void(std::istream&, int64_t size)>& read);

/// Has `write` fill a new file, which then takes the place of `path` by a rename. If anything fails, the old file is
/// untouched. A symbolic link is followed, and permissions are kept.
KILN_INLINE void write_file(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write);

}  // namespace kiln::detail
