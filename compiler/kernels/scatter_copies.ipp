// A work-group is [layers, team, columns] work-items. The members of a team take a column's updates in turn, each into
// its own totals in local memory, and these are folded at the end.
#pragma once

#include <algorithm>
#include <cstdint>

#include "../base/hardware.hpp"
#include "scatter_copies.hpp"

namespace kiln::detail::scattering {
namespace copying_columns {

// The totals are [ROWS][PITCH], with one of each row for each work-item.
inline constexpr std::string_view copies_kernel = R"((
    global const ELEMENT* base, global ELEMENT* result, INDICES, UPDATES, global long* reports, long check,
    long onto_zeros, long outers, long rows, long count, long width, long index_outer, long index_inner,
    long tile_layers, long team_size, long tile_columns, long column_tiles) {
  local Total totals[ROWS * PITCH];
  const uint n = rows, m = count, inner = width, layers = tile_layers, team = team_size, columns = tile_columns;
  const uint me = get_local_id(0), member = me / columns % team, layer = me / columns / team;
  const uint outer = (uint)get_group_id(0) / (uint)column_tiles * layers + layer;
  const uint column = (uint)get_group_id(0) % (uint)column_tiles * columns + me % columns;
  const bool active = layer < layers && outer < outers && column < inner;
  const uint step = index_inner, line = (index_outer > 1 ? outer * m * step : 0) + (step > 1 ? column : 0);
  const uint start = outer * m * inner + column;

  local Total* own = totals + me;
  for (uint row = 0; row < n; ++row) own[row * PITCH] = total_of(IDENTITY);
  INDEX wrong = 0;
  for (uint first = active ? member : m; first < m; first += RUN * team) {
    INDEX index[RUN];
    ELEMENT held[RUN];
    EACH(i, RUN) {
      const uint j = min(first + i * team, m - 1);
      index[i] = INDICES_AT(line + j * step);
      held[i] = UPDATES_AT(start + j * inner);
    }
    EACH(i, RUN) {
      const bool bad = index[i] < -(INDEX)n || index[i] >= (INDEX)n;
      wrong = bad ? index[i] : wrong;
      local Total* total = own + ((int)index[i] + ((int)index[i] < 0 ? n : 0)) * PITCH;
      if (!bad && first + i * team < m) *total = combine(*total, total_of(HELD_LOAD(held, i)));
    }
  }
  if (wrong != 0) report_index(reports, check, wrong);
  barrier(CLK_LOCAL_MEM_FENCE);

  own -= member * columns;
  const uint top = outer * n * inner + column;
  for (uint first = active ? member : n; first < n; first += RUN * team) {
    ELEMENT held[RUN];
    EACH(i, RUN) held[i] = onto_zeros ? 0 : base[top + min(first + i * team, n - 1) * inner];
    EACH(i, RUN) {
      const uint row = first + i * team;
      if (row >= n) continue;
      Total total = own[row * PITCH];
#pragma unroll 1
      for (uint other = 1; other < team; ++other) total = combine(total, own[row * PITCH + other * columns]);
      const VALUE value = value_of(combine(total_of(HELD_LOAD(held, i)), total));
      HELD_STORE(held, i, value);
      result[top + row * inner] = held[i];
    }
  }
})";

/// The work-items of a group, and the updates that one loads together.
inline constexpr int group_items = 128, run = 8;

/// The most terms that a work-item adds one after another, where each is rounded.
inline constexpr int longest_share = 1024;

struct Shares {
  int group;
  int64_t most_rows;
  Size columns{}, team{}, layers{}, column_tiles{}, tiles{};
};

inline Shares shares_for(const Job& job, const Target& target) {
  const int group = team_size(group_items, target);
  Shares s{group, std::min<int64_t>(target.local_bytes - 256, 48 << 10) / ((group + 1) * job.totals().bytes())};
  // A team is large enough to fill the device and to read whole sectors, but has more to add than to fold at the end.
  const Size filling = ceil_div(hardware::filling(target), job.outer * job.inner);
  const Size wanted = greater(greater(filling, hardware::warp / job.inner), ceil_div(job.m, longest_share));
  const Size least = lesser(job.inner, std::min(16, group));
  s.team = power_below(
      lesser(lesser(power_above(wanted), group / least), greater(job.m / greater(job.n, 1), 8 / job.inner)));
  s.column_tiles = ceil_div(job.inner, group / s.team);
  s.columns = lesser(job.inner, group / s.team);
  s.layers = group / (s.team * s.columns);
  s.tiles = ceil_div(job.outer, s.layers) * s.column_tiles;
  return s;
}

}  // namespace copying_columns

KILN_INLINE bool suits_copies(const Job& job, const Target& target) {
  using namespace copying_columns;
  if (!job.folds() || job.updates() < 8 * hardware::filling(target)) return false;
  if (job.index_inner == 1 && job.inner >= 32) return false;  // rows that share an index are read as vectors
  const Shares s = shares_for(job, target);
  return job.n <= s.most_rows && job.m <= longest_share * s.team && s.tiles >= target.compute_units && job.is_dense() &&
         greater(job.places(), job.updates()) <= INT32_MAX;
}

KILN_INLINE RoutinePlan copies_plan(const Job& job, const Target& target) {
  using namespace copying_columns;
  const Shares s = shares_for(job, target);
  int64_t rows = s.most_rows;  // the less local memory, the more work-groups run at once
  for (int halvings = 0; halvings < 2 && job.n <= (rows + 1) / 2; ++halvings) rows = (rows + 1) / 2;
  RoutinePlan plan = job.rewriting();
  RoutineSource source = job.source(target);
  source.define("ROWS", rows).define("PITCH", s.group + 1).define("RUN", run);
  plan.launches.push_back(
      source.launch_groups(job.name("copies"), copies_kernel,
                           with_sizes({job.base_argument(), result_argument(0), job.indices_argument(),
                                       job.updates_argument(), reports_argument, check_argument},
                                      {job.onto_zeros ? 1 : 0, job.outer, job.n, job.m, job.inner, job.index_outer,
                                       job.index_inner, s.layers, s.team, s.columns, s.column_tiles}),
                           s.group, s.tiles));
  return plan;
}

}  // namespace kiln::detail::scattering
