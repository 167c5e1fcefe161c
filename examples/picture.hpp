// Arrays as PNG pictures.
#pragma once

#include <png.h>

#include <kiln/kiln.hpp>
#include <ostream>
#include <string>

#include "../runtime/host/user_file.hpp"

namespace example {

/// Of u8 [rows, columns, 3].
inline void write_png(const std::string& path, const kiln::Array& rgb) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.height = static_cast<png_uint_32>(rgb.shape()[0]);
  image.width = static_cast<png_uint_32>(rgb.shape()[1]);
  image.format = PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string png(size, '\0');
  if (png_image_write_to_memory(&image, png.data(), &size, 0, rgb.to_vector<uint8_t>().data(), 0, nullptr) == 0) {
    throw kiln::FileError(fmt::format("cannot save \"{}\": {}", path, image.message));
  }
  png.resize(size);
  kiln::detail::write_output(path, [&](std::ostream& out) { out << png; });  // whole or not at all
}

}  // namespace example
