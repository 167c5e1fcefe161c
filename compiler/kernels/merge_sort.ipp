// A first launch sorts runs of each line, and each further one merges pairs of runs:
//
//   line    | 5 2 7 1 | 8 3 6 4 | 9 0 |
//   runs    | 1 2 5 7 | 3 4 6 8 | 0 9 |    on a GPU by merges in local memory, on a CPU by a core's radix sort
//   merged  | 1 2 3 4   5 6 7 8 | 0 9 |    a task makes one piece, and bisects to find where that starts in each run
//
// That would leave most of a GPU idle if the items are few. It then compares each with all of its line, in one launch.
#pragma once

#include <algorithm>
#include <bit>
#include <string>
#include <utility>
#include <vector>

#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "merge_sort.hpp"

namespace kiln::detail {
namespace merge_sort {

// A work-item makes ITEMS neighbours of each merge in its registers: an odd number, so that they hit different banks.
inline constexpr std::string_view merge_function = R"(
// Of the runs from `left` and from `right` of the tile, the items whose places in the merge start at `begin`.
void merge(ITEM* own, local const ITEM* tile, int left, int right, int end, int begin) {
  int i = max(left, begin - (end - right));
  for (int high = min(begin, right); i < high;) {
    const int middle = (i + high) >> 1;
    if (LESS(tile[middle], tile[right + begin - middle - 1])) i = middle + 1;
    else high = middle;
  }
  int j = right + begin - i;
  ITEM a = i < right ? tile[i] : LAST, b = j < end ? tile[j] : LAST;
  EACH(k, ITEMS) {
    const bool from_left = LESS(a, b);
    own[k] = from_left ? a : b;
    const int next = from_left ? ++i : ++j;
    const ITEM item = next < (from_left ? right : end) ? tile[next] : LAST;
    a = from_left ? item : a;
    b = from_left ? b : item;
  }
})";

// A team of any size sorts a run. It is padded with items that sort last, and several short ones share a work-group.
inline constexpr std::string_view teams_kernel = R"((
    global const INPUT* input, global ITEM* items, global long* order, long kept, long lines, long n, long inner,
    long parameter, long runs, long team_size) {
  local ITEM tiles[GROUP * ITEMS];
  const int team = team_size, me = get_local_id(0), lane = me % team;
  local ITEM* tile = tiles + (me - lane) * ITEMS;
  const long slot = get_group_id(0) * (GROUP / team) + me / team, line = slot / runs;
  const long first = slot % runs * team * ITEMS;
  const int count = me < GROUP / team * team && line < lines ? min(n - first, (long)team * ITEMS) : 0;
  ITEM own[ITEMS];
  if (count > 0) {
    input += (line / inner * n + first) * inner + line % inner;
    INPUT held[ITEMS];
    EACH(k, ITEMS) held[k] = input[min(k * team + lane, count - 1) * inner];
    EACH(k, ITEMS) {
      const int j = k * team + lane;
      own[k] = j < count ? MAKE_ITEM(KEY_OF(held[k]), POSITION_OF(held[k], first + j)) : LAST;
    }
    NETWORK
    EACH(k, ITEMS) tile[lane * ITEMS + k] = own[k];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int half_team = 1; half_team < team; half_team *= 2) {
    const int left = lane & -2 * half_team, right = min(left + half_team, team), end = min(right + half_team, team);
    if (count > 0) merge(own, tile, left * ITEMS, right * ITEMS, end * ITEMS, lane * ITEMS);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (count > 0) EACH(k, ITEMS) tile[lane * ITEMS + k] = own[k];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  for (int j = lane; j < count; j += team) PUT(line, first + j, tile[j]);
})";

