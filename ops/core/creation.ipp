#pragma once

#include <algorithm>

#include "../../compiler/base/convert.hpp"
#include "bytes.hpp"
#include "creation.hpp"
#include "primitives.hpp"

namespace kiln {

namespace detail {

KILN_INLINE Array upload(const void* values, size_t count, DType given, const Shape& shape, DType dtype) {
  if (given == dtype) return from_bytes({static_cast<const std::byte*>(values), count * size_of(dtype)}, shape, dtype);
  std::vector<std::byte> converted(count * size_of(dtype));
  convert_within_range("array", given, values, dtype, converted.data(), count);
  return from_bytes(converted, shape, dtype);
}

KILN_INLINE Array filled(std::string_view op, const Shape& shape, Constant value, DType dtype) {
  check_shape(op, shape);
  return number_as(op, value, dtype, shape);
}

}  // namespace detail

KILN_INLINE Array zeros(const Shape& shape, DType dtype) {
  return detail::filled("zeros", shape, detail::Constant(0), dtype);
}
KILN_INLINE Array ones(const Shape& shape, DType dtype) {
  return detail::filled("ones", shape, detail::Constant(1), dtype);
}

KILN_INLINE Array arange(int64_t stop, DType dtype) {
  const Shape shape{std::max<int64_t>(stop, 0)};
  detail::check_shape("arange", shape);
  if (stop > 0) detail::bits_as("arange", detail::Constant(stop - 1), dtype);
  return detail::iota(shape, dtype);
}

}  // namespace kiln
