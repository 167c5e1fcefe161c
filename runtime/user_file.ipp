#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <fstream>
#include <random>
#include <system_error>

#include "../compiler/graph/error.hpp"
#include "user_file.hpp"

namespace kiln::detail {
namespace user_file {

/// Streams keep no reason for a failure, but the call beneath them leaves one.
inline std::string last_failure() { return std::generic_category().message(errno != 0 ? errno : EIO); }

inline std::string not_a_file(std::filesystem::file_status status) {
  return std::filesystem::is_directory(status) ? "it is a folder" : "it is not a regular file";
}

/// Where `path` leads, even if nothing is there yet.
inline std::filesystem::path behind_links(std::filesystem::path path) {
  while (std::filesystem::is_symlink(path)) path = path.parent_path() / std::filesystem::read_symlink(path);
  return path;
}

struct Temporary {
  std::filesystem::path path;
  ~Temporary() {
    std::error_code gone_already;
    std::filesystem::remove(path, gone_already);
  }
};

}  // namespace user_file

KILN_INLINE void throw_file_error(std::string_view verb, const std::filesystem::path& path, std::string_view cause) {
  const std::u8string name = path.u8string();
  throw FileError(fmt::format("cannot {} \"{}\": {}", verb, std::string(name.begin(), name.end()), cause));
}

KILN_INLINE void with_path(std::string_view verb, const std::filesystem::path& path,
                           const std::function<void()>& work) {
  try {
    work();
  } catch (const FileError& fault) {
    throw_file_error(verb, path, fault.what());
  } catch (const std::filesystem::filesystem_error& fault) {
    throw_file_error(verb, path, fault.code().message());
  }
}

KILN_INLINE InputFile::InputFile(std::filesystem::path path) : path_(std::move(path)) {
  namespace fs = std::filesystem;
  with_path("load", path_, [&] {
    if (const auto status = fs::status(path_); fs::exists(status) && !fs::is_regular_file(status)) {
      throw FileError(user_file::not_a_file(status));
    }
    errno = 0;
    in_.open(path_, std::ios::binary | std::ios::ate);
    if (!in_) throw FileError(user_file::last_failure());
    size_ = in_.tellg();
    in_.seekg(0);
  });
}

KILN_INLINE void write_file(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write) {
  namespace fs = std::filesystem;
  try {
    const fs::file_status old = fs::status(path);  // which also refuses a loop of links
    if (fs::exists(old) && !fs::is_regular_file(old)) throw FileError(user_file::not_a_file(old));
    const fs::path target = user_file::behind_links(path);

    std::random_device entropy;
    const user_file::Temporary partial{target.parent_path() /
                                       fmt::format(".kiln-{:08x}{:08x}.partial", entropy(), entropy())};
    errno = 0;
    std::ofstream out(partial.path, std::ios::binary);
    if (!out) throw FileError(user_file::last_failure());
    if (std::error_code unsupported; fs::exists(old)) fs::permissions(partial.path, old.permissions(), unsupported);
    write(out);
    out.close();
    if (!out) throw FileError(user_file::last_failure());
    fs::rename(partial.path, target);
  } catch (const FileError& fault) {
    throw_file_error("save", path, fault.what());
  } catch (const fs::filesystem_error& fault) {
    throw_file_error("save", path, fault.code().message());
  }
}

}  // namespace kiln::detail
