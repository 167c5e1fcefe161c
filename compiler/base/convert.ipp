#pragma once

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <string>
#include <utility>

#include "convert.hpp"
#include "error.hpp"
#include "format.hpp"

namespace kiln::detail {

namespace conversion {

static_assert(std::endian::native == std::endian::little, "scalars are kept in the low bytes of a word");

struct Half {
  uint16_t bits;

  static Half of(float value) {
    const auto sign = static_cast<uint16_t>(std::signbit(value) ? 0x8000 : 0);
    const float magnitude = std::fabs(value);
    const auto word = std::bit_cast<uint32_t>(magnitude);
    uint32_t rest = (word - (112U << 23) + 0xfff + ((word >> 13) & 1)) >> 13;
    if (magnitude < 0x1p-14F) rest = static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F));
    if (magnitude >= 65520.0F) rest = 0x7c00;
    if (std::isnan(value)) rest = 0x7e00;
    return {static_cast<uint16_t>(sign | rest)};
  }

  float value() const {
    const uint32_t rest = bits & 0x7fffU;
    const float magnitude = rest < 0x400 ? static_cast<float>(rest) * 0x1p-24F
                                         : std::bit_cast<float>((rest << 13) + ((rest < 0x7c00 ? 112U : 224U) << 23));
    return (bits & 0x8000) != 0 ? -magnitude : magnitude;
  }
};

struct BrainFloat {
  uint16_t bits;

  static BrainFloat of(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    return {static_cast<uint16_t>(std::isnan(value) ? 0x7fc0 : (word + 0x7fff + ((word >> 16) & 1)) >> 16)};
  }

  float value() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

/// The float that equals `value`, or else the one beside it whose last bit is set. That is never a tie between two
/// 16-bit floats, so rounding it gives what rounding `value` itself would.
template <class From>
float odd_float(From value) {
  if constexpr (std::is_same_v<From, double>) {
    const auto nearby = static_cast<float>(value);
    const uint32_t inward = std::bit_cast<uint32_t>(nearby) - (std::fabs(nearby) > std::fabs(value) ? 1 : 0);
    return std::bit_cast<float>(inward | (nearby != value ? 1 : 0));
  } else if constexpr (Integer<From> && sizeof(From) >= 4) {
    using Bits = std::make_unsigned_t<From>;
    const auto bits = static_cast<Bits>(value);
    const Bits dropped = ~Bits{0} >> 24 >> std::countl_zero((std::cmp_less(value, 0) ? ~bits : bits) | 1);
    return static_cast<float>(static_cast<From>((bits | ((bits & dropped) + dropped)) & ~dropped));
  } else {
    return static_cast<float>(value);
  }
}

template <class To, class From>
To cast(From value) {
  if constexpr (std::is_class_v<From>) {
    return cast<To>(value.value());
  } else if constexpr (std::is_class_v<To>) {
    return To::of(odd_float(value));
  } else if constexpr (Integer<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return std::isnan(value) ? To{0} : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class To, class From>
bool is_within_range(From value, To result) {
  if constexpr (std::is_same_v<From, bool> || std::is_same_v<To, bool>) {
    return true;
  } else if constexpr (!Integer<To>) {
    return !std::isinf(cast<double>(result)) || std::isinf(cast<double>(value));
  } else if constexpr (Integer<From>) {
    return std::in_range<To>(value);
  } else {
    using Limits = std::numeric_limits<To>;
    const auto real = cast<double>(value);
    return real - static_cast<double>(Limits::min()) > -1 && real < static_cast<double>(Limits::max()) + 1;
  }
}

/// Calls `visit` with a value of the C++ type that stands for `type`.
template <class Visit>
void with_type(DType type, Visit visit) {
  switch (type) {
    case boolean: return visit(bool{});
    case i8: return visit(int8_t{});
    case i16: return visit(int16_t{});
    case i32: return visit(int32_t{});
    case i64: return visit(int64_t{});
    case u8: return visit(uint8_t{});
    case u16: return visit(uint16_t{});
    case u32: return visit(uint32_t{});
    case u64: return visit(uint64_t{});
    case f16: return visit(Half{});
    case bf16: return visit(BrainFloat{});
    case f32: return visit(float{});
    case f64: return visit(double{});
    case complex64:
    case complex128: return require_real("a conversion", type);
  }
}

/// In place, and so from the last.
inline void add_imaginary_zeros(std::byte* reals, size_t width, size_t count) {
  for (size_t k = count; k-- > 0;) {
    std::memmove(reals + 2 * k * width, reals + k * width, width);
    std::memset(reals + (2 * k + 1) * width, 0, width);
  }
}

inline std::string text_of(DType dtype, uint64_t bits) {
  if (dtype == f64) return formatted("{}", std::bit_cast<double>(bits));
  if (is_float(dtype))
    return formatted("{}", std::bit_cast<float>(static_cast<uint32_t>(convert_bits(dtype, bits, f32))));
  return dtype == u64 ? std::to_string(bits) : std::to_string(static_cast<int64_t>(convert_bits(dtype, bits, i64)));
}

}  // namespace conversion

KILN_INLINE bool convert(DType from, const void* source, DType to, void* target, size_t count) {
  bool all_within = true;
  conversion::with_type(from, [&]<class From>(From) {
    conversion::with_type(to, [&]<class To>(To) {
      bool within = true;
      for (size_t k = 0; k < count; ++k) {
        // Any nonzero byte is true, which a bool may not hold.
        std::conditional_t<std::is_same_v<From, bool>, uint8_t, From> stored{};
        std::memcpy(&stored, static_cast<const std::byte*>(source) + k * sizeof stored, sizeof stored);
        const auto result = conversion::cast<To>(static_cast<From>(stored));
        std::memcpy(static_cast<std::byte*>(target) + k * sizeof result, &result, sizeof result);
        within &= conversion::is_within_range(static_cast<From>(stored), result);
      }
      all_within = within;
    });
  });
  return all_within;
}

KILN_INLINE void convert_within_range(std::string_view op, DType from, const void* source, DType to, void* target,
                                      size_t count) {
  if (is_complex(from) && !is_complex(to))
    throw TypeError(formatted("{}: {} cannot hold a complex number. Take real(), imag() or abs().", op, to));
  if (is_complex(from)) return convert_within_range(op, part_of(from), source, part_of(to), target, 2 * count);
  if (is_complex(to)) {
    convert_within_range(op, from, source, part_of(to), target, count);
    return conversion::add_imaginary_zeros(static_cast<std::byte*>(target), size_of(part_of(to)), count);
  }
  if (convert(from, source, to, target, count)) return;
  for (const auto* element = static_cast<const std::byte*>(source);; element += size_of(from)) {
    uint64_t bits = 0, result = 0;
    std::memcpy(&bits, element, size_of(from));
    if (convert(from, &bits, to, &result, 1)) continue;
    throw TypeError(formatted("{}: {} cannot hold {}. Use a wider type{}, or cast with astype().", op, to,
                              conversion::text_of(from, bits), is_float(to) ? " or an infinity" : ""));
  }
}

}  // namespace kiln::detail
