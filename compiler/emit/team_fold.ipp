#pragma once

#include <algorithm>

#include "../base/convert.hpp"
#include "../base/hardware.hpp"
#include "team_fold.hpp"

namespace kiln::detail {

namespace team_folding {

// Unless it is volatile, PoCL 7.1 puts off the last read until the next fold has overwritten it.
inline constexpr std::string_view through_memory = R"(T NAME(T a, local T* scratch) {
  const int me = (int)get_local_id(0), member = me / SPACING % TEAM;
  scratch[me] = a;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int gap = TEAM / 2; gap > 0; gap /= 2) {
    if (member < gap) {
      const T b = scratch[me + gap * SPACING];
      scratch[me] = a = FOLDED;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  a = ((volatile local T*)scratch)[me - member * SPACING];
  barrier(CLK_LOCAL_MEM_FENCE);
  return a;
}
)";

inline constexpr std::string_view shuffle = R"(uint shuffle_xor(uint word, int gap) {
  asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(word) : "r"(gap));
  return word;
}
ulong shuffle_xor_long(ulong words, int gap) {
  return upsample(shuffle_xor((uint)(words >> 32), gap), shuffle_xor((uint)words, gap));
}
)";

inline constexpr std::string_view within_a_warp = R"(T NAME(T a) {
#pragma unroll
  for (int gap = TEAM / 2; gap > 0; gap /= 2) {
    const T b = SHUFFLED;
    a = FOLDED;
  }
  return a;
}
)";

inline constexpr std::string_view across_warps = R"(T NAME(T a, local T* scratch) {
  const int me = (int)get_local_id(0), warps = TEAM / 32;
  a = IN_WARP(a);
  if (me % 32 == 0) scratch[me / 32] = a;
  barrier(CLK_LOCAL_MEM_FENCE);
  a = scratch[me / TEAM * warps + me % warps];
  barrier(CLK_LOCAL_MEM_FENCE);
  return OF_WARPS(a);
}
)";

}  // namespace team_folding

KILN_INLINE std::string fold_lanes(Writer& out, Op op, const Register& vector, int width) {
  std::string name = vector.name;
  for (int half = width / 2; half > 0; half /= 2) {
    const std::string folded =
        Arithmetic(out, half).apply(op, vector.dtype, {{name + ".lo", vector.dtype}, {name + ".hi", vector.dtype}});
    name = out.fresh("halves");
    out.write("const {} {} = {};", out.type(vector.dtype, half), name, folded);
  }
  return vector.dtype == boolean && width > 1 ? fmt::format("({} & 1)", name) : name;
}

KILN_INLINE std::string fold_team(Writer& out, Op op, const Register& value, int width, int team, int spacing) {
  if (team == 1) return value.name;
  const std::string type = out.type(value.dtype, width);
  const int bytes = size_of(register_dtype(value.dtype)) * width;
  std::map<std::string, std::string, std::less<>> words{
      {"T", type},
      {"SPACING", std::to_string(spacing)},
      {"FOLDED", Arithmetic(out, width).apply(op, value.dtype, {{"a", value.dtype}, {"b", value.dtype}})},
      {"SHUFFLED", fmt::format(fmt::runtime(bytes == 8 ? "as_{}(shuffle_xor_long(as_ulong(a), gap))"
                                                       : "as_{}(shuffle_xor(as_uint(a), gap))"),
                               type)}};
  const auto define = [&](std::string_view text, int members) {
    words["TEAM"] = std::to_string(members);
    words["NAME"] =
        fmt::format("{}_{}x{}_of_{}_apart_{}", row_of(op).name, name_of(value.dtype), width, members, spacing);
    out.helper(substitute(text, words));
    return words["NAME"];
  };
  const auto with_scratch = [&](const std::string& function) {
    declare_fold_scratch(out, bytes);
    return fmt::format("{}({}, (local {}*)scratch)", function, value.name, type);
  };
  if (out.target.ptx == 0 || spacing > 1 || bytes > 8) return with_scratch(define(team_folding::through_memory, team));
  out.helper(std::string(team_folding::shuffle));
  const std::string in_warp = define(team_folding::within_a_warp, std::min(team, hardware::warp));
  if (team <= hardware::warp) return fmt::format("{}({})", in_warp, value.name);
  const std::string of_warps = define(team_folding::within_a_warp, team / hardware::warp);
  words.insert({{"IN_WARP", in_warp}, {"OF_WARPS", of_warps}});
  return with_scratch(define(team_folding::across_warps, team));
}

KILN_INLINE void declare_fold_scratch(Writer& out, int bytes) {
  out.draft.scratch_bytes = std::max(out.draft.scratch_bytes, int64_t{bytes} * out.draft.source.group_size);
}

}  // namespace kiln::detail
