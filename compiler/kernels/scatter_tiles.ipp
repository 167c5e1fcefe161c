// A tile is some rows of some columns, in one or more layers along the outer axis. A team of work-items reads all of a
// column's indices, a round at a time, and takes the updates for the tile's rows:
//
//                  columns
//                 |<----->|
//   result   . . . x x x x . . .      updates   . . . x x x x . . .    round 0
//            . . . x x x x . . .                . . . x x x x . . .
//            . . . . . . . . . .                . . . x x x x . . .    round 1
//
// Each place has a cell. The top of a sum of floats is the greatest exponent so far, so the updates are read only once.
// What the sum loses depends on the round in which each update comes, but not on timing.
//
// Few cells have copies, for which fewer work-items contend. If the tiles are too few for their updates, these are cut
// into parts, and a second launch merges the parts' tallies. If the base is much larger than the updates, a column's
// cells are a HASHED table of the rows that are named.
#pragma once

#include <algorithm>
#include <cstdint>

#include "../base/cost.hpp"
#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "scatter_cells.hpp"
#include "scatter_sums.hpp"
#include "scatter_tiles.hpp"

namespace kiln::detail::scattering {
namespace tiled {

// The table has more entries than the column has updates, so a search ends.
inline constexpr std::string_view entry_function = R"(
uint entry_of(local uint* owners, int step, uint entries, uint row) {
  for (uint entry = mul_hi(row * 0x9e3779b9U, entries);; entry = entry + 1 < entries ? entry + 1 : 0) {
    const uint owner = atomic_cmpxchg(owners + entry * step, 0, row + 1);
    if (owner == 0 || owner == row + 1) return entry;
  }
})";

// A work-item has RUN updates of a round, `gap` apart, and adds neighbours with equal indices in its registers.
inline constexpr std::string_view tiles_kernel = R"((
    global const ELEMENT* base, global ELEMENT* result, INDICES, UPDATES, global Tally* tallies, global long* reports,
    long check, long onto_zeros, long outers, long n, long m, long inner, long index_outer, long index_inner,
    long tile_layers, long tile_rows, long tile_columns, long team_size, long lane_gap, long cell_copies,
    long column_tiles, long row_tiles, long parts, long part_length) {
  local uint cells[CELLS * CELL];
  const uint me = get_local_id(0), columns = tile_columns, rows = tile_rows, team = team_size, copies = cell_copies;
  const uint lane = me / columns % team, layer = me / columns / team, used = tile_layers * rows * columns * copies;
  const uint tile = get_group_id(0), row_tile = tile / (uint)column_tiles, part = row_tile / (uint)row_tiles;
  const long column = (long)(tile % (uint)column_tiles) * columns + me % columns;
  const long outer = part / (uint)parts * tile_layers + layer;
  const long begin = part % (uint)parts * part_length, end = min(begin + part_length, m);
  const uint first_row = row_tile % (uint)row_tiles * rows;
  const bool active = layer < tile_layers && outer < outers && column < inner;
  const int gap = lane_gap, index_step = gap * index_inner, update_step = gap * inner;
  const int step = columns * copies * CELL;
  local uint* own = cells + (layer * rows * columns + me % columns) * copies * CELL;
  local uint* copy = own + (lane & (copies - 1)) * CELL;
  const long line = (index_outer > 1 ? outer * m * index_inner : 0) + (index_inner > 1 ? column : 0);
  const long start = outer * m * inner + column;

  for (uint i = me; i < used * CELL; i += GROUP) cells[i] = 0;
  INDEX wrong = 0;
  for (long first = begin; first < end; first += team * RUN) {
    const long j = first + (lane & -gap) * RUN + (lane & (gap - 1));
    const int left = active ? clamp(end - j, 0L, (long)RUN * gap) : 0;
    INDEX index[RUN];
    ELEMENT held[RUN];
    int at[RUN];
    EACH(i, RUN) index[i] = i * gap < left ? INDICES_AT(line + j * index_inner + (long)i * index_step) : 0;
    EACH(i, RUN) held[i] = i * gap < left && row_tiles == 1 ? UPDATES_AT(start + j * inner + (long)i * update_step) : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(i, RUN) {
      const INDEX row = index[i] < 0 ? index[i] + (INDEX)n : index[i];
      const bool bad = row < 0 || row >= (INDEX)n;
      wrong = bad ? index[i] : wrong;
      at[i] = -1;
      if (bad || i * gap >= left) continue;
#if HASHED
      at[i] = entry_of(own + CELL - 1, step, rows, row) * step;
#else
      if ((uint)row - first_row < rows) at[i] = ((uint)row - first_row) * step;
#endif
    }
    if (row_tiles > 1) EACH(i, RUN) held[i] = at[i] >= 0 ? UPDATES_AT(start + j * inner + (long)i * update_step) : 0;
#if TOPS
    EACH(i, RUN) {
      const VALUE x = HELD_LOAD(held, i);
      if (at[i] >= 0) raise_top(copy + at[i], TOP_OF(x, j + i * gap));
    }
#endif
#if TOPS && WORDS
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = me; i < (part_length > team * RUN ? used : 0); i += GROUP) follow_top(cells + i * CELL);
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
#if WORDS
    Sum sum = {{0}};
    EACH(i, RUN) {
      if (at[i] < 0) continue;
      const Sum term = sum_of(HELD_LOAD(held, i), TOPS ? copy[at[i]] >> 16 : 0, WIDTH);
      EACH(w, WORDS) sum.word[w] += term.word[w];
      if (i + 1 < RUN && at[(i + 1) % RUN] == at[i]) continue;
      add_to(copy + at[i], sum);
      sum = (Sum){{0}};
    }
#endif
  }
  if (wrong != 0) report_index(reports, check, wrong);
  barrier(CLK_LOCAL_MEM_FENCE);

  const uint count = !active ? 0 : HASHED ? rows : min(rows, (uint)n - first_row);
  for (uint first = lane; first < count; first += LOADS * team) {
    long place[LOADS];
    ELEMENT held[LOADS];
    EACH(i, LOADS) {
      const uint entry = first + i * team;
      const int row = entry >= count ? -1 : HASHED ? own[entry * step + CELL - 1] - 1 : first_row + entry;
      place[i] = row < 0 ? -1 : (outer * n + row) * inner + column;
      held[i] = row < 0 || onto_zeros || parts > 1 ? 0 : base[place[i]];
    }
    EACH(i, LOADS) {
      if (place[i] < 0) continue;
      local const uint* cell = own + (first + i * team) * step;
      Tally t = tally_in(cell);
#pragma unroll 1
      for (uint k = 1; k < copies; ++k) t = merged(t, tally_in(cell + k * CELL));
      if (parts > 1) tallies[part % (uint)parts * outers * n * inner + place[i]] = t;
      else result[place[i]] = applied(held[i], t, PASS_UPDATES, start, inner);
    }
  }
})";

