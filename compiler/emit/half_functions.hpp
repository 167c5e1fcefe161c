// Functions of an f16 or a bf16 by the approximations in NVIDIA's hardware, from a capability of 80. Their errors are
// far below the last of so few bits. tests/compiler/emit/halves_test.cpp tries every input.
#pragma once

#include <string_view>

#include "../graph/op.hpp"

namespace kiln::detail {

/// The body of a function of the float `a`; empty if the op has none. A subnormal f32 may be a bf16, so none is
/// flushed.
constexpr std::string_view half_function(Op op) {
  switch (op) {
    case Op::tanh:
      return R"(asm("tanh.approx.f32 %0, %0;" : "+f"(a));
return a;)";
    case Op::exp:
      return R"(a *= M_LOG2E_F;
asm("ex2.approx.f32 %0, %0;" : "+f"(a));
return a;)";
    case Op::sigmoid:  // of e = exp(-|a|), which cannot overflow
      return R"(float e = fabs(a) * -M_LOG2E_F, part;
asm("ex2.approx.f32 %0, %0;" : "+f"(e));
asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(part) : "f"(1.0f + e));
return a < 0.0f ? e * part : part;)";
    case Op::sqrt:
      return R"(asm("sqrt.approx.f32 %0, %0;" : "+f"(a));
return a;)";
    case Op::rsqrt:
      return R"(asm("rsqrt.approx.f32 %0, %0;" : "+f"(a));
return a;)";
    case Op::log:
      return R"(asm("lg2.approx.f32 %0, %0;" : "+f"(a));
return a * M_LN2_F;)";
    case Op::log1p:  // near 0 the sum would lose digits, and the series needs few terms
      return R"(float y = 1.0f + a;
asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(y));
return fabs(a) < 0.03125f ? a * fma(a, fma(a, fma(a, -0.25f, 0.33333334f), -0.5f), 1.0f) : y * M_LN2_F;)";
    default: return {};
  }
}

}  // namespace kiln::detail
