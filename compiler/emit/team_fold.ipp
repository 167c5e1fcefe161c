#pragma once

#include <algorithm>
#include <map>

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
  for (int gap = GAPS) {
    if (TAKES) {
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

// The next two join neighbours first. So it changes no bit how many of a team's members share a warp.
inline constexpr std::string_view spaced_in_a_warp = R"(T NAME(T a) {
#pragma unroll
  for (int gap = SPACING; gap < TEAM * SPACING; gap *= 2) {
    const T b = SHUFFLED;
    a = FOLDED;
  }
  return a;
}
)";

// Each warp has left a row of SPACING numbers. A work-item folds a column of TEAM such rows into the first.
inline constexpr std::string_view down_the_warps = R"(void NAME(local T* rows, int columns, int group_size) {
  for (int column = (int)get_local_id(0); column < columns; column += group_size) {
    local T* const first = rows + column / SPACING * (TEAM * SPACING) + column % SPACING;
    T parts[TEAM];
#pragma unroll
    for (int k = 0; k < TEAM; ++k) parts[k] = first[k * SPACING];
#pragma unroll
    for (int k = 0; k < TEAM - 1; ++k) {
      const T a = parts[2 * k % TEAM], b = parts[(2 * k + 1) % TEAM];
      parts[k] = FOLDED;
    }
    *first = parts[TEAM - 2];
  }
}
)";

// One instruction where a comparison that passes NaN on takes three.
inline constexpr std::string_view extreme_by_ptx = R"(float {0}_or_nan(float a, float b) {{
  asm("{0}.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}}
)";

// Of the local memory that shares cross together. More would keep further work-groups from a compute unit.
inline constexpr int64_t most_crossing_bytes = 24 << 10;

/// Adds one of the functions above, and gives its name. `more` has its further words.
inline std::string define(Writer& out, std::string_view text, Op op, DType dtype, int width, int team, int spacing,
                          std::map<std::string, std::string, std::less<>> more = {}) {
  const std::string type = out.type(dtype, width);
  const std::string name = formatted("{}_{}x{}_of_{}_{}_{}", row_of(op).name, name_of(dtype), width, team,
                                     text == down_the_warps ? "warps" : "apart", spacing);
  more.insert({{"NAME", name},
               {"T", type},
               {"TEAM", std::to_string(team)},
               {"SPACING", std::to_string(spacing)},
               {"FOLDED", fold_step(out, op, {"a", dtype}, "b", width)},
               {"SHUFFLED", size_of(register_dtype(dtype)) * width == 8
                                ? formatted("as_{}(shuffle_xor_long(as_ulong(a), gap))", type)
                                : formatted("as_{}(shuffle_xor(as_uint(a), gap))", type)}});
  out.helper(substitute(text, more));
  return name;
}

/// Where NVIDIA's warps each hold members of several teams, shuffles fold those. Each warp then leaves its results in
/// local memory, where a few work-items finish them.
inline std::vector<std::string> fold_interleaved(Writer& out, const std::vector<Share>& shares, int width, int team,
                                                 int spacing) {
  const int in_warp = std::clamp(hardware::warp / spacing, 1, team), warps = team / in_warp;
  const int threads = out.draft.source.group_size, writers = threads / in_warp;
  std::vector<std::string> totals, rows;
  for (const auto& [op, value] : shares) {
    std::string& total = totals.emplace_back(value.name);
    if (in_warp == 1) continue;
    out.helper(shuffle_by_ptx + std::string(long_shuffle));
    const std::string fold = define(out, spaced_in_a_warp, op, value.dtype, 1, in_warp, spacing);
    const auto lane = [&](int k) { return formatted("{}({})", fold, lane_of(value.name, k, width)); };
    total = out.fresh("of_warp");
    out.write("const {0} {1} = ({0})({2});", out.type(value.dtype, width), total, listed(width, lane));
  }
  if (warps == 1) return totals;
  const int64_t room = std::min(most_crossing_bytes, out.target.local_bytes);
  for (size_t first = 0, end = 0; first < shares.size(); first = end) {
    for (int64_t bytes = 0; end < shares.size(); ++end) {
      const DType dtype = shares[end].value.dtype;
      const int64_t own = ceil_div(int64_t{writers} * width * size_of(register_dtype(dtype)), 32) * 32;
      if (bytes > 0 && bytes + own > room) break;
      rows.push_back(out.fresh("rows"));
      out.write("local {0}* const {1} = (local {0}*)(scratch + {2});", out.type(dtype, width), rows[end], bytes / 32);
      out.write("if (me % {0} < {1}) {2}[me / {0} * {1} + me % {1}] = {3};", in_warp * spacing, spacing, rows[end],
                totals[end]);
      out.draft.scratch_bytes = std::max(out.draft.scratch_bytes, bytes += own);
    }
    out.write("barrier(CLK_LOCAL_MEM_FENCE);");
    for (size_t k = first; k < end; ++k) {
      const DType dtype = shares[k].value.dtype;
      out.write("{}((local {}*){}, {}, {});",
                define(out, down_the_warps, shares[k].op, dtype, 1, warps, spacing * width), out.type(dtype), rows[k],
                threads / team * width, threads);
    }
    out.write("barrier(CLK_LOCAL_MEM_FENCE);");
    for (size_t k = first; k < end; ++k) {
      totals[k] = out.fresh("of_team");
      out.write("const {} {} = {}[me / {} * {} + me % {}];", out.type(shares[k].value.dtype, width), totals[k], rows[k],
                team * spacing, warps * spacing, spacing);
    }
    out.write("barrier(CLK_LOCAL_MEM_FENCE);");
  }
  return totals;
}

}  // namespace team_folding

