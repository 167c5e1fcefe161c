#pragma once

#include <array>
#include <vector>

#include "between.hpp"
#include "elementwise.hpp"
#include "range.hpp"

namespace kiln::detail {

KILN_INLINE DType float_result(std::string_view op, std::initializer_list<const Array*> operands) {
  for (const Array* operand : operands) require_real(op, operand->dtype());
  std::vector<const Array*> floats(operands);
  std::erase_if(floats, [](const Array* operand) { return !is_float(operand->dtype()); });
  return floats.empty() ? f32 : common_dtype(op, floats);
}

KILN_INLINE Gap Gap::of(std::string_view op, const Array& a, const Array& b, DType wide) {
  if (is_float(a.dtype()) && is_float(b.dtype())) {
    const Array x = astype(a, wide), y = astype(b, wide);
    return {x - y, x * 0.5 - y * 0.5};
  }
  Array whole;
  if (is_float(a.dtype()) || is_float(b.dtype())) {
    // Beside integers, a weak number keeps all its digits.
    const auto held = [&](const Array& x) {
      return is_float(x.dtype()) && (wide == f64 || !x.detail_weak()) ? astype(x, wide) : x;
    };
    whole = held(a) - held(b);
  } else {
    const DType integer = common_dtype(op, std::array{&a, &b}) == u64 ? u64 : i64;
    const Array x = astype(a, integer), y = astype(b, integer);
    const Array apart = astype(astype(maximum(x, y) - minimum(x, y), u64), wide);
    whole = where(x < y, -apart, apart);
  }
  return {whole, whole * 0.5};
}

KILN_INLINE Array operator/(const Gap& rise, const Gap& run) {
  const Array fit = isfinite(rise.whole) && isfinite(run.whole);
  return where(fit, rise.whole, rise.half) / where(fit, run.whole, run.half);
}

KILN_INLINE Array between(const Array& a, const Array& b, const Array& of_a, const Array& of_b) {
  const Array from_a = of_b <= 0.5, near = where(from_a, a, b), far = where(from_a, b, a);
  const Array share = where(from_a, of_b, of_a);
  // Across 0 a difference may overflow, and rounds away what is left when the two cancel.
  const auto of_floats = [&](const Array& from, const Array& to) {
    const Array step = to - from;
    return where((from < 0) == (to < 0) && isfinite(step), fma(step, share, from),
                 fma(from, 1 - share, weighted(share, to)));
  };
  const Array from = astype(near, share.dtype()), to = astype(far, share.dtype()), rough = of_floats(from, to);
  // Long integers cancel too, and leave what their floats lack.
  return is_integer(near.dtype()) && size_of(near.dtype()) >= 4 ? rough + of_floats(near - from, far - to) : rough;
}

}  // namespace kiln::detail
