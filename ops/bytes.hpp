// An array's elements as bytes, on the host or in a buffer.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "../runtime/context.hpp"
#include "array.hpp"

namespace kiln::detail {

/// Evaluates an array that is not empty into a buffer that holds it densely, from the first byte to the last.
KILN_INLINE BufferRef dense_buffer(const Array& array);

KILN_INLINE Array from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype);
KILN_INLINE void to_bytes(const Array& array, std::span<std::byte> bytes);

/// How much of an array the host holds while it passes the array on.
inline constexpr int64_t piece_bytes = int64_t{4} << 20;

/// Takes whole elements, in order. They last until it returns.
using TakePiece = std::function<void(std::span<const std::byte>)>;

/// As to_bytes(), a piece at a time.
KILN_INLINE void to_pieces(const Array& array, const TakePiece& take);

}  // namespace kiln::detail
