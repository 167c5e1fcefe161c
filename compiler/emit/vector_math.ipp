// Every function here is made of exactly rounded operations and selects, so a lane's bits depend on nothing but that
// lane's input. The polynomials are minimax fits of the relative error, each coefficient rounded to f32 before the
// higher ones were fitted.
//
// In the texts, `$name` is the function of that name at the width in hand, and any other `$word` is OpenCL's word with
// the width appended: $float, $as_int.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "../base/format.hpp"
#include "vector_math.hpp"

namespace kiln::detail {
namespace vector_math {

/// Where a function stands in for OpenCL's of the same name.
enum class Use : uint8_t {
  part,       // nowhere: only other functions call it
  own_math,   // on a target that asks for that
  everywhere  // it is faster than a GPU's too
};

struct Function {
  std::string_view name;
  Use use;
  std::string_view text;
};

inline constexpr auto functions = std::to_array<Function>({
    {"horner", Use::part, R"(($float p, $float x, float c) {
  return fma(p, x, ($float)(c));
})"},
    {"axpy", Use::part, R"((float a, $float x, $float y) {
  return fma(($float)(a), x, y);
})"},
    {"abs", Use::part, R"(($float x) {
  return $as_float($as_int(x) & 0x7fffffff);
})"},
    {"times_sign", Use::part, R"(($float x, $float sign) {
  return $as_float($as_uint(x) ^ ($as_uint(sign) & 0x80000000u));
})"},

    // Exponentials: x = n ln 2 + r, with |r| <= ln 2 / 2. Adding a number near 1.5 * 2^23 rounds to the integer n, and
    // leaves n plus a chosen bias in the low bits of the sum.
    {"exp_tail", Use::part, R"(($float r) {  // (exp(r) - 1 - r) / r^2
  $float p = 1.9761518e-4f;
  p = $horner(p, r, 1.3932331e-3f);
  p = $horner(p, r, 8.333546e-3f);
  p = $horner(p, r, 4.1666493e-2f);
  p = $horner(p, r, 0.16666666f);
  return $horner(p, r, 0.5f);
})"},
    {"exp_rest", Use::part, R"(($float x, $float n) {  // x - n ln 2
  return $axpy(1.9046542e-9f, n, $axpy(-0.6931472f, n, x));
})"},
    // The lower bound makes n = -254, whose factors in `scale` are exact zeros: a masked logit never takes a
    // processor's slow path for underflow.
    {"exp_clamp", Use::part, R"(($float x) {
  x = x > 89.0f ? 89.0f : x;
  return x < -176.0f ? -176.0f : x;
})"},
    {"scale", Use::part, R"(($float x, $float biased) {  // x 2^n, from n + 254, in two steps to reach the subnormals
  const $uint both = $as_uint(biased), first = both >> 1;
  return x * $as_float(first << 23) * $as_float((both - first) << 23);
})"},
    {"exp", Use::own_math, R"(($float x) {
  x = $exp_clamp(x);
  const $float biased = $axpy(1.442695f, x, 12583166.0f);
  const $float r = $exp_rest(x, biased - 12583166.0f);
  return $scale($horner($horner($exp_tail(r), r, 1.0f), r, 1.0f), biased);
})"},
    {"expm1_near", Use::part, R"(($float x) {  // for |x| < 87
  const $float biased = $axpy(1.442695f, x, 12583039.0f);
  const $float r = $exp_rest(x, biased - 12583039.0f);
  const $float power = $as_float($as_uint(biased) << 23);
  return fma(power, fma(r * r, $exp_tail(r), r), power - 1.0f);
})"},
    {"expm1", Use::own_math, R"(($float x) {
  const $float y = $abs(x) < 32.0f ? $expm1_near(x) : $exp(x) - 1.0f;
  return x == 0.0f ? x : y;
})"},
    {"tanh", Use::own_math, R"(($float x) {
  const $float a = $abs(x + x);
  const $float e = $expm1_near(a > 20.0f ? 20.0f : a);
  return $times_sign(e / (e + 2.0f), x);
})"},
    {"erf", Use::own_math, R"(($float x) {  // 1 - exp(-y), where y = -log erfc |x| is close to a parabola
  $float a = $abs(x);
  a = a > 4.0f ? 4.0f : a;
  $float p = -9.3859935e-6f;
  p = $horner(p, a, 1.1884822e-4f);
  p = $horner(p, a, -6.3733076e-4f);
  p = $horner(p, a, 1.6756387e-3f);
  p = $horner(p, a, -1.6948445e-4f);
  p = $horner(p, a, -1.9147826e-2f);
  p = $horner(p, a, 0.102776304f);
  p = $horner(p, a, 0.63661957f);
  p = $horner(p, a, 0.12837917f);
  return $times_sign($abs($expm1_near(-fma(p, a, a))), x);
})"},
    // A GPU's division branches, for the sake of extreme exponents, and so takes a vector's lanes one at a time.
    {"inverse", Use::part, R"(($float x) {  // 1 / x, for x from 1 to 8
  $float r = $as_float(0x7ef311c7u - $as_uint(x));
  const $float e = $horner(-x, r, 1.0f);
  r = fma(r, fma(e, e, e), r);
  r = fma(r, $horner(-x, r, 1.0f), r);
  return fma(r, $horner(-x, r, 1.0f), r);
})"},
    // NVIDIA's takes twice as long.
    {"erfc", Use::everywhere, R"(($float x) {  // exp(-a^2) t p(1 - t), where t = 2 / (|x| + 2)
  $float a = $abs(x);
  a = a > 14.0f ? 14.0f : a;
  const $float t = $inverse($axpy(0.5f, a, ($float)(1.0f))), u = 0.5f * a * t, square = a * a;
  $float p = -0.0584922843f;
  p = $horner(p, u, 0.185882688f);
  p = $horner(p, u, -0.145969644f);
  p = $horner(p, u, -0.0255781598f);
  p = $horner(p, u, -0.117855944f);
  p = $horner(p, u, 0.214586422f);
  p = $horner(p, u, 0.486267209f);
  p = $horner(p, u, -1.25675273f);
  p = $horner(p, u, 1.0f) * t;
  const $float tail = fma(p, fma(-a, a, square), p) * $exp(-square);
  return x < 0.0f ? 2.0f - tail : tail;
})"},

    // Logarithms: x = 2^e m, with m within a factor of sqrt 2 of 1, and f = m - 1.
    {"split", Use::part, R"(($float x, $float* e) {  // m
  const $int subnormal = x < 0x1p-126f;
  const $uint bits = $as_uint(subnormal ? x * 0x1p23f : x);
  const $uint exponent = (bits - 0x3f3504f3u) & 0xff800000u;
  *e = $axpy(0x1p-23f, $convert_float($as_int(exponent)), subnormal ? ($float)(-23.0f) : 0.0f);
  return $as_float(bits - exponent);
})"},
    {"log_tail", Use::part, R"(($float f) {  // log(1 + f) - f
  $float p = -7.6190576e-2f;
  p = $horner(p, f, 0.12912987f);
  p = $horner(p, f, -0.13248087f);
  p = $horner(p, f, 0.14180851f);
  p = $horner(p, f, -0.1660841f);
  p = $horner(p, f, 0.20002005f);
  p = $horner(p, f, -0.2500161f);
  p = $horner(p, f, 0.33333325f);
  p = $horner(p, f, -0.49999988f);
  return p * (f * f);
})"},
    {"log_edges", Use::part, R"(($float x, $float y) {  // y, where x is positive and finite
  y = x < INFINITY ? y : x;
  y = x == 0.0f ? -INFINITY : y;
  return x < 0.0f ? NAN : y;
})"},
    {"log", Use::own_math, R"(($float x) {
  $float e;
  const $float f = $split(x, &e) - 1.0f;
  return $log_edges(x, $axpy(0.6931472f, e, f + $axpy(-1.9046542e-9f, e, $log_tail(f))));
})"},
    {"log1p", Use::own_math, R"(($float x) {
  const $float u = x + 1.0f, lost = (x - (u - 1.0f)) / u;
  $float e;
  const $float f = $split(u, &e) - 1.0f;
  const $float y = $axpy(0.6931472f, e, f + $axpy(-1.9046542e-9f, e, $log_tail(f) + lost));
  return x == 0.0f ? x : $log_edges(u, y);
})"},
    {"log2", Use::own_math, R"(($float x) {
  $float e;
  const $float f = $split(x, &e) - 1.0f;
  return $log_edges(x, e + $axpy(1.442695f, f, $axpy(1.925963e-8f, f, 1.442695f * $log_tail(f))));
})"},
    {"log10", Use::own_math, R"(($float x) {
  $float e;
  const $float f = $split(x, &e) - 1.0f;
  const $float small = $axpy(-1.4320989e-8f, e, $axpy(-1.010305e-8f, f, 0.4342945f * $log_tail(f)));
  return $log_edges(x, $axpy(0.30103f, e, $axpy(0.4342945f, f, small)));
})"},

    // Powers: exp(y log x), with the exponent carried in two floats, so that pow(3, 2) is 9.
    {"long_log", Use::part, R"(($float x, $float* low) {  // e ln 2 + 2 atanh(s), where s = (m - 1) / (m + 1)
  $float e;
  const $float m = $split(x, &e), f = m - 1.0f, d = m + 1.0f, inverse = 1.0f / d;
  const $float s = f * inverse, s2 = s * s;
  const $float s_low = fma(-s, m - (d - 1.0f), fma(-s, d, f)) * inverse;
  $float p = 0.24278843f;
  p = $horner(p, s2, 0.28498793f);
  p = $horner(p, s2, 0.40000972f);
  p = $horner(p, s2, 0.6666666f);
  const $float whole = e * 0.693145751953125f, head = whole + (s + s);
  const $float series = fma(s2, fma(p, s, s_low + s_low), s_low + s_low);
  const $float rest = $axpy(1.4286068e-6f, e, ((whole - head) + (s + s)) + series);
  const $float high = head + rest;
  *low = (head - high) + rest;
  return $log_edges(x, high);
})"},
    {"long_exp", Use::part, R"(($float high, $float low) {
  const $float x = $exp_clamp(high), biased = $axpy(1.442695f, x, 12583166.0f), n = biased - 12583166.0f;
  const $float r = $axpy(-0.6931472f, n, x), r_low = $axpy(1.9046542e-9f, n, x == high ? low : 0.0f);
  const $float tail = r * r * $exp_tail(r);
  return $scale(1.0f + (r + (tail + fma(r_low, r + tail, r_low))), biased);
})"},
    {"pow", Use::own_math, R"(($float x, $float y) {
  const $float a = $abs(x), b = $abs(y);
  $float low;
  const $float high = $long_log(a, &low), z = y * high;
  $float power = $long_exp(z, fma(y, low, fma(y, high, -z)));
  power = a == 1.0f || y == 0.0f ? 1.0f : power;
  const $float shift = b < 0x1p23f ? ($float)(0x1p23f) : 0.0f, rounded = b + shift;
  const $int whole = rounded - shift == b;
  const $float odd = $as_float(($as_uint(rounded) << 31) & $as_uint(x));
  power = whole && b < 0x1p24f ? $times_sign(power, odd) : power;
  return x < 0.0f && a < INFINITY && !whole ? NAN : power;
})"},

    // Circular functions: x = n pi / 2 + r, with |r| <= pi / 4.
    {"quadrant", Use::part, R"(($float r, $uint n) {  // sin(r + n pi / 2)
  const $float r2 = r * r;
  $float s = -1.950554e-4f;
  s = $horner(s, r2, 8.332095e-3f);
  s = $horner(s, r2, -0.16666654f);
  $float c = 2.4412086e-5f;
  c = $horner(c, r2, -1.388713e-3f);
  c = $horner(c, r2, 4.166664e-2f);
  c = $horner(c, r2, -0.5f);
  const $float y = (n & 1u) == 0u ? fma(s, r2 * r, r) : $horner(c, r2, 1.0f);
  return $times_sign(y, $as_float(n << 30));
})"},
    // Three floats of pi / 2 serve up to 2^17. Beyond it, the driver's scalar builtin knows more of them.
    {"sine", Use::part, R"(($float x, uint quarters) {  // sin(x + quarters pi / 2), for 0 or 1 quarters
  const $float biased = $axpy(0.63661975f, x, 12582912.0f), n = biased - 12582912.0f;
  const $float r = $axpy(1.7151245e-15f, n, $axpy(4.371139e-8f, n, $axpy(-1.5707964f, n, x)));
  const $float y = $quadrant(r, $as_uint(biased) + quarters);
  if (!any(0x48000000 - $as_int($abs(x)))) return y;
  union { $float all; float lane[sizeof(x) / 4]; } in = {x}, out = {y};
  for (uint i = 0; i < sizeof(x) / 4; ++i) {
    if (fabs(in.lane[i]) > 0x1p17f) out.lane[i] = quarters ? cos(in.lane[i]) : sin(in.lane[i]);
  }
  return out.all;
})"},
    {"sin", Use::own_math, R"(($float x) {
  return x == 0.0f ? x : $sine(x, 0u);
})"},
    {"cos", Use::own_math, R"(($float x) {
  return $sine(x, 1u);
})"},
    {"sine_pi", Use::part, R"(($float x, uint quarters) {  // sin(pi |x| + quarters pi / 2); each zero is positive
  const $float a = $abs(x), turn = a - (a < 0x1p24f ? (a + 0x1p24f) - 0x1p24f : a);
  const $float biased = $axpy(2.0f, turn, 12582912.0f), r = $axpy(-0.5f, biased - 12582912.0f, turn);
  return $quadrant($axpy(3.1415927f, r, -8.742278e-8f * r), $as_uint(biased) + quarters) + 0.0f;
})"},
    {"sinpi", Use::own_math, R"(($float x) {
  return $times_sign($sine_pi(x, 0u), x);
})"},
    {"cospi", Use::own_math, R"(($float x) {
  return $sine_pi(x, 1u);
})"},
});

