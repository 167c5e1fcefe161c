#pragma once

#include <algorithm>
#include <array>

#include "../base/convert.hpp"
#include "../base/format.hpp"
#include "../form/cpu_vectors.hpp"
#include "../kernels/report.hpp"
#include "arithmetic.hpp"
#include "half_conversions.hpp"
#include "half_functions.hpp"
#include "half_pairs.hpp"
#include "vector_math.hpp"

namespace kiln::detail {

namespace arithmetic {

// Philox4x32-10, of Salmon, Moraes, Dror and Shaw: the key is a, and the counter is c then b. Half its output is used.
inline constexpr std::string_view philox = R"(const T low = (T)0xffffffffUL;
T x0 = c & low, x1 = c >> 32, x2 = b & low, x3 = b >> 32, k0 = a & low, k1 = a >> 32;
#pragma unroll
for (int turn = 0; turn < 10; ++turn, k0 += (T)0x9E3779B9UL, k1 += (T)0xBB67AE85UL) {
  const T p0 = x0 * (T)0xD2511F53UL, p1 = x2 * (T)0xCD9E8D57UL;
  x0 = ((p1 >> 32) ^ x1 ^ k0) & low, x1 = p1 & low;
  x2 = ((p0 >> 32) ^ x3 ^ k1) & low, x3 = p0 & low;
}
return x1 << 32 | x0;)";

// The same in words of type {0}, which is quicker on a GPU.
inline constexpr const char* philox_in_words = R"({0} x0 = convert_{0}(c), x1 = convert_{0}(c >> 32);
{0} x2 = convert_{0}(b), x3 = convert_{0}(b >> 32), k0 = convert_{0}(a), k1 = convert_{0}(a >> 32);
#pragma unroll
for (int turn = 0; turn < 10; ++turn, k0 += 0x9E3779B9u, k1 += 0xBB67AE85u) {{
  const {0} m0 = 0xD2511F53u, m1 = 0xCD9E8D57u, high0 = mul_hi(x0, m0), low0 = x0 * m0;
  x0 = mul_hi(x2, m1) ^ x1 ^ k0, x1 = x2 * m1;
  x2 = high0 ^ x3 ^ k1, x3 = low0;
}}
return upsample(x1, x0);)";

// Box and Muller's transform, in floats {0} and words {1}. The high word of a gives the radius, and 24 bits of the low
// one the angle. No result is -0.
inline constexpr const char* normal = R"(const T radius = (convert_{0}(convert_{1}(a >> 32)) + 1.0f) * 0x1p-32f;
const T turn = convert_{0}(convert_{1}(a) >> 8) * 0x1p-23f;
return sqrt(-2.0f * $log(radius)) * $cospi(turn) + 0.0f;)";

// The same by NVIDIA's approximations, for one lane. Their errors are absolute, so a logarithm near 0 is a series.
inline constexpr std::string_view normal_in_ptx = R"(float y = (convert_float((uint)(a >> 32)) + 1.0f) * 0x1p-32f;
float x = fma(convert_float((uint)a >> 8), M_PI_F * 0x1p-23f, -M_PI_F);
const float rest = 1.0f - y;
asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(y));
y = rest < 0.03125f ? rest * fma(rest, fma(rest, fma(rest, 0.5f, 0.6666667f), 1.0f), 2.0f) : y * (-2.0f * M_LN2_F);
asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(y));
asm("cos.approx.ftz.f32 %0, %0;" : "+f"(x));
return fma(y, -x, 0.0f);)";

inline constexpr std::string_view f16_bits = R"(const U word = to_U(fabs(a));
const U normal = (word - (112u << 23) + 0xfffu + ((word >> 13) & 1u)) >> 13;
const U tiny = to_U(fabs(a) + 0.5f) - 0x3f000000u;
const U finite = word >= (U)0x477ff000u ? (U)0x7c00u : word < (U)0x38800000u ? tiny : normal;
return ((to_U(a) >> 16) & 0x8000u) | (a != a ? (U)0x7e00u : finite);)";

