#pragma once

#include <algorithm>

#include "../base/convert.hpp"
#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "shuffles.hpp"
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

inline constexpr std::string_view long_shuffle = R"(ulong shuffle_xor_long(ulong words, int gap) {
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

// The tree joins neighbours first, so the size of a sub-group changes no bit. Each trip through memory is a level of
// it, after which member m holds partial result m % `left`.
inline constexpr std::string_view in_sub_groups = R"(T NAME(T a, local T* scratch) {
  const int me = (int)get_local_id(0), member = me % TEAM;
  for (int left = TEAM; left > 1; left /= 2) {
    const int lanes = min(left, shuffle_lanes());
    for (int gap = 1; gap < lanes; gap *= 2) {
      const T b = SHUFFLED;
      a = FOLDED;
    }
    if (left == lanes) break;
    if (member < left && member % lanes == 0) scratch[me - member + member / lanes] = a;
    left /= lanes;
    barrier(CLK_LOCAL_MEM_FENCE);
    const volatile local T* pair = scratch + me - member + 2 * member % left;
    a = pair[0];
    const T b = pair[1];
    a = FOLDED;
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  return a;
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
  return vector.dtype == boolean && width > 1 ? formatted("({} & 1)", name) : name;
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
        formatted("{}_{}x{}_of_{}_apart_{}", row_of(op).name, name_of(value.dtype), width, members, spacing);
    out.helper(substitute(text, words));
    return words["NAME"];
  };
  const auto with_scratch = [&](const std::string& function) {
    declare_fold_scratch(out, bytes);
    return formatted("{}({}, (local {}*)scratch)", function, value.name, type);
  };
  const bool shuffles = out.target.ptx > 0 || out.target.sub_groups;
  if (!shuffles || spacing > 1 || bytes > 8) return with_scratch(define(team_folding::through_memory, team));
  out.helper((out.target.ptx > 0 ? shuffle_by_ptx : shuffle_by_sub_groups) + std::string(team_folding::long_shuffle));
  if (out.target.ptx == 0) return with_scratch(define(team_folding::in_sub_groups, team));
  const std::string in_warp = define(team_folding::within_a_warp, std::min(team, hardware::warp));
  if (team <= hardware::warp) return formatted("{}({})", in_warp, value.name);
  const std::string of_warps = define(team_folding::within_a_warp, team / hardware::warp);
  words.insert({{"IN_WARP", in_warp}, {"OF_WARPS", of_warps}});
  return with_scratch(define(team_folding::across_warps, team));
}

KILN_INLINE void declare_fold_scratch(Writer& out, int bytes) {
  out.draft.scratch_bytes = std::max(out.draft.scratch_bytes, int64_t{bytes} * out.draft.source.group_size);
}

}  // namespace kiln::detail