inline const Function* find(std::string_view name) {
  for (const Function& function : functions) {
    if (function.name == name) return &function;
  }
  return nullptr;
}

/// Appends `function` to `helpers`, after what it calls, unless it is there.
inline void define(const Function& function, int width, std::vector<std::string>& helpers) {
  const std::string pattern =
      formatted("static inline __attribute__((always_inline)) $float ${}{}\n", function.name, function.text);
  std::string text;
  std::string_view rest = pattern;
  for (size_t mark = rest.find('$'); mark != std::string_view::npos; mark = rest.find('$')) {
    const size_t end = rest.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_", mark + 1);
    const std::string_view word = rest.substr(mark + 1, end - mark - 1);
    text += rest.substr(0, mark);
    if (const Function* callee = find(word)) {
      if (callee != &function) define(*callee, width, helpers);
      text += formatted("kiln_{}_f32x{}", word, width);
    } else {
      text += width == 1 ? std::string(word) : formatted("{}{}", word, width);
    }
    rest.remove_prefix(end);
  }
  text += rest;
  if (std::ranges::find(helpers, text) == helpers.end()) helpers.push_back(std::move(text));
}

}  // namespace vector_math

KILN_INLINE std::vector<std::string> own_function(std::string_view name, int width) {
  std::vector<std::string> helpers;
  const vector_math::Function* function = vector_math::find(name);
  if (function && function->use != vector_math::Use::part) vector_math::define(*function, width, helpers);
  return helpers;
}

KILN_INLINE bool is_own_everywhere(std::string_view name) {
  const vector_math::Function* function = vector_math::find(name);
  return function && function->use == vector_math::Use::everywhere;
}

}  // namespace kiln::detail
