// Lets fmt print shapes and dtypes.
#pragma once

// When it optimises, GCC finds overruns in fmt 9 that are not there.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Warray-bounds"
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#endif
#include <fmt/format.h>
#include <fmt/ranges.h>
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif

#include "dtype.hpp"
#include "shape.hpp"

template <>
struct fmt::is_range<kiln::Shape, char> : std::false_type {};

template <>
struct fmt::formatter<kiln::Shape> : formatter<string_view> {
  auto format(const kiln::Shape& shape, format_context& context) const {
    return formatter<string_view>::format(kiln::to_string(shape), context);
  }
};

template <>
struct fmt::formatter<kiln::DType> : formatter<string_view> {
  auto format(kiln::DType type, format_context& context) const {
    return formatter<string_view>::format(kiln::name_of(type), context);
  }
};
