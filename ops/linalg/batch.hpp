// From a caller's arrays to the matrices [batch, rows, columns] of f32 or f64 that the algorithms take, and back.
#pragma once

#include <string_view>
#include <vector>

#include "../../compiler/base/format.hpp"
#include "../arrange/rearrange.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"

namespace kiln::detail::factoring {

/// What results are given in.
inline DType float_for(std::string_view op, DType dtype) {
  if (dtype == f64 || is_half(dtype)) return dtype;
  if (dtype == f32 || dtype == boolean || is_integer(dtype)) return f32;
  throw TypeError(formatted("{}: takes real matrices, not {}.", op, dtype));
}

inline Shape joined(const Shape& first, const Shape& second) {
  return spliced(first, first.size(), first.size(), second);
}

inline const Shape& square_shape(std::string_view op, const Array& a) {
  const Shape& shape = matrix_shape(op, a);
  if (shape[-1] != shape[-2]) throw ShapeError(formatted("{}: the matrices of {} are not square.", op, shape));
  return shape;
}

/// Where the matrices of this shape have their diagonal.
inline Array on_diagonal(const Shape& shape) { return diagonal_numbers(shape) == 0; }

inline Array identity_like(const Array& a) { return where(on_diagonal(a.shape()), constant_like(a, 1), 0); }

struct Batch {
  Batch(std::string_view op, const Array& a, DType result) : dtype(float_for(op, result)) {
    const Shape& shape = matrix_shape(op, a);
    axes = sub_shape(shape, 0, shape.size() - 2);
    matrices = reshaped(working(a), {axes.elements(), shape[-2], shape[-1]});
  }
  Batch(std::string_view op, const Array& a) : Batch(op, a, a.dtype()) {}

  static Batch of_squares(std::string_view op, const Array& a) {
    square_shape(op, a);
    return {op, a};
  }

  Array working(const Array& x) const { return astype(x, dtype == f64 ? f64 : f32); }

  /// `result` has one batch axis.
  Array restored(const Array& result) const {
    return reshaped(is_float(result.dtype()) ? astype(result, dtype) : result, spliced(result.shape(), 0, 1, axes));
  }

  DType dtype;
  Shape axes;
  Array matrices;
};

/// a x = b, where b is a vector or [..., n, m]. Batch axes along which only b varies join its columns, so no matrix is
/// factored twice.
class System {
 public:
  System(std::string_view op, const Array& a, const Array& b) : a_(op, a, promote(op, a.dtype(), b.dtype())) {
    const Shape &left = shape_of(a), &given = shape_of(b);
    vector_ = given.size() == 1;
    const Shape right = vector_ ? joined(given, {1}) : given;
    if (right.size() == 0 || right[-2] != left[-2]) {
      const bool vectors = given == sub_shape(left, 0, left.size() - 1);
      throw ShapeError(formatted("{}: matrices of {} need right-hand sides of {} rows, not {}.{}", op, left, left[-2],
                                 given, vectors ? " For a vector each, write b(ellipsis, newaxis)." : ""));
    }
    const Shape batch = broadcast_shapes(op, a_.axes, sub_shape(right, 0, right.size() - 2));
    whole_ = joined(batch, {right[-2], right[-1]});
    check_shape(op, whole_);

    std::vector<int> shared;
    int64_t columns = right[-1];
    for (int axis = 0; axis < batch.size(); ++axis) {
      const int from_end = axis - batch.size();
      const bool own = -from_end <= a_.axes.size() && a_.axes[from_end] == batch[axis];
      (own ? order_ : shared).push_back(axis);
      if (!own) columns *= batch[axis];
    }
    order_.push_back(batch.size());
    order_.insert(order_.end(), shared.begin(), shared.end());
    order_.push_back(batch.size() + 1);
    const Array all = broadcast_to(reshaped(a_.working(b), right), whole_);
    sides_ = reshaped(transpose(all, order_), {a_.axes.elements(), right[-2], columns});
  }

  const Batch& batch() const { return a_; }
  const Array& matrices() const { return a_.matrices; }
  const Array& sides() const { return sides_; }

  /// `x` has the columns of sides(), and any number of rows.
  Array restored(const Array& x) const {
    Shape wanted = whole_, turned;
    wanted[-2] = x.shape()[1];
    std::vector<int> back(order_.size());
    for (const int axis : order_) back[axis] = turned.size(), turned.push_back(wanted[axis]);
    const Array result = transpose(reshaped(astype(x, a_.dtype), turned), back);
    return vector_ ? squeeze(result, -1) : result;
  }

 private:
  Batch a_;
  bool vector_;
  Shape whole_;             // of b, broadcast
  std::vector<int> order_;  // of its axes in `sides_`
  Array sides_;
};

}  // namespace kiln::detail::factoring
