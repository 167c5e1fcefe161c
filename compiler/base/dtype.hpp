// The element types, and what is known about each.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

#include "linkage.hpp"

namespace kiln {

// clang-format off
enum class DType : uint8_t { boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, complex64, complex128 };
// clang-format on

inline constexpr DType boolean = DType::boolean, i8 = DType::i8, i16 = DType::i16, i32 = DType::i32, i64 = DType::i64,
                       u8 = DType::u8, u16 = DType::u16, u32 = DType::u32, u64 = DType::u64, f16 = DType::f16,
                       bf16 = DType::bf16, f32 = DType::f32, f64 = DType::f64, complex64 = DType::complex64,
                       complex128 = DType::complex128;

template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;

template <class T>
concept Number = std::is_arithmetic_v<T>;

namespace detail {

/// std::complex<float> or std::complex<double>. They are told by their form, so that only programs that use them pay
/// for <complex>, and meet its names.
template <class T>
concept ComplexNumber = requires(T z) {
  requires std::same_as<typename T::value_type, float> || std::same_as<typename T::value_type, double>;
  requires sizeof(T) == 2 * sizeof(typename T::value_type);
  T(z.real(), z.imag());
};

/// What an array's elements may be on the host.
template <class T>
concept HostElement = Number<T> || ComplexNumber<T>;

struct DTypeRow {
  std::string_view name;
  int bytes;
  std::string_view stored;    // the OpenCL C type in memory
  std::string_view computed;  // the OpenCL C type that products and running totals compute in
};

inline constexpr std::array<DTypeRow, 15> dtype_table{{
    {"boolean", 1, "uchar", "int"},
    {"i8", 1, "char", "char"},
    {"i16", 2, "short", "short"},
    {"i32", 4, "int", "int"},
    {"i64", 8, "long", "long"},
    {"u8", 1, "uchar", "uchar"},
    {"u16", 2, "ushort", "ushort"},
    {"u32", 4, "uint", "uint"},
    {"u64", 8, "ulong", "ulong"},
    {"f16", 2, "ushort", "float"},
    {"bf16", 2, "ushort", "float"},
    {"f32", 4, "float", "float"},
    {"f64", 8, "double", "double"},
    {"complex64", 8, "", ""},  // no kernel sees these
    {"complex128", 16, "", ""},
}};

constexpr const DTypeRow& row_of(DType type) { return dtype_table[static_cast<size_t>(type)]; }

}  // namespace detail

constexpr std::string_view name_of(DType type) { return detail::row_of(type).name; }
constexpr int size_of(DType type) { return detail::row_of(type).bytes; }
constexpr bool is_float(DType type) { return type >= f16 && type <= f64; }
constexpr bool is_complex(DType type) { return type >= complex64; }
constexpr bool is_signed_integer(DType type) { return type >= i8 && type <= i64; }
constexpr bool is_unsigned_integer(DType type) { return type >= u8 && type <= u64; }
constexpr bool is_integer(DType type) { return type >= i8 && type <= u64; }

namespace detail {

constexpr bool is_half(DType type) { return type == f16 || type == bf16; }

/// Floats and complex numbers: what has NaN, and gradients.
constexpr bool is_inexact(DType type) { return type >= f16; }

/// The dtype of the two parts of a complex number. Any other is its own.
constexpr DType part_of(DType type) { return type == complex64 ? f32 : type == complex128 ? f64 : type; }

/// The least complex dtype that `type` promotes to.
constexpr DType complex_of(DType type) { return part_of(type) == f64 ? complex128 : complex64; }

/// Throws TypeError, naming `op`, for a complex dtype.
KILN_INLINE void require_real(std::string_view op, DType type);

constexpr DType integer_of(int bytes, bool is_signed) {
  const int step = bytes == 8 ? 3 : bytes / 2;
  return static_cast<DType>(static_cast<int>(is_signed ? i8 : u8) + step);
}

/// The common type of two arrays. Throws TypeError, naming `op`, for u64 with a signed integer.
KILN_INLINE DType promote(std::string_view op, DType a, DType b);

}  // namespace detail

/// The dtype that holds a C++ number of type T.
template <detail::HostElement T>
inline constexpr DType dtype_of = std::same_as<T, bool>    ? boolean
                                  : std::integral<T>       ? detail::integer_of(sizeof(T), std::is_signed_v<T>)
                                  : std::same_as<T, float> ? f32
                                                           : f64;
template <detail::ComplexNumber T>
inline constexpr DType dtype_of<T> = sizeof(T) == 8 ? complex64 : complex128;

KILN_INLINE std::ostream& operator<<(std::ostream& out, DType type);

}  // namespace kiln
