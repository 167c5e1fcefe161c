#pragma once

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "../../compiler/base/convert.hpp"
#include "../../compiler/base/format.hpp"
#include "../../runtime/eval/evaluate.hpp"
#include "open_body.hpp"
#include "primitives.hpp"

namespace kiln::detail {

namespace making {

inline Array leaf(Operation&& operation, const Shape& shape, const Array* like) {
  Context* const context = like != nullptr && like->detail_node() ? like->detail_node()->context() : nullptr;
  return finish_node(start_node(std::move(operation), shape, Home{context}));
}

}  // namespace making

KILN_INLINE void throw_no_value() {
  throw Error("this Array holds nothing: it was default-constructed or moved from. Assign to it first.");
}

KILN_INLINE Array typed(const Array& array) {
  const auto& weak = array.detail_weak();
  const DType dtype = array.dtype();
  return weak ? scalar(bits_as("array", *weak, dtype), dtype, {}) : array;
}

KILN_INLINE uint64_t bits_as(std::string_view op, Constant number, DType dtype) {
  if (number.dtype == f64 && dtype == f32 && std::abs(std::bit_cast<double>(number.bits)) <= FLT_MAX)
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(number.bits)));
  uint64_t bits = 0;
  convert_within_range(op, number.dtype, &number.bits, dtype, &bits, 1);
  return bits;
}

KILN_INLINE bool is_constant(const Array& array, double value) {
  const auto& weak = array.detail_weak();
  if (!weak && node_of(array).kind() != Kind::scalar) return false;
  if (!weak && array.dtype() == f32) {  // the usual case, in short
    const double held = std::bit_cast<float>(static_cast<uint32_t>(node_of(array).bits));
    return std::bit_cast<uint64_t>(held) == std::bit_cast<uint64_t>(value);
  }
  const uint64_t bits =
      weak ? convert_bits(weak->dtype, weak->bits, f64) : convert_bits(array.dtype(), node_of(array).bits, f64);
  return bits == std::bit_cast<uint64_t>(value);
}

KILN_INLINE uint64_t& empty_arrays_made() {
  thread_local uint64_t count = 0;
  return count;
}

KILN_INLINE void Home::include(std::span<const Array> inputs) {
  for (const Array& input : inputs) {
    if (!input.detail_weak()) include(node_of(input));
    if (context == nullptr) context = &current_context();
  }
}

KILN_INLINE void Home::refuse(const Node& input) const {
  throw DeviceError(fmt::format("an array on {} is used with one on {}. Move one with to_device().",
                                input.context()->name(), context->name()));
}

KILN_INLINE NodeRef start_node(Operation&& operation, const Shape& shape, Home home) {
  Context& context = home.context != nullptr ? *home.context : current_context();
  if (operation.dtype == f64 && !context.target().f64)
    throw TypeError(fmt::format("{} has no f64. Use f32, or another device.", context.name()));
  if (shape.elements() == 0 && operation.kind != Kind::parameter) {
    operation = {.dtype = operation.dtype};
    ++empty_arrays_made();
  }
  NodeRef node = Node::make(std::move(operation), shape, context);
  node->loose.store(home.loose, std::memory_order_relaxed);
  return node;
}

KILN_INLINE NodeRef start_node(Operation&& operation, const Shape& shape, std::span<const Array> inputs) {
  Home home;
  home.include(inputs);
  NodeRef node = start_node(std::move(operation), shape, home);
  add_inputs(*node.get(), inputs);
  return node;
}

KILN_INLINE NodeRef start_alias(const Array& value, std::span<const Array> later_inputs) {
  Home home;
  home.include({&value, 1});
  home.include(later_inputs);
  NodeRef node = start_node({.kind = Kind::view, .dtype = value.dtype(), .detail = Layout::identity(value.size())},
                            shape_of(value), home);
  add_inputs(*node.get(), {&value, 1});
  return node;
}

KILN_INLINE void add_input(Node& node, NodeRef input) {
  if (node.size() == 0) return;
  node.traces.inherit(input->traces);
  node.body = std::max(node.body, input->body);
  node.append_input(std::move(input));
}

KILN_INLINE void add_inputs(Node& node, std::span<const Array> inputs) {
  for (const Array& input : inputs)
    add_input(node, input.detail_node() ? input.detail_node() : typed(input).detail_node());
}

KILN_INLINE Array finish_node(NodeRef node) {
  if (node->body != 0) require_recording(node->body);
  admit(*node.get());
  return Array(std::move(node));
}

KILN_INLINE Array make_node(Operation operation, const Shape& shape, std::span<const Array> inputs,
                            std::shared_ptr<const Rule> rule) {
  NodeRef node = start_node(std::move(operation), shape, inputs);
  if (rule && !node->inputs().empty()) node->add_extras().rule = std::move(rule);
  return finish_node(std::move(node));
}

