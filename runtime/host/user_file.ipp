#pragma once

#include <cerrno>
#include <fstream>
#include <utility>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "file_system.hpp"
#include "partial_file.hpp"
#include "text.hpp"
#include "user_file.hpp"

namespace kiln::detail {

KILN_INLINE void throw_file_error(std::string_view verb, const std::filesystem::path& path, std::string_view cause) {
  throw FileError(formatted("cannot {} \"{}\": {}", verb, text_of(path), cause));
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
  with_path("load", path_, [&] {
    file_system::require_regular(std::filesystem::status(path_));
    errno = 0;
    in_.open(path_, std::ios::binary | std::ios::ate);
    if (!in_) file_system::throw_last_failure();
    size_ = in_.tellg();
    in_.seekg(0);
  });
}

namespace user_file {

inline void fill(std::streambuf& file, const Write& write) {
  std::ostream out(&file);
  out.exceptions(std::ios::badbit | std::ios::failbit);  // so that a full disk ends the work at once
  try {
    errno = 0;
    write(out);
    out.flush();
  } catch (const std::ios::failure&) {
    file_system::throw_last_failure();
  }
}

inline bool is_stream(const std::filesystem::path& path) {
  std::error_code told_on_opening;
  return std::filesystem::is_other(path, told_on_opening);
}

}  // namespace user_file

KILN_INLINE void write_file(const std::filesystem::path& path, const Write& write) {
  with_path("save", path, [&] {
    PartialFile partial(path);
    user_file::fill(partial, write);
    partial.commit();
  });
}

KILN_INLINE void write_output(const std::filesystem::path& path, const Write& write) {
  if (!user_file::is_stream(path)) return write_file(path, write);
  with_path("save", path, [&] {
    std::filebuf stream;
    if (stream.open(path, std::ios::out | std::ios::binary) == nullptr) file_system::throw_last_failure();
    user_file::fill(stream, write);
  });
}

KILN_INLINE void check_output(const std::filesystem::path& path) {
  if (!user_file::is_stream(path)) with_path("save", path, [&] { const PartialFile trial(path); });
}

}  // namespace kiln::detail