inline constexpr std::string_view f16_value = R"(const U rest = a & 0x7fffu;
const U normal = (rest << 13) + (rest < (U)0x7c00u ? (U)(112u << 23) : (U)(224u << 23));
const U tiny = to_U(to_T(rest + 0x3f000000u) - 0.5f);
return to_T((a & 0x8000u) << 16 | (rest < (U)0x400u ? tiny : normal));)";

inline constexpr std::string_view bf16_bits =
    "return a != a ? (U)0x7fc0u : (to_U(a) + 0x7fffu + ((to_U(a) >> 16) & 1u)) >> 16;";

// On its way to 16 bits, a value that no f32 holds becomes the one beside it whose last bit is set. That is never a
// tie, so the second rounding gives what a single one would. This does so for an integer, which stays one.
inline constexpr std::string_view odd_integer =
    R"(const U dropped = ~(U)0 >> 24 >> clz(to_U(a < (T)0 ? ~a : a) | (U)1);
return to_T((to_U(a) | ((to_U(a) & dropped) + dropped)) & ~dropped);)";

// The same for a + b, where a is the nearest f32. Only the sign of b counts.
inline constexpr std::string_view odd_float = R"(const U inward = to_U(a) - ((b < (T)0) != (a < (T)0) ? (U)1 : (U)0);
return a != (T)0 && fabs(b) > (T)0 ? to_T(inward | (U)1) : a;)";

// What fma(a, b, c) rounds away, where the product is exact: Knuth's two-sum.
inline constexpr std::string_view fma_error = R"(const T product = a * b, sum = product + c, part = sum - product;
return (product - (sum - part)) + (c - part);)";

// The neighbour of a in the direction of b, as bits; c holds those of a.
inline constexpr std::string_view next_half = R"(const U moved = (a < b) == (a > (T)0) ? c + 1u : c - 1u;
return a == (T)0 ? (b < (T)0 ? (U)0x8001u : (U)1u) : moved;)";

// A CPU divides no vectors of integers. The quotient of two words is never rounded to a whole f64 that it is not.
inline constexpr const char* whole_quotient = R"(const T safe = b == (T)0 || (b == (T)-1 && b < (T)0) ? (T)1 : b;
const T whole = convert_{0}(floor(convert_{1}(a) / convert_{1}(safe)));
return {2};)";
inline constexpr const char *as_quotient = "b == safe ? whole : b == (T)0 ? (T)0 : to_T(-to_U(a))",
                            *as_remainder = "to_T(to_U(a) - to_U(whole) * to_U(safe))";

// A CPU's driver has these for vectors of f64 with no branch, many times as quick as for scalars, and with other bits.
// So every width gets those for eight lanes.
inline constexpr auto f64_by_eights = std::to_array<std::string_view>(
    {"exp", "expm1", "log", "log1p", "log10", "tanh", "sinh", "cosh", "asin", "acos", "atan"});

inline std::string letter(int k) { return {static_cast<char>('a' + k)}; }

inline std::string call(const std::string& function, const std::vector<Register>& operands) {
  return formatted("{}({})", function, listed(operands.size(), [&](int k) { return operands[k].name; }));
}

/// Null where integer arithmetic has to do.
inline const char* half_conversions(const Target& target) {
  return target.ptx > 0 ? halves_by_ptx : target.half_builtins ? halves_by_builtins : nullptr;
}

inline std::string indented(std::string_view body) { return "  " + replaced(body, "\n", "\n  "); }

inline std::string_view code_for(const OpRow& row, DType dtype) {
  if (is_float(dtype)) return row.floats;
  if (dtype == boolean && !row.booleans.empty()) return row.booleans;
  if (is_unsigned_integer(dtype) && !row.unsigneds.empty()) return row.unsigneds;
  return row.integers.empty() ? row.floats : row.integers;
}

}  // namespace arithmetic

KILN_INLINE bool Arithmetic::in_pairs(DType dtype) const { return width_ % 2 == 0 && has_pairs(out_.target, dtype); }

KILN_INLINE std::string Arithmetic::suffix(DType dtype) const {
  return formatted("_{}x{}", name_of(register_dtype(dtype)), width_);
}

