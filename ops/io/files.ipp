#pragma once

#include <fmt/format.h>

#include <ostream>

#include "../../runtime/device.hpp"
#include "../../runtime/user_file.hpp"
#include "../bytes.hpp"
#include "../creation.hpp"
#include "../primitives.hpp"
#include "../run.hpp"
#include "../views.hpp"
#include "files.hpp"
#include "npy_header.hpp"
#include "safetensors_header.hpp"

namespace kiln::detail::files {

/// Converts between the host's byte order and `order`, either way.
inline void convert_byte_order(std::string& bytes, DType dtype, std::endian order) {
  if (order == std::endian::native) return;
  for (auto element = bytes.begin(); element != bytes.end(); element += size_of(dtype)) {
    std::reverse(element, element + size_of(dtype));
  }
}

inline bool lacks(DType dtype) { return dtype == f64 && !current_device().features().f64; }

inline Array read_array(std::istream& in, const StoredArray& stored, DType dtype) {
  if (lacks(dtype))
    throw FileError(fmt::format("it holds f64, which {} lacks. Save it as f32.", current_device().name()));
  std::string bytes = read_bytes(in, stored.offset, stored.bytes());
  convert_byte_order(bytes, stored.dtype, stored.byte_order);
  if (stored.dtype == boolean) {
    for (char& byte : bytes) byte = static_cast<char>(byte != 0);  // kernels count on 0 and 1
  }
  std::vector sizes(stored.shape.begin(), stored.shape.end());
  if (stored.fortran_order) std::ranges::reverse(sizes);
  const Array array = upload(bytes.data(), static_cast<size_t>(stored.shape.elements()), stored.dtype, sizes, dtype);
  return stored.fortran_order ? transpose(array) : array;
}

inline void write_array(std::ostream& out, const Array& array) {
  if (!out) return;  // spares the download, and keeps the reason for the failure
  std::string bytes(static_cast<size_t>(array.size() * size_of(array.dtype())), '\0');
  to_bytes(array, std::as_writable_bytes(std::span(bytes)));
  convert_byte_order(bytes, array.dtype(), std::endian::little);
  out << bytes;
}

inline std::map<std::string, Array> read_arrays(const std::filesystem::path& path, bool may_narrow) {
  std::map<std::string, Array> arrays;
  read_file(path, [&](std::istream& in, int64_t size) {
    for (const auto& [name, stored] : read_safetensors_header(in, size).arrays) {
      arrays.emplace(name, read_array(in, stored, may_narrow && lacks(stored.dtype) ? f32 : stored.dtype));
    }
  });
  return arrays;
}

}  // namespace kiln::detail::files

namespace kiln {

KILN_INLINE void save_npy(const std::filesystem::path& path, const Array& array) {
  detail::write_file(path, [&](std::ostream& out) {
    out << detail::npy_header(array.shape(), array.dtype());
    eval(array);
    detail::files::write_array(out, array);
  });
}

KILN_INLINE Array load_npy(const std::filesystem::path& path) {
  Array array;
  detail::read_file(path, [&](std::istream& in, int64_t size) {
    const detail::StoredArray stored = detail::read_npy_header(in, size);
    array = detail::files::read_array(in, stored, stored.dtype);
  });
  return array;
}

KILN_INLINE void save_safetensors(const std::filesystem::path& path, const std::map<std::string, Array>& arrays,
                                  const Metadata& metadata) {
  detail::SafetensorsHeader header{{}, metadata};
  Arrays in_order;
  int64_t offset = 0;
  for (const int width : {8, 4, 2, 1}) {  // so that every array is aligned for a reader that maps the file
    for (const auto& [name, array] : arrays) {
      if (size_of(array.dtype()) != width) continue;
      offset += (header.arrays[name] = {array.dtype(), array.shape(), offset}).bytes();
      in_order.push_back(array);
    }
  }
  detail::write_file(path, [&](std::ostream& out) {
    out << detail::safetensors_header(header);
    eval(in_order);
    for (const Array& array : in_order) detail::files::write_array(out, array);
  });
}

KILN_INLINE std::map<std::string, Array> load_safetensors(const std::filesystem::path& path) {
  return detail::files::read_arrays(path, false);
}

KILN_INLINE std::map<std::string, Array> detail::load_state(const std::filesystem::path& path) {
  return files::read_arrays(path, true);
}

KILN_INLINE Metadata load_safetensors_metadata(const std::filesystem::path& path) {
  Metadata metadata;
  detail::read_file(
      path, [&](std::istream& in, int64_t size) { metadata = detail::read_safetensors_header(in, size).metadata; });
  return metadata;
}

}  // namespace kiln
