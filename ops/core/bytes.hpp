// An array's elements as bytes, on the host or in a buffer.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "../../runtime/device/context.hpp"
#include "array.hpp"

namespace kiln::detail {

/// Evaluates an array that is not empty into a buffer that holds it densely, from the first byte to the last.
KILN_INLINE BufferRef dense_buffer(const Array& array);

KILN_INLINE Array from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype);
KILN_INLINE void to_bytes(const Array& array, std::span<std::byte> bytes);

/// How much of an array the host holds while it passes the array on.
inline constexpr int64_t piece_bytes = int64_t{4} << 20;

/// As to_bytes(), a piece at a time.
class Download {
 public:
  /// Evaluates the array, and makes it contiguous on its device. What cannot fit there is so refused at once.
  KILN_INLINE explicit Download(const Array& array);

  /// Whole elements, which last until the next call; none at the end.
  KILN_INLINE std::span<const std::byte> next();

 private:
  Context* context_ = nullptr;
  BufferRef buffer_;
  int64_t at_ = 0, end_ = 0;
  std::vector<std::byte> piece_;
};

/// Takes whole elements, in order. They last until it returns.
using TakePiece = std::function<void(std::span<const std::byte>)>;

KILN_INLINE void to_pieces(const Array& array, const TakePiece& take);

}  // namespace kiln::detail
