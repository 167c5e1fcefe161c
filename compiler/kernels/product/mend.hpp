// Takes back the NaN that a kernel's own zeros make of an infinity.
//
// A tile is whole, so a gradient of a convolution multiplies by zero where a pixel and an output do not meet, and
// tf32x3 where a number has no low bits. That costs nothing until the other factor is infinite. So a result that is NaN
// is summed again, by a plain loop over the terms that are really there. The loop ends at the first true NaN.
#pragma once

#include <string>
#include <string_view>

#include "../../base/format.hpp"
#include "places.hpp"

namespace kiln::detail::product_text {

inline constexpr std::string_view mend_text = R"(
if (<any>(total != total)) {
#pragma unroll 1
  for (int w = 0; w < STORE_WIDTH; ++w) {
    const Place of_row = A_LINE(<row>), of_column = B_LINE(<column> + w);
    Sum again = 0;
#pragma unroll 1
    for (index t = first_term; t < end_term && again == again; ++t) {
      const Place a_across = A_TERM(t), b_across = B_TERM(t);
      const Place in_a = JOIN(of_row, a_across), in_b = JOIN(of_column, b_across);
      if (A_HAS(in_a) && B_HAS(in_b)) again = MULTIPLY_ADD(A_LOAD(A_AT(in_a)), B_LOAD(B_AT(in_b)), again);
    }
    total = total != total && (Sums)(<lanes>) == (Sums)((Sum)w) ? (Sums)again : total;
  }
}
)";

inline bool needs_mending(const Writer& out) {
  // The zeros that a convolution itself is padded with are terms like any other.
  const bool gaps = out.product.spec.form != ProductSpec::Form::convolution &&
                    (has_borders(out.geometry.a) || has_borders(out.geometry.b));
  const bool split = in_three_products(out.product) && on_tensor_cores(out.tile);
  return is_float(out.product.dtype) && (gaps || split);
}

/// `text` with its slot <mend> filled. There `total` holds the Sums that start at `row` and `column`.
inline std::string with_mending(const Writer& out, std::string_view text, std::string_view row,
                                std::string_view column) {
  if (!needs_mending(out)) return filled(text, "mend", "");
  std::string lanes = "0";
  for (int lane = 1; lane < out.kernel.store_width; ++lane) lanes += formatted(", {}", lane);
  const std::string placed = replaced(replaced(mend_text, "<row>", row), "<column>", column);
  return filled(text, "mend",
                replaced(replaced(placed, "<lanes>", lanes), "<any>", out.kernel.store_width > 1 ? "any" : "(bool)"));
}

}  // namespace kiln::detail::product_text
