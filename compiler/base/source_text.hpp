// What the emitter and the product kernels both need to write OpenCL C.
#pragma once

#include <bit>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "format.hpp"
#include "linkage.hpp"

namespace kiln::detail {

/// `text` with every `from` replaced.
inline std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

/// The texts that `make` gives for 0, 1, ... count - 1, with commas between.
template <class Make>
std::string listed(size_t count, Make make) {
  std::string list;
  for (size_t k = 0; k < count; ++k) list += formatted("{}{}", k == 0 ? "" : ", ", make(static_cast<int>(k)));
  return list;
}

/// Instantiates a hand-written pattern: `text` with each identifier that `words` has replaced.
KILN_INLINE std::string substitute(std::string_view text, const std::map<std::string, std::string, std::less<>>& words);

/// An OpenCL C vector type, or the scalar for a width of 1.
inline std::string vector_of(std::string_view type, int width) {
  return width == 1 ? std::string(type) : formatted("{}{}", type, width);
}

/// One lane of a vector.
inline std::string lane_of(std::string_view vector, int lane, int width) {
  return width == 1 ? std::string(vector) : formatted("{}.s{:x}", vector, lane);
}

/// Granlund and Montgomery's multiplier, with which a kernel divides by a number below 2^31.
constexpr uint32_t division_multiplier(uint64_t divisor) {
  return static_cast<uint32_t>(((std::bit_ceil(divisor) - divisor) << 32) / divisor + 1);
}

}  // namespace kiln::detail
