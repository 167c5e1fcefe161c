#pragma once

#include <numbers>

#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
#include "../elementwise/special.hpp"
#include "../reduce/reductions.hpp"
#include "derivatives.hpp"

namespace kiln::detail {

namespace deriving {

inline Array input_of(const Array& output, size_t k) { return Array(node_of(output).inputs()[k]); }

/// Of y = op(a), given its gradient g. No value stands for zero.
inline Array unary(Op op, const Array& a, const Array& y, const Array& g) {
  using namespace std::numbers;
  switch (op) {
    case Op::abs: return g * sign(a);
    case Op::sqrt: return g / (y + y);
    case Op::rsqrt: return g * -0.5 * y * y * y;
    case Op::exp: return g * y;
    case Op::expm1: return g * exp(a);
    case Op::log: return g / a;
    case Op::log1p: return g / (1 + a);
    case Op::log2: return g / (a * ln2);
    case Op::log10: return g / (a * ln10);
    case Op::sigmoid: return g * (y * (1 - y));
    case Op::erf: return g * exp(-(a * a)) * (2 * inv_sqrtpi);
    case Op::erfc: return g * exp(-(a * a)) * (-2 * inv_sqrtpi);
    case Op::lgamma: return g * digamma(a);
    case Op::sin: return g * cos(a);
    case Op::cos: return -(g * sin(a));
    case Op::cospi: return g * sin(a * pi) * -pi;
    case Op::tan: return g * (1 + y * y);
    case Op::asin: return g * rsqrt((1 - a) * (1 + a));
    case Op::acos: return -(g * rsqrt((1 - a) * (1 + a)));
    case Op::atan: return g / (1 + a * a);
    case Op::sinh: return g * cosh(a);
    case Op::cosh: return g * sinh(a);
    case Op::tanh: return g * (1 - y * y);
    case Op::asinh: return g / hypot(a, 1);
    case Op::acosh: return g * rsqrt(a - 1) * rsqrt(a + 1);
    case Op::atanh: return g / ((1 - a) * (1 + a));
    default: return {};
  }
}

/// Of y = op(a, b), for a if `first`, else for b.
inline Array binary(Op op, const Array& a, const Array& b, bool first, const Array& y, const Array& g) {
  const Array &own = first ? a : b, &other = first ? b : a;
  switch (op) {
    case Op::divide: return first ? g / b : -(g / b * y);
    case Op::remainder: return first ? g : -(g * floor_divide(a, b));
    case Op::pow:
      return first ? where(b == 0, 0, g * b * pow(a, where(b == 0, 0, b - 1)))
                   : where(a == 0 && b >= 0, 0, g * y * log(a));
    case Op::logaddexp: return g * sigmoid(where(own == other && isinf(own), 0, own - other));
    case Op::atan2: return g * ((first ? b : -a) / hypot(a, b)) / hypot(a, b);
    case Op::hypot: return g * (own / where(y == 0, 1, y));
    case Op::copysign: return first ? g * sign(a) * copysign(1, b) : Array();
    case Op::nextafter: return first ? g : Array();
    case Op::ldexp: return first ? ldexp(g, b) : Array();
    default: return {};
  }
}

/// Of an op whose slope may be infinite. That of f16 or bf16 is worked out in f32, unless it is one multiplication.
inline Array by_slope(const Array& y, size_t k, const Array& g) {
  const Node& node = node_of(y);
  const Op op = node.operation().op;
  const auto inputs = node.inputs();
  if (op == Op::multiply || op == Op::fma) return g * *Borrowed(*inputs[1 - k].get());
  const auto slope = [&](const Array& a, const Array& b, const Array& result, const Array& weight) {
    return inputs.size() == 1 ? unary(op, a, result, weight) : binary(op, a, b, k == 0, result, weight);
  };
  const Borrowed a(*inputs.front().get()), b(*inputs.back().get());
  if (!is_half(node.dtype())) return slope(*a, *b, y, g);
  const Array wide = widened(*a);
  return slope(wide, inputs.size() == 1 ? wide : widened(*b), widened(y), widened(g));
}

inline Gradient of_map(const Array& y, size_t k, const Gradient& cotangent) {
  const Operation& operation = node_of(y).operation();
  const auto& [g, gaps] = cotangent;
  switch (operation.op) {
    case Op::custom:
      throw Error(
          formatted("cannot differentiate through {}, which has no derivative. Give it one, or use stop_gradient().",
                    operation.snippet().name));
    case Op::copy:
    case Op::add: return cotangent;
    case Op::negative: return {-g, gaps};
    case Op::subtract: return {k == 0 ? g : -g, gaps};
    case Op::absorb: return k == 0 ? Gradient() : cotangent;
    case Op::to_complex: return {k == 0 ? g.real() : g.imag(), gaps};
    case Op::real: return {from_parts(g, constant_like(g, 0)), true};
    case Op::imag: return {from_parts(constant_like(g, 0), g), true};
    case Op::cast: {
      const DType from = input_of(y, 0).dtype();
      return {is_half(from) && g.dtype() == f32 ? g : astype(g, from), gaps};
    }
    case Op::where: return {k == 1 ? where(input_of(y, 0), g, 0) : where(input_of(y, 0), 0, g), true};
    case Op::maximum:
    case Op::minimum: {
      const Array own = input_of(y, k), other = input_of(y, 1 - k);
      return {where(operation.op == Op::maximum ? own < other : own > other, 0, where(own == other, g * 0.5, g)), true};
    }
    default: break;
  }
  if (operation.op == Op::fma && k == 2) return cotangent;
  Array term = by_slope(y, k, g);
  return {gaps && term.has_value() ? absorbed(g, term) : std::move(term), gaps};
}

inline Gradient of_reduce(const Array& output, const Gradient& cotangent) {
  const Operation& operation = node_of(output).operation();
  const Space& space = operation.space();
  const Array source = input_of(output, 0);
  if (operation.op == Op::add) {
    const Layout spread = Layout::of({space.outer, space.length, space.inner}, {space.inner, 0, 1});
    return {view(cotangent.value, shape_of(source), spread), cotangent.gaps};
  }
  const Shape rows{space.outer, 1, space.inner};
  const Array x = reshaped(source, {space.outer, space.length, space.inner}), g = reshaped(cotangent.value, rows);
  // prod() has a rule of its own, which multiplies no zeros.
  if (operation.op == Op::multiply) return {g * (reshaped(output, rows) / x), cotangent.gaps};
  // Equal extremes share the gradient.
  const Array hit = x == reshaped(output, rows) || isnan(x);
  const Array ties = sum(astype(hit, g.dtype() == f64 ? f64 : f32), 1, keepdims);
  return {where(hit, astype(g / ties, g.dtype()), 0), true};
}

inline Gradient of_place(const Array& output, size_t k, const Gradient& cotangent) {
  const Placement& placement = node_of(output).operation().placement();
  const Array& g = cotangent.value;
  const size_t first_piece = placement.has_base ? 1 : 0;
  if (k >= first_piece)
    return {view(g, shape_of(input_of(output, k)), placement.pieces[k - first_piece]), cotangent.gaps};
  Scratch<Array> holes;
  for (const Layout& piece : placement.pieces) holes.push_back(scalar(0, g.dtype(), {piece.size()}, &g));
  return {place(shape_of(output), g, holes, placement.pieces), true};
}

/// The gradient of each form of product is two other products.
inline void add_of_product(const Array& output, bool first, const Array& cotangent, Cotangent& sum) {
  using Form = ProductSpec::Form;
  const Contraction& what = node_of(output).operation().contraction();
  const Array a = reshaped(input_of(output, 0), what.a), b = reshaped(input_of(output, 1), what.b),
              g = reshaped(astype(cotangent, a.dtype()), what.result);
  ProductSpec spec = what.spec;
  spec.tiles = 0;
  spec.unrounded = 0;
  const auto add = [&](Form form, const Array& x, const Array& y) {
    spec.form = form;
    sum.add(product(spec, x, y, first ? what.a : what.b));
  };
  switch (what.spec.form) {
    case Form::convolution: return first ? add(Form::input_grad, g, b) : add(Form::weight_grad, a, g);
    case Form::input_grad: return first ? add(Form::convolution, g, b) : add(Form::weight_grad, g, a);
    case Form::weight_grad: return first ? add(Form::input_grad, b, g) : add(Form::convolution, a, g);
    case Form::matmul: break;
  }
  if (what.a.size() > 2)
    return first ? add(Form::matmul, g, swapaxes(b, -1, -2)) : add(Form::matmul, swapaxes(a, -1, -2), g);
  sum.add_product(first ? ProductTerm{{g, true}, {b, true}, spec} : ProductTerm{{a, false}, {g, false}, spec});
}

}  // namespace deriving

KILN_INLINE void add_gradient(const Array& output, size_t input, const Gradient& cotangent, Cotangent& sum) {
  const Node& node = node_of(output);
  const auto add = [&](Gradient term) {
    if (term.value.has_value()) sum.add(std::move(term.value), term.gaps);
  };
  switch (node.kind()) {
    case Kind::view:
      if (node.operation().layout().is_identity(node.inputs()[0]->size())) return add(cotangent);
      return sum.add_through(cotangent, node.operation().layout());
    case Kind::place: return add(deriving::of_place(output, input, cotangent));
    case Kind::reduce: return add(deriving::of_reduce(output, cotangent));
    case Kind::product: return deriving::add_of_product(output, input == 0, cotangent.value, sum);
    case Kind::gather: {
      const Shape list{1, output.size(), 1};
      return sum.add_scatter({"value_and_grad",
                              {1, node.inputs()[0]->size(), 1},
                              reshaped(deriving::input_of(output, 1), list),
                              reshaped(cotangent.value, list)});
    }
    default: return add(deriving::of_map(output, input, cotangent));
  }
}

}  // namespace kiln::detail