inline constexpr std::string_view parts_kernel = R"((
    global const ELEMENT* base, global ELEMENT* result, UPDATES,
    global const Tally* restrict tallies, long onto_zeros, long places, long n, long m, long inner, long parts,
    long team) {
  local Tally pooled[GROUP];
  const int me = get_local_id(0), width = GROUP / (int)team;
  const long place = min((long)get_group_id(0) * width + me % width, places - 1);
  Tally t = tallies[me / width * places + place];
  for (long part = me / width + team; part < parts; part += team) t = merged(t, tallies[part * places + place]);
  pooled[me] = t;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (me < width && get_group_id(0) * width + me < places) {
    for (int other = me + width; other < GROUP; other += width) t = merged(t, pooled[other]);
    const long start = place / (n * inner) * m * inner + place % inner;
    result[place] = applied(onto_zeros ? 0 : base[place], t, PASS_UPDATES, start, inner);
  }
})";

/// The updates of a work-item in a round, and the work-items of a group, of which a compute unit holds so many. Others
/// were no quicker on an H200.
inline constexpr int run = 8, group_items = 256, groups_a_unit = 4;

/// A second launch takes about as long as so many rounds.
inline constexpr int launch_rounds = 7;

/// How the work is dealt out. Only the turns of two tilings are compared, so one plan serves many sizes.
struct Tiling {
  bool hashed;
  int group, resident;  // its work-items, and how many of it a compute unit holds
  int64_t cell, cells;  // its 32-bit numbers, and how many fit
  Size layers{}, rows{}, columns{}, team{}, gap{}, copies{};
  Size column_tiles{}, row_tiles{}, tiles{};
  Size rounds{}, parts{};  // of a part, and of a column
};

