#pragma once

#include <cstdio>
#include <string>
#include <utility>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "digest.hpp"
#include "file_system.hpp"
#include "partial_file.hpp"
#include "text.hpp"

namespace kiln::detail {
namespace partial_file {

namespace fs = std::filesystem;

inline constexpr int most_slots = 4096;

/// Where `path` leads, even if nothing is there yet.
inline fs::path behind_links(fs::path path) {
  while (fs::is_symlink(path)) path = path.parent_path() / fs::read_symlink(path);
  return path;
}

inline fs::path slot_path(const fs::path& target, int slot) {
  return target.parent_path() / formatted(".kiln-{:.16}-{}.partial", digest({text_of(target.filename())}), slot);
}

/// A save takes the lowest free slot, so a long run of free ones has none in use behind it.
inline void clear_abandoned(const fs::path& target) {
  constexpr int long_run = 16;
  for (int slot = 0, last_used = -1; slot <= last_used + long_run; ++slot) {
    const fs::path path = slot_path(target, slot);
    if (std::error_code absent; !fs::exists(fs::symlink_status(path, absent))) continue;
    file_system::remove_unless_held(path);
    last_used = slot;
  }
}

}  // namespace partial_file

KILN_INLINE PartialFile::PartialFile(const std::filesystem::path& path) {
  using namespace partial_file;
  const fs::file_status old = fs::status(path);  // which also refuses a loop of links
  file_system::require_regular(old);
  target_ = behind_links(fs::absolute(path));

  // A rename asks only for the right to change the folder, and root has every right.
  constexpr fs::perms write = fs::perms::owner_write | fs::perms::group_write | fs::perms::others_write;
  if (fs::exists(old) && ((old.permissions() & write) == fs::perms::none || !file_system::may_write(target_))) {
    throw FileError("it is read-only. Make it writable, or save under another name.");
  }

  clear_abandoned(target_);
  for (int slot = 0; descriptor_ < 0; ++slot) {
    if (slot == most_slots) throw FileError("too many saves of it are under way");
    path_ = slot_path(target_, slot);
    descriptor_ = file_system::create_and_hold(path_, fs::exists(old));
  }
  try {
    if (fs::exists(old)) file_system::copy_rights(target_, descriptor_);
  } catch (...) {
    discard();
    throw;
  }
}

KILN_INLINE PartialFile::~PartialFile() { discard(); }

KILN_INLINE void PartialFile::discard() {
  if (descriptor_ >= 0) file_system::remove_held(std::exchange(descriptor_, -1), path_);
}

KILN_INLINE void PartialFile::commit() {
  write_out();
  file_system::rename_held(descriptor_, path_, target_);
}

KILN_INLINE std::streamsize PartialFile::xsputn(const char* bytes, std::streamsize count) {
  constexpr std::streamsize worth_a_call = 1 << 16;
  const std::string_view text(bytes, static_cast<size_t>(count));
  if (std::ssize(gathered_) + count < worth_a_call) {
    gathered_ += text;
  } else {
    write_out();
    file_system::write_all(descriptor_, text);
  }
  return count;
}

KILN_INLINE PartialFile::int_type PartialFile::overflow(int_type byte) {
  if (const char letter = traits_type::to_char_type(byte); byte != traits_type::eof()) xsputn(&letter, 1);
  return traits_type::not_eof(byte);
}

KILN_INLINE PartialFile::pos_type PartialFile::seekoff(off_type offset, std::ios::seekdir from, std::ios::openmode) {
  write_out();
  return file_system::seek(descriptor_, offset,
                           from == std::ios::beg   ? SEEK_SET
                           : from == std::ios::cur ? SEEK_CUR
                                                   : SEEK_END);
}

KILN_INLINE void PartialFile::write_out() {
  file_system::write_all(descriptor_, gathered_);
  gathered_.clear();
}

}  // namespace kiln::detail
