#pragma once

#include <istream>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "stored_array.hpp"

namespace kiln::detail {

KILN_INLINE Shape stored_shape(std::span<const uint64_t> sizes) {
  try {
    Shape shape;
    for (const uint64_t size : sizes) shape.push_back(Int(size).value);
    check_shape("its header", shape);
    return shape;
  } catch (const ShapeError& fault) {
    throw FileError(fault.what());
  }
}

KILN_INLINE void check_within(std::string_view what, int64_t offset, uint64_t bytes, int64_t file_size) {
  const int64_t left = std::max<int64_t>(file_size - offset, 0);
  if (bytes > static_cast<uint64_t>(left)) {
    throw FileError(formatted("it is cut short: {} takes {} bytes, and only {} are there", what, bytes, left));
  }
}

KILN_INLINE void throw_other_format(std::string_view wanted, std::string_view start) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> signatures{{
      {"\x93NUMPY", "a .npy file. Use load_npy"},
      {"PK\x03\x04",
       "a zip archive, as from numpy.savez or torch.save. Use load_npz for the first, and safetensors' save_file in "
       "place of the second"},
      {"\x1f\x8b", "compressed with gzip. Unpack it"},
      {"version https://git-lfs", "a Git LFS pointer. Fetch the real file with `git lfs pull`"},
      {"\x80", "a Python pickle. Use numpy.save or safetensors' save_file"},
  }};
  if (start.empty()) throw FileError("it is empty");
  if (start.size() > 9 && start.substr(4, 6) == std::string_view("\0\0\0\0{\"", 6)) {
    throw FileError(formatted("it is not {} but a safetensors file. Use load_safetensors.", wanted));
  }
  for (const auto& [signature, meaning] : signatures) {
    if (start.starts_with(signature)) throw FileError(formatted("it is not {} but {}.", wanted, meaning));
  }
  throw FileError(formatted("it is not {}: it begins with {}", wanted, excerpt(start)));
}

KILN_INLINE std::string read_bytes(std::istream& in, int64_t offset, int64_t count) {
  std::string bytes(static_cast<size_t>(count), '\0');
  if (!in.seekg(offset).read(bytes.data(), count)) {
    throw FileError(formatted("reading stopped at byte {}", offset + in.gcount()));
  }
  return bytes;
}

KILN_INLINE uint64_t from_little_endian(std::string_view bytes) {
  uint64_t number = 0;
  for (size_t i = 0; i < bytes.size(); ++i) number |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  return number;
}

KILN_INLINE std::string to_little_endian(uint64_t number, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text.push_back(static_cast<char>(number >> (8 * i)));
  return text;
}

KILN_INLINE std::string excerpt(std::string_view text) {
  constexpr size_t longest = 120;
  std::string shown;
  for (const char c : text.substr(0, longest)) {
    shown += c >= ' ' && c <= '~' ? std::string(1, c) : formatted("\\x{:02x}", static_cast<uint8_t>(c));
  }
  return formatted("\"{}\"{}", shown, text.size() > longest ? "..." : "");
}

}  // namespace kiln::detail
