// A libFuzzer target for the readers of headers and indexes, which need no device. docs/install.md says how to run it.
#include <cstdlib>
#include <sstream>

#include "../../compiler/base/dtype.ipp"
#include "../../compiler/base/shape.ipp"
#include "../../ops/io/npy_header.ipp"
#include "../../ops/io/safetensors_header.ipp"
#include "../../ops/io/shards.ipp"
#include "../../ops/io/stored_array.ipp"
#include "../../runtime/host/digest.ipp"
#include "../../runtime/host/file_system.ipp"
#include "../../runtime/host/partial_file.ipp"
#include "../../runtime/host/user_file.ipp"

namespace {

using namespace kiln::detail;

void require(bool holds) {
  if (!holds) std::abort();
}

void require_within(const StoredArray& stored, int64_t size) {
  require(stored.offset >= 0 && stored.bytes() >= 0 && stored.bytes() <= size - stored.offset);
}

void read_npy(std::istream& in, int64_t size) { require_within(read_npy_header(in, size), size); }

void read_safetensors(std::istream& in, int64_t size) {
  int64_t total = 0;
  for (const auto& [name, stored] : read_safetensors_header(in, size).arrays) {
    require_within(stored, size);
    total += stored.bytes();
  }
  require(total <= size);
}

void read_index(std::istream& in, int64_t size) {
  for (const auto& [name, file] : read_shard_index(in, size)) require(file.is_relative() && *file.begin() != "..");
}

/// A reader may refuse a file with a short FileError, and in no other way.
void offer(const std::string& file, void (*read)(std::istream&, int64_t)) {
  std::istringstream in(file);
  try {
    read(in, std::ssize(file));
  } catch (const kiln::FileError& refusal) {
    require(std::string_view(refusal.what()).size() < 8192);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string input(data, data + size);
  offer(input, read_npy);
  offer(input, read_safetensors);
  offer(input, read_index);

  // Once more as a header's text with the right length before it, which mutation alone seldom keeps.
  const std::string elements(24, '\0');
  offer("\x93NUMPY" + to_little_endian(2, 2) + to_little_endian(size, 4) + input + elements, read_npy);
  offer(to_little_endian(size, 8) + input + elements, read_safetensors);
  return 0;
}
