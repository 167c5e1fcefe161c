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

/// The cells from `low` on, and before `high`.
struct Box {
  Point low, high;

  Point shape() const { return high - low; }
  bool empty() const { return std::ranges::min(shape().along) <= 0; }
  bool holds(const Point& cell) const { return !(*this & Box{cell, cell + Point{{1, 1, 1}}}).empty(); }
  Box operator+(const Point& distance) const { return {low + distance, high + distance}; }
  Box operator&(const Box& other) const {
    return {Point::of([&](int axis) { return std::max(low[axis], other.low[axis]); }),
            Point::of([&](int axis) { return std::min(high[axis], other.high[axis]); })};
  }
  bool operator==(const Box&) const = default;
};

/// The cells of `part`, in an array that holds those of `whole`.
inline Layout layout_of(const Box& part, const Box& whole) {
  Layout layout(whole.shape().number_of(part.low - whole.low));
  for (int axis = 0; axis < grid_axes; ++axis) layout.append({part.shape()[axis], whole.shape().strides()[axis]});
  return layout;
}

/// The reverse, if the layout goes through a box of the array, in order.
inline std::optional<Box> box_of(const Layout& layout, const Point& shape) {
  const Box box{shape.cell(layout.offset), shape.cell(layout.bounds().second) + Point{{1, 1, 1}}};
  return !box.empty() && layout_of(box, {{}, shape}) == layout ? std::optional(box) : std::nullopt;
}

}  // namespace kiln::detail
