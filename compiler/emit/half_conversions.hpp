// Between an f32 and the nearest f16 or bf16, where the device has instructions for it.
#pragma once

namespace kiln::detail {

inline constexpr const char* halves_by_ptx = R"(uint cvt_f16(float a) {
  ushort bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(a));
  return bits;
}
float cvt_f32(uint a) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((ushort)a));
  return value;
}
)";

// From a capability of 80. Above a zero, a bf16 is an f32 already.
inline constexpr const char* nearest_bf16_by_ptx = R"(float nearest_bf16(float a) {
  uint pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(a), "f"(0.0f));
  return as_float(pair);
}
)";

// These builtins need no cl_khr_fp16.
inline constexpr const char* halves_by_builtins = R"(uint cvt_f16(float a) {
  ushort bits;
  vstore_half_rte(a, 0, (half*)&bits);
  return bits;
}
float cvt_f32(uint a) {
  const ushort bits = (ushort)a;
  return vload_half(0, (const half*)&bits);
}
)";

}  // namespace kiln::detail
