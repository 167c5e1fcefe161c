#pragma once

#include <fstream>
#include <random>
#include <sstream>

#include "../../compiler/base/format.hpp"
#include "../../compiler/base/sort_stably.hpp"
#include "../host/digest.hpp"
#include "../host/text.hpp"
#include "../settings/settings.hpp"
#include "folder.hpp"
#include "tally.hpp"

namespace kiln::detail {
namespace folder {

inline std::string seal_line(std::string_view kind, std::string_view payload) {
  return formatted("kiln {} {} {}\n", kind, cache_format, digest({payload}));
}

inline std::optional<CacheFile> own_file(const std::filesystem::directory_entry& entry) {
  const std::string name = text_of(entry.path().filename());
  const std::string id = name.substr(0, name.find('.')), kind = name.substr(name.rfind('.') + 1);
  const bool whole = (kind == "kernel" || kind == "program" || kind == "setting") && name == id + '.' + kind;
  if (!is_digest(id) || !(whole || kind == "partial")) return std::nullopt;
  std::error_code no_size, no_time;
  CacheFile file{entry.path(), id, kind, static_cast<int64_t>(entry.file_size(no_size)),
                 entry.last_write_time(no_time)};
  if (no_size || no_time) return std::nullopt;
  return file;
}

inline bool replace_file(const std::filesystem::path& file, std::string_view contents) {
  std::random_device random;
  std::filesystem::path partial = file;
  partial += formatted(".{:08x}{:08x}.partial", random(), random());
  std::ofstream out(partial, std::ios::binary);
  out.write(contents.data(), static_cast<std::streamsize>(contents.size()));
  out.close();
  std::error_code error;
  if (out) std::filesystem::rename(partial, file, error);
  if (out && !error) return true;
  std::filesystem::remove(partial, error);
  return false;
}

}  // namespace folder

KILN_INLINE std::string seal(std::string_view kind, std::string_view payload) {
  return folder::seal_line(kind, payload).append(payload);
}

KILN_INLINE std::optional<std::string> read_sealed(std::istream& in, std::string_view kind) {
  std::string line = folder::seal_line(kind, "");  // for its length
  if (!in.read(line.data(), static_cast<std::streamsize>(line.size())) || !line.starts_with("kiln "))
    return std::nullopt;
  std::ostringstream rest;
  rest << in.rdbuf();
  std::string payload = std::move(rest).str();
  if (line != folder::seal_line(kind, payload)) return std::nullopt;
  return payload;
}

KILN_INLINE CacheFolder::CacheFolder(const std::filesystem::path& cache_dir)
    : path_(cache_dir / formatted("kernels-v{}", cache_format)) {}

KILN_INLINE std::optional<CacheFolder> CacheFolder::open() {
  const auto named = cache_dir();
  if (!named) return std::nullopt;
  CacheFolder folder(*named);
  if (!folder.make_private()) return std::nullopt;
  return folder;
}

// A binary is code that this process will run. Only a folder's owner may set its permissions, so doing that also turns
// down a folder that someone else has prepared. One that nobody can write to, as in an image, is safe to read.
KILN_INLINE bool CacheFolder::make_private() const {
  namespace fs = std::filesystem;
  std::error_code error;
  if (fs::create_directories(path_.parent_path(), error)) {
    fs::permissions(path_.parent_path(), fs::perms::owner_all, error);
  }
  fs::create_directory(path_, error);
  if (!fs::is_directory(path_, error)) return false;
  fs::permissions(path_, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove, error);
  return !error || error == std::errc::read_only_file_system;
}

KILN_INLINE std::filesystem::path CacheFolder::path_of(std::string_view id, std::string_view kind) const {
  return path_ / formatted("{}.{}", id, kind);
}

KILN_INLINE std::optional<std::string> CacheFolder::read(std::string_view id, std::string_view kind) const {
  std::ifstream in(path_of(id, kind), std::ios::binary);
  return read_sealed(in, kind);
}

KILN_INLINE bool CacheFolder::write(std::string_view id, std::string_view kind, std::string_view payload) const {
  const std::filesystem::path file = path_of(id, kind);
  const std::string sealed = seal(kind, payload);
  std::error_code absent;
  const auto replaced = static_cast<int64_t>(std::filesystem::file_size(file, absent));
  bool written = false;
  Tally(path_).add(std::ssize(sealed) - (absent ? 0 : replaced), [&] { written = folder::replace_file(file, sealed); });
  if (written) touch(id, kind);  // the system dates a write by a coarser clock, which would put it before earlier uses
  return written;
}

KILN_INLINE void CacheFolder::touch(std::string_view id, std::string_view kind) const {
  std::error_code ignored;
  std::filesystem::last_write_time(path_of(id, kind), std::filesystem::file_time_type::clock::now(), ignored);
}

KILN_INLINE std::vector<CacheFile> CacheFolder::files() const {
  std::vector<CacheFile> files;
  std::error_code error;
  for (std::filesystem::directory_iterator at(path_, error), end; !error && at != end; at.increment(error)) {
    if (auto file = folder::own_file(*at)) files.push_back(std::move(*file));
  }
  sort_stably(files, [](const CacheFile& a, const CacheFile& b) {
    return a.used != b.used ? a.used < b.used : a.kind < b.kind;
  });
  return files;
}

// A program is touched after each of its kernels, so it goes after the last of them.
KILN_INLINE void CacheFolder::keep_within(int64_t limit) const {
  const Tally tally(path_);
  if (const auto known = tally.bytes(); known && *known <= limit) return;
  tally.recount([&] {
    const std::vector<CacheFile> all = files();
    int64_t total = 0;
    for (const CacheFile& file : all) total += file.bytes;
    const int64_t goal = total <= limit ? total : limit - limit / 10;
    for (const CacheFile& file : all) {
      if (total <= goal) break;
      if (file.kind == "setting") continue;
      std::error_code ignored;
      std::filesystem::remove(file.path, ignored);
      total -= file.bytes;
    }
    return total;
  });
}

}  // namespace kiln::detail
