// The usual windows, under NumPy's names. They are lazy, and so fuse with the signal that they weigh.
#pragma once

#include <cmath>
#include <cstdint>
#include <numeric>
#include <string_view>
#include <vector>

#include "../../compiler/base/format.hpp"
#include "../core/creation.hpp"
#include "../core/primitives.hpp"
#include "../elementwise/between.hpp"
#include "../elementwise/elementwise.hpp"

namespace kiln {

namespace fft {

struct WindowOptions {
  bool periodic = false;  // one period of an endless window, as spectra want it; otherwise both ends are there
  DType dtype = f32;
};

}  // namespace fft

namespace detail::fourier {

/// `profile` takes the distance from the middle, which is 1 at the ends.
template <class Profile>
Array window(std::string_view op, int64_t length, fft::WindowOptions options, Profile profile) {
  check_shape(op, {length});
  if (!is_float(options.dtype)) throw TypeError(formatted("{}: the dtype must be a float, not {}.", op, options.dtype));
  if (length < 2) return ones({length}, options.dtype);
  const int64_t span = options.periodic ? length : length - 1;
  const Array distance =
      astype(abs(2 * iota({length}, i64) - span), wide_dtype(options.dtype)) / static_cast<double>(span);
  return astype(profile(distance), options.dtype);
}

inline Array cospi(const Array& x) { return apply(Op::cospi, {&x}); }

/// The coefficients of I0(beta sqrt(u)) / I0(beta), as a series in u.
inline std::vector<double> kaiser_series(double beta) {
  if (!(std::abs(beta) <= 700)) throw Error(formatted("kaiser: beta is {}, but must be within 700 of 0.", beta));
  std::vector<double> terms{1};
  double total = 1;
  while (terms.back() > total * 0x1p-54) {
    const double factor = beta / 2 / static_cast<double>(terms.size());
    total += terms.emplace_back(terms.back() * factor * factor);
  }
  for (double& term : terms) term /= total;
  return terms;
}

}  // namespace detail::fourier

namespace fft {

inline Array hanning(Int length, WindowOptions options = {}) {
  using namespace detail::fourier;
  return window("hanning", length.value, options, [](const Array& t) { return 0.5 + 0.5 * cospi(t); });
}

inline Array hamming(Int length, WindowOptions options = {}) {
  using namespace detail::fourier;
  return window("hamming", length.value, options, [](const Array& t) { return 0.54 + 0.46 * cospi(t); });
}

inline Array blackman(Int length, WindowOptions options = {}) {
  using namespace detail::fourier;
  // As a product it is exactly 0 at the ends, and never below.
  return window("blackman", length.value, options,
                [](const Array& t) { return (1 + cospi(t)) * (0.34 + 0.16 * cospi(t)); });
}

inline Array bartlett(Int length, WindowOptions options = {}) {
  return detail::fourier::window("bartlett", length.value, options, [](const Array& t) { return 1 - t; });
}

inline Array kaiser(Int length, double beta, WindowOptions options = {}) {
  const std::vector<double> series = detail::fourier::kaiser_series(beta);
  return detail::fourier::window("kaiser", length.value, options, [&](const Array& t) {
    const Array u = (1 - t) * (1 + t);
    return std::accumulate(series.rbegin(), series.rend(), detail::constant_like(u, 0),
                           [&](const Array& higher, double term) { return higher * u + term; });
  });
}

}  // namespace fft
}  // namespace kiln
