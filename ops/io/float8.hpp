// The floats of 8 bits that weights are published in. Kiln computes in none of them, but bf16 holds each value exactly.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <string_view>

namespace kiln::detail {

struct Float8 {
  /// Which codes are not finite numbers.
  enum class Specials : uint8_t { as_ieee, all_ones, minus_zero };

  std::string_view name;  // in safetensors
  int exponent_bits, fraction_bits, bias;
  Specials specials;

  float value(int code) const {
    const int unit = 1 << fraction_bits, top = (1 << exponent_bits) - 1;
    const int fraction = code % unit, exponent = code / unit & top;
    const float sign = code / unit > top ? -1.0F : 1.0F;
    if (specials == Specials::as_ieee && exponent == top) return fraction == 0 ? sign * INFINITY : NAN;
    if (specials == Specials::all_ones && exponent == top && fraction == unit - 1) return NAN;
    if (specials == Specials::minus_zero && code == 0x80) return NAN;
    const bool subnormal = exponent == 0 && fraction_bits > 0;
    return sign *
           std::ldexp(static_cast<float>(subnormal ? 2 * fraction : unit + fraction), exponent - bias - fraction_bits);
  }

  /// The bits of the bf16 that equals each code.
  std::array<uint16_t, 256> widened() const {
    std::array<uint16_t, 256> table{};
    for (int code = 0; uint16_t & bits : table)
      bits = static_cast<uint16_t>(std::bit_cast<uint32_t>(value(code++)) >> 16);
    return table;
  }
};

inline constexpr std::array<Float8, 5> float8_formats{{
    {"F8_E4M3", 4, 3, 7, Float8::Specials::all_ones},
    {"F8_E5M2", 5, 2, 15, Float8::Specials::as_ieee},
    {"F8_E4M3FNUZ", 4, 3, 8, Float8::Specials::minus_zero},
    {"F8_E5M2FNUZ", 5, 2, 16, Float8::Specials::minus_zero},
    {"F8_E8M0", 8, 0, 127, Float8::Specials::all_ones},
}};

inline const Float8* float8_named(std::string_view name) {
  for (const Float8& format : float8_formats) {
    if (format.name == name) return &format;
  }
  return nullptr;
}

}  // namespace kiln::detail