KILN_INLINE std::string Arithmetic::expand(std::string_view code, DType dtype, const std::vector<Register>& operands) {
  const int bytes = size_of(register_dtype(dtype));
  const std::string bits = vector_of(bytes == 8 ? "ulong" : "uint", width_);
  std::map<std::string, std::string, std::less<>> words{{"T", type(dtype)},
                                                        {"U", bits},
                                                        {"to_T", "as_" + type(dtype)},
                                                        {"to_U", "as_" + bits},
                                                        {"BITS", std::to_string(8 * bytes)}};
  for (size_t k = 0; k < operands.size(); ++k) words[arithmetic::letter(static_cast<int>(k))] = operands[k].name;
  for (size_t at = code.find('$'); at != std::string_view::npos; at = code.find('$', at + 1)) {
    const std::string_view name = code.substr(at + 1, code.find('(', at) - at - 1);
    const bool binary = code.substr(at + 1 + name.size()).starts_with("(a, b)");
    words["$" + std::string(name)] = maths(name, dtype, binary ? 2 : 1);
  }
  return substitute(code, words);
}

KILN_INLINE std::string Arithmetic::function(std::string_view name, DType dtype, const std::string& result,
                                             std::string_view parameters, std::string_view body) {
  const std::string full = std::string(name) + suffix(dtype);
  out_.helper(
      expand(formatted("{} {}({}) {{\n{}\n}}\n", result, full, parameters, arithmetic::indented(body)), dtype, {}));
  return full;
}

KILN_INLINE std::string Arithmetic::by_lane(const std::string& name, DType result,
                                            const std::vector<DType>& parameters) {
  if (width_ == 1) return name;
  const std::string full = formatted("each_{}{}", name, suffix(result));
  const auto declare = [&](int k) { return type(parameters[k]) + " " + arithmetic::letter(k); };
  const auto one = [&](int lane) {
    return formatted("{}({})", name,
                     listed(parameters.size(), [&](int k) { return lane_of(arithmetic::letter(k), lane, width_); }));
  };
  // A CPU's sixteen calls are slow anyway, and inlining them would only slow the compiler too.
  out_.helper(formatted("{0}{1} {2}({3}) {{\n  return ({1})({4});\n}}\n",
                        out_.target.gpu ? "" : "__attribute__((noinline)) ", type(result), full,
                        listed(parameters.size(), declare), listed(width_, one)));
  return full;
}

KILN_INLINE std::string Arithmetic::maths(std::string_view name, DType dtype, size_t arity) {
  const bool may_be_own = dtype != f64 && out_.target.fma;  // which Kiln's functions are made of
  if (!out_.target.own_math && !(may_be_own && is_own_everywhere(name))) return std::string(name);
  const std::vector<std::string> helpers = may_be_own ? own_function(name, width_) : std::vector<std::string>{};
  for (const std::string& helper : helpers) out_.helper(helper);
  if (!helpers.empty()) return formatted("kiln_{}{}", name, suffix(dtype));
  if (dtype == f64 && !out_.target.gpu && std::ranges::count(arithmetic::f64_by_eights, name) > 0) {
    const std::string lanes = by_eights(formatted("{}(<lanes>)", name), "double", "double", width_, "a");
    return function(formatted("kiln_{}", name), f64, "T", "T a", formatted("return {};", lanes));
  }
  return by_lane(std::string(name), dtype, std::vector(arity, dtype));
}

KILN_INLINE std::string Arithmetic::to_boolean(const std::string& comparison, DType compared) {
  return width_ > 1 && size_of(compared) == 8 ? formatted("convert_int{}({})", width_, comparison) : comparison;
}

KILN_INLINE std::string Arithmetic::to_condition(const std::string& value, DType chosen) {
  return width_ > 1 && size_of(chosen) == 8 ? formatted("convert_long{}({})", width_, value) : value;
}

KILN_INLINE std::string Arithmetic::from_table(const OpRow& row, const std::vector<Register>& operands) {
  const DType dtype = operands[0].dtype;
  const std::string_view code = arithmetic::code_for(row, dtype);
  if (code.find("return") == std::string_view::npos) return expand(code, dtype, operands);
  const std::string parameters = listed(operands.size(), [](int k) { return "T " + arithmetic::letter(k); });
  return arithmetic::call(function(row.name, dtype, "T", parameters, code), operands);
}

