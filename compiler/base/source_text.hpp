// What the emitter and the product kernels both need to write OpenCL C.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "format.hpp"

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

/// An OpenCL C vector type, or the scalar for a width of 1.
inline std::string vector_of(std::string_view type, int width) {
  return width == 1 ? std::string(type) : formatted("{}{}", type, width);
}

/// Granlund and Montgomery's multiplier, with which a kernel divides by a number below 2^31.
constexpr uint32_t division_multiplier(uint64_t divisor) {
  return static_cast<uint32_t>(((std::bit_ceil(divisor) - divisor) << 32) / divisor + 1);
}

}  // namespace kiln::detail
