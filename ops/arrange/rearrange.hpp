// NumPy's further ways to move elements about, composed from views and gathers.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "../core/array.hpp"

namespace kiln {

/// Drops the named axes, which must have size 1; with none named, all of that size.
KILN_INLINE Array squeeze(const Array& x, const Axes& axes = {});

/// `axis` is the new axis's place in the result.
KILN_INLINE Array expand_dims(const Array& x, int axis = 0);

KILN_INLINE Array moveaxis(const Array& x, const Axes& from, const Axes& to);
KILN_INLINE Array flip(const Array& x, const Axes& axes = {});

/// The array API standard's name for transpose().
KILN_INLINE Array permute_dims(const Array& x, const Axes& order);

/// The shape to which all of these broadcast, and each array in that shape.
KILN_INLINE Shape broadcast_shapes(const std::vector<Shape>& shapes);
KILN_INLINE Arrays broadcast_arrays(const Arrays& arrays);

/// The slices along `axis`, without that axis.
KILN_INLINE Arrays unstack(const Array& x, int axis = 0);

/// With no axis, the elements move in row-major order and the shape stays.
KILN_INLINE Array roll(const Array& x, Int shift, std::optional<int> axis = {});

/// Copies of the whole array: `counts` of them along its last axes.
KILN_INLINE Array tile(const Array& x, const Shape& counts);

namespace detail {

KILN_INLINE Array repeat_each(const Array& x, const Array& counts, std::optional<int> axis);

/// The shape of `x`. Throws ShapeError, naming `op`, if it has fewer than two axes.
KILN_INLINE const Shape& matrix_shape(std::string_view op, const Array& x);

/// Column minus row, over the last two axes of `shape`.
KILN_INLINE Array diagonal_numbers(const Shape& shape);

}  // namespace detail

/// Each element `count` times. With no axis, of the flattened array.
KILN_INLINE Array repeat(const Array& x, Int count, std::optional<int> axis = {});

/// With a count for each element. Their sum shapes the result, so this evaluates them and waits.
template <std::same_as<Array> A>
Array repeat(const Array& x, const A& counts, std::optional<int> axis = {}) {
  return detail::repeat_each(x, counts, axis);
}

/// As NumPy's: 1 is for both ends of every axis, {1, 2} is before and after every axis, and {{0, 0}, {1, 2}} is axis
/// by axis.
struct PadWidths {
  struct Ends {
    Ends(Int first, Int last) : before(first.value), after(last.value) {}
    int64_t before, after;
  };

  template <Integer T>
  PadWidths(T both) : axes{Ends(both, both)} {}
  PadWidths(Int before, Int after) : axes{Ends(before, after)} {}
  PadWidths(std::initializer_list<Ends> each) : axes(each) {}
  PadWidths(std::vector<Ends> each) : axes(std::move(each)) {}

  std::vector<Ends> axes;
};

/// What stands before `a b c`, by mode: `a a`, `c b`, `b a`, `b c`.
enum class PadMode : uint8_t { edge, reflect, symmetric, wrap };

KILN_INLINE Array pad(const Array& x, const PadWidths& widths, const Array& value = 0);
KILN_INLINE Array pad(const Array& x, const PadWidths& widths, PadMode mode);

// Over the last two axes. Diagonal 0 is the main one, and 1 is above it.
KILN_INLINE Array matrix_transpose(const Array& x);
KILN_INLINE Array tril(const Array& x, Int diagonal = 0);
KILN_INLINE Array triu(const Array& x, Int diagonal = 0);
KILN_INLINE Array diagonal(const Array& x, Int offset = 0);

}  // namespace kiln
