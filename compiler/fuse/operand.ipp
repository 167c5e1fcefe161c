#pragma once

#include <numeric>

#include "operand.hpp"

namespace kiln::detail {

KILN_INLINE Reading through_views(const Graph& graph, int value, const Layout& layout) {
  Reading reading{value, layout};
  while (graph[reading.value].kind == Kind::view) {
    const auto both = compose(reading.layout, graph[reading.value].layout());
    if (!both) break;
    reading = {graph[reading.value].inputs[0], *both};
  }
  return reading;
}

KILN_INLINE Reading strided_operand(const Graph& graph, int value, const Shape& shape) {
  const Reading whole{value, Layout::identity(graph[value].size)};
  const Reading viewed = through_views(graph, value, whole.layout);
  if (!strides_along(viewed.layout, shape)) return whole;
  const Value& source = graph[viewed.value];
  if (source.kind != Kind::map || source.op != Op::cast) return viewed;
  const Reading uncast = through_views(graph, source.inputs[0], viewed.layout);
  const Kind kind = graph[uncast.value].kind;
  const bool in_memory = kind == Kind::buffer || kind == Kind::place || kind == Kind::result;
  return in_memory && strides_along(uncast.layout, shape) ? uncast : viewed;
}

KILN_INLINE int alignment_of(const Value& value, int64_t offset) {
  int start = 64;
  if (value.floating()) start = value.window().aligned ? 16 : size_of(value.dtype);
  return static_cast<int>(std::gcd(int64_t{start}, offset * size_of(value.dtype)));
}

KILN_INLINE Product describe_product(const Graph& graph, const Value& product) {
  const Contraction& contraction = product.contraction();
  const auto operand = [&](int input, const Shape& shape) {
    const auto [value, layout] = strided_operand(graph, input, shape);
    return ProductOperand{shape, strides_along(layout, shape).value_or(Strides{}), graph[value].dtype,
                          alignment_of(graph[value], layout.offset)};
  };
  return {.spec = contraction.spec,
          .dtype = graph[product.inputs[0]].dtype,
          .a = operand(product.inputs[0], contraction.a),
          .b = operand(product.inputs[1], contraction.b),
          .result = contraction.result,
          .parts = contraction.parts};
}

KILN_INLINE Value in_parts(Value product, int64_t parts) {
  Contraction contraction = product.contraction();
  contraction.parts = parts;
  product.detail = std::make_shared<const Contraction>(contraction);
  product.size *= parts;
  if (is_half(product.dtype)) product.dtype = f32;
  return product;
}

}  // namespace kiln::detail
