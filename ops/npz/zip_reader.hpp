// The members of a zip archive as streams, through libzip. A fault throws a FileError that gives the cause alone.
#pragma once

#include <zip.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <functional>
#include <istream>
#include <memory>
#include <string>

#include "../../compiler/base/error.hpp"

namespace kiln::detail::zip {

template <auto release>
struct Release {
  void operator()(auto* handle) const { release(handle); }
};
using Archive = std::unique_ptr<zip_t, Release<zip_discard>>;

/// Throws for what libzip last reported of the archive, unless `succeeded`.
inline void check(bool succeeded, zip_t* archive) {
  if (!succeeded) throw FileError(zip_strerror(archive));
}

/// A member as it is unpacked. It can only be read on, so a step back starts it again.
class Unpacking : public std::streambuf {
 public:
  Unpacking(zip_t* archive, zip_uint64_t index) : archive_(archive), index_(index) { restart(); }

  /// libzip compares the checksum when it is asked for more than there is.
  void require_end() {
    if (char more = 0; xsgetn(&more, 1) != 0) throw FileError("more follows its array");
  }

 protected:
  std::streamsize xsgetn(char* to, std::streamsize count) override {
    const zip_int64_t got = zip_fread(file_.get(), to, static_cast<zip_uint64_t>(count));
    if (got < 0) throw FileError(std::string("it is damaged: ") + zip_file_strerror(file_.get()));
    position_ += got;
    return got;
  }

  pos_type seekpos(pos_type position, std::ios::openmode) override {
    const int64_t wanted = position;
    if (wanted < position_) restart();
    for (std::array<char, 4096> passed{}; position_ < wanted;) {
      if (xsgetn(passed.data(), std::min<int64_t>(std::ssize(passed), wanted - position_)) == 0) return off_type(-1);
    }
    return position;
  }

 private:
  void restart() {
    file_.reset(zip_fopen_index(archive_, index_, 0));
    check(file_ != nullptr, archive_);
    position_ = 0;
  }

  zip_t* archive_;
  zip_uint64_t index_;
  std::unique_ptr<zip_file_t, Release<zip_fclose>> file_;
  int64_t position_ = 0;
};

class Reader {
 public:
  explicit Reader(const std::filesystem::path& path) {
    int code = 0;
    archive_.reset(zip_open(reinterpret_cast<const char*>(path.u8string().c_str()), ZIP_RDONLY, &code));
    if (archive_) return;
    if (code == ZIP_ER_NOZIP) throw FileError("it is cut short or damaged: the list of its members is not at its end");
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const std::string cause = zip_error_strerror(&error);
    zip_error_fini(&error);
    throw FileError(cause);
  }

  zip_uint64_t members() const { return static_cast<zip_uint64_t>(zip_get_num_entries(archive_.get(), 0)); }
  std::string name(zip_uint64_t index) const { return status(index).name; }

  /// Calls `read` with the member and its size. If it is to be read `whole`, the checksum is compared afterwards.
  void read(zip_uint64_t index, bool whole, const std::function<void(std::istream&, int64_t size)>& read) const {
    Unpacking member(archive_.get(), index);
    std::istream in(&member);
    in.exceptions(std::ios::badbit);  // lets the member's own error through
    read(in, static_cast<int64_t>(std::min<zip_uint64_t>(status(index).size, INT64_MAX)));
    if (whole) member.require_end();
  }

 private:
  zip_stat_t status(zip_uint64_t index) const {
    zip_stat_t found{};
    check(zip_stat_index(archive_.get(), index, 0, &found) == 0, archive_.get());
    return found;
  }

  Archive archive_;
};

}  // namespace kiln::detail::zip
