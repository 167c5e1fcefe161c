// A team of work-items has a piece of one row. Its members share out the indices, and mark those that name the row in
// local memory. Then each folds the marked updates for its own columns:
//
//   indices   4 2 7 2 0 2          row 2 = base[2] + (updates[1] + updates[3] + updates[5])
//   marks     . x . x . x
//
// There are teams for all rows of the result. But where a few rows of the base are changed in place, they are for the
// row of each update, and that of the first works.
#pragma once

#include <cstdint>

#include "../base/hardware.hpp"
#include "scatter_marks.hpp"
#include "scatter_packs.hpp"

namespace kiln::detail::scattering {
namespace marking {

// A word's first mark is its highest bit.
inline constexpr std::string_view marks_functions = R"(
typedef struct { local const uint* words; int word, count; uint left; } Marks;

int next_mark(Marks* marks) {
  while (marks->left == 0 && marks->word + 1 < marks->count) marks->left = marks->words[++marks->word];
  if (marks->left == 0) return -1;
  const int bit = clz(marks->left);
  marks->left ^= 0x80000000U >> bit;
  return marks->word * 32 + bit;
})";

inline constexpr std::string_view marks_kernel = R"((
    global const ELEMENT* base, global ELEMENT* result, INDICES, UPDATES, global long* reports, long check,
    long onto_zeros, long outers, long blocks, long n, long m, long inner, long index_outer, long index_inner,
    long team_size, long pieces, long span) {
  local uint all_marks[MARK_WORDS];
  const uint team = team_size, own_team = (uint)get_local_id(0) / team, member = (uint)get_local_id(0) % team;
  const int words = (m + 31) / 32;
  const bool dense = base != result || onto_zeros || n <= m;
  const COUNT rows = dense ? n : m, tasks = blocks * rows * pieces, teams = GROUP / team;
  const COUNT task = (COUNT)get_group_id(0) * teams + own_team;
  const COUNT piece = task % (COUNT)pieces, j = task / (COUNT)pieces % rows, outer = task / (COUNT)pieces / rows;
  const COUNT step = index_inner, line = (index_outer > 1 ? outer * (COUNT)m * step : 0) + (step > 1 ? piece : 0);
  const bool active = task < tasks;
  local uint* own = all_marks + own_team * words;
  for (int i = get_local_id(0); i < teams * words; i += GROUP) all_marks[i] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);

  long row = dense || !active ? (long)j : INDICES_AT(line + j * step);
  row += row < 0 ? n : 0;
  INDEX wrong = 0;
  for (uint turn = active ? member : m; turn < (uint)m; turn += LOADS * team) {
    INDEX index[LOADS];
    EACH(i, LOADS) index[i] = INDICES_AT(line + min(turn + i * team, (uint)m - 1) * step);
    EACH(i, LOADS) {
      const uint k = turn + i * team;
      wrong = index[i] < -n || index[i] >= n ? index[i] : wrong;
      if (k < (uint)m && (index[i] == row || index[i] == row - n)) atomic_or(own + k / 32, 0x80000000U >> k % 32);
    }
  }
  if (wrong != 0 && j == 0) report_index(reports, check, wrong);
  barrier(CLK_LOCAL_MEM_FENCE);

  Marks all = {own, -1, active && row >= 0 && row < n ? words : 0, 0};
  const int first = next_mark(&all);
  const COUNT end = (dense ? active : first == (int)j) ? min((piece + 1) * (COUNT)span, LANES) : 0;
  for (COUNT lane = piece * (COUNT)span + member; lane < end; lane += team) {
    const Columns columns = columns_of(outer, lane, outers, n, m, inner);
    Marks marks = all;
    Pack pack = {{0}};
    if ((FOLDS || first < 0) && !onto_zeros) pack = loaded(columns, base, row);
#if FOLDS
    Row total = of_nothing();
    for (int next = first; next >= 0;) {  // the LOADS of a turn are under way together
      int at[LOADS];
      Pack held[LOADS];
      EACH(k, LOADS) at[k] = next, next = next_mark(&marks);
      EACH(k, LOADS) if (at[k] >= 0) held[k] = updates_at(PASS_UPDATES, columns, at[k]);
      EACH(k, LOADS) if (at[k] >= 0) total = joined(total, of_pack(held[k]));
    }
    if (first >= 0) pack = folded_into(pack, total);
#else
    int last = -1;
    for (int next = first; next >= 0; next = next_mark(&marks)) last = next;
    if (last >= 0) pack = updates_at(PASS_UPDATES, columns, last);
#endif
    store(columns, result, row, pack);
  }
})";