KILN_INLINE std::string fold_step(Writer& out, Op op, const Register& total, const std::string& term, int width) {
  const bool extreme = op == Op::maximum || op == Op::minimum;
  if (!extreme || out.target.ptx < 80 || register_dtype(total.dtype) != f32)
    return Arithmetic(out, width).apply(op, total.dtype, {total, {term, total.dtype}});
  const std::string_view name = op == Op::maximum ? "max" : "min";
  out.helper(formatted(team_folding::extreme_by_ptx, name));
  if (width == 1) return formatted("{}_or_nan({}, {})", name, total.name, term);
  const auto lane = [&](int k) { return formatted("{0}_or_nan(a.s{1:x}, b.s{1:x})", name, k); };
  out.helper(formatted("{0} {1}_or_nan{2}({0} a, {0} b) {{\n  return ({0})({3});\n}}\n", out.type(f32, width), name,
                       width, listed(width, lane)));
  return formatted("{}_or_nan{}({}, {})", name, width, total.name, term);
}

KILN_INLINE std::string fold_lanes(Writer& out, Op op, const Register& vector, int width) {
  std::string name = vector.name;
  for (int half = width / 2; half > 0; half /= 2) {
    const std::string folded = fold_step(out, op, {name + ".lo", vector.dtype}, name + ".hi", half);
    name = out.fresh("halves");
    out.write("const {} {} = {};", out.type(vector.dtype, half), name, folded);
  }
  return vector.dtype == boolean && width > 1 ? formatted("({} & 1)", name) : name;
}

KILN_INLINE std::string fold_team(Writer& out, Op op, const Register& value, int width, int team, int spacing) {
  if (team == 1) return value.name;
  const std::string type = out.type(value.dtype, width);
  const int bytes = size_of(register_dtype(value.dtype)) * width;
  std::map<std::string, std::string, std::less<>> words;
  const auto define = [&](std::string_view text, int members) {
    return team_folding::define(out, text, op, value.dtype, width, members, spacing, words);
  };
  const auto with_scratch = [&](const std::string& function) {
    declare_fold_scratch(out, bytes);
    return formatted("{}({}, (local {}*)scratch)", function, value.name, type);
  };
  const bool shuffles = out.target.ptx > 0 || out.target.sub_groups;
  if (!shuffles || spacing > 1 || bytes > 8) {
    const bool neighbours_first = out.target.ptx > 0 && spacing > 1;  // as fold_interleaved() has it
    words = {{"GAPS", neighbours_first ? formatted("1; gap < {}; gap *= 2", team)
                                       : formatted("{} / 2; gap > 0; gap /= 2", team)},
             {"TAKES", neighbours_first ? "member % (2 * gap) == 0" : "member < gap"}};
    return with_scratch(define(team_folding::through_memory, team));
  }
  out.helper((out.target.ptx > 0 ? shuffle_by_ptx : shuffle_by_sub_groups) + std::string(team_folding::long_shuffle));
  if (out.target.ptx == 0) return with_scratch(define(team_folding::in_sub_groups, team));
  const std::string in_warp = define(team_folding::within_a_warp, std::min(team, hardware::warp));
  if (team <= hardware::warp) return formatted("{}({})", in_warp, value.name);
  const std::string of_warps = define(team_folding::within_a_warp, team / hardware::warp);
  words.insert({{"IN_WARP", in_warp}, {"OF_WARPS", of_warps}});
  return with_scratch(define(team_folding::across_warps, team));
}

KILN_INLINE std::vector<std::string> fold_shares(Writer& out, const std::vector<Share>& shares, int width, int team,
                                                 int spacing) {
  // One share of a few members, each in a warp of its own, crosses more quickly as it is: by 7% of a sum of columns.
  const bool few = shares.size() == 1 && spacing >= hardware::warp && team <= 4;
  if (out.target.ptx > 0 && spacing > 1 && team > 1 && !few)
    return team_folding::fold_interleaved(out, shares, width, team, spacing);
  std::vector<std::string> totals(shares.size());
  for (size_t k = 0; k < shares.size(); ++k) {
    if (!totals[k].empty()) continue;
    const Op op = shares[k].op;
    const Register& value = shares[k].value;
    // Two numbers of one kind cross the team as one vector.
    size_t twin = width == 1 && team > 1 && size_of(value.dtype) == 4 ? k + 1 : shares.size();
    while (twin < shares.size() && (shares[twin].op != op || shares[twin].value.dtype != value.dtype)) ++twin;
    if (twin == shares.size()) {
      totals[k] = fold_team(out, op, value, width, team, spacing);
      continue;
    }
    const std::string type = out.type(value.dtype, 2), pair = out.fresh("pair");
    const Register both{formatted("({})({}, {})", type, value.name, shares[twin].value.name), value.dtype};
    out.write("const {} {} = {};", type, pair, fold_team(out, op, both, 2, team, spacing));
    totals[k] = pair + ".x", totals[twin] = pair + ".y";
  }
  return totals;
}

KILN_INLINE void declare_fold_scratch(Writer& out, int bytes) {
  out.draft.scratch_bytes = std::max(out.draft.scratch_bytes, int64_t{bytes} * out.draft.source.group_size);
}

}  // namespace kiln::detail
