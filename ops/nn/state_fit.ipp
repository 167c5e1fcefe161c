#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "../../compiler/graph/convert.hpp"
#include "../../compiler/graph/format.hpp"
#include "../bytes.hpp"
#include "../elementwise.hpp"
#include "state_fit.hpp"

namespace kiln::detail {
namespace fitting {

/// Whether `to` has room for the number, which is of the widest type of its kind.
template <class T>
bool holds(DType to, T number) {
  const uint64_t bits = convert_bits(dtype_of<T>, std::bit_cast<uint64_t>(number), to);
  const auto back = std::bit_cast<T>(convert_bits(to, bits, dtype_of<T>));
  if constexpr (std::is_floating_point_v<T>) {
    return std::isfinite(back);
  } else {
    const bool negative = std::bit_cast<double>(convert_bits(to, bits, f64)) < 0;
    return back == number && negative == (static_cast<double>(number) < 0);
  }
}

template <class T>
void check_extremes(std::string_view key, std::span<const std::byte> elements, DType from, DType to) {
  std::vector<T> numbers(elements.size() / size_of(from));
  convert(from, elements.data(), dtype_of<T>, numbers.data(), numbers.size());
  T least = 0, most = 0;
  for (const T number : numbers) {
    if (!std::isfinite(static_cast<double>(number))) continue;
    least = std::min(least, number);
    most = std::max(most, number);
  }
  for (const T extreme : {most, least}) {
    if (holds(to, extreme)) continue;
    throw TypeError(
        fmt::format("{:?} has the value {}, which {} cannot hold. Load it into {}.", key, extreme, to, from));
  }
}

}  // namespace fitting

KILN_INLINE void check_fit(std::string_view what, const std::map<std::string, ArrayType>& given,
                           const std::map<std::string, Array>& expected) {
  const auto surplus = std::ranges::find_if(given, [&](const auto& item) { return !expected.contains(item.first); });
  const std::string unexpected = surplus == given.end() ? "" : fmt::format("{:?} is not expected", surplus->first);

  for (const auto& [key, wanted] : expected) {
    const auto found = given.find(key);
    if (found == given.end()) {
      throw ShapeError(fmt::format("{}: {:?} of shape {} is missing{}{}", what, key, wanted.shape(),
                                   unexpected.empty() ? "" : ", and ", unexpected));
    }
    const auto& [shape, dtype] = found->second;
    if (shape != wanted.shape()) {
      throw ShapeError(fmt::format("{}: {:?} has the shape {}, but must have {}", what, key, shape, wanted.shape()));
    }
    if (is_float(dtype) != is_float(wanted.dtype())) {
      throw TypeError(fmt::format("{}: {:?} is {}, but must be {}", what, key, dtype, wanted.dtype()));
    }
  }
  if (!unexpected.empty()) throw ShapeError(fmt::format("{}: {}", what, unexpected));
}

KILN_INLINE bool narrows(DType from, DType to) {
  if (from == to || from == boolean) return false;
  if (is_float(from)) return to < from;  // the floats stand in the order of their ranges
  return size_of(to) <= size_of(from) || (is_signed_integer(from) && is_unsigned_integer(to));
}

KILN_INLINE void check_range(std::string_view key, std::span<const std::byte> elements, DType from, DType to) {
  if (is_float(from)) return fitting::check_extremes<double>(key, elements, from, to);
  if (from == u64) return fitting::check_extremes<uint64_t>(key, elements, from, to);
  fitting::check_extremes<int64_t>(key, elements, from, to);
}

KILN_INLINE std::map<std::string, Array> fit_state(std::string_view what, const std::map<std::string, Array>& given,
                                                   const std::map<std::string, Array>& expected) {
  std::map<std::string, ArrayType> types;
  for (const auto& [key, value] : given) types.emplace(key, ArrayType{value.shape(), value.dtype()});
  check_fit(what, types, expected);

  std::map<std::string, Array> fitted;
  for (const auto& item : given) {
    const DType from = item.second.dtype(), to = expected.at(item.first).dtype();
    if (narrows(from, to)) {
      to_pieces(item.second, [&](std::span<const std::byte> piece) { check_range(item.first, piece, from, to); });
    }
    fitted.emplace(item.first, astype(item.second, to));
  }
  return fitted;
}

}  // namespace kiln::detail
