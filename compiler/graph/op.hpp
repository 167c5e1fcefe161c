// The element-wise operations: one row each. To add one, add its row here, its derivative in
// ops/grad/derivatives.ipp, its function in ops/elementwise/elementwise.hpp, and a test.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace kiln::detail {

// clang-format off
enum class Op : uint8_t {
  copy, cast, bitcast, where, check_index, wrap_index, philox, normal, custom,
  to_complex, real, imag,
  add, subtract, multiply, divide, floor_divide, remainder, pow, fma, maximum, minimum,
  negative, abs, sign, floor, ceil, trunc, round,
  equal, not_equal, less, less_equal, isnan, isinf, isfinite, signbit,
  bitwise_and, bitwise_or, bitwise_xor, bitwise_invert, left_shift, right_shift,
  reciprocal, sqrt, rsqrt, exp, expm1, log, log1p, log2, log10, logaddexp, sigmoid, erf, erfc, lgamma,
  sin, cos, cospi, tan, asin, acos, atan, atan2, sinh, cosh, tanh, asinh, acosh, atanh,
  hypot, copysign, nextafter, logb, ldexp, absorb,
};
// clang-format on

/// The dtypes that an operation takes, after its operands are promoted to one.
enum class Domain : uint8_t {
  any,       // booleans too
  numbers,   // integers and floats
  floats,    // integers and booleans become f32
  bits,      // integers and booleans
  integers,  //
};

/// The code is OpenCL C that is right for scalars and vectors alike: an expression or, if it holds `return`, the body
/// of a function. In it a, b and c are the operands; T is their register type, U the unsigned type of that size, and
/// to_T and to_U convert; BITS is T's width; and $name is a maths function, the driver's or Kiln's own.
struct OpRow {
  Op op;
  std::string_view name;
  int arity;
  Domain domain;
  int cost;                    // roughly, in additions
  std::string_view floats;     // the code for floats
  std::string_view integers;   // for signed integers; empty: as for floats
  std::string_view unsigneds;  // for unsigned integers; empty: as for signed ones
  std::string_view booleans;   // for booleans; empty: as for signed integers
  bool predicate = false;      // the result is boolean
};

