// Every element-wise function, beside what it means on the host.
#pragma once

#include <string_view>

#include "host.hpp"

namespace kiln::test {

struct Function {
  std::string_view name;
  int arity;
  Array (*on_device)(const Array&, const Array&, const Array&);
  Real (*on_floats)(Real, Real, Real, DType);    // null: floats are refused
  Wide (*on_integers)(Wide, Wide, Wide, DType);  // null: integers and booleans become f32
  double ulps;                                   // OpenCL's bound
  enum Kind : uint8_t { numeric, on_booleans_too, predicate } kind = numeric;

  bool takes(DType dtype) const {
    return is_float(dtype) ? on_floats != nullptr : dtype != boolean || kind != numeric || on_integers == nullptr;
  }

  /// In 16 bits, a result that is so near in f32 may round to the next float.
  double ulps_in(DType dtype) const { return size_of(dtype) == 2 ? std::min(ulps, 1.0) : ulps; }

  /// Of operands with one shape and one dtype.
  Host on_host(std::vector<Host> operands) const {
    // An angle keeps all the digits that the device has for it.
    const bool angle = (name == "sin" || name == "cos" || name == "tan") && current_device().features().f64;
    for (Host& operand : operands) {
      if (is_float(operand.dtype) || on_integers != nullptr) continue;
      operand = {operand.shape, f32, host::astype(operand, angle ? f64 : f32).values};
    }
    const DType dtype = operands[0].dtype;
    Host result{operands[0].shape, kind == predicate ? boolean : dtype};
    for (size_t k = 0; k < operands[0].values.size(); ++k) {
      const Real a = operands[0].values[k], b = operands[1 % arity].values[k], c = operands[2 % arity].values[k];
      result.values.push_back(is_float(dtype) ? cast(on_floats(a, b, c, dtype), f64, result.dtype)
                                              : wrapped(on_integers(Wide(a), Wide(b), Wide(c), dtype), result.dtype));
    }
    return result;
  }

