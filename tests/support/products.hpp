// Seeded random products and convolutions, each with the result that plain loops give.
//
// Operands are small integers, so every sum is exact in any order and in any precision, and results must be equal.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <kiln/kiln.hpp>
#include <numeric>
#include <ops/core/primitives.hpp>
#include <random>
#include <string>
#include <vector>

namespace kiln::test {

/// An array, and the same values on the host.
struct Known {
  Array array;
  std::vector<double> values;
};

struct Computed {
  std::string about;
  Array got;
  std::vector<double> exact;  // before it is rounded or wrapped to the dtype
};

class RandomProducts {
 public:
  /// No matrix has a side above `largest`, but for a few deep ones.
  RandomProducts(uint32_t seed, int64_t largest) : engine_(seed), largest_(largest) {}

  Computed matmul(DType dtype) {
    const bool deep = one_in(6), round = one_in(2);
    const auto side = [&](int64_t most) { return one_in(10) ? 1 : round ? 8 * upto(most / 8) : upto(most); };
    const int64_t m = side(deep ? 16 : largest_), n = side(deep ? 24 : largest_);
    const int64_t k = deep ? 1024 + side(8 * largest_) : side(largest_), batches = one_in(3) ? upto(3) : 1;
    const Known a = operand({batches, m, k}, dtype, round), b = operand({batches, k, n}, dtype, round);
    return matmul(a, b);
  }

  /// Of two batches of matrices.
  static Computed matmul(const Known& a, const Known& b) {
    const int64_t batches = a.array.shape()[0], m = a.array.shape()[1], k = a.array.shape()[2], n = b.array.shape()[2];
    std::vector<double> c(batches * m * n);
    for (int64_t row = 0; row < batches * m; ++row) {
      for (int64_t t = 0; t < k; ++t) {
        const double factor = a.values[row * k + t], *from = &b.values[(row / m * k + t) * n];
        double* to = &c[row * n];
        for (int64_t j = 0; j < n; ++j) to[j] += factor * from[j];
      }
    }
    return {fmt::format("{} matmul of {} by {}", a.array.dtype(), a.array.shape(), b.array.shape()),
            kiln::matmul(a.array, b.array), c};
  }

  /// A convolution, and the gradients of its input and its weights.
  std::vector<Computed> convolution(DType dtype) {
    const auto rarely = [&](int64_t most) { return one_in(2) ? 1 : upto(most); };
    const Conv2dOptions options{
        {rarely(3), rarely(3)}, {rarely(4) - 1, rarely(4) - 1}, {rarely(2), rarely(3)}, rarely(3)};
    const Shape filters{options.groups * upto(largest_ / 4), upto(largest_ / 16), upto(5), upto(5)};
    const auto pixels = [&](int64_t window, int64_t dilation, int64_t padding) {
      return std::max<int64_t>((window - 1) * dilation - 2 * padding, 0) + upto(4 + largest_ / 16);
    };
    const Shape images{upto(3), options.groups * filters[1],
                       pixels(filters[2], options.dilation.height, options.padding.height),
                       pixels(filters[3], options.dilation.width, options.padding.width)};
    const Known x = operand(images, dtype, false);
    return convolution(x, one_in(3) ? by_window_rows(filters, dtype) : operand(filters, dtype, false), options);
  }

  std::vector<Computed> convolution(const Known& x, const Known& w, const Conv2dOptions& options) {
    const Array y = conv2d(x.array, w.array, options);
    const Known dy = operand(y.shape(), y.dtype(), false);
    const auto loss = [&](const Arrays& at) { return sum(conv2d(at[0], at[1], options) * dy.array); };
    const Arrays grads = value_and_grad(loss, {x.array, w.array}).grads;
    const std::string about =
        fmt::format("{} conv2d of {} by {}, stride {} {}, padding {} {}, dilation {} {}", y.dtype(), x.array.shape(),
                    w.array.shape(), options.stride.height, options.stride.width, options.padding.height,
                    options.padding.width, options.dilation.height, options.dilation.width);
    std::vector<Computed> results{
        {about, y, std::vector<double>(y.size())},
        {"the input's gradient in " + about, grads[0], std::vector<double>(x.values.size())},
        {"the weights' gradient in " + about, grads[1], std::vector<double>(w.values.size())}};
    each_term(x.array.shape(), w.array.shape(), y.shape(), options, [&](int64_t in_x, int64_t in_w, int64_t in_y) {
      results[0].exact[in_y] += x.values[in_x] * w.values[in_w];
      results[1].exact[in_x] += dy.values[in_y] * w.values[in_w];
      results[2].exact[in_w] += dy.values[in_y] * x.values[in_x];
    });
    return results;
  }

