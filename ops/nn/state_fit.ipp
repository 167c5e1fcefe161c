#pragma once

#include <vector>

#include "../../compiler/base/convert.hpp"
#include "../../compiler/base/format.hpp"
#include "../core/bytes.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/numbers.hpp"
#include "../io/named_arrays.hpp"
#include "state_fit.hpp"

namespace kiln::detail {
namespace state_fit {

/// The saved name behind each name that the options make.
inline std::map<std::string, std::string> renamed(const ArrayTypes& saved, const nn::LoadOptions& options) {
  std::map<std::string, std::string> origins;
  for (const auto& [key, type] : saved) {
    if (!key.starts_with(options.prefix)) continue;
    const std::string rest = key.substr(options.prefix.size()), name = options.rename ? options.rename(rest) : rest;
    if (options.rename && name.empty()) continue;
    if (const auto [other, is_new] = origins.emplace(name, key); !is_new)
      throw Error(formatted("the renaming makes {:?} of both {:?} and {:?}", name, other->second, key));
  }
  return origins;
}

}  // namespace state_fit

KILN_INLINE ArrayTypes types_of(const std::map<std::string, Array>& arrays) {
  ArrayTypes types;
  for (const auto& [key, value] : arrays) types.emplace(key, ArrayType{value.shape(), value.dtype()});
  return types;
}

KILN_INLINE nn::LoadResult check_fit(std::string_view what, const ArrayTypes& given,
                                     const std::map<std::string, Array>& expected, bool strict) {
  nn::LoadResult unmatched;
  auto& [missing, unexpected] = unmatched;
  for (const auto& [key, type] : given) {
    if (!expected.contains(key)) unexpected.push_back(key);
  }

  std::vector<std::string> faults;
  size_t of_dtypes = 0;
  for (const auto& [key, wanted] : expected) {
    const auto found = given.find(key);
    if (found == given.end()) {
      missing.push_back(key);
      if (!strict) continue;
      const std::string hint = missing.size() == 1 ? nearest_names(key, unexpected) : "";  // one shows the pattern
      faults.push_back(formatted("{:?} of shape {} is missing{}", key, wanted.shape(), hint));
    } else if (const Shape shape(found->second.shape); shape != wanted.shape()) {
      faults.push_back(formatted("{:?} has the shape {}, but must have {}", key, shape, wanted.shape()));
    } else if (is_float(found->second.dtype) != is_float(wanted.dtype())) {
      faults.push_back(formatted("{:?} is {}, but must be {}", key, found->second.dtype, wanted.dtype()));
      ++of_dtypes;
    }
  }
  if (strict) {
    for (const std::string& key : unexpected) faults.push_back(formatted("{:?} is not expected", key));
  }
  if (faults.empty()) return unmatched;
  const std::string message = formatted("{}:{}{}", what, faults.size() > 1 ? "\n  " : " ", fmt::join(faults, "\n  "));
  if (of_dtypes == faults.size()) throw TypeError(message);
  throw ShapeError(message);
}

KILN_INLINE StateMatch::StateMatch(const ArrayTypes& saved, nn::Module& module, const nn::LoadOptions& options) {
  const auto origins = state_fit::renamed(saved, options);
  const NamedFields fields(module, [&](const std::string& name) { return origins.contains(name); });
  if (origins.empty() && !fields.values.empty() && !options.prefix.empty()) {
    throw Error(formatted("no array is left under the prefix {:?}{}", options.prefix,
                          nearest_names(options.prefix + fields.values.begin()->first, names_in(saved))));
  }
  ArrayTypes given;
  for (const auto& [name, key] : origins) given.emplace(name, saved.at(key));
  unmatched = check_fit("the module's state", given, fields.values, options.strict);
  for (const auto& [name, field] : fields.in_order) {
    if (origins.contains(name)) sources.emplace_back(origins.at(name), field);
  }
}

KILN_INLINE void check_range(std::string_view key, std::span<const std::byte> elements, DType from, DType to) {
  const size_t count = elements.size() / size_of(from);
  std::vector<std::byte> converted(count * size_of(to));
  if (convert(from, elements.data(), to, converted.data(), count)) return;
  for (const std::byte* element = elements.data();; element += size_of(from)) {
    if (convert(from, element, to, converted.data(), 1)) continue;
    double value = 0;
    convert(from, element, f64, &value, 1);
    throw TypeError(formatted("{:?} has the value {}, which {} cannot hold. Load it into {}.", key, value, to, from));
  }
}

KILN_INLINE Array fit_array(std::string_view key, const Array& value, DType dtype) {
  if (narrows(value.dtype(), dtype))
    to_pieces(value, [&](std::span<const std::byte> piece) { check_range(key, piece, value.dtype(), dtype); });
  return astype(value, dtype);
}

KILN_INLINE std::map<std::string, Array> fit_state(std::string_view what, const std::map<std::string, Array>& given,
                                                   const std::map<std::string, Array>& expected) {
  check_fit(what, types_of(given), expected);
  std::map<std::string, Array> fitted;
  for (const auto& [key, value] : given) fitted.emplace(key, fit_array(key, value, expected.at(key).dtype()));
  return fitted;
}

}  // namespace kiln::detail