  Array operator()(const Arrays& operands) const {
    return on_device(operands[0], operands[1 % arity], operands[2 % arity]);
  }
};

namespace meaning {

/// In f64 or f32 itself, since rounding first to a Real's digits could give another result.
template <class Compute>
Real once_rounded(DType dtype, Real a, Real b, Real c, Compute compute) {
  return dtype == f64 ? compute(double(a), double(b), double(c)) : compute(float(a), float(b), float(c));
}

/// A Real holds the product of two 16-bit floats, but not every sum. One that is rounded must not look like a tie.
inline Real fma(Real a, Real b, Real c, DType dtype) {
  if (size_of(dtype) > 2) return once_rounded(dtype, a, b, c, [](auto x, auto y, auto z) { return std::fma(x, y, z); });
  const Real product = a * b, sum = product + c;
  const Real lost = std::abs(product) > std::abs(c) ? c - (sum - product) : product - (sum - c);
  return std::abs(lost) > 0 && sum == double(sum) ? std::nextafter(sum, lost * infinite) : sum;
}

inline Real remainder(Real a, Real b) {
  const Real rest = std::fmod(a, b);
  return rest == 0 ? std::copysign(Real{0}, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

inline Real floor_divide(Real a, Real b) {
  if (b == 0 || !std::isfinite(a) || std::isnan(b)) return a / b;
  const Real rest = std::fmod(a, b), whole = std::round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  return whole == 0 ? std::copysign(Real{0}, a / b) : whole;
}

inline Wide floor_divide(Wide a, Wide b) { return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }

/// The low 64 bits.
inline Wide times(Wide a, Wide b) { return static_cast<uint64_t>(a) * static_cast<uint64_t>(b); }

inline Wide power(Wide a, Wide b) {
  if (b < 0) return a == 1 || a == -1 ? power(a, -b) : 0;
  return b == 0 ? 1 : times(power(times(a, a), b / 2), b % 2 == 0 ? 1 : a);
}

inline Real next_after(Real a, Real b, DType dtype) {
  if (std::isnan(a) || std::isnan(b) || a == b) return std::isnan(a) ? a : b;
  if (std::isinf(a)) return std::copysign(highest_of(dtype), a);
  const Real next = a + std::copysign(ulp_of(std::nextafter(a, b), dtype), b - a);
  return next == 0 ? std::copysign(next, a) : next;
}

inline Real log_add_exp(Real a, Real b) {
  return a == b ? a + std::log(Real{2}) : std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

inline bool is_shift(Wide by, DType dtype) { return by >= 0 && by < 8 * size_of(dtype); }

}  // namespace meaning

// NOLINTBEGIN(bugprone-macro-parentheses)
#define KILN_OF(Type, ...)                                                      \
  []([[maybe_unused]] Type a, [[maybe_unused]] Type b, [[maybe_unused]] Type c, \
     [[maybe_unused]] DType dtype) -> Type { return __VA_ARGS__; }
#define ARRAYS(...) \
  [](const Array& a, [[maybe_unused]] const Array& b, [[maybe_unused]] const Array& c) { return __VA_ARGS__; }
#define FLOATS(...) KILN_OF(Real, __VA_ARGS__)
#define INTEGERS(...) KILN_OF(Wide, __VA_ARGS__)
#define IEEE(...)                              \
  FLOATS(meaning::once_rounded(dtype, a, b, c, \
                               [](auto a, [[maybe_unused]] auto b, [[maybe_unused]] auto c) { return __VA_ARGS__; }))
#define MATHS(name, ulps) \
  { #name, 1, ARRAYS(name(a)), FLOATS(std::name(a)), nullptr, ulps }
#define COMPARISON(op) \
  { #op, 2, ARRAYS(a op b), FLOATS(a op b), INTEGERS(a op b), 0, Function::predicate }
#define BITWISE(op) \
  { #op, 2, ARRAYS(a op b), nullptr, INTEGERS(a op b), 0, Function::on_booleans_too }
#define ROUNDING(name, as) \
  { #name, 1, ARRAYS(name(a)), FLOATS(std::as(a)), INTEGERS(a), 0, Function::on_booleans_too }
#define PROPERTY(name) \
  { #name, 1, ARRAYS(name(a)), FLOATS(std::name(a)), nullptr, 0, Function::predicate }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
inline const std::vector<Function> functions{
    {"+", 2, ARRAYS(a + b), IEEE(a + b), INTEGERS(a + b), 0, Function::on_booleans_too},
    {"-", 2, ARRAYS(a - b), IEEE(a - b), INTEGERS(a - b), 0},
    {"*", 2, ARRAYS(a * b), IEEE(a * b), INTEGERS(meaning::times(a, b)), 0, Function::on_booleans_too},
    {"/", 2, ARRAYS(a / b), IEEE(a / b), nullptr, 2.5},
    {"%", 2, ARRAYS(a % b), FLOATS(meaning::remainder(a, b)), INTEGERS(b == 0 ? 0 : a - b * meaning::floor_divide(a, b)), 1},
    {"floor_divide", 2, ARRAYS(floor_divide(a, b)), FLOATS(meaning::floor_divide(a, b)), INTEGERS(meaning::floor_divide(a, b)), 4},
    {"pow", 2, ARRAYS(pow(a, b)), FLOATS(std::pow(a, b)), INTEGERS(meaning::power(a, b)), 16},
    {"fma", 3, ARRAYS(fma(a, b, c)), FLOATS(meaning::fma(a, b, c, dtype)), INTEGERS(meaning::times(a, b) + c), 0},
    {"maximum", 2, ARRAYS(maximum(a, b)), FLOATS(a > b || std::isnan(a) ? a : b), INTEGERS(std::max(a, b)), 0, Function::on_booleans_too},
    {"minimum", 2, ARRAYS(minimum(a, b)), FLOATS(a < b || std::isnan(a) ? a : b), INTEGERS(std::min(a, b)), 0, Function::on_booleans_too},
    {"where", 3, ARRAYS(where(a, b, c)), FLOATS(a != 0 ? b : c), INTEGERS(a != 0 ? b : c), 0, Function::on_booleans_too},
    {"negative", 1, ARRAYS(-a), FLOATS(-a), INTEGERS(-a), 0},
    {"square", 1, ARRAYS(square(a)), IEEE(a * a), INTEGERS(meaning::times(a, a)), 0, Function::on_booleans_too},
    {"reciprocal", 1, ARRAYS(reciprocal(a)), FLOATS(1 / a), nullptr, 2.5},
    {"abs", 1, ARRAYS(abs(a)), FLOATS(std::abs(a)), INTEGERS(a < 0 ? -a : a), 0, Function::on_booleans_too},
    {"sign", 1, ARRAYS(sign(a)), FLOATS(std::isnan(a) ? a : (a > 0) - (a < 0)), INTEGERS((a > 0) - (a < 0)), 0},
    ROUNDING(floor, floor), ROUNDING(ceil, ceil), ROUNDING(trunc, trunc), ROUNDING(round, nearbyint),

    COMPARISON(==), COMPARISON(!=), COMPARISON(<), COMPARISON(<=), COMPARISON(>), COMPARISON(>=),
    COMPARISON(&&), COMPARISON(||),
    {"logical_xor", 2, ARRAYS(logical_xor(a, b)), FLOATS(!a != !b), INTEGERS(!a != !b), 0, Function::predicate},
    {"!", 1, ARRAYS(!a), FLOATS(!a), INTEGERS(!a), 0, Function::predicate},
    PROPERTY(isnan), PROPERTY(isinf), PROPERTY(isfinite),
    // A NaN's sign is nobody's promise.
    {"signbit", 1, ARRAYS(signbit(a) && a == a), FLOATS(std::signbit(a) && !std::isnan(a)), nullptr, 0, Function::predicate},
    {"copysign", 2, ARRAYS(copysign(a, where(b == b, b, a))), FLOATS(std::isnan(b) ? a : std::copysign(a, b)), nullptr, 0},
    {"nextafter", 2, ARRAYS(nextafter(a, b)), FLOATS(meaning::next_after(a, b, dtype)), nullptr, 0},

    BITWISE(&), BITWISE(|), BITWISE(^),
    {"~", 1, ARRAYS(~a), nullptr, INTEGERS(dtype == boolean ? !a : ~a), 0, Function::on_booleans_too},
    {"<<", 2, ARRAYS(a << b), nullptr, INTEGERS(meaning::is_shift(b, dtype) ? meaning::times(a, Wide{1} << b) : 0), 0},
    {">>", 2, ARRAYS(a >> b), nullptr, INTEGERS(a >> (meaning::is_shift(b, dtype) ? b : 64)), 0},

    MATHS(sqrt, 3), MATHS(exp, 3), MATHS(expm1, 3), MATHS(log, 3), MATHS(log1p, 2), MATHS(log2, 3), MATHS(log10, 3),
    MATHS(erf, 16), MATHS(sin, 4), MATHS(cos, 4), MATHS(tan, 5), MATHS(asin, 4), MATHS(acos, 4), MATHS(atan, 5),
    MATHS(sinh, 4), MATHS(cosh, 4), MATHS(tanh, 5), MATHS(asinh, 4), MATHS(acosh, 4), MATHS(atanh, 5),
    {"rsqrt", 1, ARRAYS(rsqrt(a)), FLOATS(1 / std::sqrt(a)), nullptr, 6},
    {"sigmoid", 1, ARRAYS(sigmoid(a)), FLOATS(1 / (1 + std::exp(-a))), nullptr, 6},
    {"atan2", 2, ARRAYS(atan2(a, b)), FLOATS(std::atan2(a, b)), nullptr, 6},
    {"hypot", 2, ARRAYS(hypot(a, b)), FLOATS(std::hypot(a, b)), nullptr, 4},
    // Of operands that are not negative, where its two terms do not cancel.
    {"logaddexp", 2, ARRAYS(logaddexp(abs(astype(a, (a * 0.5).dtype())), abs(astype(b, (b * 0.5).dtype())))), FLOATS(meaning::log_add_exp(std::abs(a), std::abs(b))), nullptr, 6},
};
// clang-format on

#undef KILN_OF
#undef ARRAYS
#undef FLOATS
#undef INTEGERS
#undef IEEE
#undef MATHS
#undef COMPARISON
#undef BITWISE
#undef ROUNDING
#undef PROPERTY

inline const Function& function_named(std::string_view name) {
  return *std::ranges::find(functions, name, &Function::name);
}

}  // namespace kiln::test