/// For work-groups of which a compute unit holds so many, each with its share of the work-items and the local memory.
inline Tiling tiling_with(int resident, const Job& job, const Target& target) {
  const bool hashed = !job.is_dense();
  const int64_t cell = cell_size(job) + int{hashed};
  const int64_t cells = (resident > 1 ? local_numbers(target) : (target.local_bytes - 1024) / 4) / cell;
  Tiling t{hashed, team_size(group_items * groups_a_unit / resident, target), resident, cell, cells};
  const Size rows = hashed ? greater(job.m + job.m / 2 + 1, lesser(3 * job.m, cells / 8)) : job.n;
  const Size lanes = ceil_div(job.m, run);

  // As many columns as take one round, or where there is much to read a sector's worth. But room for all rows comes
  // first, since each further tile of rows reads the indices again.
  const int64_t sector = std::min(32 / size_of(job.dtype), t.group);
  const Size least = hashed ? Size(1) : lesser(job.updates() / hardware::filling(target), sector);
  const Size fitting = greater(t.cells / rows, lesser(least, 2));
  t.columns = lesser(power_below(lesser(greater(t.group / lanes, least), fitting)), job.inner);
  t.column_tiles = ceil_div(job.inner, t.columns);
  t.row_tiles = ceil_div(rows, t.cells / t.columns);
  t.rows = ceil_div(rows, t.row_tiles);

  const Size room = t.cells / (t.rows * t.columns), spread = job.outer * t.column_tiles / target.compute_units;
  t.layers = greater(lesser(lesser(room, t.group / (t.columns * lanes)), lesser(spread, job.outer)), 1);
  t.tiles = ceil_div(job.outer, t.layers) * t.row_tiles * t.column_tiles;
  const Size team = t.group / (t.columns * t.layers);
  t.gap = power_below(lesser(run / t.columns, team));
  t.team = team / t.gap * t.gap;
  const Size wanted = lesser(16 / t.columns, job.m / (16 * rows));
  t.copies = power_below(lesser(wanted, lesser(room / t.layers, t.team)));

  const Size rounds = ceil_div(lanes, t.team), filling = resident * target.compute_units / t.tiles;
  const Size parts = hashed ? Size(1) : clamped(lesser(filling, rounds / launch_rounds * rounds), 1, rounds);
  t.rounds = lesser(ceil_div(rounds, parts), longest_part / (t.team * run));
  t.parts = ceil_div(rounds, t.rounds);
  return t;
}

/// A turn takes about 5 us on an H200.
inline Size turns_of(const Tiling& t, const Target& target) {
  return ceil_div(t.tiles * t.parts, t.resident * target.compute_units) * (t.rounds + 1) + lesser(t.parts - 1, 1);
}

/// A work-group takes a whole compute unit where that saves turns: it has fewer rounds, and room for more rows.
inline Tiling tiling_for(const Job& job, const Target& target) {
  const Tiling shared = tiling_with(groups_a_unit, job, target);
  if (target.ptx == 0 || target.max_group_size < hardware::group_items || shared.hashed) return shared;
  const Tiling whole = tiling_with(1, job, target);
  return turns_of(whole, target) < turns_of(shared, target) ? whole : shared;
}

/// Whether it uses only a part of each sector that it reads.
inline bool reads_scraps(const Tiling& t, const Job& job) {
  return t.column_tiles > 1 && t.columns * size_of(job.dtype) < hardware::sector_bytes;
}

