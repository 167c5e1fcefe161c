// A pool is a reduction over a view of the windows. Its gradient is another: each pixel sums over the windows that
// cover it, so nothing is scattered, and no array has an element for each pixel of each window.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <string_view>

#include "../../compiler/base/convert.hpp"
#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
#include "../reduce/reductions.hpp"
#include "pooling.hpp"

namespace kiln {
namespace detail::pooling {

/// How the window slides along one axis.
struct Slide {
  int64_t size, window, stride, padding;
  int64_t count = 0;  // of windows

  int64_t padded() const { return std::max(padding + size, (count - 1) * stride + window); }

  /// The padded axis is cut into blocks of `stride` pixels, each of which the same `overlap` windows may cover.
  int64_t blocks() const { return std::max(ceil_div(padding + size, stride), count); }
  int64_t overlap() const { return ceil_div(window, stride); }
};

struct Pool {
  Shape input;
  int64_t planes;
  Slide y, x;

  Shape result() const { return spliced(input, input.size() - 2, input.size(), {y.count, x.count}); }
};

inline Pool checked_pool(std::string_view op, const Shape& input, Size2 window, const Pool2dOptions& options) {
  const auto refuse = [&](std::string_view reason) {
    throw ShapeError(fmt::format("{}: cannot pool {} by {} x {}: {}", op, input, window.height, window.width, reason));
  };
  const auto counted = [&](Slide slide) {
    if (slide.window < 1 || slide.window > INT32_MAX) refuse("a window's sides must be from 1 to 2^31 - 1.");
    if (slide.stride < 1) refuse(fmt::format("the stride is {}, but must be at least 1.", slide.stride));
    if (slide.padding < 0 || slide.padding > slide.window / 2) {
      refuse(fmt::format("the padding is {}, but must be from 0 to half the window.", slide.padding));
    }
    if (slide.size == 0) refuse("the images are empty.");
    const int64_t room = slide.size + 2 * slide.padding - slide.window;
    if (options.ceil_mode ? room <= -slide.stride : room < 0) refuse("the window is larger than the padded input.");
    slide.count = room <= 0 ? 1 : room / slide.stride + 1;
    // A window that hangs over must still start within the image.
    const bool hangs_over = options.ceil_mode && room > 0 && room % slide.stride != 0;
    if (hangs_over && slide.count <= (slide.padding + slide.size - 1) / slide.stride) ++slide.count;
    if (slide.count == 1) slide.stride = slide.window;
    return slide;
  };
  if (input.size() < 2) refuse("images need two axes.");
  const Size2 stride = options.stride.value_or(window);
  const Pool pool{input, sub_shape(input, 0, input.size() - 2).elements(),
                  counted({input[-2], window.height, stride.height, options.padding.height}),
                  counted({input[-1], window.width, stride.width, options.padding.width})};
  check_shape(op, {pool.planes, pool.y.count, pool.x.count, window.height, window.width});
  return pool;
}

/// `images` [planes, height, width] within a frame of `fill`, whose bits are given.
inline Array framed(const Array& images, const Shape& frame, int64_t top, int64_t left, uint64_t fill) {
  if (images.shape() == frame) return images;
  const Layout inside = Layout::of(images.shape(), dense_strides(frame), top * frame[2] + left);
  return place(frame, scalar(fill, images.dtype(), frame, &images), {&images, 1}, {&inside, 1});
}

/// Pairs each window with its pixels: [planes, window's y, window's x, y within it, x within it]. For a small window
/// on a CPU the last two axes come first, so that vectors run across the windows rather than within one.
class Windows {
 public:
  Windows(const Pool& pool, const Array& images)
      : pool_(pool), across_(pool.y.window * pool.x.window <= 32 && !node_of(images).context()->target().gpu) {}

  Axes within() const { return across_ ? Axes{0, 1} : Axes{3, 4}; }

  Array pixels(const Array& images, uint64_t fill) const {
    const auto& [input, planes, y, x] = pool_;
    const Array padded = framed(reshaped(images, {planes, y.size, x.size}), {planes, y.padded(), x.padded()}, y.padding,
                                x.padding, fill);
    return spread(padded, {y.padded() * x.padded(), y.stride * x.padded(), x.stride, x.padded(), 1});
  }

  Array of_window(const Array& by_window) const {
    return spread(by_window, {pool_.y.count * pool_.x.count, pool_.x.count, 1, 0, 0});
  }

  /// Where the pixel lies within the window, row-major; and within the padded image.
  Array place(DType dtype) const {
    return spread(iota({pool_.y.window, pool_.x.window}, dtype), {0, 0, 0, pool_.x.window, 1});
  }
  Array y() const { return spread(iota({pool_.y.padded()}, i64), {0, pool_.y.stride, 0, 1, 0}); }
  Array x() const { return spread(iota({pool_.x.padded()}, i64), {0, 0, pool_.x.stride, 0, 1}); }

 private:
  Array spread(const Array& source, Strides strides) const {
    const auto& [input, planes, y, x] = pool_;
    if (!across_) return view(source, {planes, y.count, x.count, y.window, x.window}, strides);
    std::rotate(strides.begin(), strides.begin() + 3, strides.begin() + 5);
    return view(source, {y.window, x.window, planes, y.count, x.count}, strides);
  }

  const Pool& pool_;
  bool across_;
};

/// Holds any place within a window, or a stride past it.
inline DType index_type(const Pool& pool) {
  return pool.y.window + pool.y.stride <= max_narrow_size / (pool.x.window + pool.x.stride) ? i32 : i64;
}

/// Pairs each pixel with the windows that may cover it, the one that starts in its own block first:
/// [planes, block's y, y within it, block's x, x within it, windows back along y, and along x].
class Cover {
 public:
  explicit Cover(const Pool& pool)
      : pool_(pool), shape_{pool.planes,   pool.y.blocks(),  pool.y.stride,   pool.x.blocks(),
                            pool.x.stride, pool.y.overlap(), pool.x.overlap()} {}

