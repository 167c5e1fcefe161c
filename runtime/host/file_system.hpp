// What a safe save needs of the system and <filesystem> lacks, for POSIX and for Windows. A file is "held" through its
// descriptor, and only its holder may remove or rename it. A fault throws a FileError that gives the cause alone.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "../../compiler/base/linkage.hpp"

namespace kiln::detail::file_system {

/// For the reason in errno. Streams keep none, but the call beneath them leaves one.
[[noreturn]] KILN_INLINE void throw_last_failure();

/// Refuses a folder, a pipe or a device.
KILN_INLINE void require_regular(std::filesystem::file_status status);

KILN_INLINE bool may_write(const std::filesystem::path& file);

/// Makes an empty file and gives its descriptor, or -1 if the name is taken. Only its owner may open one that
/// `is_private`.
KILN_INLINE int create_and_hold(const std::filesystem::path& file, bool is_private);

KILN_INLINE void remove_unless_held(const std::filesystem::path& file);

/// The owner, where this process may give files away; and the group, permissions, access list and extended attributes.
KILN_INLINE void copy_rights(const std::filesystem::path& from, int to);

KILN_INLINE void write_all(int descriptor, std::string_view bytes);

/// As lseek.
KILN_INLINE int64_t seek(int descriptor, int64_t offset, int whence);

/// Closes the descriptor too.
KILN_INLINE void remove_held(int descriptor, const std::filesystem::path& file);

/// So that a power cut leaves the old file or the new, whole. Once it has closed the descriptor, it sets that to -1.
KILN_INLINE void rename_held(int& descriptor, const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace kiln::detail::file_system
