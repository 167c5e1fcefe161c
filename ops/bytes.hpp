// An array's elements as bytes, on the host or in a buffer.
#pragma once

#include <cstddef>
#include <span>

#include "../runtime/context.hpp"
#include "array.hpp"

namespace kiln::detail {

/// Evaluates an array that is not empty into a buffer that holds it densely, from the first byte to the last.
KILN_INLINE BufferRef dense_buffer(const Array& array);

KILN_INLINE Array from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype);
KILN_INLINE void to_bytes(const Array& array, std::span<std::byte> bytes);

}  // namespace kiln::detail
