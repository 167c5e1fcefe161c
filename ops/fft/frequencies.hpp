// Which frequency each element of a spectrum stands for.
#pragma once

#include <cstdint>
#include <string_view>

#include "../../compiler/base/format.hpp"
#include "../arrange/rearrange.hpp"
#include "../core/primitives.hpp"
#include "../elementwise/between.hpp"
#include "../elementwise/elementwise.hpp"

namespace kiln {

namespace detail::fourier {

/// Those past the middle are negative, unless it is `one_sided`.
inline Array frequencies(std::string_view op, int64_t length, double spacing, DType dtype, bool one_sided) {
  if (length < 1) throw ShapeError(formatted("{}: the length is {}, but must be at least 1.", op, length));
  if (!is_float(dtype)) throw TypeError(formatted("{}: the dtype must be a float, not {}.", op, dtype));
  if (spacing == 0) throw Error(formatted("{}: the spacing cannot be 0.", op));
  check_shape(op, {length});
  const Array k = iota({one_sided ? length / 2 + 1 : length}, i64);
  const Array turns = one_sided ? k : where(2 * k < length, k, k - length);
  return astype(astype(turns, wide_dtype(dtype)) / (static_cast<double>(length) * spacing), dtype);
}

inline Array shifted(std::string_view op, Array x, const Axes& axes, int direction) {
  for (const int axis : axes.resolve(op, x.shape())) x = roll(x, x.shape()[axis] / 2 * direction, axis);
  return x;
}

}  // namespace detail::fourier

namespace fft {

// In cycles for each unit of `spacing`, the distance between samples.
inline Array fftfreq(Int length, double spacing = 1, DType dtype = f32) {
  return detail::fourier::frequencies("fftfreq", length.value, spacing, dtype, false);
}
inline Array rfftfreq(Int length, double spacing = 1, DType dtype = f32) {
  return detail::fourier::frequencies("rfftfreq", length.value, spacing, dtype, true);
}

/// Moves the frequency 0 to the middle, and back.
inline Array fftshift(const Array& x, const Axes& axes = {}) {
  return detail::fourier::shifted("fftshift", x, axes, 1);
}
inline Array ifftshift(const Array& x, const Axes& axes = {}) {
  return detail::fourier::shifted("ifftshift", x, axes, -1);
}

}  // namespace fft
}  // namespace kiln