  /// The value that each pair's window has in `by_window`; zero where there is no such window.
  Array of_window(const Array& by_window) const {
    const auto& [input, planes, y, x] = pool_;
    const int64_t top = y.overlap() - 1, left = x.overlap() - 1, height = top + y.blocks(), width = left + x.blocks();
    const Array padded = framed(reshaped(by_window, {planes, y.count, x.count}), {planes, height, width}, top, left, 0);
    return view(padded, shape_, Strides{height * width, width, 0, 1, 0, -width, -1}, top * width + left);
  }

  /// Where the pixel lies within the window; perhaps past its end.
  Array y(DType dtype) const { return offsets(pool_.y, dtype, {0, 0, 1, 0, 0, pool_.y.stride, 0}); }
  Array x(DType dtype) const { return offsets(pool_.x, dtype, {0, 0, 0, 0, 1, 0, pool_.x.stride}); }

  /// For each pixel, the sum of its pairs' `shares`.
  Array total(Array shares) const {
    const auto& [input, planes, down, across] = pool_;
    if (down.window % down.stride != 0) shares = where(y(index_type(pool_)) < down.window, shares, 0);
    if (across.window % across.stride != 0) shares = where(x(index_type(pool_)) < across.window, shares, 0);
    const int64_t height = down.blocks() * down.stride, width = across.blocks() * across.stride;
    return view(sum(shares, {5, 6}), {planes, down.size, across.size}, Strides{height * width, width, 1},
                down.padding * width + across.padding);
  }

 private:
  Array offsets(const Slide& slide, DType dtype, const Strides& strides) const {
    return view(iota({slide.overlap() * slide.stride}, dtype), shape_, strides);
  }

  const Pool& pool_;
  Shape shape_;
};

/// The bits of the least value of `dtype`.
inline uint64_t lowest(DType dtype) {
  return dtype == boolean ? 0 : convert_bits(f64, Constant(-std::numeric_limits<double>::infinity()).bits, dtype);
}

inline Array max_gradient(const Pool& pool, const Array& images, const Array& maxima, const Array& gradient) {
  const int64_t area = pool.y.window * pool.x.window;
  const DType number = index_type(pool);
  const Windows windows(pool, images);
  const Array values = windows.pixels(images, lowest(images.dtype()));
  Array hit = values == windows.of_window(maxima) || isnan(values);
  // Padding ties with a window of -infinity, and comes first where it lies above or to the left.
  if (pool.y.padding > 0) hit = hit && windows.y() >= pool.y.padding;
  if (pool.x.padding > 0) hit = hit && windows.x() >= pool.x.padding;
  const Array first = min(where(hit, windows.place(number), area), windows.within());
  const Cover cover(pool);
  return cover.total(
      where(cover.of_window(first) == cover.y(number) * pool.x.window + cover.x(number), cover.of_window(gradient), 0));
}

/// How many pixels of the padded image each window has.
inline Array areas(const Pool& pool, DType dtype) {
  const auto end = [](const Slide& slide) { return slide.size + 2 * slide.padding; };
  if (pool.y.padded() <= end(pool.y) && pool.x.padded() <= end(pool.x)) return pool.y.window * pool.x.window;
  const auto pixels = [&](const Slide& slide, const Shape& shape) {
    return minimum(end(slide) - iota(shape, i64) * slide.stride, slide.window);
  };
  return astype(pixels(pool.y, {pool.y.count, 1}) * pixels(pool.x, {pool.x.count}), dtype);
}

}  // namespace detail::pooling

KILN_INLINE Array max_pool2d(const Array& x, Size2 window, const Pool2dOptions& options) {
  using namespace detail::pooling;
  const Pool pool = checked_pool("max_pool2d", x.shape(), window, options);
  detail::require_real("max_pool2d", x.dtype());
  const Windows windows(pool, x);
  const Array maxima = detail::reshaped(max(windows.pixels(x, lowest(x.dtype())), windows.within()), pool.result());
  return detail::with_derivative(maxima, {x}, [pool](const detail::Backward& back) {
    back.sums[0]->add(max_gradient(pool, back.inputs[0], back.output(), back.cotangent()), true);
    return Arrays();
  });
}

KILN_INLINE Array avg_pool2d(const Array& x, Size2 window, const Pool2dOptions& options) {
  using namespace detail::pooling;
  const Pool pool = checked_pool("avg_pool2d", x.shape(), window, options);
  const Array images = detail::wide_float(x);
  const Windows windows(pool, x);
  const auto by_window = [&](const Array& totals) { return detail::reshaped(totals, pool.result()); };
  if (!is_float(x.dtype())) {
    return by_window(detail::integer_total("avg_pool2d", windows.pixels(x, 0), windows.within(), Dims::drop)) /
           areas(pool, f32);
  }
  const Array pixels = windows.pixels(images, 0);
  const double shrink = detail::headroom(pool.y.window * pool.x.window);
  const Array means =
      detail::averaged(by_window(sum(pixels, windows.within())), by_window(sum(pixels * shrink, windows.within())),
                       shrink, areas(pool, images.dtype()));
  const auto derivative = [pool](const detail::Backward& back) {
    const Cover cover(pool);
    return Arrays{cover.total(cover.of_window(back.cotangent() / areas(pool, back.cotangent().dtype())))};
  };
  return detail::rounded_like(detail::with_derivative(means, {images}, derivative), x);
}

}  // namespace kiln
