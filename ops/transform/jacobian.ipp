// Only the backward pass knows derivatives. It is linear in its cotangents, so its own backward pass is the forward
// derivative. The pass in the middle is never computed: nothing needs more of it than its factors.
#pragma once

#include <string_view>

#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../grad/backward.hpp"
#include "../grad/grad.hpp"
#include "jacobian.hpp"
#include "slices.hpp"

namespace kiln {

namespace detail::linearising {

inline Array zeros_for(const Array& x) { return scalar(0, x.dtype(), shape_of(x), &x); }

/// A function's values at a point, and the linear map from their cotangents to those of its arguments.
class Pullback {
 public:
  Pullback(const std::function<Arrays(const Arrays&)>& f, const Arrays& at) {
    for (const Array& argument : at) tape_.watch(argument);
    values_ = f(tape_.watched());
    for (Array& value : values_) {
      if (!value.detail_node()) value = typed(value);
    }
  }

  const Arrays& values() const { return values_; }

  Arrays operator()(const Arrays& cotangents) { return tape_.gradients(values_, cotangents); }

  /// The map from the arguments' tangents to the values'.
  Pullback transposed() {
    Arrays origin;
    for (const Array& value : values_) origin.push_back(zeros_for(value));
    return {[this](const Arrays& cotangents) { return (*this)(cotangents); }, origin};
  }

  /// The gradients of each element of a value. It is chosen by where(), so that another's infinite slope plays no part.
  Batched rows(size_t k) {
    const Array& value = values_[k];
    Slices slices(value.size());
    const Array position = slices.slice(iota({value.size()}, i64), {});
    const Array chosen = where(iota(value.shape(), i64) == position, value, zeros_for(value));
    return slices.resolve(tape_.gradients({chosen}, {constant_like(chosen, 1)}));
  }

 private:
  Tape tape_;
  Arrays values_;
};

/// `vectors`, in the dtypes of the arrays that they go with.
inline Arrays fitted(std::string_view op, std::string_view name, Arrays vectors, std::string_view role,
                     const Arrays& arrays) {
  if (vectors.size() != arrays.size())
    throw ShapeError(formatted("{}: there are {} {}s for {} {}s.", op, vectors.size(), name, arrays.size(), role));
  for (size_t k = 0; k < vectors.size(); ++k) {
    if (!vectors[k].has_value()) continue;
    if (!vectors[k].detail_weak() && vectors[k].shape() != arrays[k].shape()) {
      throw ShapeError(formatted("{0}: {1} {2} is {3}, but {4} {2} is {5}.", op, name, k, vectors[k].shape(), role,
                                 arrays[k].shape()));
    }
    vectors[k] = conform(op, vectors[k], arrays[k].dtype(), arrays[k].shape(), &arrays[k]);
  }
  return vectors;
}

/// The elements of all the arrays, which must be floats.
inline int64_t floats_in(std::string_view op, std::string_view role, const Arrays& arrays) {
  int64_t count = 0;
  for (size_t k = 0; k < arrays.size(); ++k) {
    if (!is_float(arrays[k].dtype()))
      throw TypeError(formatted("{}: {} {} is {}, but must be a float.", op, role, k, arrays[k].dtype()));
    count += arrays[k].size();
  }
  return count;
}

/// Row by row or column by column, whichever are fewer, since each costs as much as the function.
inline std::vector<Arrays> blocks_of(std::string_view op, const std::function<Arrays(const Arrays&)>& f,
                                     const Arrays& at) {
  const int64_t columns = floats_in(op, "argument", at);
  check_arguments(op, at);
  Pullback backward(f, at);
  const Arrays& values = backward.values();
  std::vector<Arrays> blocks(values.size(), Arrays(at.size()));
  const auto set = [&](size_t i, size_t j, const Array& block) {
    const Shape first = values[i].shape(), second = at[j].shape();
    if (first.size() + second.size() > max_rank) {
      throw ShapeError(formatted("{}: the derivatives of {} by {} would have more than {} axes. Flatten one.", op,
                                 first, second, max_rank));
    }
    blocks[i][j] = astype(reshaped(block, spliced(second, 0, 0, first)), at[j].dtype());
  };
  if (floats_in(op, "result", values) <= columns) {
    for (size_t i = 0; i < values.size(); ++i) {
      const Batched rows = backward.rows(i);
      for (size_t j = 0; j < at.size(); ++j) set(i, j, rows.all(j));
    }
    return blocks;
  }
  Pullback forward = backward.transposed();
  for (size_t j = 0; j < at.size(); ++j) {
    const Batched turned = forward.rows(j);
    for (size_t i = 0; i < values.size(); ++i) set(i, j, transpose(turned.all(i)));
  }
  return blocks;
}

}  // namespace detail::linearising

KILN_INLINE ValuesAndDerivatives jvp(const std::function<Arrays(const Arrays&)>& f, const Arrays& at,
                                     const Arrays& tangents) {
  using namespace detail::linearising;
  detail::check_arguments("jvp", at);
  const Arrays directions = fitted("jvp", "tangent", tangents, "argument", at);
  Pullback backward(f, at);
  return {backward.values(), backward.transposed()(directions)};
}

KILN_INLINE ValuesAndDerivatives vjp(const std::function<Arrays(const Arrays&)>& f, const Arrays& at,
                                     const Arrays& cotangents) {
  using namespace detail::linearising;
  detail::check_arguments("vjp", at);
  Pullback backward(f, at);
  return {backward.values(), backward(fitted("vjp", "cotangent", cotangents, "result", backward.values()))};
}

KILN_INLINE std::vector<Arrays> jacobian(const std::function<Arrays(const Arrays&)>& f, const Arrays& at) {
  return detail::linearising::blocks_of("jacobian", f, at);
}

KILN_INLINE Array jacobian(const std::function<Array(const Array&)>& f, const detail::Yielding& at) {
  return jacobian([&](const Arrays& x) { return Arrays{f(x[0])}; }, Arrays{at})[0][0];
}

KILN_INLINE std::vector<Arrays> hessian(const std::function<Array(const Arrays&)>& f, const Arrays& at) {
  const auto checked = [&](const Arrays& x) { return detail::one_float("hessian", f(x)); };
  const auto gradient = [&](const Arrays& x) { return value_and_grad(checked, x).grads; };
  return detail::linearising::blocks_of("hessian", gradient, at);
}

KILN_INLINE Array hessian(const std::function<Array(const Array&)>& f, const detail::Yielding& at) {
  return hessian([&](const Arrays& x) { return f(x[0]); }, Arrays{at})[0][0];
}

}  // namespace kiln