// A work-group makes one piece. For each of its two ends, PROBES work-items find how much of what comes before is of
// the left run, between `low` and `high`.
inline constexpr std::string_view tiles_kernel = R"((
    global const ITEM* restrict from, global ITEM* items, global long* order, long kept, long n, long run) {
  local ITEM tile[GROUP * ITEMS];
  local long low[2], high[2];
  local uint votes[2];
  const int me = get_local_id(0);
  const long pieces = (n - 1) / (GROUP * ITEMS) + 1, line = get_group_id(0) / pieces;
  const long begin = get_group_id(0) % pieces * (GROUP * ITEMS);
  const long left = begin - begin % (2 * run), right = min(left + run, n), end = min(right + run, n);
  const int count = min(n - begin, (long)GROUP * ITEMS);
  from += line * n;
  if (me == 0) EACH(e, 2) {
    low[e] = max(left, begin + e * count - (end - right));
    high[e] = min(begin + e * count, right);
    votes[e] = 0;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (long span = run; span > 0; span /= PROBES) {
    for (int probe = me; probe < 2 * PROBES; probe += GROUP) {
      const int e = probe / PROBES;
      const long at = PROBED(e, probe % PROBES);
      if (at < high[e] && LESS(from[at], from[right + begin + e * count - at - 1])) atomic_inc(votes + e);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int e = me; e < 2; e += GROUP) {
      const long above = PROBED(e, votes[e]);
      if (votes[e] > 0) low[e] = PROBED(e, votes[e] - 1) + 1;
      high[e] = above;
      votes[e] = 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  const int lefts = low[1] - low[0];
  ITEM own[ITEMS];
  EACH(k, ITEMS) {
    const int j = min(k * GROUP + me, count - 1);
    own[k] = from[j + (j < lefts ? low[0] : right + begin - low[1])];
  }
  EACH(k, ITEMS) tile[k * GROUP + me] = own[k];
  barrier(CLK_LOCAL_MEM_FENCE);
  merge(own, tile, 0, lefts, count, min(me * ITEMS, count));
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH(k, ITEMS) tile[me * ITEMS + k] = own[k];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int j = me; j < count; j += GROUP) PUT(line, begin + j, tile[j]);
})";

// A work-group places OWN items, and GROUP / OWN work-items count those that come before each.
inline constexpr std::string_view rank_kernel = R"((
    global const INPUT* input, global ITEM* items, global long* order, long kept, long n, long inner, long parameter) {
  local ITEM tile[TILE];
  local uint ranks[OWN];
  const int me = get_local_id(0), blocks = (n + OWN - 1) / OWN, j = get_group_id(0) % blocks * OWN + me % OWN;
  const long line = get_group_id(0) / blocks;
  input += line / inner * n * inner + line % inner;
  const INPUT element = input[min((long)j, n - 1) * inner];
  const ITEM own = MAKE_ITEM(KEY_OF(element), POSITION_OF(element, j));
  if (me < OWN) ranks[me] = 0;
  uint rank = 0;
  for (int first = 0; first < n; first += TILE) {
    const int count = min((int)n - first, TILE);
    for (int t = me; t < count; t += GROUP) {
      const INPUT x = input[(first + t) * inner];
      tile[t] = MAKE_ITEM(KEY_OF(x), POSITION_OF(x, first + t));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int t = me / OWN; t < count; t += GROUP / OWN) rank += LESS(tile[t], own);
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  atomic_add(ranks + me % OWN, rank);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (me < OWN && j < n) PUT(line, ranks[me], own);
})";

inline constexpr std::string_view radix_kernel = R"((
    global const INPUT* input, global ITEM* items, global ITEM* spare, global long* order, long kept, long n,
    long inner, long parameter, long run, long key_bits) {
  const long runs = (n + run - 1) / run;
  FOR_EACH_TASK(task) {
    const long line = task / runs, begin = task % runs * run, count = min(run, n - begin), first = line * n + begin;
    global const INPUT* elements = input + (line / inner * n + begin) * inner + line % inner;
    global ITEM *from = items + first, *to = spare + first;
    const bool by_insertion = count <= 48;
    for (long j = 0; j < count; ++j) {
      const INPUT x = elements[j * inner];
      const ITEM item = MAKE_ITEM(KEY_OF(x), POSITION_OF(x, begin + j));
      long place = j;
      for (; by_insertion && place > 0 && LESS(item, from[place - 1]); --place) from[place] = from[place - 1];
      from[place] = item;
    }
    for (int shift = 0; !by_insertion && shift < key_bits; shift += 8) {
      long next[256] = {0};
      for (long j = 0; j < count; ++j) ++next[KEY(from[j]) >> shift & 255];
      if (next[KEY(from[0]) >> shift & 255] == count) continue;
      for (long digit = 0, before = 0; digit < 256; ++digit) {
        before += next[digit];
        next[digit] = before - next[digit];
      }
      for (long j = 0; j < count; ++j) {
        const ITEM item = from[j];
        to[next[KEY(item) >> shift & 255]++] = item;
      }
      global ITEM* const sorted = to;
      to = from;
      from = sorted;
    }
    for (long j = 0; j < count; ++j) PUT(line, begin + j, from[j]);
  }
})";

