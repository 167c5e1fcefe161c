// Formats text, with shapes and dtypes among the arguments.
//
// fmt::format parses each pattern while compiling, and makes a store of arguments for each list of types. Kiln has a
// thousand patterns, and every header-only program would pay for them. formatted() parses them only under
// KILN_CHECK_PATTERNS, which the preset `debug` defines, and erases its arguments' types one by one.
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

#include <initializer_list>
#include <string>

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

namespace kiln::detail {

#ifdef KILN_CHECK_PATTERNS
template <class... Args>
using FormatPattern = fmt::format_string<Args...>;
#else
template <class...>
using FormatPattern = fmt::string_view;
#endif

namespace formatting {

using Argument = fmt::basic_format_arg<fmt::format_context>;

template <class T>
Argument argument(const T& value) {
  return fmt::format_args(fmt::make_format_args(value)).get(0);
}

inline std::string filled(fmt::string_view pattern, std::initializer_list<Argument> arguments) {
  return fmt::vformat(pattern, fmt::format_args(arguments.begin(), static_cast<int>(arguments.size())));
}

}  // namespace formatting

/// Takes no named arguments.
template <class... Args>
std::string formatted(FormatPattern<Args...> pattern, const Args&... args) {
  return formatting::filled(pattern, {formatting::argument(args)...});
}

}  // namespace kiln::detail
