#pragma once

#include <ostream>

#include "../../runtime/host/user_file.hpp"
#include "../core/run.hpp"
#include "elements.hpp"
#include "files.hpp"
#include "npy_header.hpp"
#include "safetensors_header.hpp"
#include "safetensors_reader.hpp"

namespace kiln {

KILN_INLINE void save_npy(const std::filesystem::path& path, const Array& array) {
  detail::write_file(path, [&](std::ostream& out) {
    out << detail::npy_header(array.shape(), array.dtype());
    detail::write_elements(out, array);
  });
}

KILN_INLINE Array load_npy(const std::filesystem::path& path) {
  Array array;
  detail::read_file(path, [&](std::istream& in, int64_t size) {
    const detail::StoredArray stored = detail::read_npy_header(in, size);
    array = detail::Arrival(stored, stored.dtype).read(in);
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
    for (const Array& array : in_order) detail::write_elements(out, array);
  });
}

KILN_INLINE NamedArrays load_safetensors(const std::filesystem::path& path) {
  return detail::SafetensorsReader(path).load_all();
}

KILN_INLINE NamedArrays load_safetensors(const std::filesystem::path& path, const std::vector<std::string>& names) {
  return detail::SafetensorsReader(path, names).load_all();
}

KILN_INLINE Metadata load_safetensors_metadata(const std::filesystem::path& path) {
  return detail::SafetensorsReader(path, {}).metadata();
}

}  // namespace kiln
