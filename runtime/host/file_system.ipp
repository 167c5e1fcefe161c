#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <mutex>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#ifdef _WIN32
#include <io.h>
#include <share.h>
#include <sys/utime.h>
#else
#include <sys/file.h>
#include <unistd.h>
#endif
#ifdef __linux__
#include <sys/xattr.h>
#endif

#include "../../compiler/base/error.hpp"
#include "file_system.hpp"

namespace kiln::detail::file_system {

KILN_INLINE void throw_last_failure() { throw FileError(std::generic_category().message(errno != 0 ? errno : EIO)); }

KILN_INLINE void require_regular(std::filesystem::file_status status) {
  if (std::filesystem::is_directory(status)) throw FileError("it is a folder");
  if (std::filesystem::is_other(status)) throw FileError("it is not a regular file");
}

KILN_INLINE void write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const auto written =
        ::write(descriptor, bytes.data(), static_cast<unsigned>(std::min<size_t>(bytes.size(), 1 << 30)));
    if (written < 0 && errno != EINTR) throw_last_failure();
    if (written > 0) bytes.remove_prefix(static_cast<size_t>(written));
  }
}

#ifdef _WIN32

// Windows removes no file that is open, so to have it open is to hold it. It renames none either, so a save must close
// its file just before that, and a file counts as held for a minute after its last change.

KILN_INLINE int64_t seek(int descriptor, int64_t offset, int whence) { return _lseeki64(descriptor, offset, whence); }

KILN_INLINE bool may_write(const std::filesystem::path& file) { return _waccess(file.c_str(), 2) == 0; }

KILN_INLINE int create_and_hold(const std::filesystem::path& file, bool) {
  int descriptor = -1;
  errno = _wsopen_s(&descriptor, file.c_str(), _O_WRONLY | _O_BINARY | _O_CREAT | _O_EXCL | _O_NOINHERIT, _SH_DENYNO,
                    _S_IREAD | _S_IWRITE);
  if (descriptor < 0 && errno != EEXIST) throw_last_failure();
  return descriptor;
}

KILN_INLINE void remove_unless_held(const std::filesystem::path& file) {
  std::error_code gone;
  const auto changed = std::filesystem::last_write_time(file, gone);
  if (!gone && changed + std::chrono::minutes(1) < std::filesystem::file_time_type::clock::now())
    _wunlink(file.c_str());
}

KILN_INLINE void copy_rights(const std::filesystem::path&, int) {}  // a new file has those that its folder passes on

KILN_INLINE void remove_held(int descriptor, const std::filesystem::path& file) {
  _close(descriptor);
  _wunlink(file.c_str());
}

KILN_INLINE void rename_held(int& descriptor, const std::filesystem::path& from, const std::filesystem::path& to) {
  if (_commit(descriptor) != 0) throw_last_failure();
  static auto* const renaming = new std::mutex;  // a rename has its file open, which would fail another over it
  const std::lock_guard lock(*renaming);
  _futime(descriptor, nullptr);  // the flush may have been long
  _close(std::exchange(descriptor, -1));
  std::error_code error;
  std::filesystem::rename(from, to, error);
  if (!error) return;
  _wunlink(from.c_str());
  const bool denied = error == std::errc::permission_denied;
  throw FileError(error.message() + (denied ? ": Windows replaces no file that a program has open" : ""));
}

#else

// To hold a file is to have its flock, which belongs to one opening of it, and so tells threads apart too.