  /// Dense, or a view with its axes in any order, perhaps cast. Unless `aligned` it may skip, repeat and run backwards.
  Known operand(const Shape& shape, DType dtype, bool aligned) {
    std::vector<int> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (one_in(2)) std::swap(order[0], order[upto(shape.size()) - 1]);
    const bool odd = !aligned && one_in(2);
    detail::Strides strides{};
    int64_t length = 1, offset = odd ? upto(3) : 0;
    for (const int axis : order) {
      const int64_t step = odd && one_in(3) ? upto(4) - 2 : 1;
      strides[axis] = step * length;
      if (step < 0) offset += (shape[axis] - 1) * length;
      length *= std::max<int64_t>(shape[axis] * std::abs(step), 1);
    }
    std::vector<double> stored(length + 3);
    for (double& value : stored) value = static_cast<double>(upto(5) - (is_unsigned_integer(dtype) ? 1 : 3));
    const Array buffer = array(stored, is_float(dtype) && one_in(8) ? i8 : dtype);
    Known known{astype(detail::view(buffer, shape, strides, offset), dtype), std::vector<double>(shape.elements())};
    const detail::Layout layout = detail::Layout::of(shape, strides, offset);
    const std::vector<detail::Layout::Axis> axes(layout.axes().rbegin(), layout.axes().rend());
    for (int64_t i = 0; double& value : known.values) {
      int64_t at = offset, rest = i++;
      for (const auto [size, stride] : axes) at += std::exchange(rest, rest / size) % size * stride;
      value = stored[at];
    }
    return known;
  }

  /// Weights as they are laid out for the input's gradient of a large layer.
  Known by_window_rows(const Shape& shape, DType dtype) {
    Known weights = operand(shape, dtype, true);
    const Array turned = transpose(weights.array, {1, 2, 0, 3});
    weights.array = transpose(array(turned.to_vector<double>(), turned.shape(), dtype), {2, 0, 1, 3});
    return weights;
  }

  /// Calls `visit` with the positions in the input, the weights and the output of each term of a convolution.
  template <class Visit>
  static void each_term(const Shape& x, const Shape& w, const Shape& y, const Conv2dOptions& options, Visit visit) {
    const int64_t height = x[2], width = x[3], channels = w[1], window_height = w[2], window_width = w[3];
    for (int64_t in_y = 0; in_y < y.elements(); ++in_y) {
      const int64_t plane = in_y / (y[2] * y[3]), filter = plane % y[1];
      const int64_t first_plane = plane / y[1] * x[1] + filter / (y[1] / options.groups) * channels;
      const int64_t top = in_y / y[3] % y[2] * options.stride.height - options.padding.height;
      const int64_t left = in_y % y[3] * options.stride.width - options.padding.width;
      const int64_t terms = channels * window_height * window_width;
      for (int64_t t = 0; t < terms; ++t) {
        const int64_t row = top + t / window_width % window_height * options.dilation.height;
        const int64_t column = left + t % window_width * options.dilation.width;
        if (row < 0 || row >= height || column < 0 || column >= width) continue;
        visit(((first_plane + t / (window_height * window_width)) * height + row) * width + column, filter * terms + t,
              in_y);
      }
    }
  }

 private:
  int64_t upto(int64_t most) { return 1 + static_cast<int64_t>(engine_()) % std::max<int64_t>(most, 1); }
  bool one_in(int64_t times) { return upto(times) == 1; }

  std::mt19937 engine_;
  int64_t largest_;
};

}  // namespace kiln::test
