#pragma once

#include <algorithm>
#include <bit>

#include "../../compiler/base/convert.hpp"
#include "../../compiler/base/format.hpp"
#include "../../runtime/eval/evaluate.hpp"
#include "../../runtime/eval/expansions.hpp"
#include "open_body.hpp"
#include "primitives.hpp"

namespace kiln::detail {

namespace making {

inline Array leaf(const Sketch& sketch, const Shape& shape, const Array* like) {
  Context* const context = like != nullptr && like->detail_node() ? like->detail_node()->context() : nullptr;
  return finish_node(start_node(sketch, shape, {}, context));
}

inline NodeRef edge_to(const Array& input) {
  return input.detail_node() ? input.detail_node() : typed(input).detail_node();
}

inline NodeRef start(const Sketch& sketch, const Shape& shape, std::span<const Array> inputs) {
  std::array<NodeRef, 3> few;
  Scratch<NodeRef> many(inputs.size() > few.size() ? inputs.size() : 0);
  const std::span edges(many.empty() ? few.data() : many.data(), inputs.size());
  std::ranges::transform(inputs, edges.begin(), edge_to);
  return start_node(sketch, shape, edges);
}

inline Array routine_node(std::shared_ptr<const Routine> routine, std::span<const Array> inputs,
                          std::span<const ArrayType> results, std::shared_ptr<const Rule> rule) {
  Scratch<ArrayType> types;
  types.reserve(inputs.size());
  for (const Array& input : inputs) {
    if (input.detail_weak() || node_of(input).kind() != Kind::check) types.push_back({shape_of(input), input.dtype()});
  }
  for (const auto arrays : {std::span<const ArrayType>(types), results}) {
    for (const ArrayType& type : arrays) {
      if (!is_complex(type.dtype) || routine->takes_complex()) continue;
      const std::string key = routine->key();  // which starts with its name
      require_real(key.substr(0, key.find(' ')), type.dtype);
    }
  }
  const Sketch::Call call{std::move(routine), types, results};
  return make_node({.kind = Kind::routine, .detail = &call}, {}, inputs, std::move(rule));
}

}  // namespace making

KILN_INLINE void throw_no_value() {
  throw Error("this Array holds nothing: it was default-constructed or moved from. Assign to it first.");
}

KILN_INLINE Array typed(const Array& array) {
  const auto& weak = array.detail_weak();
  const DType dtype = array.dtype();
  return weak ? number_as("array", *weak, dtype, {}) : array;
}

KILN_INLINE uint64_t bits_as(std::string_view op, Constant number, DType dtype) {
  if (const auto plain = plain_bits(number, dtype)) return *plain;
  uint64_t bits = 0;
  convert_within_range(op, number.dtype, &number.bits, part_of(dtype), &bits, 1);
  return bits;
}

KILN_INLINE bool is_constant(const Array& array, double value) {
  const auto& weak = array.detail_weak();
  if ((!weak && node_of(array).kind() != Kind::scalar) || is_complex(array.dtype())) return false;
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

KILN_INLINE NodeRef empty_like(const Node& node) {
  ++empty_arrays_made();
  Recall::spoil();
  NodeRef empty = Node::make({.dtype = node.dtype()}, node.shape(), {}, node.context());
  empty->loose = node.loose.load();
  return empty;
}

KILN_INLINE Array finish_node(NodeRef&& node) {
  if (node->body != 0) require_recording(node->body);
  admit(*node.get());
  return Array(std::move(node));
}

KILN_INLINE NodeRef start_alias(const Array& value, std::span<const Array> further) {
  Scratch<NodeRef> edges;
  edges.reserve(1 + further.size());
  edges.push_back(making::edge_to(value));
  for (const Array& input : further) edges.push_back(making::edge_to(input));
  const Layout all = Layout::identity(value.size());
  return start_node({.kind = Kind::view, .dtype = value.dtype(), .detail = &all}, shape_of(value), edges);
}

KILN_INLINE Array make_node(const Sketch& sketch, const Shape& shape, std::span<const Array> inputs,
                            std::shared_ptr<const Rule> rule) {
  NodeRef node = making::start(sketch, shape, inputs);
  if (rule && !node->inputs().empty()) node->add_extras().rule = std::move(rule);
  return finish_node(std::move(node));
}

KILN_INLINE Array scalar(uint64_t bits, DType dtype, const Shape& shape, const Array* like) {
  if (is_complex(dtype))
    return from_parts(scalar(bits, part_of(dtype), shape, like), scalar(0, part_of(dtype), shape, like));
  return making::leaf({.kind = Kind::scalar, .dtype = dtype, .number = bits}, shape, like);
}

KILN_INLINE Array number_as(std::string_view op, Constant number, DType dtype, const Shape& shape, const Array* like) {
  if (!is_complex(number.dtype) || !is_complex(dtype)) return scalar(bits_as(op, number, dtype), dtype, shape, like);
  const auto part = [&](double value) { return number_as(op, Constant(value), part_of(dtype), shape, like); };
  return from_parts(part(std::bit_cast<double>(number.bits)), part(number.imaginary));
}

KILN_INLINE Array check_node(const Check& check, const Shape& shape, const Array& like) {
  return making::leaf({.kind = Kind::check, .dtype = i64, .detail = &check}, shape, &like);
}

KILN_INLINE Array constant_like(const Array& like, double value) {
  return scalar(bits_as("full", Constant(value), like.dtype()), like.dtype(), shape_of(like), &like);
}

KILN_INLINE Array iota(const Shape& shape, DType dtype) {
  if (is_complex(dtype)) return from_parts(iota(shape, part_of(dtype)), scalar(0, part_of(dtype), shape));
  return make_node({.kind = Kind::iota, .dtype = dtype}, shape);
}

KILN_INLINE Array map(Op op, DType result, std::span<const Array> operands) {
  return finish_node(making::start({.kind = Kind::map, .op = op, .dtype = result}, shape_of(operands[0]), operands));
}

KILN_INLINE Array from_parts(const Array& real, const Array& imaginary) {
  return map(Op::to_complex, complex_of(real.dtype()), std::array{real, imaginary});
}

KILN_INLINE Array view(const Array& source, const Shape& shape, const Layout& layout) {
  if (source.detail_weak()) return view(typed(source), shape, layout);
  const Node& node = node_of(source);
  if (shape == node.shape() && layout.is_identity(node.size())) return source;
  if (node.kind() == Kind::scalar) return scalar(node.bits, node.dtype(), shape, &source);
  NodeRef edge = source.detail_node();
  return finish_node(start_node({.kind = Kind::view, .dtype = node.dtype(), .detail = &layout}, shape, {&edge, 1}));
}

KILN_INLINE Array view(const Array& source, const Shape& shape, const Strides& strides, int64_t offset) {
  return view(source, shape, Layout::of(shape, strides, offset));
}

KILN_INLINE Array reshaped(const Array& source, const Shape& shape) {
  if (source.detail_node() && node_of(source).shape() == shape) return source;
  return view(source, shape, Layout::identity(shape.elements()));
}

KILN_INLINE Array place(const Shape& shape, const Array& base, std::span<const Array> pieces,
                        std::span<const Layout> layouts) {
  const DType dtype = (base.has_value() ? base : pieces[0]).dtype();
  Scratch<NodeRef> edges;
  Scratch<Layout> used;
  edges.reserve(pieces.size() + 1), used.reserve(pieces.size());
  if (base.has_value()) edges.push_back(making::edge_to(base));
  for (size_t k = 0; k < pieces.size(); ++k) {
    if (pieces[k].size() > 0) edges.push_back(making::edge_to(pieces[k])), used.push_back(layouts[k]);
  }
  if (used.empty() && base.has_value()) return reshaped(base, shape);
  if (used.size() == 1 && used[0].is_identity(shape.elements())) return reshaped(Array(edges.back()), shape);
  if (used.size() == 1 && used[0].permutes(shape.elements())) return view(Array(edges.back()), shape, inverse(used[0]));
  const Sketch::Pieces placement{base.has_value(), used};
  return finish_node(start_node({.kind = Kind::place, .dtype = dtype, .detail = &placement}, shape, edges));
}

KILN_INLINE Array gather(const Array& source, const Array& positions) {
  return make_node({.kind = Kind::gather, .dtype = source.dtype()}, shape_of(positions), std::array{source, positions});
}

KILN_INLINE Array reduce(Op op, const Array& source, const Space& space, const Shape& shape) {
  if (space.length == 1) return reshaped(source, shape);
  if (space.length == 0)
    return scalar(bits_as("reduce", Constant(op != Op::add && op != Op::maximum), source.dtype()), source.dtype(),
                  shape, &source);
  return make_node({.kind = Kind::reduce, .op = op, .dtype = source.dtype(), .detail = &space}, shape, {&source, 1});
}

KILN_INLINE Arrays results_of(const Array& tuple, const std::vector<Shape>& shapes) {
  Arrays results;
  for (const Operation& result : node_of(tuple).operation().results())
    results.push_back(make_node(Sketch::of(result), shapes[result.number], {&tuple, 1}));
  return results;
}

KILN_INLINE Arrays call(std::shared_ptr<const Routine> routine, const Arrays& inputs,
                        const std::vector<ArrayType>& results, std::shared_ptr<const Rule> rule) {
  std::vector<Shape> shapes;
  for (const ArrayType& result : results) shapes.push_back(result.shape);
  return results_of(making::routine_node(std::move(routine), inputs, results, std::move(rule)), shapes);
}

KILN_INLINE Array call_for_one(std::shared_ptr<const Routine> routine, std::span<const Array> inputs,
                               const ArrayType& result) {
  const Array tuple = making::routine_node(std::move(routine), inputs, {&result, 1}, nullptr);
  return make_node({.kind = Kind::result, .dtype = result.dtype}, result.shape, {&tuple, 1});
}

KILN_INLINE Array from_buffer(Context& context, BufferRef buffer, const Shape& shape, DType dtype) {
  NodeRef node = start_node({.kind = Kind::buffer, .dtype = dtype}, shape, {}, &context);
  if (node->size() > 0) {
    node->buffer = std::move(buffer);
  } else {
    node->loose = false;  // it has become a scalar, but is still of this device
  }
  return Array(std::move(node));
}

}  // namespace kiln::detail