KILN_INLINE std::string Arithmetic::custom(const Snippet& snippet, DType result,
                                           const std::vector<Register>& operands) {
  Signature signature;
  signature.add(result);
  for (const char c : snippet.body) signature.add(static_cast<unsigned char>(c));
  std::vector<DType> parameters;
  std::vector<Register> arguments = operands;
  for (Register& argument : arguments) {
    parameters.push_back(argument.dtype);
    signature.add(argument.dtype);
    if (argument.dtype == boolean && width_ > 1) argument.name = "-" + argument.name;
  }
  out_.draft.bound_to_launch = true;  // a user's code may ask anything
  const std::string name = formatted("{}_{:016x}", snippet.name, signature.digest().low);
  const auto declare = [&](int k) { return out_.type(parameters[k]) + " " + arithmetic::letter(k); };
  out_.helper(formatted("{0} {1}({2}) {{\n  typedef {0} T;\n{3}\n}}\n", out_.type(result), name,
                        listed(parameters.size(), declare), arithmetic::indented(snippet.body)));
  const std::string value = arithmetic::call(by_lane(name, result, parameters), arguments);
  return result == boolean ? value + " != 0" : fit({value, result});
}

// A bad index becomes 0, so that no foreign memory is touched.
KILN_INLINE std::string Arithmetic::checked_index(Op op, std::vector<Register> operands) {
  std::string culprit;
  for (int lane = 0; lane + 1 < width_; ++lane)
    culprit += formatted("{} ? {} : ", lane_of("outside", lane, width_), lane_of("a", lane, width_));
  const std::string body = formatted(
      "const T index = {};\nconst T outside = to_U(index) >= to_U(b);\n"
      "if ({}) report_index(reports, first + {}, {}{});\nreturn outside ? (T)0 : index;",
      op == Op::wrap_index ? "a < (T)0 ? a + b : a" : "a", width_ == 1 ? "outside" : "any(outside)",
      lane_of("c", 0, width_), culprit, lane_of("a", width_ - 1, width_));
  out_.helper(std::string(report_function));
  operands.insert(operands.end(), {{out_.reports(), i64}, {out_.first_check(), i64}});
  const std::string name = formatted("{}_index", row_of(op).name);
  return arithmetic::call(function(name, i64, "T", "T a, T b, T c, global long* reports, long first", body), operands);
}

KILN_INLINE std::string Arithmetic::apply(Op op, DType result, const std::vector<Register>& operands,
                                          const Snippet* snippet) {
  const DType dtype = operands[0].dtype;
  switch (op) {
    case Op::cast: return cast(operands[0], result);
    case Op::bitcast:
      return unpack({formatted("as_{}({})", out_.stored_type(result, width_), pack(operands[0])), result});
    case Op::where:
      return formatted("{} ? {} : {}", to_condition(operands[0].name, result), operands[1].name, operands[2].name);
    case Op::custom: return custom(*snippet, result, operands);
    case Op::philox: {
      const std::string body =
          out_.target.gpu ? formatted(arithmetic::philox_in_words, type(u32)) : std::string(arithmetic::philox);
      return arithmetic::call(function("philox", u64, "T", "T a, T b, T c", body), operands);
    }
    case Op::normal: {
      if (out_.target.ptx >= 80) {
        out_.helper(formatted("float normal(ulong a) {{\n{}\n}}\n", arithmetic::indented(arithmetic::normal_in_ptx)));
        return arithmetic::call(by_lane("normal", f32, {u64}), operands);
      }
      const std::string body = formatted(arithmetic::normal, type(f32), type(u32));
      return arithmetic::call(function("normal", f32, "T", type(u64) + " a", body), operands);
    }
    case Op::check_index:
    case Op::wrap_index: return checked_index(op, operands);
    default: break;
  }
  if (op == Op::nextafter && is_half(dtype)) {
    const std::string next = arithmetic::call(function("next_half", f32, "U", "T a, T b, U c", arithmetic::next_half),
                                              {operands[0], operands[1], {half_bits(operands[0]), u32}});
    return formatted("{0} != {0} ? {0} : {0} < {1} || {0} > {1} ? {2} : {1}", operands[0].name, operands[1].name,
                     half_value({next, dtype}));
  }
  if (is_half(dtype) && out_.target.ptx >= 80 && !half_function(op).empty())
    return fit({quick_function(op, operands[0]), dtype});
  const OpRow& row = row_of(op);
  if ((op == Op::floor_divide || op == Op::remainder) && is_integer(dtype) && size_of(dtype) <= 4 && width_ > 1 &&
      !out_.target.gpu && out_.target.f64) {
    const std::string body = formatted(arithmetic::whole_quotient, type(dtype), type(f64),
                                       op == Op::remainder ? arithmetic::as_remainder : arithmetic::as_quotient);
    return fit({arithmetic::call(function(row.name, dtype, "T", "T a, T b", body), operands), result});
  }
  if (op == Op::fma && is_half(dtype)) {
    const std::string error = function("fma_error", f32, "T", "T a, T b, T c", arithmetic::fma_error);
    return fit({odd_float(from_table(row, operands), arithmetic::call(error, operands)), dtype});
  }
  std::vector<Register> distinct = operands;  // compilers warn of x == x
  const bool compares = row.arity == 2 && op != Op::add && op != Op::multiply;
  if (compares && operands[0].name == operands[1].name) distinct[1].name = formatted("(+{})", operands[1].name);
  const std::string value = from_table(row, distinct);
  if (row.predicate) return to_boolean(value, dtype);
  const bool exact = op == Op::copy || op == Op::maximum || op == Op::minimum;
  return exact ? value : fit({value, result});
}

