// A pool is a reduction over a view of the windows. Its gradient is another: each pixel sums over the windows that
// cover it, so nothing is scattered, and no array has an element for each pixel of each window. Where those views would
// need padded copies, a GPU has kernels that do the same without.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "../../compiler/base/convert.hpp"
#include "../../compiler/base/format.hpp"
#include "../../compiler/kernels/pool.hpp"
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
  int64_t window = 1, stride = 1, padding = 0, dilation = 1;
  bool ceil_mode = false;
  int64_t size = 1, count = 1;  // of the axis, and of the windows

  PoolAxis axis() const { return {window, stride, padding, dilation}; }
  int64_t span() const { return axis().span(); }
  int64_t padded() const { return std::max(padding + size, (count - 1) * stride + span()); }

  /// The padded axis is cut into blocks of pixels, each of which the same `overlap` windows may cover. Those start
  /// `dilation` blocks apart, and a window starts in every `pitch`-th block.
  int64_t block() const { return dilation == 1 ? stride : 1; }
  int64_t pitch() const { return stride / block(); }
  int64_t blocks() const { return std::max(ceil_div(padding + size, block()), (count - 1) * pitch() + 1); }
  int64_t overlap() const { return ceil_div(window, block()); }
};

using Slides = Scratch<Slide>;

/// Over images [planes, y.size, x.size].
struct Pool {
  int64_t planes;
  Slide y, x;

  Shape images() const { return {planes, y.size, x.size}; }
  Shape result() const { return {planes, y.count, x.count}; }
};

/// Gives the slides of the last axes of `input` their sizes and counts, and returns the shape of the result.
inline Shape fit(std::string_view op, const Shape& input, Slides& slides) {
  const auto refuse = [&](std::string_view reason) {
    std::string window;
    for (const Slide& slide : slides) window += formatted("{}{}", window.empty() ? "" : " x ", slide.window);
    throw ShapeError(formatted("{}: cannot pool {} by {}: {}", op, input, window, reason));
  };
  const int first = input.size() - static_cast<int>(slides.size());
  if (first < 0)
    refuse(
        std::array{"a signal needs an axis.", "images need two axes.", "volumes need three axes."}[slides.size() - 1]);
  Shape result = sub_shape(input, 0, first), padded{result.elements()}, pairs = padded;
  for (Slide& slide : slides) {
    slide.size = input[result.size()];
    if (slide.window < 1 || slide.window > INT32_MAX) refuse("a window's sides must be from 1 to 2^31 - 1.");
    if (slide.stride < 1) refuse(formatted("the stride is {}, but must be at least 1.", slide.stride));
    if (slide.dilation < 1 || slide.dilation > INT32_MAX)
      refuse(formatted("the dilation is {}, but must be from 1 to 2^31 - 1.", slide.dilation));
    if (slide.padding < 0 || slide.padding > slide.window / 2) {
      refuse(formatted("the padding is {}, but must be from 0 to half the window.", slide.padding));
    }
    if (slide.size == 0) refuse("the images are empty.");
    const int64_t room = slide.size + 2 * slide.padding - slide.span();
    if (slide.ceil_mode ? room <= -slide.stride : room < 0) refuse("the window is larger than the padded input.");
    slide.count = room <= 0 ? 1 : room / slide.stride + 1;
    // A window that hangs over must still start within the image.
    const bool hangs_over = slide.ceil_mode && room > 0 && room % slide.stride != 0;
    if (hangs_over && slide.count <= (slide.padding + slide.size - 1) / slide.stride) ++slide.count;
    if (slide.count == 1) slide.stride = slide.window;
    result.push_back(slide.count), padded.push_back(slide.padded());
    pairs.push_back(slide.count), pairs.push_back(slide.window);
  }
  check_shape(op, pairs), check_shape(op, padded);
  return result;
}