// A piece never straddles two pairs of runs, because its length divides a run's.
inline constexpr std::string_view merge_kernel = R"((
    global const ITEM* restrict from, global ITEM* items, global long* order, long kept, long n, long run) {
  const long pieces = (n + PIECE - 1) / PIECE;
  FOR_EACH_TASK(task) {
    const long line = task / pieces, begin = task % pieces * PIECE, skipped = begin % (2 * run);
    const long left = begin - skipped, right = min(left + run, n), end = min(right + run, n);
    global const ITEM* source = from + line * n;
    long i = left + max(skipped - (end - right), 0L), high = min(begin, right);
    while (i < high) {
      const long middle = (i + high) / 2;
      if (LESS(source[middle], source[right + begin - middle - 1])) i = middle + 1;
      else high = middle;
    }
    long j = right + begin - i;
    for (long k = begin; k < min(begin + PIECE, n); ++k) {
      const ITEM a = i < right ? source[i] : LAST, b = j < end ? source[j] : LAST;
      const bool from_left = LESS(a, b);
      PUT(line, k, from_left ? a : b);
      i += from_left;
      j += !from_left;
    }
  }
})";

/// Whether an item needs two words.
inline bool is_wide(const SortJob& job) { return job.key_bits > 32 || job.n > UINT32_MAX; }

/// The results that one task of a CPU's merge makes.
inline constexpr int64_t piece = 4096;

/// What a GPU's work-group holds in local memory.
struct Tile {
  int group, items;  // of a work-item

  int64_t size() const { return int64_t{group} * items; }
};

inline Tile tile_for(const SortJob& job, const Target& target) {
  const int items = job.n <= 3 ? 3 : job.n <= 9 || is_wide(job) ? 9 : 17;
  const int64_t fitting = (target.local_bytes - 256) / (items * item_bytes(job));
  return {team_size(lesser(power_below(fitting), 256), target), items};
}

inline Size first_run(const SortJob& job, const Target& target) {
  if (target.gpu) return tile_for(job, target).size();
  const Size runs = job.n < 65536 ? Size(1) : ceil_div(target.compute_units, job.outer * job.inner);
  return ceil_div(job.n, runs * piece) * piece;
}

/// `kept` is 0 in all launches but that which writes the order.
inline void define_put(RoutineSource& source) {
  source.define("PUT(line, j, item)",
                "do { if (kept == 0) items[(line) * n + (j)] = (item); \\\n"
                "    else if ((j) < kept) order[(line) * kept + (j)] = POSITION(item); } while (0)");
}

/// Batcher's odd-even merge sort of `own`.
inline std::string network(int items) {
  std::string text;
  for (int run = 1; run < items; run *= 2) {
    for (int gap = run; gap > 0; gap /= 2) {
      text += "\\\n   ";
      for (int low = gap % run; low + gap < items; ++low) {
        if ((low - gap % run) / gap % 2 == 0 && low / (2 * run) == (low + gap) / (2 * run))
          text += formatted(" ORDER({}, {})", low, low + gap);
      }
    }
  }
  return text;
}

inline void define_merge(RoutineSource& source, Tile tile) {
  source.define("ITEMS", tile.items).define_each().declare(merge_function, {"merge"});
}

inline RoutineLaunch sort_runs(const SortJob& job, Size run, RoutineArgument items, RoutineArgument spare,
                               const Target& target) {
  RoutineSource source("sort", "sorted runs of (key, position)", target);
  define_input(source, job);
  define_put(source);
  const Size lines = job.outer * job.inner, runs = lines * ceil_div(job.n, run);
  const RoutineArgument order = job.order.value_or(items),
                        kept = size_argument(job.order && run >= job.n ? job.kept : Size());
  const RoutineArgument n = size_argument(job.n), inner = size_argument(job.inner);
  const RoutineArgument parameter = size_argument(job.parameter);
  if (!target.gpu) {
    return source.launch_tasks(
        "sort_radix_" + job.name, radix_kernel,
        {job.input, items, spare, order, kept, n, inner, parameter, size_argument(run), size_argument(job.key_bits)},
        runs);
  }
  const Tile tile = tile_for(job, target);
  const Size team = ceil_div(lesser(job.n, run), tile.items);
  define_merge(source, tile);
  source.define("ORDER(i, j)", "if (LESS(own[j], own[i])) { const ITEM x = own[i]; own[i] = own[j]; own[j] = x; }");
  return source.define("NETWORK", network(tile.items))
      .launch_groups("sort_runs_" + job.name, teams_kernel,
                     {job.input, items, order, kept, size_argument(lines), n, inner, parameter,
                      size_argument(ceil_div(job.n, run)), size_argument(team)},
                     tile.group, ceil_div(runs, tile.group / team));
}

