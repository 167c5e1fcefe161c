// Index maps. Every value is a flat row-major sequence, and a view of it is a Layout: slices, transposes, broadcasts
// and reshapes are all the same thing to the compiler.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "../base/linkage.hpp"
#include "../base/shape.hpp"
#include "../base/size.hpp"

namespace kiln::detail {

/// Kernels index arrays up to this size with 32 bits, which leaves room to overshoot the end.
inline constexpr int64_t max_narrow_size = int64_t{1} << 29;

using Strides = std::array<int64_t, max_rank>;

/// Maps a position, read as row-major coordinates in `axes()`, to `offset` plus each coordinate times its stride.
///
/// A layout is always canonical: it has no axis of size 1, and no neighbours that could merge. So two layouts are the
/// same function exactly when they are equal.
class Layout {
 public:
  struct Axis {
    Size size, stride;
    bool operator==(const Axis&) const = default;
  };

  /// One element, at `first`.
  explicit Layout(Size first = 0) : offset(first) {}

  static Layout identity(Size size) { return strided(size, 1); }
  static Layout strided(Size size, Size stride, Size first = 0) {
    Layout layout(first);
    layout.append({size, stride});
    return layout;
  }
  KILN_INLINE static Layout of(const Shape& shape, const Strides& strides, Size first = 0);

  /// Adds an innermost axis. Returns false if there is no room.
  bool append(Axis axis) {
    if (axis.size == 1) return true;
    if (rank_ > 0 && axes_[rank_ - 1].stride == axis.size * axis.stride) {
      axes_[rank_ - 1] = {axes_[rank_ - 1].size * axis.size, axis.stride};
      return true;
    }
    if (rank_ == axes_.size()) return false;
    axes_[rank_++] = axis;
    return true;
  }

  std::span<const Axis> axes() const { return {axes_.data(), rank_}; }
  Axis innermost() const { return rank_ == 0 ? Axis{1, 0} : axes_[rank_ - 1]; }

  Size size() const {
    Size product = 1;
    for (const Axis& axis : axes()) product *= axis.size;
    return product;
  }

  bool contiguous() const { return rank_ == 0 || (rank_ == 1 && axes_[0].stride == 1); }
  bool is_identity(Size elements) const { return contiguous() && offset == 0 && size() == elements; }

  /// Whether every position maps to the same element.
  bool uniform() const { return rank_ == 0 || (rank_ == 1 && axes_[0].stride == 0); }

  /// The lowest and the highest element reached.
  KILN_INLINE std::pair<Size, Size> bounds() const;

  /// Whether it reaches each of `elements` exactly once.
  KILN_INLINE bool permutes(Size elements) const;

  bool operator==(const Layout& other) const {
    return offset == other.offset && std::ranges::equal(axes(), other.axes());
  }

  /// Shows `visit` each of its numbers, which it may exchange for equal ones.
  template <class Self, class Visit>
  static void each_size(Self& layout, Visit&& visit) {
    visit(layout.offset);
    for (size_t k = 0; k < layout.rank_; ++k) visit(layout.axes_[k].size), visit(layout.axes_[k].stride);
  }

  Size offset;

 private:
  size_t rank_ = 0;
  std::array<Axis, max_rank> axes_{};
};

KILN_INLINE Strides dense_strides(const Shape& shape);
KILN_INLINE Sizes dense_strides_of(const Sizes& shape);

/// `second` after `first`, if one layout can say that: a slice of a flattened transpose, for one, cannot.
KILN_INLINE std::optional<Layout> compose(const Layout& first, const Layout& second);

/// `count` copies of a layout that has room for another axis, `spacing` apart.
KILN_INLINE Layout repeated(const Layout& layout, Size count, Size spacing);

/// Of a layout that permutes.
KILN_INLINE Layout inverse(const Layout& layout);

/// A layout as the sum of a map of position / `inner`, which holds the offset, and a map of position % `inner`.
struct Cut {
  Layout outer, inner;
};
KILN_INLINE std::optional<Cut> cut(const Layout& layout, Size inner);

/// The layout's stride along each axis of `shape`, if it has one.
KILN_INLINE std::optional<Sizes> strides_along(const Layout& layout, const Sizes& shape);

/// Positions as [outer, length, inner], of which a reduction folds the middle. A "row" is one (outer, inner) pair.
struct Space {
  Size outer = 1, length = 1, inner = 1;
  Size parts = 1;  // above 1, each row is folded in so many runs, giving [outer, parts, inner]

  Size elements() const { return outer * length * inner; }
  Size results() const { return outer * parts * inner; }
  bool operator==(const Space&) const = default;
};

/// The length of a run, but for a row's last.
inline Size part_length(const Space& space) {
  return space.parts == 1 ? space.length : ceil_div(ceil_div(space.length, space.parts), 16) * 16;
}

/// A layout over the elements of `space` as one over its rows, if it is constant along each. Otherwise unchanged.
KILN_INLINE Layout narrow(const Layout& layout, const Space& space);

}  // namespace kiln::detail
