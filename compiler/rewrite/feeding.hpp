// What the passes share that change how a matrix product gets its operands.
#pragma once

#include <utility>

#include "copy.hpp"

namespace kiln::detail::feeding {

inline bool is_matmul(const Value& value) {
  return value.kind == Kind::product && value.contraction().spec.form == ProductSpec::Form::matmul;
}

inline Layout layout_of(const Sizes& shape, const Sizes& strides) {
  Layout layout;
  for (int axis = 0; axis < shape.size(); ++axis) layout.append({shape[axis], strides[axis]});
  return layout;
}

inline Sizes last_two_swapped(Sizes sizes) {
  std::swap(sizes[-2], sizes[-1]);
  return sizes;
}

inline int cast(Builder& built, int value, DType dtype) {
  if (built.graph[value].dtype == dtype) return value;
  return built.intern({{.kind = Kind::map, .op = Op::cast, .dtype = dtype, .size = built.graph[value].size}, {value}});
}

}  // namespace kiln::detail::feeding
