#pragma once

#include "../base/format.hpp"
#include "half_conversions.hpp"
#include "half_pairs.hpp"

namespace kiln::detail {

namespace half_pairs {

// H is the dtype's name, in PTX as in Kiln, and OP an instruction's.
inline constexpr std::string_view pack = R"(uint pack_H_pair(float low, float high) {
  uint pair;
  asm("cvt.rn.Hx2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
)";

inline constexpr std::string_view unpack_f16 = R"(float2 unpack_f16_pair(uint pair) {
  return (float2)(cvt_f32(pair), cvt_f32(pair >> 16));
}
)";

inline constexpr std::string_view unpack_bf16 = R"(float2 unpack_bf16_pair(uint pair) {
  return (float2)(as_float(pair << 16), as_float(pair & 0xffff0000u));
}
)";

// Without .rn, the assembler would contract a product and a sum.
inline constexpr std::string_view apply = R"(uint OP_H_pair(uint a, uint b) {
  uint pair;
  asm("OP.rn.Hx2 %0, %1, %2;" : "=r"(pair) : "r"(a), "r"(b));
  return pair;
}
)";

}  // namespace half_pairs

KILN_INLINE std::string HalfPairs::word(std::string_view vector, int pair) const {
  return lane_of(formatted("as_{}({})", vector_of("uint", width_ / 2), vector), pair, width_ / 2);
}

KILN_INLINE std::string HalfPairs::pack() {
  const std::string_view half = name_of(dtype_);
  const std::string name = formatted("pack_{}x{}", half, width_);
  const auto pair = [&](int k) { return formatted("pack_{}_pair(a.s{:x}, a.s{:x})", half, 2 * k, 2 * k + 1); };
  out_.helper(replaced(half_pairs::pack, "H", half));
  out_.helper(formatted("ushort{0} {1}(float{0} a) {{\n  return as_ushort{0}(({2})({3}));\n}}\n", width_, name,
                        vector_of("uint", width_ / 2), listed(width_ / 2, pair)));
  return name;
}

KILN_INLINE std::string HalfPairs::unpack() {
  const std::string_view half = name_of(dtype_);
  const std::string name = formatted("unpack_{}x{}", half, width_);
  const auto pair = [&](int k) { return formatted("unpack_{}_pair({})", half, word("a", k)); };
  if (dtype_ == f16) out_.helper(halves_by_ptx);
  out_.helper(std::string(dtype_ == f16 ? half_pairs::unpack_f16 : half_pairs::unpack_bf16));
  out_.helper(formatted("float{0} {1}(ushort{0} a) {{\n  return (float{0})({2});\n}}\n", width_, name,
                        listed(width_ / 2, pair)));
  return name;
}

KILN_INLINE std::string HalfPairs::apply(Op op) {
  const std::string_view half = name_of(dtype_), mnemonic = row_of(op).name.substr(0, 3);
  const std::string name = formatted("{}_{}x{}", mnemonic, half, width_);
  const auto pair = [&](int k) { return formatted("{}_{}_pair({}, {})", mnemonic, half, word("a", k), word("b", k)); };
  out_.helper(replaced(replaced(half_pairs::apply, "OP", mnemonic), "H", half));
  out_.helper(formatted("ushort{0} {1}(ushort{0} a, ushort{0} b) {{\n  return as_ushort{0}(({2})({3}));\n}}\n", width_,
                        name, vector_of("uint", width_ / 2), listed(width_ / 2, pair)));
  return name;
}

}  // namespace kiln::detail