/// In the time of a turn, a compute unit writes and merges so many tallies, or takes so many updates through integer
/// sums, whose launches take so many turns. From 22 shapes on an H200.
inline constexpr int64_t tallies_a_turn = 5000, summed_a_turn = 10000, turns_of_sums = 4;

/// Whether tiles that read the indices again, or read scraps, lose to the method that would take their place.
inline bool is_outrun(const Tiling& t, Size turns, const Job& job, const Target& target) {
  if (t.parts == 1 || (t.row_tiles == 1 && !reads_scraps(t, job))) return false;
  const Size tallies = t.parts * job.places() / (tallies_a_turn * target.compute_units);
  if (suits_integer_sums(job))
    return turns + tallies > turns_of_sums + job.updates() / (summed_a_turn * target.compute_units);
  return job.index_inner == 1 && job.inner >= 16 && turns + tallies > turns_of_sums + 2;
}

}  // namespace tiled

KILN_INLINE bool suits_tiles(const Job& job, const Target& target) {
  if (!has_cells(job)) return false;
  if (greater(greater(job.n, job.m), job.inner * tiled::run) > INT32_MAX) return false;
  const tiled::Tiling t = tiled::tiling_for(job, target);
  if (t.hashed && t.row_tiles > 1) return false;
  // Long rows that share their indices are added more quickly as floats, which soon repays a sort. The limits are where
  // the methods met on an H200.
  const Size turns = tiled::turns_of(t, target) - lesser(t.parts - 1, 1);
  const bool shared = job.index_inner == 1 && job.inner >= 16;
  if (t.hashed && shared && job.updates() > (1 << 17)) return false;
  if (tiled::is_outrun(t, turns, job, target)) return false;
  if (turns <= (t.row_tiles == 1 && job.m > 4096 ? 20 : 8)) return true;
  return !shared && t.row_tiles <= (job.index_inner > 1 && job.places() > (1 << 20) ? 4 : 1);
}

KILN_INLINE bool tiles_read_scraps(const Job& job, const Target& target) {
  return job.updates() > scattered_in_a_launch(target) && tiled::reads_scraps(tiled::tiling_for(job, target), job);
}

KILN_INLINE RoutinePlan tiles_plan(const Job& job, const Target& target) {
  using namespace tiled;
  const Tiling t = tiling_for(job, target);
  RoutinePlan plan = t.hashed ? job.in_place(target) : job.rewriting();
  const bool in_parts = t.parts > 1;
  const RoutineArgument result = result_argument(0), base = t.hashed ? result : job.base_argument();
  const RoutineArgument tallies = in_parts ? add_scratch(plan, t.parts * job.places() * tally_bytes(job)) : result;
  const Size onto_zeros = job.onto_zeros ? 1 : 0;
  const RoutineSource source = cells_source(job, target);

  RoutineSource by_tiles = source;
  by_tiles.define("HASHED", t.hashed).define("CELL", t.cell).define("CELLS", t.cells);
  by_tiles.define("RUN", run).define("LOADS", 4);
  if (t.hashed) by_tiles.declare(entry_function, {"entry_of"});
  plan.launches.push_back(by_tiles.launch_groups(
      job.name("tiles"), tiles_kernel,
      with_sizes({base, in_parts ? tallies : result, job.indices_argument(), job.updates_argument(), tallies,
                  reports_argument, check_argument},
                 {onto_zeros, job.outer, job.n, job.m, job.inner, job.index_outer, job.index_inner, t.layers, t.rows,
                  t.columns, t.team, t.gap, t.copies, t.column_tiles, t.row_tiles, t.parts, t.rounds * t.team * run}),
      t.group, t.tiles * t.parts));
  if (!in_parts) return plan;

  const int group = team_size(256, target);
  const Size team = power_below(lesser(t.parts / 4, std::min(group, 16)));
  plan.launches.push_back(
      source.launch_groups(job.name("parts"), parts_kernel,
                           with_sizes({base, result, job.updates_argument(), tallies},
                                      {onto_zeros, job.places(), job.n, job.m, job.inner, t.parts, team}),
                           group, ceil_div(job.places(), group / team)));
  return plan;
}

}  // namespace kiln::detail::scattering
