// What the kernels for tensor cores share.
#pragma once

#include "../../base/format.hpp"
#include "fetch.hpp"

namespace kiln::detail::product_text {

/// Tensor cores take f16 and bf16 as their bits, and tf32 as floats whose last 13 bits they ignore.
inline Element tensor_element(Writer& out) {
  if (!is_half(out.product.dtype)) return {sum_type(out.product.dtype)};
  const std::string_view type = name_of(out.product.dtype);
  out.helper(formatted(R"(ushort product_{0}_bits(float x) {{
  ushort bits;
  asm("cvt.rn.{0}.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}}
)",
                       type));
  return {"ushort", formatted("product_{}_bits", type)};
}

/// `instruction` with PTX's name of the operands for <type>, and the number of them in 32 bytes for <terms>.
inline std::string for_tensor_type(const Writer& out, std::string_view instruction) {
  const bool half = is_half(out.product.dtype);
  return replaced(replaced(instruction, "<type>", half ? name_of(out.product.dtype) : "tf32"), "<terms>",
                  half ? "16" : "8");
}

}  // namespace kiln::detail::product_text
