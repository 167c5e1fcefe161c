#pragma once

#include <algorithm>
#include <utility>

#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "batch.hpp"

namespace kiln::detail {

namespace batching {

inline bool has_room(const Layout& layout) { return layout.axes().size() < max_rank; }

inline Shape times(Shape shape, int axis, int64_t count) {
  shape[axis] *= count;
  return shape;
}

inline Arrays all_of(const Batched& inputs) {
  Arrays all;
  for (size_t k = 0; k < inputs.arrays.size(); ++k) all.push_back(inputs.all(k));
  return all;
}

inline Array places(const Placement& placement, const Shape& shape, const Batched& inputs) {
  const Arrays all = all_of(inputs);
  std::vector<Layout> layouts;
  for (const Layout& piece : placement.pieces) layouts.push_back(repeated(piece, inputs.count, shape[1]));
  return place(shape, placement.has_base ? all[0] : Array(), std::span(all).last(layouts.size()), layouts);
}

inline Array gathers(const Batched& inputs) {
  const Array &source = inputs.arrays[0], positions = inputs.all(1);
  if (inputs.shared[0]) return gather(source, positions);
  const Array starts = view(iota({source.size()}, i64), shape_of(positions), Strides{shape_of(source)[1], 0});
  return gather(source, positions + starts);
}

/// A shared matrix takes the slices as the rows of one product where it can, and is otherwise read through a stride
/// of 0.
inline Array matmuls(const ProductSpec& spec, const Contraction& what, const Batched& inputs) {
  const Shape a = what.a, b = what.b, result = what.result;
  const int64_t count = inputs.count;
  if (a.size() == 2 && inputs.shared[1]) {
    return product(spec, reshaped(inputs.all(0), times(a, 0, count)), reshaped(inputs.arrays[1], b),
                   times(result, 0, count));
  }
  if (a.size() == 2 && inputs.shared[0] && b[1] == 1)
    return product(spec, inputs.all(1), transpose(reshaped(inputs.arrays[0], a)), {count, a[0]});
  const auto stacked = [&](const Shape& shape) { return spliced(shape, 0, 0, {count}); };
  return product(spec, reshaped(inputs.all(0), stacked(a)), reshaped(inputs.all(1), stacked(b)), stacked(result));
}

/// Slices that share their weights are further images. Otherwise they are further groups of channels, or only further
/// filters if they share their images.
inline Array convolutions(ProductSpec spec, const Contraction& what, const Batched& inputs) {
  using Form = ProductSpec::Form;
  const Shape a = what.a, b = what.b, result = what.result;
  const int64_t count = inputs.count;
  if (spec.form != Form::weight_grad && inputs.shared[1]) {
    return product(spec, reshaped(inputs.all(0), times(a, 0, count)), reshaped(inputs.arrays[1], b),
                   times(result, 0, count));
  }
  const bool same_images = spec.form != Form::input_grad && inputs.shared[0] && spec.groups == 1;
  if (count > INT32_MAX / spec.groups)
    throw ShapeError(formatted("vmap: a convolution cannot have {} sets of the weights {}.", count, b));
  if (!same_images) spec.groups *= static_cast<int32_t>(count);
  const auto as_channels = [&](size_t k, const Shape& shape) {
    return reshaped(interchanged(inputs.all(k), count, shape[0]), times(shape, 1, count));
  };
  const Array images = same_images ? reshaped(inputs.arrays[0], a) : as_channels(0, a);
  if (spec.form == Form::weight_grad) return product(spec, images, as_channels(1, b), times(result, 0, count));
  const Array weights = reshaped(inputs.all(1), times(b, 0, count));
  return interchanged(product(spec, images, weights, times(result, 1, count)), result[0], count);
}

inline Array products(const Contraction& what, const Batched& inputs) {
  ProductSpec spec = what.spec;
  spec.tiles = 0;
  return spec.form == ProductSpec::Form::matmul ? matmuls(spec, what, inputs) : convolutions(spec, what, inputs);
}

}  // namespace batching

KILN_INLINE Array Batched::all(size_t k) const {
  if (!shared[k]) return arrays[k];
  const Shape shape{count, arrays[k].size()};
  check_shape("vmap", shape);
  return view(arrays[k], shape, Strides{0, 1});
}

KILN_INLINE Array Batched::rows(size_t k, Shape shape, int64_t rows, bool may_share) const {
  if (may_share && shared[k] && shape[0] == 1) return reshaped(arrays[k], shape);
  const int64_t row = sub_shape(shape, 1, shape.size()).elements();
  const Layout spread = Layout::of({count, rows, row}, {shape.elements(), shape[0] == 1 ? 0 : row, 1});
  shape[0] = count * rows;
  return view(all(k), shape, spread);
}

KILN_INLINE Array interchanged(const Array& x, int64_t first, int64_t second) {
  const int64_t rest = x.size() / first / second;
  return view(x, {second, first * rest}, Layout::of({second, first, rest}, {rest, second * rest, 1}));
}

KILN_INLINE bool can_batch(const Operation& operation) {
  switch (operation.kind) {
    case Kind::map:
    case Kind::gather:
    case Kind::reduce: return true;
    case Kind::view: return batching::has_room(operation.layout());
    case Kind::place: return std::ranges::all_of(operation.placement().pieces, batching::has_room);
    case Kind::product: return operation.contraction().a.size() < max_rank;
    case Kind::routine: return operation.call().routine->works_on_rows();
    default: return false;
  }
}

KILN_INLINE Array batched(const Operation& operation, const Batched& inputs) {
  const Shape shape{inputs.count, operation.size};
  check_shape("vmap", shape);
  switch (operation.kind) {
    case Kind::view: {
      const Array source = inputs.all(0);
      return view(source, shape, repeated(operation.layout(), inputs.count, shape_of(source)[1]));
    }
    case Kind::place: return batching::places(operation.placement(), shape, inputs);
    case Kind::gather: return batching::gathers(inputs);
    case Kind::reduce: {
      const Space& space = operation.space();
      return reduce(operation.op, inputs.all(0), {inputs.count * space.outer, space.length, space.inner}, shape);
    }
    case Kind::product: return reshaped(batching::products(operation.contraction(), inputs), shape);
    default: return make_node(Sketch::of(operation), shape, batching::all_of(inputs));
  }
}

KILN_INLINE Arrays batched(const RoutineCall& routine, const Batched& inputs) {
  const int64_t rows = routine.results[0].shape[0];
  Arrays arguments = inputs.arrays;  // a check at their end stays as it is
  for (size_t k = 0; k < routine.inputs.size(); ++k)
    arguments[k] = inputs.rows(k, routine.inputs[k].shape, rows, routine.routine->shares_one_row(k));
  std::vector<ArrayType> types = routine.results;
  for (ArrayType& type : types) type.shape[0] = inputs.count * rows;
  Arrays results = call(routine.routine, arguments, types);
  for (Array& result : results) result = reshaped(result, {inputs.count, result.size() / inputs.count});
  return results;
}

}  // namespace kiln::detail