inline RoutineLaunch merge_runs(const SortJob& job, Size run, RoutineArgument from, RoutineArgument to,
                                const Target& target) {
  RoutineSource source("sort", "pairs of sorted runs, merged", target);
  define_items(source, job);
  define_put(source);
  const Size lines = job.outer * job.inner, kept = job.order && 2 * run >= job.n ? job.kept : Size();
  const std::vector arguments{
      from, to, job.order.value_or(to), size_argument(kept), size_argument(job.n), size_argument(run)};
  if (!target.gpu) {
    return source.define("PIECE", piece)
        .launch_tasks("sort_merge", merge_kernel, arguments, lines * ceil_div(job.n, piece));
  }
  const Tile tile = tile_for(job, target);
  define_merge(source, tile);
  source.define("PROBES", hardware::warp).define("PROBED(e, k)", "(low[e] + (high[e] - low[e]) * (k) / PROBES)");
  return source.launch_groups("sort_merge", tiles_kernel, arguments, tile.group, lines * ceil_div(job.n, tile.size()));
}

/// Each compute unit makes 2^18 comparisons in about the time of a tile's merges, on an H200.
inline bool is_ranked(const SortJob& job, const Target& target) {
  return target.gpu && job.n >= 128 && job.outer * job.inner * job.n <= (int64_t{target.compute_units} << 18) / job.n;
}

inline RoutineLaunch rank_items(const SortJob& job, RoutineArgument items, const Target& target) {
  const auto group = static_cast<int>(std::bit_floor(static_cast<unsigned>(std::min(target.max_group_size, 256))));
  const int own = std::min(group, hardware::warp);
  RoutineSource source("sort", "each (key, position) at its rank", target);
  define_input(source, job);
  define_put(source);
  source.define("TILE", std::min<int64_t>(target.local_bytes / 2, 16 << 10) / item_bytes(job)).define("OWN", own);
  return source.launch_groups("sort_ranks_" + job.name, rank_kernel,
                              {job.input, items, items, size_argument(job.order ? job.kept : Size()),
                               size_argument(job.n), size_argument(job.inner), size_argument(job.parameter)},
                              group, job.outer * job.inner * ceil_div(job.n, own));
}

}  // namespace merge_sort

KILN_INLINE void define_items(RoutineSource& source, const SortJob& job) {
  const bool wide = merge_sort::is_wide(job);
  source.define("ITEM", wide ? "ulong2" : "ulong").define("LAST", "(ITEM)(ULONG_MAX)");
  source.define("KEY(item)", wide ? "(item).x" : "((item) >> 32)");
  source.define("POSITION(item)", wide ? "(long)(item).y" : "(long)(uint)(item)");
  source.define("LESS(a, b)", wide ? "((a).x < (b).x || ((a).x == (b).x && (a).y < (b).y))" : "((a) < (b))");
}

KILN_INLINE void define_input(RoutineSource& source, const SortJob& job) {
  const bool of_items = job.key.empty();
  define_items(source, job);
  source.define("INPUT", of_items ? "ITEM" : row_of(job.dtype).stored);
  source.define("KEY_OF(x)", of_items ? "KEY(x)" : job.key);
  source.define("POSITION_OF(x, j)", of_items ? "POSITION(x)" : "(j)");
  source.define("MAKE_ITEM(key, j)",
                merge_sort::is_wide(job) ? "(ulong2)((ulong)(key), (ulong)(j))" : "((ulong)(key) << 32 | (j))");
}

KILN_INLINE int64_t item_bytes(const SortJob& job) { return merge_sort::is_wide(job) ? 16 : 8; }

KILN_INLINE RoutineArgument add_sort(RoutinePlan& plan, const SortJob& job, const Target& target) {
  using namespace merge_sort;
  const Size lines = job.outer * job.inner, bytes = lines * job.n * item_bytes(job);
  const auto last_items = [&] { return job.items ? *job.items : add_scratch(plan, bytes); };
  if (is_ranked(job, target)) {
    const RoutineArgument items = job.order ? *job.order : last_items();
    plan.launches.push_back(rank_items(job, items, target));
    return items;
  }
  Size run = first_run(job, target);
  const bool on_chip = target.gpu && run >= job.n;
  RoutineArgument items = on_chip && job.order ? *job.order : last_items();
  RoutineArgument spare = on_chip ? items : add_scratch(plan, bytes);
  for (Size merged = run; merged < job.n; merged *= 2) std::swap(items, spare);  // as each merge will
  plan.launches.push_back(sort_runs(job, run, items, spare, target));
  for (; run < job.n; run *= 2) {
    plan.launches.push_back(merge_runs(job, run, items, spare, target));
    std::swap(items, spare);
  }
  return items;
}

}  // namespace kiln::detail