/// `images` at the layout `inside` of a frame of `fill`, whose bits are given.
inline Array framed(const Array& images, const Shape& frame, const Layout& inside, uint64_t fill) {
  if (images.shape() == frame) return images;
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
    const auto& [planes, y, x] = pool_;
    const int64_t row = x.padded(), plane = y.padded() * row;
    const Shape shape{planes, y.size, x.size};
    const Array padded = framed(reshaped(images, shape), {planes, y.padded(), row},
                                Layout::of(shape, {plane, row, 1}, y.padding * row + x.padding), fill);
    return spread(padded, {plane, y.stride * row, x.stride, y.dilation * row, x.dilation});
  }

  Array of_window(const Array& by_window) const {
    return spread(by_window, {pool_.y.count * pool_.x.count, pool_.x.count, 1, 0, 0});
  }

  /// Where the pixel lies within the window, row-major; and within the padded image.
  Array place(DType dtype) const {
    return spread(iota({pool_.y.window, pool_.x.window}, dtype), {0, 0, 0, pool_.x.window, 1});
  }
  Array y() const { return spread(iota({pool_.y.padded()}, i64), {0, pool_.y.stride, 0, pool_.y.dilation, 0}); }
  Array x() const { return spread(iota({pool_.x.padded()}, i64), {0, 0, pool_.x.stride, 0, pool_.x.dilation}); }

 private:
  Array spread(const Array& source, Strides strides) const {
    const auto& [planes, y, x] = pool_;
    if (!across_) return view(source, {planes, y.count, x.count, y.window, x.window}, strides);
    std::rotate(strides.begin(), strides.begin() + 3, strides.begin() + 5);
    return view(source, {y.window, x.window, planes, y.count, x.count}, strides);
  }

  const Pool& pool_;
  bool across_;
};

/// Holds any place within a window, or a block past it.
inline DType index_type(const Pool& pool) {
  return pool.y.window + pool.y.block() <= max_narrow_size / (pool.x.window + pool.x.block()) ? i32 : i64;
}

/// Pairs each pixel with the windows that may cover it, the one that starts in its own block first:
/// [planes, block's y, y within it, block's x, x within it, windows back along y, and along x].
class Cover {
 public:
  explicit Cover(const Pool& pool)
      : pool_(pool), shape_{pool.planes,    pool.y.blocks(),  pool.y.block(),  pool.x.blocks(),
                            pool.x.block(), pool.y.overlap(), pool.x.overlap()} {}

  /// The value that each pair's window has in `by_window`; zero where there is no such window.
  Array of_window(const Array& by_window) const {
    const auto& [planes, y, x] = pool_;
    const int64_t top = (y.overlap() - 1) * y.dilation, left = (x.overlap() - 1) * x.dilation;
    const int64_t width = left + x.blocks(), plane = (top + y.blocks()) * width, origin = top * width + left;
    const Array padded = framed(reshaped(by_window, pool_.result()), {planes, top + y.blocks(), width},
                                Layout::of(pool_.result(), {plane, y.pitch() * width, x.pitch()}, origin), 0);
    return view(padded, shape_, Strides{plane, width, 0, 1, 0, -y.dilation * width, -x.dilation}, origin);
  }

  /// Where the pixel lies within the window; perhaps past its end.
  Array y(DType dtype) const { return offsets(pool_.y, dtype, {0, 0, 1, 0, 0, pool_.y.block(), 0}); }
  Array x(DType dtype) const { return offsets(pool_.x, dtype, {0, 0, 0, 0, 1, 0, pool_.x.block()}); }

  /// For each pixel, the sum of its pairs' `shares`.
  Array total(Array shares) const {
    const auto& [planes, down, across] = pool_;
    if (down.window % down.block() != 0) shares = where(y(index_type(pool_)) < down.window, shares, 0);
    if (across.window % across.block() != 0) shares = where(x(index_type(pool_)) < across.window, shares, 0);
    const int64_t height = down.blocks() * down.block(), width = across.blocks() * across.block();
    return view(sum(shares, {5, 6}), {planes, down.size, across.size}, Strides{height * width, width, 1},
                down.padding * width + across.padding);
  }

 private:
  Array offsets(const Slide& slide, DType dtype, const Strides& strides) const {
    return view(iota({slide.overlap() * slide.block()}, dtype), shape_, strides);
  }

  const Pool& pool_;
  Shape shape_;
};

/// The bits of the least value of `dtype`.
inline uint64_t lowest(DType dtype) {
  return dtype == boolean ? 0 : convert_bits(f64, Constant(-std::numeric_limits<double>::infinity()).bits, dtype);
}

