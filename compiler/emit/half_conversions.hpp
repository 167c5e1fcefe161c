// Between an f32 and the bits of the nearest f16, where the device has instructions for it.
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
