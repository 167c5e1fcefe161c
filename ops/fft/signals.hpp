// Signals along the last axis. The other axes are a batch.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "../../compiler/base/format.hpp"
#include "../elementwise/range.hpp"
#include "../reduce/reductions.hpp"
#include "transforms.hpp"

namespace kiln {

namespace fft {

/// Which shifts of one signal against the other are kept: all at which they meet; the middle ones, as many as the
/// longer has elements; or those at which the shorter lies within the longer.
enum class Mode : uint8_t { full, same, valid };

struct StftOptions {
  std::optional<int64_t> hop{};   // from frame to frame; by default a quarter of one
  std::optional<Array> window{};  // a shorter one is centred in the frame; by default none
  bool center = true;             // frame k is around sample k * hop, and the signal is padded for that
  PadMode pad_mode = PadMode::reflect;
  Norm norm = Norm::backward;
};

}  // namespace fft

namespace detail::fourier {

// Up to so many terms, a sum costs no more than the three transforms.
inline constexpr int64_t most_direct_terms = 64;

inline int64_t signal_length(std::string_view op, const Array& x) {
  if (x.ndim() == 0 || x.shape()[-1] == 0)
    throw ShapeError(formatted("{}: {} has no samples along a last axis.", op, x.shape()));
  return x.shape()[-1];
}

inline PadWidths along_last(const Array& x, int64_t before, int64_t after) {
  std::vector<PadWidths::Ends> widths(static_cast<size_t>(x.ndim()), {0, 0});
  widths.back() = {before, after};
  return widths;
}

/// [..., count, length]: runs of the signal, `hop` apart.
inline Array frames_of(const Array& x, int64_t count, int64_t length, int64_t hop) {
  const int last = x.ndim() - 1;
  const Shape shape = spliced(x.shape(), last, last + 1, {count, length});
  check_shape("a signal's frames", shape);
  Strides strides = dense_strides(x.shape());
  strides[last] = hop, strides[last + 1] = 1;
  return view(x, shape, strides);
}

/// At most a quarter more. Each length has kernels of its own, so there are few of these.
inline int64_t quick_length(int64_t least) {
  const auto eighth = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least))) / 8;
  return ceil_div(least, eighth) * eighth;
}

/// So many elements of the full convolution, from `first` on, each as the sum of its terms.
inline Array direct_convolution(const Array& longer, const Array& shorter, int64_t first, int64_t count) {
  const int64_t size = longer.shape()[-1], terms = shorter.shape()[-1], before = terms - 1 - first;
  const Array padded = pad(longer, along_last(longer, before, first + count - size));
  const Array products = frames_of(padded, count, terms, 1) * expand_dims(flip(shorter, -1), -2);
  const int64_t length = padded.shape()[-1];
  if (length == size || !is_inexact(longer.dtype())) return sum(products, -1);
  // The padding must not meet an infinity.
  const Array at = frames_of(iota({length}, length <= INT32_MAX ? i32 : i64), count, terms, 1);
  return sum(where(at >= before && at < before + size, products, 0), -1);
}

inline Array convolution(const Array& longer, const Array& shorter, int64_t first, int64_t count) {
  const int64_t terms = shorter.shape()[-1];
  if (terms <= most_direct_terms || !is_inexact(longer.dtype()))
    return direct_convolution(longer, shorter, first, count);
  const fft::Options padded{quick_length(longer.shape()[-1] + terms - 1)};
  const Array full = is_complex(longer.dtype())
                         ? fft::ifft(fft::fft(longer, padded) * fft::fft(shorter, padded))
                         : fft::irfft(fft::rfft(longer, padded) * fft::rfft(shorter, padded), padded);
  return full(ellipsis, range(first, first + count));
}

inline Array slide(std::string_view op, const Array& a, const Array& v, fft::Mode mode, bool correlates) {
  const int64_t of_a = signal_length(op, a), of_v = signal_length(op, v);
  broadcast_shapes(op, spliced(a.shape(), a.ndim() - 1, a.ndim(), {1}),
                   spliced(v.shape(), v.ndim() - 1, v.ndim(), {1}));
  const DType dtype = common_dtype(op, std::array{&a, &v}), working = is_half(dtype) ? f32 : dtype;
  const Array x = astype(a, working), y = astype(correlates ? conj(flip(v, -1)) : v, working);
  const auto [shorter, longer] = std::minmax(of_a, of_v);
  // Between two middles, NumPy's correlation takes the later if its second signal is the longer.
  const int64_t middle = (shorter - (correlates && of_v > of_a ? 0 : 1)) / 2;
  const auto [first, count] = mode == fft::Mode::full   ? std::array<int64_t, 2>{0, longer + shorter - 1}
                              : mode == fft::Mode::same ? std::array{middle, longer}
                                                        : std::array{shorter - 1, longer - shorter + 1};
  return astype(of_v > of_a ? convolution(y, x, first, count) : convolution(x, y, first, count), dtype);
}

}  // namespace detail::fourier

namespace fft {

// As NumPy's, with batches that broadcast. Floats go by transforms if both signals have more than 64 samples.
inline Array convolve(const Array& a, const Array& v, Mode mode = Mode::full) {
  return detail::fourier::slide("convolve", a, v, mode, false);
}
inline Array correlate(const Array& a, const Array& v, Mode mode = Mode::valid) {
  return detail::fourier::slide("correlate", a, v, mode, true);
}

/// As PyTorch's: [..., frequencies, frames], from frames of `length` samples. Real ones give length / 2 + 1
/// frequencies.
inline Array stft(const Array& x, Int length, const StftOptions& options = {}) {
  using namespace detail::fourier;
  const int64_t size = length.value, hop = options.hop.value_or(std::max<int64_t>(size / 4, 1));
  const int64_t samples = signal_length("stft", x), margin = options.center ? size / 2 : 0;
  if (size < 1 || hop < 1)
    throw ShapeError(detail::formatted("stft: the length {} and the hop {} must both be at least 1.", size, hop));
  if (size - 2 * margin > samples)
    throw ShapeError(detail::formatted("stft: a frame of {} is longer than the signals of {}.", size, x.shape()));
  const Array padded = pad(detail::widened(x), along_last(x, margin, margin), options.pad_mode);
  Array frames = frames_of(padded, (padded.shape()[-1] - size) / hop + 1, size, std::min(hop, padded.shape()[-1]));
  if (const auto& window = options.window) {
    if (window->ndim() != 1 || window->size() > size)
      throw ShapeError(detail::formatted("stft: a window of {} does not fit a frame of {}.", window->shape(), size));
    const int64_t spare = size - window->size();
    frames = frames * pad(*window, along_last(*window, spare / 2, spare - spare / 2));
  }
  const Options scale{.norm = options.norm};
  return matrix_transpose(is_complex(frames.dtype()) ? fft(frames, scale) : rfft(frames, scale));
}

}  // namespace fft
}  // namespace kiln
