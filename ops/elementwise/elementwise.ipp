#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>

#include "../../compiler/base/convert.hpp"
#include "../../compiler/base/format.hpp"
#include "../../runtime/eval/link.hpp"
#include "../core/composed.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "complex.hpp"
#include "elementwise.hpp"
#include "mixed.hpp"
#include "numbers.hpp"

namespace kiln {

namespace detail {

namespace applying {

/// Booleans, integers, floats, complex numbers.
inline int kind_of(DType dtype) { return is_complex(dtype) ? 3 : is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

inline bool is_within(Domain domain, DType dtype) {
  if (is_float(dtype)) return domain != Domain::bits && domain != Domain::integers;
  if (is_complex(dtype)) return false;
  return domain != Domain::floats && (dtype != boolean || (domain != Domain::numbers && domain != Domain::integers));
}

inline DType within_domain(std::string_view name, Domain domain, DType dtype) {
  if (is_within(domain, dtype)) return dtype;
  if (domain == Domain::floats) return f32;
  throw TypeError(formatted("{}: not defined for {}. Cast with astype() first.", name, dtype));
}

inline Shape common_shape(std::string_view name, std::span<const Array* const> operands) {
  Shape shape = shape_of(*operands[0]);
  for (const Array* operand : operands.subspan(1)) {
    if (!operand->detail_weak() && shape_of(*operand) != shape)
      shape = broadcast_shapes(name, shape, shape_of(*operand));
  }
  return shape;
}

template <class T>
std::optional<T> folded(Op op, T a, T b) {
  switch (op) {
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide: return a / b;
    case Op::negative: return -a;
    default: return std::nullopt;
  }
}

/// Arithmetic on constants that IEEE 754 defines to the bit is done here, and so is a product with 1.
inline Array simplified(Op op, std::span<const Array> operands) {
  const Node &first = node_of(operands.front()), &last = node_of(operands.back());
  if (first.kind() != Kind::scalar && last.kind() != Kind::scalar) return {};
  if ((op == Op::multiply || op == Op::divide) && is_constant(operands[1], 1)) return operands[0];
  if (op == Op::multiply && is_constant(operands[0], 1)) return operands[1];
  // An evaluated constant counts as data: a loop that starts from stored zeros has one kernel for all of its steps.
  const auto stored = [](const Array& x) { return node_of(x).pending.load(std::memory_order_relaxed) == 0; };
  if (first.kind() != last.kind() || std::ranges::any_of(operands, stored)) return {};
  const auto with = [&](uint64_t bits) { return scalar(bits, first.dtype(), shape_of(operands[0]), operands.data()); };
  if (first.dtype() == f64) {
    const auto value = folded(op, std::bit_cast<double>(first.bits), std::bit_cast<double>(last.bits));
    if (value) return with(std::bit_cast<uint64_t>(*value));
  } else if (first.dtype() == f32) {
    const auto single = [](uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); };
    const auto value = folded(op, single(first.bits), single(last.bits));
    if (value) return with(std::bit_cast<uint32_t>(*value));
  }
  return {};
}

/// Of a number that plain_bits() gave.
inline bool is_one(uint64_t bits, DType dtype) { return bits == (dtype == f32 ? std::bit_cast<uint32_t>(1.0F) : 1); }

inline bool are_alike(const Recipe& a, const Recipe& b) {
  return a.type == b.type || (a.operation.dtype == b.operation.dtype && a.shape == b.shape && a.context == b.context);
}

/// Of `op` on arrays like `like`, or with no `op` of a number that meets them. Null if there is no such node.
inline Recipe* recipe_of(std::optional<Op> op, const Node& like) {
  const KnownMaps::Key key{like.recipe->type << 16 | (op ? static_cast<uint64_t>(*op) + 1 : 0)};
  KnownMaps& maps = Roster::own()->maps();
  if (Recipe* known = maps.find(key)) return known;
  if (like.size() == 0 || (op && !is_within(row_of(*op).domain, like.dtype()))) return nullptr;
  Sketch sketch{.dtype = like.dtype()};
  if (op) sketch = {.kind = Kind::map, .op = *op, .dtype = row_of(*op).predicate ? boolean : like.dtype()};
  Recipe& recipe = Roster::own()->recipes().share(sketch, like.shape(), *like.context());
  maps.add(key, recipe);
  Recipes::release(&recipe);
  return &recipe;
}

/// The usual case, in which there is nothing to promote, broadcast or fold: arrays of one dtype, shape and device, and
/// numbers that plainly fit. Otherwise it has no value.
template <size_t N>
Array of_alike(Op op, std::span<const Array* const, N> operands) {
  const Node* first = nullptr;
  for (const Array* operand : operands) {
    const Node* node = operand->detail_node().get();
    if (node == nullptr) continue;
    if (first == nullptr) first = node;
    if (!are_alike(*node->recipe, *first->recipe) || node->kind() == Kind::scalar) return {};
  }
  if (first == nullptr || Roster::own() == nullptr) return {};
  std::array<NodeRef, N> edges;
  for (size_t k = 0; k < N; ++k) {
    if (operands[k]->detail_node()) {
      edges[k] = operands[k]->detail_node();
      continue;
    }
    const auto& weak = operands[k]->detail_weak();
    const auto bits = weak ? plain_bits(*weak, first->dtype()) : std::nullopt;
    if (!bits || ((op == Op::multiply || op == Op::divide) && is_one(*bits, first->dtype()))) return {};
    Recipe* const number = recipe_of(std::nullopt, *first);
    if (number == nullptr) return {};
    edges[k] = make_known(*number);
    edges[k]->bits = *bits;
  }
  Recipe* const recipe = recipe_of(op, *first);
  if (recipe == nullptr) return {};
  return finish_node(std::apply([&](auto&... edge) { return make_known(*recipe, std::move(edge)...); }, edges));
}

inline const Array* first_typed(std::span<const Array* const> operands) {
  const auto found = std::ranges::find_if(operands, [](const Array* operand) { return !operand->detail_weak(); });
  return found == operands.end() ? nullptr : *found;
}

/// An operand that may be chosen as the result. A number is rounded as that would be, to an infinity too.
inline Array as_result(const Array& operand, DType dtype) {
  const auto& weak = operand.detail_weak();
  const bool overflows = weak && is_float(dtype) && fit_of(*weak, dtype) == Fit::out_of_range;
  return overflows ? weak_array(neighbour(*weak, dtype)) : operand;
}

inline Array of_any(Op op, std::span<const Array* const> operands, std::string_view name) {
  const OpRow& row = row_of(op);
  if (name.empty()) name = row.name;
  const DType common = common_dtype(name, operands);
  if (is_complex(common)) return apply_complex(op, name, operands, common, common_shape(name, operands));
  const DType dtype = within_domain(name, row.domain, common);
  const Shape shape = common_shape(name, operands);
  if (Array mixed = apply_mixed(op, name, operands, dtype); mixed.has_value()) return mixed;
  const Array* like = first_typed(operands);
  std::array<Array, 3> conformed;
  std::ranges::transform(operands, conformed.begin(),
                         [&](const Array* operand) { return conform(name, *operand, dtype, shape, like); });
  const std::span<const Array> inputs(conformed.data(), operands.size());
  if (Array simple = simplified(op, inputs); simple.has_value()) return simple;
  return map(op, row.predicate ? boolean : dtype, inputs);
}

inline Array of_unlike(Op op, std::span<const Array* const> operands, std::string_view name) {
  Composed call("apply", op, operands);
  return call.is_known() ? call.again() : call.gives(of_any(op, operands, name));
}

}  // namespace applying

KILN_INLINE DType common_dtype(std::string_view op, std::span<const Array* const> operands) {
  std::optional<DType> strong;
  DType weak = boolean;
  for (const Array* operand : operands) {
    const DType dtype = operand->dtype();
    if (operand->detail_weak()) {
      weak = std::max(weak, dtype);
    } else {
      strong = !strong || strong == dtype ? dtype : promote(op, *strong, dtype);
    }
  }
  if (strong && is_complex(weak)) return complex_of(*strong);
  return strong && applying::kind_of(*strong) >= applying::kind_of(weak) ? *strong : weak;
}

KILN_INLINE Array conform(std::string_view op, const Array& value, DType dtype, const Shape& shape, const Array* like) {
  if (const auto& weak = value.detail_weak()) return number_as(op, *weak, dtype, shape, like);
  const Node& node = node_of(value);
  if (node.dtype() == dtype && node.shape() == shape) return value;
  if (dtype != boolean && !is_complex(dtype)) require_real(op, node.dtype());
  return broadcast(op, astype(value, dtype), shape);
}

KILN_INLINE Array apply(Op op, std::initializer_list<const Array*> operands, std::string_view name) {
  const std::span all(operands);
  Array result = all.size() == 1   ? applying::of_alike(op, all.first<1>())
                 : all.size() == 2 ? applying::of_alike(op, all.first<2>())
                                   : applying::of_alike(op, all.first<3>());
  if (!result.detail_node()) result = applying::of_unlike(op, operands, name);
  return result;
}

}  // namespace detail

KILN_INLINE Array astype(const Array& x, DType dtype) {
  if (is_complex(dtype) || is_complex(x.dtype())) return detail::cast_complex(x, dtype);
  if (const auto& weak = x.detail_weak())
    return detail::scalar(detail::convert_bits(weak->dtype, weak->bits, dtype), dtype, {});
  const detail::Node& node = detail::node_of(x);
  if (node.dtype() == dtype) return x;
  if (node.kind() != detail::Kind::scalar) return detail::map(detail::Op::cast, dtype, {&x, 1});
  return detail::scalar(detail::convert_bits(node.dtype(), node.bits, dtype), dtype, node.shape(), &x);
}

KILN_INLINE Array where(const Array& condition, const Array& if_true, const Array& if_false) {
  detail::Composed call("where", condition, if_true, if_false);
  if (call.is_known()) return call.again();
  const std::array operands{&condition, &if_true, &if_false};
  const DType dtype = detail::common_dtype("where", std::span(operands).subspan(1));
  const Shape shape = detail::applying::common_shape("where", operands);
  const auto conform = [&](const Array& value, DType to) {
    return detail::conform("where", detail::applying::as_result(value, to), to, shape,
                           detail::applying::first_typed(operands));
  };
  return call.gives(
      detail::map(detail::Op::where, dtype,
                  std::array{conform(condition, boolean), conform(if_true, dtype), conform(if_false, dtype)}));
}

// Not by maximum and minimum, which would halve the gradient at a bound. A NaN bound wins, as there.
KILN_INLINE Array clip(const Array& x, const Array& low, const Array& high) {
  detail::Composed call("clip", x, low, high);
  if (call.is_known()) return call.again();
  const std::array operands{&x, &low, &high};
  for (const Array* operand : operands) detail::require_real("clip", operand->dtype());
  const Array value = detail::conform("clip", x, detail::common_dtype("clip", operands),
                                      detail::applying::common_shape("clip", operands));
  // A float bound is rounded as the result would be, to an infinity too. An integer one must fit.
  const auto held = [&](const Array& bound) {
    const auto& weak = bound.detail_weak();
    if (weak && is_float(value.dtype())) return detail::weak_array(detail::neighbour(*weak, value.dtype()));
    if (weak) detail::bits_as("clip", *weak, value.dtype());
    return weak ? bound : astype(bound, value.dtype());
  };
  const auto or_nan = [](const Array& beyond, const Array& bound) {
    const auto& weak = bound.detail_weak();
    const bool never_nan = !is_float(bound.dtype()) || (weak && !std::isnan(std::bit_cast<double>(weak->bits)));
    return never_nan ? beyond : beyond | isnan(bound);
  };
  const Array least = held(low), most = held(high);
  const Array raised = where(or_nan(value < least, low), least, value);
  return call.gives(where(or_nan(raised > most, high), most, raised));
}

KILN_INLINE Array positive(const Array& x) { return detail::conform("positive", x, x.dtype(), x.shape()); }

KILN_INLINE Array pow(const Array& x, const Array& y) {
  if (!y.detail_weak() || !detail::is_constant(y, 2)) return detail::apply(detail::Op::pow, {&x, &y});
  return square(detail::conform("pow", x, detail::common_dtype("pow", std::array{&x, &y}), x.shape()));
}

}  // namespace kiln
