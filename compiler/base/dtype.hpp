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

enum class DType : uint8_t { boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64 };

inline constexpr DType boolean = DType::boolean, i8 = DType::i8, i16 = DType::i16, i32 = DType::i32, i64 = DType::i64,
                       u8 = DType::u8, u16 = DType::u16, u32 = DType::u32, u64 = DType::u64, f16 = DType::f16,
                       bf16 = DType::bf16, f32 = DType::f32, f64 = DType::f64;

template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;

template <class T>
concept Number = std::is_arithmetic_v<T>;

namespace detail {

struct DTypeRow {
  std::string_view name;
  int bytes;
  std::string_view stored;    // the OpenCL C type in memory
  std::string_view computed;  // the OpenCL C type that products and running totals compute in
};

inline constexpr std::array<DTypeRow, 13> dtype_table{{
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
}};

constexpr const DTypeRow& row_of(DType type) { return dtype_table[static_cast<size_t>(type)]; }

}  // namespace detail

constexpr std::string_view name_of(DType type) { return detail::row_of(type).name; }
constexpr int size_of(DType type) { return detail::row_of(type).bytes; }
constexpr bool is_float(DType type) { return type >= f16; }
constexpr bool is_signed_integer(DType type) { return type >= i8 && type <= i64; }
constexpr bool is_unsigned_integer(DType type) { return type >= u8 && type <= u64; }
constexpr bool is_integer(DType type) { return type >= i8 && type <= u64; }

namespace detail {

constexpr bool is_half(DType type) { return type == f16 || type == bf16; }

constexpr DType integer_of(int bytes, bool is_signed) {
  const int step = bytes == 8 ? 3 : bytes / 2;
  return static_cast<DType>(static_cast<int>(is_signed ? i8 : u8) + step);
}

/// The common type of two arrays. Throws TypeError, naming `op`, for u64 with a signed integer.
KILN_INLINE DType promote(std::string_view op, DType a, DType b);

}  // namespace detail

/// The dtype that holds a C++ number of type T.
template <Number T>
inline constexpr DType dtype_of = std::same_as<T, bool>    ? boolean
                                  : std::integral<T>       ? detail::integer_of(sizeof(T), std::is_signed_v<T>)
                                  : std::same_as<T, float> ? f32
                                                           : f64;

KILN_INLINE std::ostream& operator<<(std::ostream& out, DType type);

}  // namespace kiln
