// Writes a zip archive to a stream, through libzip, which pulls each member as it packs it. Given a path, libzip would
// replace the file in its own way. A fault throws a FileError that gives the cause alone.
#pragma once

#include <zip.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <deque>
#include <exception>
#include <functional>
#include <ostream>
#include <span>
#include <string>
#include <tuple>
#include <utility>

#include "../../compiler/base/error.hpp"
#include "zip_reader.hpp"

namespace kiln::detail::zip {

/// Gives a member's next bytes, which last until the next call; none at its end.
using Pull = std::function<std::span<const std::byte>()>;

class Writer {
 public:
  /// `out` is empty, can seek, and throws when it fails.
  explicit Writer(std::ostream& out) : out_(out) {
    zip_source_t* sink = source_of([this](Call call) { return serve_archive(call); });
    archive_.reset(zip_open_from_source(sink, ZIP_CREATE | ZIP_TRUNCATE, nullptr));
    if (archive_) return;
    zip_source_free(sink);
    throw FileError("libzip cannot start an archive");
  }
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  /// `open` is called when the member's turn comes, in finish(), and what it returns is dropped after it.
  void add(const std::string& name, int64_t size, bool deflate, std::function<Pull()> open) {
    constexpr size_t longest_name = 0xffff;
    constexpr zip_uint16_t new_year_1980 = 0x21;         // as NumPy dates them, so that equal arrays give equal files
    constexpr zip_uint32_t usual_level = 6;              // zlib's, and several times as fast as libzip's
    constexpr zip_uint32_t plain_file = 0100644U << 16;  // libzip's would unpack as writable by all
    zip_t* archive = archive_.get();
    zip_source_t* source = source_of(Member{size, std::move(open)});
    const bool fits = name.size() <= longest_name && name.find('\0') == std::string::npos;
    const zip_int64_t index = fits ? zip_file_add(archive, name.c_str(), source, ZIP_FL_ENC_UTF_8) : -1;
    if (index < 0) {
      zip_source_free(source);
      throw FileError("a name in a zip archive must be UTF-8, below 64 KiB, and without control characters");
    }
    check(zip_set_file_compression(archive, index, deflate ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                                   deflate ? usual_level : 0) == 0 &&
              zip_file_set_dostime(archive, index, 0, new_year_1980, 0) == 0 &&
              zip_file_set_external_attributes(archive, index, 0, ZIP_OPSYS_UNIX, plain_file) == 0,
          archive);
  }

  void finish() {
    if (zip_get_num_entries(archive_.get(), 0) == 0) {  // libzip would write nothing, which is no archive
      out_ << "PK\x05\x06" << std::string(18, '\0');
      return;
    }
    const bool closed = zip_close(archive_.get()) == 0;
    if (closed) std::ignore = archive_.release();
    if (thrown_) std::rethrow_exception(thrown_);
    check(closed, archive_.get());
  }

 private:
  /// What libzip asks of a source.
  struct Call {
    void* data;
    zip_uint64_t length;
    zip_source_cmd_t command;

    zip_int64_t answer_size(int64_t size) const {
      auto* status = static_cast<zip_stat_t*>(data);
      zip_stat_init(status);
      status->size = static_cast<zip_uint64_t>(size);
      status->valid = ZIP_STAT_SIZE;
      return sizeof *status;
    }
  };
  using Serve = std::function<zip_int64_t(Call)>;

  struct Member {
    int64_t size;
    std::function<Pull()> open;
    Pull pull = {};
    std::span<const std::byte> left = {};

    zip_int64_t operator()(Call call) {
      switch (call.command) {
        case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_READABLE;
        case ZIP_SOURCE_STAT: return call.answer_size(size);
        case ZIP_SOURCE_OPEN: pull = open(); return 0;
        case ZIP_SOURCE_CLOSE: pull = nullptr; return 0;
        case ZIP_SOURCE_READ: {
          if (left.empty()) left = pull();
          const auto given = left.first(std::min<zip_uint64_t>(left.size(), call.length));
          std::ranges::copy(given, static_cast<std::byte*>(call.data));
          left = left.subspan(given.size());
          return std::ssize(given);
        }
        default: return 0;
      }
    }
  };

  zip_int64_t serve_archive(Call call) {
    switch (call.command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_STAT: return call.answer_size(0);
      case ZIP_SOURCE_TELL_WRITE: return out_.tellp();
      case ZIP_SOURCE_WRITE:
        out_.write(static_cast<const char*>(call.data), static_cast<std::streamsize>(call.length));
        return static_cast<zip_int64_t>(call.length);
      case ZIP_SOURCE_SEEK_WRITE: {
        const auto [offset, whence] = *static_cast<const zip_source_args_seek_t*>(call.data);
        out_.seekp(offset, whence == SEEK_SET ? std::ios::beg : whence == SEEK_CUR ? std::ios::cur : std::ios::end);
        return 0;
      }
      default: return 0;
    }
  }

  /// No exception may pass through libzip, which is C. The first is kept for finish().
  zip_source_t* source_of(Serve serve) {
    Serve& guarded = sources_.emplace_back([this, serve = std::move(serve)](Call call) -> zip_int64_t {
      if (call.command == ZIP_SOURCE_ERROR) {
        const std::array<int, 2> codes{ZIP_ER_INTERNAL, 0};
        std::memcpy(call.data, codes.data(), sizeof codes);
        return sizeof codes;
      }
      try {
        return serve(call);
      } catch (...) {
        if (!thrown_) thrown_ = std::current_exception();
        return -1;
      }
    });
    const auto callback = [](void* state, void* data, zip_uint64_t length, zip_source_cmd_t command) {
      return (*static_cast<Serve*>(state))({data, length, command});
    };
    zip_source_t* source = zip_source_function_create(callback, &guarded, nullptr);
    if (source == nullptr) throw std::bad_alloc();
    return source;
  }

  std::ostream& out_;
  std::exception_ptr thrown_;
  std::deque<Serve> sources_;
  Archive archive_;  // last, since it calls its sources as it goes
};

}  // namespace kiln::detail::zip
