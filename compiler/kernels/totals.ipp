// A float total may carry more numbers, which make the grouping immaterial: for a sum what rounding lost, and for a
// product its exponent, lest a partial product overflow where the whole does not.
#pragma once

#include <string>
#include <string_view>

#include "../base/convert.hpp"
#include "../base/format.hpp"
#include "totals.hpp"

namespace kiln::detail {
namespace totalling {

inline constexpr std::string_view plain = R"(
typedef VALUE Total;
Total total_of(VALUE x) { return x; }
Total combine(Total a, Total b) { return COMBINED; }
VALUE value_of(Total t) { return t; }
Total settle(Total t) { return t; })";

// Once the sum has overflowed `lost` is NaN, and `shrunk`, the sum of the terms times 2^-48, stands in for both.
inline constexpr std::string_view float_sum = R"(
typedef struct { VALUE sum, lost, shrunk; } Total;
Total total_of(VALUE x) { return (Total){x, -0.0f, x * 0x1p-48f}; }
Total combine(Total a, Total b) {
  const VALUE sum = a.sum + b.sum, from_b = sum - a.sum;
  return (Total){sum, a.lost + (b.lost + ((a.sum - (sum - from_b)) + (b.sum - from_b))), a.shrunk + b.shrunk};
}
VALUE value_of(Total t) { return isfinite(t.sum) ? t.sum + (fabs(t.lost) > 0 ? t.lost : -0.0f) : t.shrunk * 0x1p48f; }
Total settle(Total t) {
  const VALUE value = value_of(t), lost = isfinite(t.sum) ? t.lost - (value - t.sum) : -0.0f;
  return (Total){value, lost, isfinite(value) ? value * 0x1p-48f : t.shrunk};
})";

inline constexpr std::string_view float_product = R"(
typedef struct { VALUE fraction, exponent; } Total;
Total scaled(VALUE x, VALUE exponent) {  // with its fraction kept where the product of two cannot overflow
  if (fabs(x) > 0x1p-40f && fabs(x) < 0x1p40f) return (Total){x, exponent};
  int more;
  const VALUE fraction = frexp(x, &more);
  return (Total){fraction, exponent + more};
}
Total total_of(VALUE x) { return scaled(x, 0); }
Total combine(Total a, Total b) { return scaled(a.fraction * b.fraction, a.exponent + b.exponent); }
VALUE value_of(Total t) {
  return t.exponent == 0 ? t.fraction : ldexp(t.fraction, (int)clamp(t.exponent, (VALUE)-2000, (VALUE)2000));
}
Total settle(Total t) { return t; })";

struct Form {
  std::string_view text;
  int values;  // in a Total
};

inline Form form_of(const Totals& totals) {
  if (is_float(totals.dtype) && totals.op == Op::multiply) return {float_product, 2};
  if (is_float(totals.dtype) && totals.op == Op::add && totals.compensated) return {float_sum, 3};
  return {plain, 1};
}

inline std::string identity(Op op, DType value) {
  if (op == Op::add) return is_float(value) ? "-0.0f" : "0";
  if (op == Op::multiply) return "1";
  if (is_float(value)) return op == Op::maximum ? "-INFINITY" : "INFINITY";
  const std::string_view name = size_of(value) == 8 ? "LONG" : "INT";
  if (is_signed_integer(value)) return formatted("{}_{}", name, op == Op::maximum ? "MIN" : "MAX");
  return op == Op::maximum ? "0" : formatted("U{}_MAX", name);
}

}  // namespace totalling

KILN_INLINE DType Totals::value() const {
  const DType wide = register_dtype(dtype);
  if (is_float(dtype) || op == Op::maximum || op == Op::minimum) return wide;
  return dtype == boolean ? u64 : integer_of(size_of(wide), false);
}

KILN_INLINE int Totals::bytes() const { return totalling::form_of(*this).values * size_of(value()); }

KILN_INLINE void Totals::declare_in(RoutineSource& source) const {
  const OpRow& row = row_of(op);
  const bool as_floats = is_float(dtype) || op == Op::add || op == Op::multiply;
  source.define("VALUE", row_of(value()).stored).define("IDENTITY", totalling::identity(op, value()));
  source.define("COMBINED", as_floats ? row.floats : row.integers);
  source.declare(totalling::form_of(*this).text, {"Total", "scaled", "total_of", "combine", "value_of", "settle"});
}

}  // namespace kiln::detail