inline Array max_gradient(const Pool& pool, const Array& images, const Array& largest, const Array& gradient) {
  const int64_t area = pool.y.window * pool.x.window;
  const DType number = index_type(pool);
  const Windows windows(pool, images);
  const Array values = windows.pixels(images, lowest(images.dtype()));
  Array hit = values == windows.of_window(largest) || isnan(values);
  // Padding ties with a window of -infinity, and comes first where it lies above or to the left.
  if (pool.y.padding > 0) hit = hit && windows.y() >= pool.y.padding;
  if (pool.x.padding > 0) hit = hit && windows.x() >= pool.x.padding;
  const Array first = min(where(hit, windows.place(number), area), windows.within());
  const Cover cover(pool);
  return cover.total(
      where(cover.of_window(first) == cover.y(number) * pool.x.window + cover.x(number), cover.of_window(gradient), 0));
}

/// Windows that tile the images are a plain view, which fuses with the code around it. For others a GPU has kernels.
inline bool takes_kernels(const Pool& pool, const Array& x) {
  const auto tiles = [](const Slide& slide) {
    return slide.padding == 0 && slide.span() <= slide.stride && slide.count * slide.stride == slide.size;
  };
  const Node& node = node_of(x);
  return node.context()->target().gpu && node.body == 0 && is_float(x.dtype()) && x.size() > 0 &&
         !(tiles(pool.y) && tiles(pool.x)) && has_pool_kernels(pool.y.axis(), pool.x.axis());
}

inline Arrays launched(const Pool& pool, PoolStep step, const Arrays& inputs, const std::vector<ArrayType>& results) {
  return call(pool_routine(step, pool.y.axis(), pool.x.axis()), inputs, results);
}

inline Array to_winners(const Pool& pool, const Array& gradient, const Array& winners) {
  const Array spread = launched(pool, PoolStep::max_gradient, {reshaped(gradient, pool.result()), winners},
                                {{pool.images(), gradient.dtype()}})[0];
  return with_derivative(spread, {gradient, winners}, [pool](const Backward& back) {
    const Windows windows(pool, back.cotangent());
    const Array won = windows.of_window(back.inputs[1]) == windows.place(u8);
    return Arrays{sum(where(won, windows.pixels(back.cotangent(), 0), 0), windows.within())};
  });
}

/// The gradient needs only each window's winner, so the images need not be kept for it.
inline Array maxima_by_kernels(const Pool& pool, const Array& x) {
  std::vector<ArrayType> types{{pool.result(), x.dtype()}};
  if (node_of(x).traced()) types.push_back({pool.result(), u8});
  const Arrays results = launched(pool, PoolStep::maxima, {reshaped(x, pool.images())}, types);
  return with_derivative(results[0], {x, results.back()}, [pool](const Backward& back) {
    back.sums[0]->add(to_winners(pool, back.cotangent(), back.inputs[1]), true);
    return Arrays();
  });
}

/// The means, or with `back` their gradient: each is the other's derivative.
inline Array means_by_kernels(const Pool& pool, const Array& x, DType dtype, bool back) {
  const Array result =
      launched(pool, back ? PoolStep::mean_gradient : PoolStep::means,
               {reshaped(x, back ? pool.result() : pool.images())}, {{back ? pool.images() : pool.result(), dtype}})[0];
  return with_derivative(result, {x}, [pool, back](const Backward& of) {
    return Arrays{means_by_kernels(pool, of.cotangent(), of.inputs[0].dtype(), !back)};
  });
}

inline Array maxima(const Pool& pool, const Array& x, bool /*last*/) {
  if (takes_kernels(pool, x)) return maxima_by_kernels(pool, x);
  const Windows windows(pool, x);
  const Array largest = max(windows.pixels(x, lowest(x.dtype())), windows.within());
  return with_derivative(largest, {x}, [pool](const Backward& back) {
    back.sums[0]->add(max_gradient(pool, back.inputs[0], back.output(), back.cotangent()), true);
    return Arrays();
  });
}

/// How many pixels of the padded image each window has.
inline Array areas(const Pool& pool, DType dtype) {
  const auto end = [](const Slide& slide) { return slide.size + 2 * slide.padding; };
  if (pool.y.padded() <= end(pool.y) && pool.x.padded() <= end(pool.x)) return pool.y.window * pool.x.window;
  const auto pixels = [&](const Slide& slide, const Shape& shape) {
    const Array room = end(slide) - iota(shape, i64) * slide.stride;
    return minimum(slide.dilation == 1 ? room : floor_divide(room - 1, slide.dilation) + 1, slide.window);
  };
  return astype(pixels(pool.y, {pool.y.count, 1}) * pixels(pool.x, {pool.x.count}), dtype);
}