/// Until it has the lock, another may remove the file and reuse the name.
inline bool is_named(int descriptor, const std::filesystem::path& file) {
  struct stat opened = {}, named = {};
  return fstat(descriptor, &opened) == 0 && lstat(file.c_str(), &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

inline bool flush(int descriptor) {
#ifdef F_FULLFSYNC  // on macOS, fsync stops at the drive's cache
  if (fcntl(descriptor, F_FULLFSYNC) == 0) return true;
#endif
  while (fsync(descriptor) != 0) {
    if (errno != EINTR) return errno == EINVAL || errno == ENOSYS;  // a file system that has no such thing
  }
  return true;
}

#ifdef __linux__
inline void copy_attributes(const std::filesystem::path& from, int to) {
  const auto filled_by = [](auto call) {
    std::string text(size_t{1} << 16, '\0');  // Linux's limit, for the list and for a value
    const ssize_t size = call(text.data(), text.size());
    return text.substr(0, size < 0 ? 0 : static_cast<size_t>(size));
  };
  constexpr const char* access_list = "system.posix_acl_access";
  fremovexattr(to, access_list);  // the folder's default, which the old file may have shed
  const std::string names = filled_by([&](char* text, size_t size) { return listxattr(from.c_str(), text, size); });
  for (size_t at = 0; at < names.size(); at = names.find('\0', at) + 1) {
    const std::string name = names.substr(at, names.find('\0', at) - at);
    if (name.starts_with("security.") && name != "security.selinux") continue;  // those vouch for the old contents
    const std::string value =
        filled_by([&](char* text, size_t size) { return getxattr(from.c_str(), name.c_str(), text, size); });
    if (fsetxattr(to, name.c_str(), value.data(), value.size(), 0) != 0 && name == access_list) throw_last_failure();
  }
}
#endif

KILN_INLINE int64_t seek(int descriptor, int64_t offset, int whence) { return lseek(descriptor, offset, whence); }

KILN_INLINE bool may_write(const std::filesystem::path& file) {
  return faccessat(AT_FDCWD, file.c_str(), W_OK, AT_EACCESS) == 0 ||
         errno != EACCES;  // other faults speak for themselves
}

KILN_INLINE int create_and_hold(const std::filesystem::path& file, bool is_private) {
  const int descriptor = open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, is_private ? 0600 : 0666);
  if (descriptor < 0 && errno == EEXIST) return -1;
  if (descriptor < 0 && errno == EACCES) throw FileError("Permission denied: a save makes a new file in the folder");
  if (descriptor < 0) throw_last_failure();
  // Where the file system has no locks, nobody else gets one either.
  const bool taken = flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (!taken && is_named(descriptor, file)) return descriptor;
  close(descriptor);
  return -1;
}

KILN_INLINE void remove_unless_held(const std::filesystem::path& file) {
  for (const int access :
       {O_WRONLY, O_RDONLY}) {  // NFS locks only for a writer; another user's file may be only readable
    const int descriptor = open(file.c_str(), access | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0) continue;
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) return remove_held(descriptor, file);
    close(descriptor);
    return;
  }
}

KILN_INLINE void copy_rights(const std::filesystem::path& from, int to) {
  struct stat old = {}, made = {};
  if (stat(from.c_str(), &old) != 0) return;  // gone meanwhile
  if (fstat(to, &made) != 0) throw_last_failure();
  const bool same_group = made.st_gid == old.st_gid || fchown(to, static_cast<uid_t>(-1), old.st_gid) == 0;
  if (!same_group && (old.st_mode >> 3 & 7) != (old.st_mode & 7)) {
    throw FileError(
        "you are not in its group, whose rights a new file would give to yours. Change its group, or save under "
        "another name.");
  }
#ifdef __linux__
  copy_attributes(from, to);
#endif
  fchmod(to, old.st_mode & 0777);  // which fails where the mount sets every file's mode
  if (made.st_uid != old.st_uid && fchown(to, old.st_uid, static_cast<gid_t>(-1)) != 0 && errno == EDQUOT)
    throw_last_failure();
}

KILN_INLINE void remove_held(int descriptor, const std::filesystem::path& file) {
  if (is_named(descriptor, file)) unlink(file.c_str());
  close(descriptor);
}

KILN_INLINE void rename_held(int& descriptor, const std::filesystem::path& from, const std::filesystem::path& to) {
  if (!flush(descriptor)) throw_last_failure();
  if (!is_named(descriptor, from)) throw FileError("its partial file was removed in mid-save");
  std::filesystem::rename(from, to);
  close(std::exchange(descriptor, -1));
  // The rename is a change to the folder. The save has happened by now, so it cannot be said to fail.
  if (const int folder = open(to.parent_path().c_str(), O_RDONLY | O_CLOEXEC); folder >= 0) {
    flush(folder);
    close(folder);
  }
}

#endif

}  // namespace kiln::detail::file_system
