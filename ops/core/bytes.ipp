#pragma once

#include <algorithm>

#include "../../compiler/base/format.hpp"
#include "../../runtime/eval/evaluate.hpp"
#include "bytes.hpp"
#include "primitives.hpp"

namespace kiln::detail {

/// An evaluated array, in a layout that `accept` takes.
template <class Accept>
Resident resident_as(const Array& array, Accept accept) {
  const Array value = typed(array);
  Resident where = resident(node_of(value));
  if (accept(where)) return where;
  const Array copy = map(Op::copy, value.dtype(), {&value, 1});
  return resident(node_of(copy));
}

KILN_INLINE BufferRef dense_buffer(const Array& array) {
  const auto dense = [&](const Resident& where) {
    return where.layout.is_identity(array.size()) && where.buffer->bytes == array.size() * size_of(array.dtype());
  };
  return resident_as(array, dense).buffer;
}

KILN_INLINE Array from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype) {
  check_shape("array", shape);
  if (std::ssize(bytes) != shape.elements() * size_of(dtype)) {
    throw ShapeError(formatted("array: {} values cannot fill the shape {}, which has {}.",
                               std::ssize(bytes) / size_of(dtype), shape, shape.elements()));
  }
  Context& context = current_context();
  const BufferRef buffer = bytes.empty() ? nullptr : make_room(context, std::ssize(bytes));
  if (buffer) context.upload(bytes, *buffer, 0);
  return from_buffer(context, buffer, shape, dtype);
}

KILN_INLINE void to_bytes(const Array& array, std::span<std::byte> bytes) {
  if (bytes.empty()) return;
  const Array value = typed(array);
  const Resident where = resident_as(value, [](const Resident& found) { return found.layout.contiguous(); });
  node_of(value).context()->download(*where.buffer, where.layout.offset * size_of(value.dtype()), bytes);
}

KILN_INLINE Download::Download(const Array& array) {
  if (array.size() == 0) return;
  const Array value = typed(array);
  const Resident where = resident_as(
      value, [](const Resident& found) { return found.layout.contiguous() && found.buffer->host_may_read; });
  context_ = node_of(value).context();
  buffer_ = where.buffer;
  at_ = where.layout.offset * size_of(value.dtype());
  end_ = at_ + value.size() * size_of(value.dtype());
}

KILN_INLINE std::span<const std::byte> Download::next() {
  piece_.resize(static_cast<size_t>(std::min(piece_bytes, end_ - at_)));
  if (!piece_.empty()) context_->download(*buffer_, at_, piece_);
  at_ += std::ssize(piece_);
  return piece_;
}

KILN_INLINE void to_pieces(const Array& array, const TakePiece& take) {
  Download elements(array);
  for (auto piece = elements.next(); !piece.empty(); piece = elements.next()) take(piece);
}

}  // namespace kiln::detail
