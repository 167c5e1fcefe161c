#pragma once

#include <algorithm>

#include "operand.hpp"

namespace kiln::detail {

namespace operands {

inline Size multiply_adds(const Contraction& what) {
  using enum ProductSpec::Form;
  if (what.spec.form == matmul) return work_of(what.result.elements(), what.a[what.a.size() - 1]);
  const Sizes& output = what.spec.form == convolution ? what.result : what.spec.form == input_grad ? what.a : what.b;
  const Sizes& weights = what.spec.form == weight_grad ? what.result : what.b;
  return work_of(output.elements(), weights.elements() / weights[0]);
}

/// A cast in the loads is done again for each tile that needs the element, and keeps a GPU from copying tiles while it
/// multiplies. Storing it instead costs a pass over memory and perhaps a launch, and one that widens leaves the product
/// more bytes to read. The limits are where the two ways crossed on an H200.
inline bool cast_is_worth_storing(const Contraction& what, Size elements, bool widens) {
  constexpr int64_t worth_a_launch = 1 << 25;
  const int64_t many_uses = widens ? 256 : 32;
  return multiply_adds(what) > greater(work_of(elements, many_uses), worth_a_launch);
}

}  // namespace operands

KILN_INLINE Reading through_views(const Graph& graph, int value, const Layout& layout) {
  Reading reading{value, layout};
  while (graph[reading.value].kind == Kind::view) {
    const auto both = compose(reading.layout, graph[reading.value].layout());
    if (!both) break;
    reading = {graph[reading.value].inputs[0], *both};
  }
  return reading;
}

KILN_INLINE Reading strided_operand(const Graph& graph, const Value& product, int operand) {
  const int value = product.inputs[operand];
  const Sizes& shape = operand == 0 ? product.contraction().a : product.contraction().b;
  const Reading whole{value, Layout::identity(graph[value].size)};
  const Reading viewed = through_views(graph, value, whole.layout);
  if (!strides_along(viewed.layout, shape)) return whole;
  const Value& source = graph[viewed.value];
  if (source.kind != Kind::map || source.op != Op::cast) return viewed;
  const bool widens = size_of(source.dtype) > size_of(graph[source.inputs[0]].dtype);
  if (operands::cast_is_worth_storing(product.contraction(), lesser(source.size, graph[value].size), widens))
    return viewed;
  const Reading uncast = through_views(graph, source.inputs[0], viewed.layout);
  const Kind kind = graph[uncast.value].kind;
  const bool in_memory = kind == Kind::buffer || kind == Kind::place || kind == Kind::result;
  return in_memory && strides_along(uncast.layout, shape) ? uncast : viewed;
}

KILN_INLINE Size alignment_of(const Value& value, Size offset) {
  return gcd_of(value.floating() ? value.window().alignment : Size(64), offset * size_of(value.dtype));
}

KILN_INLINE Product describe_product(const Graph& graph, const Value& product) {
  const Contraction& contraction = product.contraction();
  const auto operand = [&](int input, const Sizes& shape) {
    const auto [value, layout] = strided_operand(graph, product, input);
    return ProductOperand{shape, strides_along(layout, shape).value_or(Sizes{}), graph[value].dtype,
                          alignment_of(graph[value], layout.offset)};
  };
  return {.spec = contraction.spec,
          .dtype = graph[product.inputs[0]].dtype,
          .a = operand(0, contraction.a),
          .b = operand(1, contraction.b),
          .result = contraction.result,
          .parts = contraction.parts};
}

KILN_INLINE Digest digest_of(const Product& product) {
  Signature key;
  key.add_bytes(&product.spec, sizeof(ProductSpec));
  key.add(product.dtype, product.parts);
  for (const ProductOperand* operand : {&product.a, &product.b}) key.add(operand->stored, operand->alignment.word());
  for (const Sizes* sizes :
       {&product.a.shape, &product.a.strides, &product.b.shape, &product.b.strides, &product.result}) {
    key.add(sizes->size());
    for (const Size size : *sizes) key.add(size.word());
  }
  return key.digest();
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