KILN_INLINE std::string Arithmetic::apply_and_pack(Op op, DType result, const std::vector<Register>& operands,
                                                   const Snippet* snippet) {
  Arithmetic unrounded = *this;
  unrounded.rounds_halves_ = false;
  return pack({unrounded.apply(op, result, operands, snippet), result});
}

KILN_INLINE std::string Arithmetic::quick_function(Op op, const Register& operand) {
  const std::string name = formatted("half_precision_{}", row_of(op).name);
  out_.helper(formatted("float {}(float a) {{\n{}\n}}\n", name, arithmetic::indented(half_function(op))));
  return arithmetic::call(by_lane(name, f32, {f32}), {operand});
}

KILN_INLINE std::string Arithmetic::cast(const Register& from, DType to) {
  if (to == boolean) return to_boolean(formatted("{} != ({})0", from.name, type(from.dtype)), from.dtype);
  const std::string value = from.dtype == boolean ? formatted("({} & 1)", from.name) : from.name;
  if (is_float(from.dtype) && is_integer(to)) {
    // What a saturating conversion makes of a NaN differs between drivers.
    const std::string saturated =
        formatted("convert_{0}_sat({1} == {1} ? {1} : ({2})0)", out_.stored_type(to, width_), value, type(from.dtype));
    return size_of(to) < 4 ? formatted("convert_{}({})", type(to), saturated) : saturated;
  }
  const auto convert = [&](const std::string& x) { return formatted("convert_{}({})", type(to), x); };
  if (is_half(to) && from.dtype == f64) {
    const std::string error = formatted("sign({} - convert_{}({}))", value, type(f64), convert(value));
    return fit({odd_float(convert(value), convert(error)), to});
  }
  if (to == bf16 && is_integer(from.dtype) && size_of(from.dtype) >= 4) {  // f16 ends before f32 runs out of digits
    const std::string odd = function("odd_integer", from.dtype, "T", "T a", arithmetic::odd_integer);
    return fit({convert(arithmetic::call(odd, {from})), to});
  }
  return fit({type(from.dtype) == type(to) ? value : convert(value), to});
}

KILN_INLINE std::string Arithmetic::odd_float(const std::string& nearest, const std::string& error) {
  return arithmetic::call(function("odd_float", f32, "T", "T a, T b", arithmetic::odd_float),
                          {{nearest, f32}, {error, f32}});
}

KILN_INLINE std::string Arithmetic::splat(const Register& scalar) {
  if (width_ == 1) return scalar.name;
  return formatted("(({})({}{}))", type(scalar.dtype), scalar.dtype == boolean ? "-" : "", scalar.name);
}

