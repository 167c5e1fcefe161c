// Places on a grid of up to three axes. One with fewer has axes of length 1 in front.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "../graph/layout.hpp"

namespace kiln::detail {

inline constexpr int grid_axes = 3, last_axis = grid_axes - 1;

/// A cell, a distance or a shape.
struct Point {
  std::array<int64_t, grid_axes> along{};

  /// With `make(axis)` along each.
  template <class Make>
  static Point of(Make make) {
    return {{make(0), make(1), make(2)}};
  }
  int64_t operator[](int axis) const { return along[axis]; }
  int64_t& operator[](int axis) { return along[axis]; }
  Point operator+(const Point& other) const {
    return of([&](int axis) { return along[axis] + other[axis]; });
  }
  Point operator-(const Point& other) const {
    return of([&](int axis) { return along[axis] - other[axis]; });
  }
  bool operator==(const Point&) const = default;

  // Of a shape.
  int64_t cells() const { return along[0] * along[1] * along[2]; }
  Point strides() const { return {{along[1] * along[2], along[2], 1}}; }
  int64_t number_of(const Point& cell) const { return (cell[0] * along[1] + cell[1]) * along[2] + cell[2]; }
  Point cell(int64_t number) const {
    return {{number / along[2] / along[1], number / along[2] % along[1], number % along[2]}};
  }
};

/// The cells from `low` on, and before `high`; or every other one along each axis, as in a red-black sweep.
struct Box {
  Point low, high;
  int64_t step = 1;  // or 2

  Point shape() const {
    return Point::of([&](int axis) { return (high[axis] - low[axis] + step - 1) / step; });
  }
  bool empty() const { return std::ranges::min(shape().along) <= 0; }
  Box filled() const { return {low, high}; }
  bool spans(const Point& cell) const { return !(filled() & Box{cell, cell + Point{{1, 1, 1}}}).empty(); }
  Box operator+(const Point& distance) const { return {low + distance, high + distance, step}; }
  Box operator&(const Box& other) const {
    const Box& sparser = step > other.step ? *this : other;
    Box both = sparser;
    for (int axis = 0; axis < grid_axes; ++axis) {
      const int64_t first = std::max(low[axis], other.low[axis]), last = std::min(high[axis], other.high[axis]) - 1;
      both.low[axis] = first + (first - sparser.low[axis]) % both.step;
      if (last < both.low[axis] || (both.low[axis] - low[axis]) % step != 0) return {};
      both.high[axis] = last + 1 - (last - both.low[axis]) % both.step;
    }
    return both;
  }
  /// The least filled box that has both.
  Box operator|(const Box& other) const {
    return {Point::of([&](int axis) { return std::min(low[axis], other.low[axis]); }),
            Point::of([&](int axis) { return std::max(high[axis], other.high[axis]); })};
  }
  bool operator==(const Box&) const = default;
};

/// The cells of `part`, in an array that holds those of `whole`.
inline Layout layout_of(const Box& part, const Box& whole) {
  Layout layout(whole.shape().number_of(part.low - whole.low) / whole.step);
  for (int axis = 0; axis < grid_axes; ++axis)
    layout.append({part.shape()[axis], whole.shape().strides()[axis] * part.step / whole.step});
  return layout;
}

/// The reverse, if the layout goes through a box of the array with this step, in order.
inline std::optional<Box> box_of(const Layout& layout, const Point& shape, int64_t step = 1) {
  const Box box{shape.cell(layout.offset), shape.cell(layout.bounds().second) + Point{{1, 1, 1}}, step};
  return !box.empty() && layout_of(box, {{}, shape}) == layout ? std::optional(box) : std::nullopt;
}

}  // namespace kiln::detail
