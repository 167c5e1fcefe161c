#pragma once

#include <algorithm>
#include <vector>

#include "layout.hpp"

namespace kiln::detail {

namespace layouts {

/// Axes gathered from the innermost outwards.
class Reversed {
 public:
  void prepend(Layout::Axis axis) {
    if (count_ < axes_.size()) axes_[count_] = axis;
    ++count_;
  }

  std::optional<Layout> finish(Size offset) const {
    if (count_ > axes_.size()) return std::nullopt;
    Layout layout(offset);
    for (size_t k = count_; k-- > 0;) {
      if (!layout.append(axes_[k])) return std::nullopt;
    }
    return layout;
  }

 private:
  std::array<Layout::Axis, size_t{2} * max_rank> axes_{};
  size_t count_ = 0;
};

/// The axes from the smallest step to the largest, each with the distance between its neighbouring positions.
inline auto by_stride(const Layout& layout) {
  struct Entry {
    Layout::Axis axis;
    Size period;
  };
  std::vector<Entry> entries;
  Size period = layout.size();
  for (const Layout::Axis axis : layout.axes()) entries.push_back({axis, period /= axis.size});
  std::ranges::sort(entries, {}, [](const Entry& entry) { return magnitude(entry.axis.stride); });
  return entries;
}

}  // namespace layouts

KILN_INLINE Layout Layout::of(const Shape& shape, const Strides& strides, Size first) {
  Layout layout(first);
  for (int axis = 0; axis < shape.size(); ++axis) layout.append({shape[axis], strides[axis]});
  return layout;
}

KILN_INLINE std::pair<Size, Size> Layout::bounds() const {
  Size low = offset, high = offset;
  for (const Axis& axis : axes()) (axis.stride < 0 ? low : high) += (axis.size - 1) * axis.stride;
  return {low, high};
}

KILN_INLINE bool Layout::permutes(Size elements) const {
  if (size() != elements || bounds().first != 0) return false;
  if (contiguous()) return true;
  Size expected = 1;
  for (const auto& [axis, period] : layouts::by_stride(*this)) {
    if (magnitude(axis.stride) != expected) return false;
    expected *= axis.size;
  }
  return true;
}

KILN_INLINE Strides dense_strides(const Shape& shape) {
  Strides strides{};
  int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

KILN_INLINE Sizes dense_strides_of(const Sizes& shape) {
  Sizes strides = shape;
  Size stride = 1;
  for (int axis = shape.size(); axis-- > 0; stride *= shape[axis]) strides[axis] = stride;
  return strides;
}

// Each axis of `first` is split into pieces that move along one axis of `second`. The sum of the moves is linear as
// long as no coordinate of `second` leaves its range, since that would carry into the next.
KILN_INLINE std::optional<Layout> compose(const Layout& first, const Layout& second) {
  const auto targets = second.axes();
  if (targets.size() <= 1) {
    const Size scale = second.innermost().stride;
    Layout scaled(second.offset + first.offset * scale);
    for (const Layout::Axis axis : first.axes()) scaled.append({axis.size, axis.stride * scale});
    return scaled;
  }

  std::array<Size, max_rank> period{}, lowest{}, highest{};
  Size offset = second.offset, positions = second.size();
  for (size_t k = 0; k < targets.size(); ++k) {
    period[k] = positions /= targets[k].size;
    lowest[k] = highest[k] = first.offset / period[k] % targets[k].size;
    offset += lowest[k] * targets[k].stride;
  }

  layouts::Reversed result;
  for (size_t a = first.axes().size(); a-- > 0;) {
    auto [size, stride] = first.axes()[a];
    if (stride == 0) result.prepend({size, 0});
    while (stride != 0 && size > 1) {
      size_t k = 0;
      while (period[k] > magnitude(stride)) ++k;
      if (stride % period[k] != 0) return std::nullopt;
      const Size step = stride / period[k];
      const Size piece = lesser(size, ceil_div(targets[k].size, magnitude(step)));
      (step < 0 ? lowest[k] : highest[k]) += (piece - 1) * step;
      if (piece < 2 || size % piece != 0 || lowest[k] < 0 || highest[k] >= targets[k].size) return std::nullopt;
      result.prepend({piece, step * targets[k].stride});
      size /= piece;
      stride *= piece;
    }
  }
  return result.finish(offset);
}

KILN_INLINE Layout repeated(const Layout& layout, Size count, Size spacing) {
  Layout all = Layout::strided(count, spacing, layout.offset);
  for (const Layout::Axis axis : layout.axes()) all.append(axis);
  return all;
}

KILN_INLINE Layout inverse(const Layout& layout) {
  const auto entries = layouts::by_stride(layout);
  Layout result;
  for (size_t k = entries.size(); k-- > 0;) {
    const auto [axis, period] = entries[k];
    if (axis.stride < 0) result.offset += (axis.size - 1) * period;
    result.append({axis.size, axis.stride < 0 ? -period : period});
  }
  return result;
}

KILN_INLINE std::optional<Cut> cut(const Layout& layout, Size inner) {
  Cut parts{Layout(layout.offset), Layout()};
  Size outer = layout.size() / inner;
  if (outer * inner != layout.size()) return std::nullopt;
  for (const auto [size, stride] : layout.axes()) {
    const Size taken = lesser(size, outer);
    if (size % taken != 0 || outer % taken != 0) return std::nullopt;
    parts.outer.append({taken, size / taken * stride});
    parts.inner.append({size / taken, stride});
    outer /= taken;
  }
  return parts;
}

KILN_INLINE std::optional<Sizes> strides_along(const Layout& layout, const Sizes& shape) {
  Sizes strides = shape;
  Layout rest = layout;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    const auto parts = cut(rest, shape[axis]);
    if (!parts || parts->inner.axes().size() > 1) return std::nullopt;
    strides[axis] = parts->inner.innermost().stride;
    rest = parts->outer;
  }
  return strides;
}

KILN_INLINE Layout narrow(const Layout& layout, const Space& space) {
  if (std::ranges::count(layout.axes(), Size(), &Layout::Axis::stride) == 0) return layout;
  if (space.length == 1 || space.parts > 1 || layout.size() != space.elements()) return layout;
  const auto columns = cut(layout, space.inner);
  const auto rows = columns ? cut(columns->outer, space.length) : std::nullopt;
  if (!columns || !rows || !rows->inner.uniform()) return layout;
  Layout result = rows->outer;
  for (const Layout::Axis axis : columns->inner.axes()) {
    if (!result.append(axis)) return layout;
  }
  return result;
}

}  // namespace kiln::detail
