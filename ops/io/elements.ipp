#pragma once

#include <algorithm>
#include <ostream>
#include <vector>

#include "../../compiler/base/convert.hpp"
#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../../runtime/eval/evaluate.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "elements.hpp"

namespace kiln::detail {

KILN_INLINE void read_pieces(std::istream& in, const StoredArray& stored, const TakePiece& take) {
  const int width = is_complex(stored.dtype) ? stored.width() / 2 : stored.width();  // each part has its own byte order
  const auto table = stored.float8 ? stored.float8->widened() : std::array<uint16_t, 256>{};
  std::vector<uint16_t> wide;
  for (int64_t done = 0; done < stored.bytes(); done += piece_bytes) {
    std::string piece = read_bytes(in, stored.offset + done, std::min(piece_bytes, stored.bytes() - done));
    if (stored.byte_order != std::endian::native) {
      for (auto element = piece.begin(); element != piece.end(); element += width)
        std::reverse(element, element + width);
    }
    if (stored.dtype == boolean) {
      for (char& byte : piece) byte = static_cast<char>(byte != 0);  // kernels count on 0 and 1
    }
    if (stored.float8) {
      wide.resize(piece.size());
      std::ranges::transform(piece, wide.begin(), [&](char code) { return table[static_cast<uint8_t>(code)]; });
    }
    take(stored.float8 ? std::as_bytes(std::span(wide)) : std::as_bytes(std::span(piece)));
  }
}

KILN_INLINE Arrival::Arrival(const StoredArray& stored, DType dtype)
    : stored_(stored), dtype_(dtype), context_(&current_context()) {
  if (part_of(dtype) == f64 && !context_->target().f64) {
    throw FileError(formatted("it holds {}, which {} lacks. Save it as {}.", dtype, context_->name(),
                              dtype == f64 ? f32 : complex64));
  }
  if (stored.bytes() > 0) buffer_ = make_room(*context_, stored.shape.elements() * size_of(dtype));
}

KILN_INLINE Array Arrival::read(std::istream& in) const {
  std::vector<std::byte> converted;
  int64_t done = 0;
  read_pieces(in, stored_, [&](std::span<const std::byte> piece) {
    if (dtype_ != stored_.dtype) {
      const size_t count = piece.size() / size_of(stored_.dtype);
      converted.resize(count * size_of(dtype_));
      convert(stored_.dtype, piece.data(), dtype_, converted.data(), count);
      piece = converted;
    }
    context_->upload(piece, *buffer_, done);
    done += std::ssize(piece);
  });
  std::vector sizes(stored_.shape.begin(), stored_.shape.end());
  if (stored_.fortran_order) std::ranges::reverse(sizes);
  const Array array = from_buffer(*context_, buffer_, sizes, dtype_);
  return stored_.fortran_order ? transpose(array) : array;
}

KILN_INLINE void write_elements(std::ostream& out, const Array& array) {
  static_assert(std::endian::native == std::endian::little);
  to_pieces(array, [&](std::span<const std::byte> piece) {
    out.write(reinterpret_cast<const char*>(piece.data()), std::ssize(piece));
  });
}

}  // namespace kiln::detail
