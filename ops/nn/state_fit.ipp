#pragma once

#include <algorithm>
#include <vector>

#include "../../compiler/base/convert.hpp"
#include "../../compiler/base/format.hpp"
#include "../core/bytes.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/numbers.hpp"
#include "state_fit.hpp"

namespace kiln::detail {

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
    if (Shape(shape) != wanted.shape()) {
      throw ShapeError(
          fmt::format("{}: {:?} has the shape {}, but must have {}", what, key, Shape(shape), wanted.shape()));
    }
    if (is_float(dtype) != is_float(wanted.dtype())) {
      throw TypeError(fmt::format("{}: {:?} is {}, but must be {}", what, key, dtype, wanted.dtype()));
    }
  }
  if (!unexpected.empty()) throw ShapeError(fmt::format("{}: {}", what, unexpected));
}

KILN_INLINE void check_range(std::string_view key, std::span<const std::byte> elements, DType from, DType to) {
  const size_t count = elements.size() / size_of(from);
  std::vector<std::byte> converted(count * size_of(to));
  if (convert(from, elements.data(), to, converted.data(), count)) return;
  for (const std::byte* element = elements.data();; element += size_of(from)) {
    if (convert(from, element, to, converted.data(), 1)) continue;
    double value = 0;
    convert(from, element, f64, &value, 1);
    throw TypeError(fmt::format("{:?} has the value {}, which {} cannot hold. Load it into {}.", key, value, to, from));
  }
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
