#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "complex.hpp"
#include "complex_maths.hpp"
#include "elementwise.hpp"
#include "numbers.hpp"
#include "range.hpp"

namespace kiln {

namespace detail {

namespace complex_arithmetic {

// Up to this size, a whole exponent that is a number is done by multiplying, which keeps whole results exact.
inline constexpr double most_factors = 100;

/// A real operand has no imaginary zero, which would lose the sign of another, or meet an infinity.
inline Array sum(Op op, const Array& a, const Array& b) {
  const auto combined = [op](const Array& x, const Array& y) { return apply(op, {&x, &y}); };
  const Array imaginary = !is_complex(b.dtype())  ? a.imag()
                          : is_complex(a.dtype()) ? combined(a.imag(), b.imag())
                          : op == Op::add         ? b.imag()
                                                  : -b.imag();
  return to_complex(combined(a.real(), b.real()), imaginary);
}

/// By Smith's way, which squares neither part of the divisor.
inline Array quotient(const Array& a, const Array& b) {
  if (!is_complex(b.dtype())) return to_complex(a.real() / b, a.imag() / b);
  const Array x = a.real(), y = a.imag(), c = b.real(), d = b.imag(), wide = abs(c) >= abs(d);
  const Array larger = where(wide, c, d), smaller = where(wide, d, c), u = where(wide, x, y), v = where(wide, y, x);
  const Array ratio = smaller / where(larger == 0, 1, larger), divisor = larger + smaller * ratio;
  return to_complex((u + v * ratio) / divisor, where(wide, v - u * ratio, u * ratio - v) / divisor);
}

inline Array whole_power(const Array& z, int64_t exponent) {
  if (exponent < 0) return 1 / whole_power(z, -exponent);
  if (exponent < 2) return exponent == 0 ? constant_like(z, 1) : z;
  const Array squared = square(whole_power(z, exponent / 2));
  return exponent % 2 == 0 ? squared : squared * z;
}

inline Array power(const Array& z, const Array& w) {
  if (const auto& weak = w.detail_weak(); weak && !is_complex(weak->dtype)) {
    const double exponent = as_double(*weak);
    if (exponent == std::trunc(exponent) && std::abs(exponent) <= most_factors)
      return whole_power(z, static_cast<int64_t>(exponent));
  }
  const Array zero = z == 0, nan = astype(NAN, part_of(z.dtype()));
  const Array of_zero = where(w == 0, 1, where(w == 1, z, where(w.real() > 0, 0, to_complex(nan, nan))));
  return where(zero, of_zero, exp(w * log(where(zero, 1, z))));
}

/// The formulas choose between cases, in ways that hide the slope at the borders. So each has its derivative as a rule.
inline Array analytic(Op op, std::string_view name, const Array& z) {
  const auto value = complex_function(op, {z.real(), z.imag()});
  if (!value) require_real(name, z.dtype());
  return with_derivative(from_parts(value->x, value->y), {z}, [op](const Backward& back) {
    const Array &g = back.cotangent(), term = g * conj(complex_slope(op, back.inputs[0], back.output()));
    const Array weight = abs(g.real()) + abs(g.imag());
    return Arrays{from_parts(absorbed(weight, term.real()), absorbed(weight, term.imag()))};
  });
}

inline Array unary(Op op, std::string_view name, const Array& z) {
  const Array x = z.real(), y = z.imag();
  switch (op) {
    case Op::negative: return from_parts(-x, -y);
    case Op::round: return from_parts(round(x), round(y));
    case Op::abs: return hypot(x, y);
    case Op::sign: return where(z == 0, 0, z / where(z == 0, 1, hypot(x, y)));
    case Op::isnan: return isnan(x) | isnan(y);
    case Op::isinf: return isinf(x) | isinf(y);
    case Op::isfinite: return isfinite(x) & isfinite(y);
    default: return analytic(op, name, z);
  }
}

}  // namespace complex_arithmetic

KILN_INLINE Array apply_complex(Op op, std::string_view name, std::span<const Array* const> operands, DType dtype,
                                const Shape& shape) {
  using namespace complex_arithmetic;
  const Array &first = *operands.front(), &last = *operands.back();
  if (operands.size() == 1) return unary(op, name, typed(first));
  if (op == Op::equal) return (first.real() == last.real()) & (first.imag() == last.imag());
  if (op == Op::not_equal) return (first.real() != last.real()) | (first.imag() != last.imag());

  // A real number stays weak, and so keeps its range.
  const Array* like = first.detail_weak() ? &last : &first;
  const auto held = [&](const Array& x) {
    if (!x.detail_weak()) return as_factor(x, dtype);
    return is_complex(x.dtype()) ? conform(name, x, dtype, shape, like) : x;
  };
  switch (op) {
    case Op::add:
    case Op::subtract: return sum(op, held(first), held(last));
    case Op::multiply: return bilinear(held(first), held(last), multiply);
    case Op::divide:
      return quotient(is_complex(last.dtype()) ? conform(name, first, dtype, shape, like) : held(first), held(last));
    case Op::pow: return power(conform(name, first, dtype, shape, like), held(last));
    default: require_real(name, dtype); return {};
  }
}

KILN_INLINE Array cast_complex(const Array& x, DType dtype) {
  if (dtype == boolean) return x != 0;
  if (!is_complex(dtype)) {
    throw TypeError(
        formatted("astype: {} as {} would lose its imaginary part, so what asks for that cast is defined only for "
                  "real arrays. Take real(), imag() or abs().",
                  x.dtype(), dtype));
  }
  if (!x.detail_weak() && is_complex(x.dtype())) return x.dtype() == dtype ? x : map(Op::cast, dtype, {&x, 1});
  const Array real = astype(x.real(), part_of(dtype));
  return from_parts(real, is_complex(x.dtype()) ? astype(x.imag(), part_of(dtype)) : constant_like(real, 0));
}

KILN_INLINE Array as_factor(const Array& x, DType dtype) {
  return astype(x, is_complex(x.dtype()) ? dtype : part_of(dtype));
}

KILN_INLINE Array bilinear(const Array& a, const Array& b,
                           const std::function<Array(const Array&, const Array&)>& times) {
  if (!is_complex(a.dtype())) return from_parts(times(a, b.real()), times(a, b.imag()));
  if (!is_complex(b.dtype())) return from_parts(times(a.real(), b), times(a.imag(), b));
  const Array x = a.real(), y = a.imag(), u = b.real(), v = b.imag();
  return from_parts(times(x, u) - times(y, v), times(x, v) + times(y, u));
}

}  // namespace detail

KILN_INLINE Array to_complex(const Array& real, const Array& imaginary) {
  using namespace detail;
  const DType common = common_dtype("to_complex", std::array{&real, &imaginary}), part = part_of(complex_of(common));
  require_real("to_complex", common);
  const Shape shape = broadcast_shapes("to_complex", real.shape(), imaginary.shape());
  return from_parts(conform("to_complex", real, part, shape, &imaginary),
                    conform("to_complex", imaginary, part, shape, &real));
}

KILN_INLINE Array conj(const Array& z) {
  if (!is_complex(z.dtype())) return z;
  if (!z.detail_weak()) return detail::from_parts(z.real(), -z.imag());
  detail::Constant mirrored = *z.detail_weak();
  mirrored.imaginary = -mirrored.imaginary;
  return Array(mirrored);
}

KILN_INLINE Array angle(const Array& z) {
  return detail::with_derivative(atan2(z.imag(), z.real()), {z}, [](const detail::Backward& back) {
    const Array& at = back.inputs[0];
    if (!is_complex(at.dtype())) return Arrays();
    const Array size = where(at == 0, 1, abs(at));
    return Arrays{detail::from_parts(-at.imag(), at.real()) / size * (back.cotangent() / size)};
  });
}

}  // namespace kiln