// Signed overflow is undefined in OpenCL C, so signed arithmetic goes through U.
// clang-format off
inline constexpr auto op_table = std::to_array<OpRow>({
    // The emitter writes these eight itself. An index is checked against a bound, under the number of a check.
    {Op::copy, "copy", 1, Domain::any, 0, "a", "", "", ""},
    {Op::cast, "cast", 1, Domain::any, 1, "", "", "", ""},
    {Op::bitcast, "bitcast", 1, Domain::numbers, 1, "", "", "", ""},
    {Op::where, "where", 3, Domain::any, 1, "", "", "", ""},
    {Op::check_index, "check", 3, Domain::integers, 2, "", "", "", ""},
    {Op::wrap_index, "wrap", 3, Domain::integers, 2, "", "", "", ""},
    {Op::philox, "philox", 3, Domain::integers, 60, "", "", "", ""},
    {Op::normal, "normal", 1, Domain::integers, 55, "", "", "", ""},  // a standard one in f32, from 64 random bits
    {Op::custom, "custom", 0, Domain::any, 20, "", "", "", ""},

    // No kernel has these three: see rewrite/lower_complex.hpp.
    {Op::to_complex, "to_complex", 2, Domain::floats, 0, "", "", "", ""},
    {Op::real, "real", 1, Domain::any, 0, "", "", "", ""},
    {Op::imag, "imag", 1, Domain::any, 0, "", "", "", ""},

    {Op::add, "add", 2, Domain::any, 1, "a + b", "to_T(to_U(a) + to_U(b))", "a + b", "a | b"},
    {Op::subtract, "subtract", 2, Domain::numbers, 1, "a - b", "to_T(to_U(a) - to_U(b))", "a - b", ""},
    {Op::multiply, "multiply", 2, Domain::any, 1, "a * b", "to_T(to_U(a) * to_U(b))", "a * b", "a & b"},
    {Op::divide, "divide", 2, Domain::floats, 6, "a / b", "", "", ""},
    {Op::floor_divide, "floor_divide", 2, Domain::numbers, 30,
     "const T rest = $fmod(a, b);\n"
     "const T whole = rint((a - rest) / b) - (rest != (T)0 && (rest < (T)0) != (b < (T)0) ? (T)1 : (T)0);\n"
     "return b == (T)0 || isinf(a) ? a / b : whole == (T)0 ? copysign((T)0, a / b) : whole;",
     "const T safe = b == (T)0 || b == (T)-1 ? (T)1 : b;\n"
     "const T whole = a / safe - (a % safe != (T)0 && (a ^ b) < (T)0 ? (T)1 : (T)0);\n"
     "return b == (T)0 ? (T)0 : b == (T)-1 ? to_T(-to_U(a)) : whole;",
     "b == (T)0 ? (T)0 : a / max(b, (T)1)", ""},
    {Op::remainder, "remainder", 2, Domain::numbers, 30,
     "const T rest = $fmod(a, b);\n"
     "return rest == (T)0 ? copysign((T)0, b) : (rest < (T)0) != (b < (T)0) ? rest + b : rest;",
     "const T rest = a % (b == (T)0 || b == (T)-1 ? (T)1 : b);\n"
     "return rest + (rest != (T)0 && (rest ^ b) < (T)0 ? b : (T)0);",
     "a % max(b, (T)1)", ""},
    {Op::pow, "pow", 2, Domain::numbers, 60, "$pow(a, b)",
     "U power = (U)1, square = to_U(a), rest = to_U(b);\n"
     "for (int bit = 0; bit < BITS; ++bit, square *= square, rest >>= 1) power *= (rest & (U)1) != (U)0 ? square : (U)1;\n"
     "return b < (T)0 && a != (T)1 && a != (T)-1 ? (T)0 : to_T(power);", "", ""},
    {Op::fma, "fma", 3, Domain::numbers, 1, "fma(a, b, c)", "to_T(to_U(a) * to_U(b) + to_U(c))", "a * b + c", ""},
    {Op::maximum, "maximum", 2, Domain::any, 1, "a > b || a != a ? a : b", "max(a, b)", "", "a | b"},
    {Op::minimum, "minimum", 2, Domain::any, 1, "a < b || a != a ? a : b", "min(a, b)", "", "a & b"},

    {Op::negative, "negative", 1, Domain::numbers, 1, "-a", "to_T(-to_U(a))", "", ""},
    {Op::abs, "abs", 1, Domain::any, 1, "fabs(a)", "a < (T)0 ? to_T(-to_U(a)) : a", "a", "a"},
    {Op::sign, "sign", 1, Domain::numbers, 2, "a > (T)0 ? (T)1 : a < (T)0 ? (T)-1 : a == (T)0 ? (T)0 : a",
     "clamp(a, (T)-1, (T)1)", "min(a, (T)1)", ""},
    {Op::floor, "floor", 1, Domain::any, 1, "floor(a)", "a", "", ""},
    {Op::ceil, "ceil", 1, Domain::any, 1, "ceil(a)", "a", "", ""},
    {Op::trunc, "trunc", 1, Domain::any, 1, "trunc(a)", "a", "", ""},
    {Op::round, "round", 1, Domain::any, 1, "rint(a)", "a", "", ""},

    {Op::equal, "equal", 2, Domain::any, 1, "a == b", "", "", "", true},
    {Op::not_equal, "not_equal", 2, Domain::any, 1, "a != b", "", "", "", true},
    {Op::less, "less", 2, Domain::any, 1, "a < b", "", "", "(!a) & b", true},
    {Op::less_equal, "less_equal", 2, Domain::any, 1, "a <= b", "", "", "(!a) | b", true},
    {Op::isnan, "isnan", 1, Domain::floats, 1, "a != a", "", "", "", true},
    {Op::isinf, "isinf", 1, Domain::floats, 1, "fabs(a) == (T)INFINITY", "", "", "", true},
    {Op::isfinite, "isfinite", 1, Domain::floats, 1, "fabs(a) < (T)INFINITY", "", "", "", true},
    {Op::signbit, "signbit", 1, Domain::floats, 1, "copysign((T)1, a) < (T)0", "", "", "", true},

    {Op::bitwise_and, "bitwise_and", 2, Domain::bits, 1, "", "a & b", "", ""},
    {Op::bitwise_or, "bitwise_or", 2, Domain::bits, 1, "", "a | b", "", ""},
    {Op::bitwise_xor, "bitwise_xor", 2, Domain::bits, 1, "", "a ^ b", "", ""},
    {Op::bitwise_invert, "bitwise_invert", 1, Domain::bits, 1, "", "~a", "", "!a"},
    {Op::left_shift, "left_shift", 2, Domain::integers, 1, "", "to_U(b) < (U)BITS ? to_T(to_U(a) << to_U(b)) : (T)0", "", ""},
    {Op::right_shift, "right_shift", 2, Domain::integers, 1, "", "a >> to_T(min(to_U(b), (U)(BITS - 1)))",
     "b < (T)BITS ? a >> b : (T)0", ""},

    {Op::reciprocal, "reciprocal", 1, Domain::floats, 6, "(T)1 / a", "", "", ""},  // only chains have it
    {Op::sqrt, "sqrt", 1, Domain::floats, 6, "sqrt(a)", "", "", ""},
    {Op::rsqrt, "rsqrt", 1, Domain::floats, 10, "(T)1 / sqrt(a)", "", "", ""},
    {Op::exp, "exp", 1, Domain::floats, 10, "$exp(a)", "", "", ""},
    {Op::expm1, "expm1", 1, Domain::floats, 20, "$expm1(a)", "", "", ""},
    {Op::log, "log", 1, Domain::floats, 20, "$log(a)", "", "", ""},
    {Op::log1p, "log1p", 1, Domain::floats, 20, "$log1p(a)", "", "", ""},
    {Op::log2, "log2", 1, Domain::floats, 20, "$log2(a)", "", "", ""},
    {Op::log10, "log10", 1, Domain::floats, 20, "$log10(a)", "", "", ""},
    {Op::logaddexp, "logaddexp", 2, Domain::floats, 40,
     "(a > b ? a : b) + $log1p($exp(a == b ? (T)0 : -fabs(a - b)))", "", "", ""},
    {Op::sigmoid, "sigmoid", 1, Domain::floats, 16, "(T)1 / ((T)1 + $exp(-a))", "", "", ""},
    {Op::erf, "erf", 1, Domain::floats, 25, "$erf(a)", "", "", ""},
    {Op::erfc, "erfc", 1, Domain::floats, 30, "$erfc(a)", "", "", ""},
    {Op::lgamma, "lgamma", 1, Domain::floats, 80, "$lgamma(a)", "", "", ""},

    {Op::sin, "sin", 1, Domain::floats, 30, "$sin(a)", "", "", ""},
    {Op::cos, "cos", 1, Domain::floats, 30, "$cos(a)", "", "", ""},
    {Op::cospi, "cospi", 1, Domain::floats, 20, "$cospi(a)", "", "", ""},
    {Op::tan, "tan", 1, Domain::floats, 40, "$tan(a)", "", "", ""},
    {Op::asin, "asin", 1, Domain::floats, 30, "$asin(a)", "", "", ""},
    {Op::acos, "acos", 1, Domain::floats, 30, "$acos(a)", "", "", ""},
    {Op::atan, "atan", 1, Domain::floats, 30, "$atan(a)", "", "", ""},
    {Op::atan2, "atan2", 2, Domain::floats, 40, "$atan2(a, b)", "", "", ""},
    {Op::sinh, "sinh", 1, Domain::floats, 30, "$sinh(a)", "", "", ""},
    {Op::cosh, "cosh", 1, Domain::floats, 30, "$cosh(a)", "", "", ""},
    {Op::tanh, "tanh", 1, Domain::floats, 20, "$tanh(a)", "", "", ""},
    {Op::asinh, "asinh", 1, Domain::floats, 40, "$asinh(a)", "", "", ""},
    {Op::acosh, "acosh", 1, Domain::floats, 40, "$acosh(a)", "", "", ""},
    {Op::atanh, "atanh", 1, Domain::floats, 40, "$atanh(a)", "", "", ""},

    // A power of two brings the squares into range. PoCL's own hypot is many times slower.
    {Op::hypot, "hypot", 2, Domain::floats, 20,
     "const T x = fabs(a), y = fabs(b), most = x > y ? x : y, k = (T)0x1p48f;\n"
     "const T high = BITS == 32 ? k : k * k * k * k * k * k * k * k, low = (T)1 / high;\n"
     "const T scale = most > high ? low * low : most < low ? high * high : (T)1;\n"
     "const T back = most > high ? high * high : most < low ? low * low : (T)1;\n"
     "const T u = x * scale, v = y * scale;\n"
     "return x == (T)INFINITY || y == (T)INFINITY ? (T)INFINITY : sqrt(fma(u, u, v * v)) * back;", "", "", ""},
    {Op::copysign, "copysign", 2, Domain::floats, 1, "copysign(a, b)", "", "", ""},
    {Op::nextafter, "nextafter", 2, Domain::floats, 10, "$nextafter(a, b)", "", "", ""},

    // Of f32 and f64, for ops/elementwise/range.hpp.
    {Op::logb, "logb", 1, Domain::floats, 10,
     "const int digits = BITS == 32 ? 23 : 52;\n"
     "const T whole = (T)(1L << digits), size = fabs(a), normal = size < (T)1 ? size * whole : size;\n"
     "const T biased = to_T(to_U(normal) >> (U)digits | to_U(whole)) - whole - (size < (T)1 ? (T)digits : (T)0);\n"
     "return size > (T)0 && size < (T)INFINITY ? biased - (T)(BITS == 32 ? 127 : 1023) : (T)0;", "", "", ""},
    {Op::ldexp, "ldexp", 2, Domain::floats, 15,
     "const T most = (T)(BITS == 32 ? 126 : 1022), bias = (T)(BITS == 32 ? 0x80007fL : 0x100000000003ffL);\n"
     "const T first = clamp(b, -most, most), second = clamp(b - first, -most, most), third = clamp(b - first - second, -most, most);\n"
     "const U shift = (U)(BITS == 32 ? 23 : 52);\n"
     "return a * to_T(to_U(third + bias) << shift) * to_T(to_U(second + bias) << shift) * to_T(to_U(first + bias) << shift);", "", "", ""},
    {Op::absorb, "absorb", 2, Domain::floats, 2, "a == (T)0 && b != b ? (T)0 : b", "", "", ""},
});
// clang-format on

constexpr const OpRow& row_of(Op op) { return op_table[static_cast<size_t>(op)]; }

static_assert(
    [] {
      for (const OpRow& row : op_table) {
        if (&row_of(row.op) != &row) return false;
      }
      return true;
    }(),
    "the rows stand in the order of the enumerators");

}  // namespace kiln::detail