/// As f32 or f64. The `last` pool of a call may round them.
inline Array means(const Pool& pool, const Array& x, bool last) {
  if (takes_kernels(pool, x)) return means_by_kernels(pool, x, is_half(x.dtype()) && !last ? f32 : x.dtype(), false);
  const Windows windows(pool, x);
  if (!is_float(x.dtype()))
    return integer_total("avg_pool", windows.pixels(x, 0), windows.within(), Dims::drop) / areas(pool, f32);
  const Array images = wide_float(x), pixels = windows.pixels(images, 0);
  const double shrink = headroom(pool.y.window * pool.x.window);
  const Array value = averaged(sum(pixels, windows.within()), sum(pixels * shrink, windows.within()), shrink,
                               areas(pool, images.dtype()));
  return with_derivative(value, {images}, [pool](const Backward& back) {
    const Cover cover(pool);
    return Arrays{cover.total(cover.of_window(back.cotangent() / areas(pool, back.cotangent().dtype())))};
  });
}

/// A signal is an image of one row. A volume is pooled plane by plane, and then in depth.
inline Array pooled(std::string_view op, Array (*pool)(const Pool&, const Array&, bool), const Array& x,
                    Slides slides) {
  require_real(op, x.dtype());
  const size_t rank = slides.size();
  const Shape shape = fit(op, x.shape(), slides);
  const int64_t outer = sub_shape(shape, 0, shape.size() - static_cast<int>(rank)).elements();
  slides.insert(slides.begin(), 3 - rank, Slide());
  const Slide &depth = slides[0], &down = slides[1], &across = slides[2];
  const int64_t plane = down.count * across.count;
  Array result = pool({outer * depth.size, down, across}, x, rank < 3);
  if (rank == 3) result = pool({outer, depth, {.size = plane, .count = plane}}, result, true);
  return rounded_like(reshaped(result, shape), x);
}

inline Slides slides_of(Int window, const Pool1dOptions& options) {
  return {
      Slide{window.value, options.stride.value_or(window.value), options.padding, options.dilation, options.ceil_mode}};
}

inline Slides slides_of(Size2 window, const Pool2dOptions& options) {
  const auto along = [&](int64_t Size2::*side) {
    return Slide{window.*side, options.stride.value_or(window).*side, options.padding.*side, options.dilation.*side,
                 options.ceil_mode};
  };
  return {along(&Size2::height), along(&Size2::width)};
}

inline Slides slides_of(Size3 window, const Pool3dOptions& options) {
  const auto along = [&](int64_t Size3::*side) {
    return Slide{window.*side, options.stride.value_or(window).*side, options.padding.*side, options.dilation.*side,
                 options.ceil_mode};
  };
  return {along(&Size3::depth), along(&Size3::height), along(&Size3::width)};
}

}  // namespace detail::pooling

KILN_INLINE Array max_pool1d(const Array& x, Int window, const Pool1dOptions& options) {
  using namespace detail::pooling;
  return pooled("max_pool1d", maxima, x, slides_of(window, options));
}

KILN_INLINE Array max_pool2d(const Array& x, Size2 window, const Pool2dOptions& options) {
  using namespace detail::pooling;
  return pooled("max_pool2d", maxima, x, slides_of(window, options));
}

KILN_INLINE Array max_pool3d(const Array& x, Size3 window, const Pool3dOptions& options) {
  using namespace detail::pooling;
  return pooled("max_pool3d", maxima, x, slides_of(window, options));
}

KILN_INLINE Array avg_pool1d(const Array& x, Int window, const Pool1dOptions& options) {
  using namespace detail::pooling;
  return pooled("avg_pool1d", means, x, slides_of(window, options));
}

KILN_INLINE Array avg_pool2d(const Array& x, Size2 window, const Pool2dOptions& options) {
  using namespace detail::pooling;
  return pooled("avg_pool2d", means, x, slides_of(window, options));
}

KILN_INLINE Array avg_pool3d(const Array& x, Size3 window, const Pool3dOptions& options) {
  using namespace detail::pooling;
  return pooled("avg_pool3d", means, x, slides_of(window, options));
}

}  // namespace kiln
