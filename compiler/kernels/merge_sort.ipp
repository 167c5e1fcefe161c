// A first launch sorts runs of each line, and each further one merges pairs of runs:
//
//   line    | 5 2 7 1 | 8 3 6 4 | 9 0 |
//   runs    | 1 2 5 7 | 3 4 6 8 | 0 9 |    on a GPU a work-group's bitonic network, on a CPU a core's radix sort
//   merged  | 1 2 3 4   5 6 7 8 | 0 9 |    a task makes one piece, and bisects to find where that starts in each run
//
// That would leave most of a GPU idle if the items are few. It then compares each with all of its line, in one launch.
#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include "../base/hardware.hpp"
#include "merge_sort.hpp"

namespace kiln::detail {
namespace merge_sort {

// Runs are padded to a power of two with items that sort last, and several short ones share a tile.
inline constexpr std::string_view bitonic_kernel = R"((
    global const INPUT* input, global ITEM* items, global long* order, long kept, long lines, long n, long inner,
    long parameter, long log_run) {
  local ITEM tile[TILE];
  const int run = 1 << log_run;
  const long runs = (n + run - 1) >> log_run, first = (long)get_group_id(0) * TILE;
  for (int t = get_local_id(0); t < TILE; t += GROUP) {
    const long slot = (first + t) >> log_run, line = slot / runs, j = (slot % runs << log_run) + (t & (run - 1));
    ITEM item = (ITEM)(ULONG_MAX);
    if (line < lines && j < n) {
      const INPUT x = input[(line / inner * n + j) * inner + line % inner];
      item = MAKE_ITEM(KEY_OF(x), POSITION_OF(x, j));
    }
    tile[t] = item;
  }
  for (int size = 2; size <= run; size *= 2) {
    for (int gap = size / 2; gap > 0; gap /= 2) {
      barrier(CLK_LOCAL_MEM_FENCE);
      for (int pair = get_local_id(0); pair < TILE / 2; pair += GROUP) {
        const int low = 2 * pair - (pair & (gap - 1)), high = low ^ (2 * gap == size ? size - 1 : gap);
        const ITEM a = tile[low], b = tile[high];
        if (LESS(b, a)) {
          tile[low] = b;
          tile[high] = a;
        }
      }
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int t = get_local_id(0); t < TILE; t += GROUP) {
    const long slot = (first + t) >> log_run, line = slot / runs, j = (slot % runs << log_run) + (t & (run - 1));
    if (line < lines && j < n) PUT(line, j, tile[t]);
  }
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
      const ITEM a = i < right ? source[i] : (ITEM)(ULONG_MAX), b = j < end ? source[j] : (ITEM)(ULONG_MAX);
      const bool from_left = LESS(a, b);
      PUT(line, k, from_left ? a : b);
      i += from_left;
      j += !from_left;
    }
  }
})";

/// Whether an item needs two words.
inline bool is_wide(const SortJob& job) { return job.key_bits > 32 || job.n > UINT32_MAX; }

/// The results that one task of a merge makes.
inline int64_t piece(const Target& target) { return target.gpu ? 8 : 4096; }

/// The items that a work-group sorts in local memory.
inline int64_t tile(const SortJob& job, const Target& target) {
  const int64_t bytes = std::min<int64_t>(target.local_bytes / 2, 16 << 10);
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes / item_bytes(job))));
}

inline Size first_run(const SortJob& job, const Target& target) {
  if (target.gpu) return lesser(power_above(job.n), tile(job, target));
  const Size runs = job.n < 65536 ? Size(1) : ceil_div(target.compute_units, job.outer * job.inner);
  return ceil_div(job.n, runs * piece(target)) * piece(target);
}

/// `kept` is 0 in all launches but that which writes the order.
inline void define_put(RoutineSource& source) {
  source.define("PUT(line, j, item)",
                "do { if (kept == 0) items[(line) * n + (j)] = (item); \\\n"
                "    else if ((j) < kept) order[(line) * kept + (j)] = POSITION(item); } while (0)");
}

inline int64_t log_of(int64_t power, int64_t /*unused*/) { return std::countr_zero(static_cast<uint64_t>(power)); }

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
  const RoutineArgument log_run = size_argument(formula_of(log_of, run));
  return source.define("TILE", tile(job, target))
      .launch_groups("sort_bitonic_" + job.name, bitonic_kernel,
                     {job.input, items, order, kept, size_argument(lines), n, inner, parameter, log_run},
                     std::min(target.max_group_size, 512), ceil_div(runs * run, tile(job, target)));
}

/// Each compute unit makes 2^20 comparisons in about the time of a tile's network and its merges. An estimate.
inline bool is_ranked(const SortJob& job, const Target& target) {
  return target.gpu && job.n >= 128 && job.outer * job.inner * job.n <= (int64_t{target.compute_units} << 20) / job.n;
}

inline RoutineLaunch rank_items(const SortJob& job, RoutineArgument items, const Target& target) {
  const auto group = static_cast<int>(std::bit_floor(static_cast<unsigned>(std::min(target.max_group_size, 256))));
  const int own = std::min(group, hardware::warp);
  RoutineSource source("sort", "each (key, position) at its rank", target);
  define_input(source, job);
  define_put(source);
  source.define("TILE", tile(job, target)).define("OWN", own);
  return source.launch_groups("sort_ranks_" + job.name, rank_kernel,
                              {job.input, items, items, size_argument(job.order ? job.kept : Size()),
                               size_argument(job.n), size_argument(job.inner), size_argument(job.parameter)},
                              group, job.outer * job.inner * ceil_div(job.n, own));
}

}  // namespace merge_sort

KILN_INLINE void define_items(RoutineSource& source, const SortJob& job) {
  const bool wide = merge_sort::is_wide(job);
  source.define("ITEM", wide ? "ulong2" : "ulong");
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
  if (is_ranked(job, target)) {
    const RoutineArgument items = job.order ? *job.order : add_scratch(plan, bytes);
    plan.launches.push_back(rank_items(job, items, target));
    return items;
  }
  Size run = first_run(job, target);
  const bool on_chip = target.gpu && run >= job.n;
  RoutineArgument items = on_chip && job.order ? *job.order : add_scratch(plan, bytes);
  RoutineArgument spare = on_chip ? items : add_scratch(plan, bytes);
  plan.launches.push_back(sort_runs(job, run, items, spare, target));

  RoutineSource merge("sort", "pairs of sorted runs, merged", target);
  define_items(merge, job);
  define_put(merge);
  merge.define("PIECE", piece(target));
  for (; run < job.n; run *= 2) {
    const RoutineArgument kept = size_argument(job.order && 2 * run >= job.n ? job.kept : Size());
    plan.launches.push_back(
        merge.launch_tasks("sort_merge", merge_kernel,
                           {items, spare, job.order.value_or(spare), kept, size_argument(job.n), size_argument(run)},
                           lines * ceil_div(job.n, piece(target))));
    std::swap(items, spare);
  }
  return items;
}

}  // namespace kiln::detail