KILN_INLINE Array scalar(uint64_t bits, DType dtype, const Shape& shape, const Array* like) {
  return making::leaf({.kind = Kind::scalar, .dtype = dtype, .number = bits}, shape, like);
}

KILN_INLINE Array check_node(const Check& check, const Shape& shape, const Array& like) {
  return making::leaf({.kind = Kind::check, .dtype = i64, .detail = check}, shape, &like);
}

KILN_INLINE Array constant_like(const Array& like, double value) {
  return scalar(bits_as("full", Constant(value), like.dtype()), like.dtype(), shape_of(like), &like);
}

KILN_INLINE Array iota(const Shape& shape, DType dtype) {
  return make_node({.kind = Kind::iota, .dtype = dtype}, shape);
}

KILN_INLINE Array map(Op op, DType result, std::span<const Array> operands) {
  return finish_node(start_node({.kind = Kind::map, .op = op, .dtype = result}, shape_of(operands[0]), operands));
}

KILN_INLINE Array view(const Array& source, const Shape& shape, const Layout& layout) {
  if (source.detail_weak()) return view(typed(source), shape, layout);
  const Node& node = node_of(source);
  if (shape == node.shape() && layout.is_identity(node.size())) return source;
  if (node.kind() == Kind::scalar) return scalar(node.bits, node.dtype(), shape, &source);
  return finish_node(start_node({.kind = Kind::view, .dtype = node.dtype(), .detail = layout}, shape, {&source, 1}));
}

KILN_INLINE Array view(const Array& source, const Shape& shape, const Strides& strides, int64_t offset) {
  return view(source, shape, Layout::of(shape, strides, offset));
}

KILN_INLINE Array reshaped(const Array& source, const Shape& shape) {
  if (source.detail_node() && node_of(source).shape() == shape) return source;
  return view(source, shape, Layout::identity(shape.elements()));
}

KILN_INLINE Array place(const Shape& shape, const Array& base, Arrays pieces, std::vector<Layout> layouts) {
  const DType dtype = (base.has_value() ? base : pieces[0]).dtype();
  std::erase_if(pieces, [](const Array& piece) { return piece.size() == 0; });
  std::erase_if(layouts, [](const Layout& layout) { return layout.size() == 0; });
  if (pieces.empty() && base.has_value()) return reshaped(base, shape);
  if (pieces.size() == 1 && layouts[0].permutes(shape.elements())) return view(pieces[0], shape, inverse(layouts[0]));
  if (base.has_value()) pieces.insert(pieces.begin(), base);
  return make_node({.kind = Kind::place, .dtype = dtype, .detail = Placement{base.has_value(), std::move(layouts)}},
                   shape, pieces);
}

KILN_INLINE Array gather(const Array& source, const Array& positions) {
  return make_node({.kind = Kind::gather, .dtype = source.dtype()}, shape_of(positions), std::array{source, positions});
}

KILN_INLINE Array reduce(Op op, const Array& source, const Space& space, const Shape& shape) {
  if (space.length == 1) return reshaped(source, shape);
  if (space.length == 0)
    return scalar(bits_as("reduce", Constant(op != Op::add && op != Op::maximum), source.dtype()), source.dtype(),
                  shape, &source);
  return make_node({.kind = Kind::reduce, .op = op, .dtype = source.dtype(), .detail = space}, shape, {&source, 1});
}

KILN_INLINE Arrays results_of(const Array& tuple, const std::vector<Shape>& shapes) {
  Arrays results;
  for (const Operation& result : node_of(tuple).operation().results())
    results.push_back(make_node(result, shapes[result.number], {&tuple, 1}));
  return results;
}

KILN_INLINE Arrays call(std::shared_ptr<const Routine> routine, const Arrays& inputs,
                        const std::vector<ArrayType>& results, std::shared_ptr<const Rule> rule) {
  RoutineCall what{std::move(routine), {}, results};
  std::vector<Shape> shapes;
  for (const Array& input : inputs) {
    if (input.detail_weak() || node_of(input).kind() != Kind::check)
      what.inputs.push_back({shape_of(input), input.dtype()});
  }
  for (const ArrayType& result : results) shapes.push_back(result.shape);
  return results_of(make_node({.kind = Kind::routine, .detail = std::make_shared<const RoutineCall>(std::move(what))},
                              {}, inputs, std::move(rule)),
                    shapes);
}

KILN_INLINE Array from_buffer(Context& context, BufferRef buffer, const Shape& shape, DType dtype) {
  NodeRef node = start_node({.kind = Kind::buffer, .dtype = dtype}, shape, Home{&context, false});
  if (node->size() > 0) node->buffer = std::move(buffer);
  return Array(std::move(node));
}

}  // namespace kiln::detail