inline constexpr int group_items = 128, words_an_item = 8;

struct Teams {
  bool rewrites;
  int group;
  Size pieces{}, span{};  // of a row, and the lanes of one
  Size size{}, count{};
};

inline Teams teams_for(const Job& job, const Target& target) {
  // An assignment's base is seldom needed again, so it is taken to cost no copy.
  const bool rewrites = job.onto_zeros || (job.folds() ? job.is_dense() : job.has_few_rows());
  Teams t{rewrites, team_size(group_items, target)};
  const Packing packing = packing_of(job, target);
  const Size rows = packing.blocks * (rewrites ? job.n : lesser(job.n, job.m)), lanes = packing.lanes;
  // Where there is work to spare, a member takes several lanes for one look at the indices.
  const Size turns = clamped(rows * lanes / (2 * hardware::filling(target)), 1, 4);
  t.pieces = job.index_inner > 1 ? lanes : ceil_div(lanes, t.group * turns);
  t.span = ceil_div(lanes, t.pieces);
  t.count = rows * t.pieces;
  // Idle work-items help to look.
  const Size helpers = lesser(ceil_div(job.m, 4), hardware::filling(target) / t.count);
  const Size wanted = greater(greater(ceil_div(t.span, turns), lesser(t.span, 8)), helpers);
  t.size = lesser(power_above(greater(wanted, ceil_div(job.m, 32 * words_an_item))), t.group);
  return t;
}

}  // namespace marking

KILN_INLINE bool suits_marks(const Job& job, const Target& target) {
  // One work-item may have to fold all updates, which only a long launch can wait for. The limits are where the methods
  // met on an H200.
  if (job.m > 512) return false;
  const marking::Teams t = marking::teams_for(job, target);
  if (t.count > INT32_MAX || job.m > 32 * marking::words_an_item * t.size) return false;
  const bool quick = t.count * job.m <= 32 * hardware::filling(target);
  if (!t.rewrites) return job.m <= 256 && (quick || job.m <= 32 * t.size);
  if (job.m > 64 && job.updates() < (1 << 19)) return false;
  return job.index_inner == 1 && (quick || job.m <= 8 * t.size);
}

KILN_INLINE RoutinePlan marks_plan(const Job& job, const Target& target) {
  using namespace marking;
  const Teams t = teams_for(job, target);
  RoutinePlan plan = t.rewrites ? job.rewriting() : job.in_place(target);
  RoutineSource source = packs_source(job, target);
  source.define("MARK_WORDS", int64_t{t.group} * words_an_item).define("LOADS", 4);
  source.declare(marks_functions, {"Marks", "next_mark"});
  plan.launches.push_back(source.launch_groups(
      job.name("marks"), marks_kernel,
      with_sizes({t.rewrites ? job.base_argument() : result_argument(0), result_argument(0), job.indices_argument(),
                  job.updates_argument(), reports_argument, check_argument},
                 {job.onto_zeros ? 1 : 0, job.outer, packing_of(job, target).blocks, job.n, job.m, job.inner,
                  job.index_outer, job.index_inner, t.size, t.pieces, t.span}),
      t.group, ceil_div(t.count, t.group / t.size)));
  return plan;
}

}  // namespace kiln::detail::scattering
