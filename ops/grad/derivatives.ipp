#pragma once

#include <fmt/format.h>

#include <numbers>

#include "../../compiler/kernels/scatter.hpp"
#include "../elementwise.hpp"
#include "../indexing.hpp"
#include "../primitives.hpp"
#include "../reductions.hpp"
#include "../views.hpp"
#include "derivatives.hpp"

namespace kiln::detail {

namespace deriving {

inline Array input_of(const Array& output, size_t k) { return Array(node_of(output).inputs[k]); }

/// Of y = op(a), given its gradient g. No value stands for zero.
inline Array unary(Op op, const Array& a, const Array& y, const Array& g) {
  using namespace std::numbers;
  switch (op) {
    case Op::copy: return g;
    case Op::cast: return astype(g, a.dtype());
    case Op::negative: return -g;
    case Op::abs: return g * sign(a);
    case Op::sqrt: return g / (y + y);
    case Op::rsqrt: return g * (y * y * y) * -0.5;
    case Op::exp: return g * y;
    case Op::expm1: return g * exp(a);
    case Op::log: return g / a;
    case Op::log1p: return g / (1 + a);
    case Op::log2: return g / (a * ln2);
    case Op::log10: return g / (a * ln10);
    case Op::sigmoid: return g * (y * (1 - y));
    case Op::erf: return g * exp(-(a * a)) * (2 * inv_sqrtpi);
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
    case Op::acosh: return g * rsqrt((a - 1) * (a + 1));
    case Op::atanh: return g / ((1 - a) * (1 + a));
    default: return {};
  }
}

/// Of y = op(a, b), for a if `first`, else for b.
inline Array binary(Op op, const Array& a, const Array& b, bool first, const Array& y, const Array& g) {
  const Array &own = first ? a : b, &other = first ? b : a;
  switch (op) {
    case Op::add: return g;
    case Op::subtract: return first ? g : -g;
    case Op::multiply: return g * other;
    case Op::divide: return first ? g / b : -(g / b * y);
    case Op::remainder: return first ? g : -(g * floor_divide(a, b));
    case Op::pow:
      return first ? where(b == 0, 0, g * b * pow(a, where(b == 0, 0, b - 1)))
                   : where(a == 0 && b >= 0, 0, g * y * log(a));
    case Op::maximum: return where(own < other, 0, where(own == other, g * 0.5, g));
    case Op::minimum: return where(own > other, 0, where(own == other, g * 0.5, g));
    case Op::logaddexp: return g * sigmoid(where(own == other && isinf(own), 0, own - other));
    case Op::atan2: return g * ((first ? b : -a) / hypot(a, b)) / hypot(a, b);
    case Op::hypot: return g * own / where(y == 0, 1, y);
    case Op::copysign: return first ? g * sign(a) * copysign(1, b) : Array();
    case Op::nextafter: return first ? g : Array();
    default: return {};
  }
}

inline Array of_map(const Array& y, size_t k, const Array& g) {
  const Node& node = node_of(y);
  const Op op = node.operation.op;
  if (op == Op::custom) {
    throw Error(fmt::format(
        "value_and_grad: the result depends on {}, which has no derivative. Give it one, or use stop_gradient().",
        node.operation.snippet().name));
  }
  if (op == Op::where) return k == 1 ? where(input_of(y, 0), g, 0) : where(input_of(y, 0), 0, g);
  if (op == Op::fma) return k == 2 ? g : g * input_of(y, 1 - k);
  return node.inputs.size() == 1 ? unary(op, input_of(y, 0), y, g)
                                 : binary(op, input_of(y, 0), input_of(y, 1), k == 0, y, g);
}

inline Array of_reduce(const Array& output, const Array& cotangent) {
  const Operation& operation = node_of(output).operation;
  const Space& space = operation.space();
  const Array source = input_of(output, 0);
  if (operation.op == Op::add) {
    return view(cotangent, shape_of(source), Layout::of({space.outer, space.length, space.inner}, {space.inner, 0, 1}));
  }
  const Shape rows{space.outer, 1, space.inner};
  const Array x = reshaped(source, {space.outer, space.length, space.inner}), g = reshaped(cotangent, rows);
  if (operation.op != Op::multiply) {
    // Equal extremes share the gradient.
    const Array hit = x == reshaped(output, rows) || isnan(x);
    const Array ties = sum(astype(hit, g.dtype() == f64 ? f64 : f32), 1, keepdims);
    return where(hit, astype(g / ties, g.dtype()), 0);
  }
  // The product of the others, without dividing by zero.
  const Array zero = x == 0, safe = where(zero, 1, x);
  const Array zeros = astype(zero, i32), others = sum(zeros, 1, keepdims) - zeros;
  const Array rest = prod(safe, 1, keepdims) / safe;
  return g * where(others == 0, rest,
                   where(others == 1, rest * (sum(where(zero, x, 0), 1, keepdims) - where(zero, x, 0)), 0));
}

inline Array of_place(const Array& output, size_t k, const Array& cotangent) {
  const Placement& placement = node_of(output).operation.placement();
  const size_t first_piece = placement.has_base ? 1 : 0;
  if (k >= first_piece) return view(cotangent, shape_of(input_of(output, k)), placement.pieces[k - first_piece]);
  Arrays holes;
  for (const Layout& piece : placement.pieces)
    holes.push_back(scalar(0, cotangent.dtype(), {piece.size()}, &cotangent));
  return place(shape_of(output), cotangent, std::move(holes), placement.pieces);
}

/// The gradient of each form of product is two other products.
inline void add_of_product(const Array& output, bool first, const Array& cotangent, Cotangent& sum) {
  using Form = ProductSpec::Form;
  const Contraction& what = node_of(output).operation.contraction();
  const Array a = reshaped(input_of(output, 0), what.a), b = reshaped(input_of(output, 1), what.b),
              g = reshaped(cotangent, what.result);
  ProductSpec spec = what.spec;
  spec.tiles = 0;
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

KILN_INLINE void add_gradient(const Array& output, size_t input, const Array& cotangent, Cotangent& sum) {
  const Node& node = node_of(output);
  switch (node.kind()) {
    case Kind::view:
      if (node.operation.layout().is_identity(node.inputs[0]->operation.size)) return sum.add(cotangent);
      return sum.add_through(cotangent, node.operation.layout());
    case Kind::place: return sum.add(deriving::of_place(output, input, cotangent));
    case Kind::reduce: return sum.add(deriving::of_reduce(output, cotangent));
    case Kind::product: return deriving::add_of_product(output, input == 0, cotangent, sum);
    case Kind::gather: {
      const Shape list{1, output.size(), 1};
      const Array zeros = scalar(0, output.dtype(), {1, node.inputs[0]->operation.size, 1}, &output);
      return sum.add(scatter_along(ScatterMode::add, zeros, reshaped(deriving::input_of(output, 1), list),
                                   reshaped(cotangent, list)));
    }
    default:
      if (Array term = deriving::of_map(output, input, cotangent); term.has_value()) sum.add(std::move(term));
  }
}

}  // namespace kiln::detail