KILN_INLINE std::string Arithmetic::identity(Op op, DType dtype) {
  const bool lowest = op == Op::maximum;
  std::string value = op == Op::add ? "0" : "1";
  if (op == Op::maximum || op == Op::minimum) {
    const std::string name = size_of(dtype) == 8 ? "LONG" : "INT";
    if (is_float(dtype)) value = lowest ? "-INFINITY" : "INFINITY";
    if (is_signed_integer(dtype)) value = name + (lowest ? "_MIN" : "_MAX");
    if (is_unsigned_integer(dtype)) value = lowest ? "0" : "U" + name + "_MAX";
    if (dtype == boolean) value = lowest ? "0" : "1";
  }
  return splat({formatted("({}){}", out_.type(dtype), value), dtype});
}

KILN_INLINE std::string Arithmetic::nearest_bf16(const Register& value) {
  out_.helper(nearest_bf16_by_ptx);
  return arithmetic::call(by_lane("nearest_bf16", f32, {f32}), {value});
}

KILN_INLINE std::string Arithmetic::half_bits(const Register& value) {
  if (value.dtype == bf16 && has_pairs(out_.target, bf16))
    return formatted("(as_{}({}) >> 16)", type(u32), nearest_bf16(value));
  if (value.dtype == bf16)
    return arithmetic::call(function("bf16_bits", f32, "U", "T a", arithmetic::bf16_bits), {value});
  const char* conversions = arithmetic::half_conversions(out_.target);
  if (conversions == nullptr) {
    const std::string plain(arithmetic::f16_bits), body = out_.target.gpu ? plain : f16_bits_on_cpu(width_, plain);
    return arithmetic::call(function("f16_bits", f32, "U", "T a", body), {value});
  }
  out_.helper(conversions);
  return arithmetic::call(by_lane("cvt_f16", u32, {f32}), {value});
}

KILN_INLINE std::string Arithmetic::half_value(const Register& bits) {
  if (bits.dtype == bf16) return formatted("as_{}({} << 16)", type(f32), bits.name);
  const char* conversions = arithmetic::half_conversions(out_.target);
  if (conversions == nullptr) {
    const std::string plain(arithmetic::f16_value), body = out_.target.gpu ? plain : f16_value_on_cpu(width_, plain);
    return arithmetic::call(function("f16_value", f32, "T", "U a", body), {bits});
  }
  out_.helper(conversions);
  return arithmetic::call(by_lane("cvt_f32", f32, {u32}), {bits});
}

KILN_INLINE std::string Arithmetic::unpack(const Register& stored) {
  if (!in_pairs(stored.dtype)) return unpack_lanes(stored);
  return arithmetic::call(HalfPairs(out_, stored.dtype, width_).unpack(), {stored});
}

KILN_INLINE std::string Arithmetic::unpack_lanes(const Register& stored) {
  if (size_of(stored.dtype) >= 4) return stored.name;
  if (is_half(stored.dtype)) return half_value({formatted("convert_{}({})", type(u32), stored.name), stored.dtype});
  return formatted("convert_{}({}){}", type(stored.dtype), stored.name, stored.dtype == boolean ? " != 0" : "");
}

KILN_INLINE std::string Arithmetic::pack(const Register& value) {
  if (size_of(value.dtype) >= 4) return value.name;
  if (in_pairs(value.dtype)) return arithmetic::call(HalfPairs(out_, value.dtype, width_).pack(), {value});
  const std::string bits =
      is_half(value.dtype) ? half_bits(value) : value.name + (value.dtype == boolean ? " & 1" : "");
  return formatted("convert_{}({})", out_.stored_type(value.dtype, width_), bits);
}

KILN_INLINE std::string Arithmetic::fit(const Register& value) {
  if (size_of(value.dtype) >= 4 || value.dtype == boolean) return value.name;
  if (is_half(value.dtype) && !rounds_halves_) return value.name;
  if (value.dtype == bf16 && has_pairs(out_.target, bf16)) return nearest_bf16(value);
  return is_half(value.dtype) ? half_value({half_bits(value), value.dtype}) : unpack({pack(value), value.dtype});
}

}  // namespace kiln::detail
