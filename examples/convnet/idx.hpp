// The IDX files of MNIST and its kin, gzipped or not: two zero bytes, a type, a rank, big-endian sizes, the elements.
#pragma once

#include <zlib.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <kiln/kiln.hpp>
#include <memory>

namespace idx {

struct Bytes {
  kiln::Shape shape;
  std::vector<uint8_t> values;
};

class Reader {
 public:
  explicit Reader(const std::filesystem::path& path)
      : path_(path.string()), file_(gzopen(path_.c_str(), "rb"), gzclose) {
    if (!file_) fail(std::strerror(errno));
  }

  /// Up to `count` bytes. Memory grows with what the file holds, whatever its header claims.
  std::vector<uint8_t> read_up_to(size_t count) {
    std::vector<uint8_t> bytes;
    while (bytes.size() < count && gzeof(file_.get()) == 0) {
      const size_t had = bytes.size();
      bytes.resize(had + std::min<size_t>(count - had, 1 << 20));
      bytes.resize(had + gzfread(bytes.data() + had, 1, bytes.size() - had, file_.get()));
      int status = Z_OK;
      gzerror(file_.get(), &status);
      if (status == Z_ERRNO) fail(std::strerror(errno));
      if (status != Z_OK) fail(status == Z_BUF_ERROR ? "it is cut short" : "its compressed data is damaged");
    }
    return bytes;
  }

  std::vector<uint8_t> read(size_t count) {
    std::vector<uint8_t> bytes = read_up_to(count);
    if (bytes.size() < count)
      fail(fmt::format("it is cut short: {} bytes should follow, and {} do", count, bytes.size()));
    return bytes;
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw kiln::FileError(fmt::format("cannot load \"{}\": {}", path_, cause));
  }

 private:
  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

/// A file of unsigned bytes, whose items have the shape `item`.
inline Bytes read(const std::filesystem::path& path, const kiln::Shape& item) {
  constexpr uint8_t unsigned_bytes = 8;
  Reader reader(path);
  const std::vector<uint8_t> magic = reader.read(4);
  if (magic[0] != 0 || magic[1] != 0) reader.fail("it is not an IDX file");
  if (magic[2] != unsigned_bytes)
    reader.fail(fmt::format("its type 0x{:02x} is unsupported: only unsigned bytes are", magic[2]));
  if (magic[3] != item.size() + 1) reader.fail(fmt::format("it has {} axes, not {}", magic[3], item.size() + 1));

  kiln::Shape shape;
  while (shape.size() < magic[3]) {
    int64_t size = 0;
    for (const uint8_t byte : reader.read(4)) size = size << 8 | byte;
    shape.push_back(size);
  }
  if (shape[0] == 0 || !std::equal(item.begin(), item.end(), shape.begin() + 1)) {
    reader.fail(fmt::format("its shape is {}, where one or more items of {} are needed", shape, item));
  }
  Bytes bytes{shape, reader.read(static_cast<size_t>(shape.elements()))};
  if (!reader.read_up_to(1).empty()) reader.fail("it holds more than its header says");  // and zlib checks the sum
  return bytes;
}

/// The file `name`-idx`rank`-ubyte, also as unpacking tools rename it.
inline std::filesystem::path find(const std::filesystem::path& folder, std::string_view name, int rank) {
  for (const char joint : {'-', '.'}) {
    for (const char* suffix : {"", ".gz"}) {
      std::filesystem::path path = folder / fmt::format("{}{}idx{}-ubyte{}", name, joint, rank, suffix);
      if (std::filesystem::is_regular_file(path)) return path;
    }
  }
  throw kiln::FileError(fmt::format(
      "\"{}\" holds no {}-idx{}-ubyte, gzipped or not. Install the package dataset-fashion-mnist, or name a "
      "folder with --data.",
      folder.string(), name, rank));
}

}  // namespace idx
