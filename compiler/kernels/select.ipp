// A work-group finds the first k of its part of a line by their digits. It counts the items by their leading byte, then
// those that tie with the k-th by their next, until the candidates fit into a little more room than k. The parts' rooms
// make a shorter line, and the last room is sorted:
//
//   line     | 5 2 7 1 8 3 | 6 4 9 0 8 7 |    k = 2, in rooms of 3
//   rooms    | 2 1 3 | 4 0 . |                in any order, and padded with items that sort last
//   room     | 1 0 . |
//
// If k is small, each work-item keeps the first k of its share in registers instead, and a team merges its members'.
// A CPU's core keeps the first k of its part in a heap, which few of the later elements enter.
#pragma once

#include <algorithm>
#include <bit>

#include "../base/hardware.hpp"
#include "select.hpp"

namespace kiln::detail {
namespace selecting {

// An item's digits are those of its key and then of its position, so ties end too.
inline constexpr std::string_view digits_kernel = R"((
    global const INPUT* restrict input, global ITEM* restrict rooms, long n, long parts, long k, long room,
    long parameter, long key_bits, long position_bits) {
  local uint counts[256], sixteens[16], filled;
  const int me = get_local_id(0);
  const long part = get_group_id(0) % parts, begin = part * n / parts;
  const uint count = (part + 1) * n / parts - begin;
  input += get_group_id(0) / parts * n + begin;
  rooms += get_group_id(0) * room;

  // The digits of the k-th item that are known, and how many items come before all with those, and have them.
  WORD key_digits = 0, key_mask = 0, position_digits = 0, position_mask = 0;
  uint before = 0, tied = count;
  for (int shift = key_bits + position_bits - 8; shift >= 0 && before + tied > room; shift -= 8) {
    const bool of_key = shift >= position_bits;
    const int within = of_key ? shift - position_bits : shift;
    for (int digit = me; digit < 256; digit += GROUP) counts[digit] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_EACH_ITEM(
      if ((key & key_mask) == key_digits && (position & position_mask) == position_digits) {
        atomic_inc(counts + ((of_key ? key : position) >> within & 255));
      })
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int s = me; s < 16; s += GROUP) {
      uint sum = 0;
      for (int i = 0; i < 16; ++i) sum += counts[16 * s + (s + i) % 16];
      sixteens[s] = sum;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    int digit = 0;
    for (; digit < 240 && before + sixteens[digit / 16] < k; digit += 16) before += sixteens[digit / 16];
    for (; digit < 255 && before + counts[digit] < k; ++digit) before += counts[digit];
    tied = counts[digit];
    key_digits |= (WORD)(of_key ? digit : 0) << within;
    key_mask |= (WORD)(of_key ? 255 : 0) << within;
    position_digits |= (WORD)(of_key ? 0 : digit) << within;
    position_mask |= (WORD)(of_key ? 0 : 255) << within;
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  if (me == 0) filled = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  FOR_EACH_ITEM(
    if ((key & key_mask) <= key_digits && position != (WORD)ULONG_MAX &&
        ((key & key_mask) < key_digits || (position & position_mask) <= position_digits)) {
      rooms[atomic_inc(&filled)] = MAKE_ITEM(key, position);
    })
  barrier(CLK_LOCAL_MEM_FENCE);
  for (long j = filled + me; j < room; j += GROUP) rooms[j] = LAST;
})";

// The loads of a turn are under way together.
inline constexpr std::string_view each_item = R"(\
  for (uint first = me; first < count; first += LOADS * GROUP) { \
    INPUT held[LOADS]; \
    _Pragma("unroll") for (int i = 0; i < LOADS; ++i) held[i] = input[min(first + i * GROUP, count - 1)]; \
    _Pragma("unroll") for (int i = 0; i < LOADS; ++i) { \
      const WORD key = KEY_OF(held[i]), position = POSITION_OF(held[i], begin + first + i * GROUP); \
      if (first + i * GROUP < count) { statement } \
    } \
  })";

// Neighbouring work-items take neighbouring lines if those lie `across` memory, and else share a line. The parts' first
// items go to `rooms`, [outer, parts * K, inner], or their positions if there is one part.
inline constexpr std::string_view registers_kernel = R"((
    global const INPUT* restrict input, global ITEM* rooms, long slots, long n, long inner,
    long parts, long length, long parameter, long team_size, long across) {
  local ITEM pooled[K * GROUP / 2 + 1];
  const int me = get_local_id(0), team = team_size, teams = GROUP / team;
  const int lane = across ? me / teams : me % team, number = across ? me % teams : me / team;
  const long slot = (long)get_group_id(0) * teams + number, column = slot % inner, room = slot / inner;
  const long begin = room % parts * length, step = team * inner;
  const uint count = slot < slots ? min(length, n - begin) : 0;
  input += (room / parts * n + begin + lane) * inner + column;

  ITEM own[K];
  EACH(k, K) own[k] = LAST;
  for (uint j = lane; j < count; j += LOADS * team, input += LOADS * step) {
    INPUT held[LOADS];
    EACH(i, LOADS) if (j + i * team < count) held[i] = input[i * step];
    EACH(i, LOADS) {
      if (j + i * team < count) insert(own, MAKE_ITEM(KEY_OF(held[i]), POSITION_OF(held[i], begin + j + i * team)));
    }
  }
  for (int half_team = team / 2; half_team > 0; half_team /= 2) {
    local ITEM* passed = pooled + (lane & (half_team - 1)) * teams + number;
    if (lane / half_team == 1) EACH(k, K) passed[k * GROUP / 2] = own[k];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < (lane < half_team ? K : 0); ++k) insert(own, passed[k * GROUP / 2]);
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (lane == 0 && slot < slots) EACH(k, K) {
    if (parts > 1) rooms[(room * K + k) * inner + column] = own[k];
    else ((global long*)rooms)[(room * K + k) * inner + column] = POSITION(own[k]);
  }
})";

inline constexpr std::string_view insert_function = R"(
void insert(ITEM* sorted, ITEM item) {
  if (!LESS(item, sorted[K - 1])) return;
  EACH(k, K) {
    const ITEM old = sorted[k];
    const bool before = LESS(item, old);
    sorted[k] = before ? item : old;
    item = before ? old : item;
  }
})";

// Its root is the item that sorts last.
inline constexpr std::string_view heap_function = R"(
void sink(global ITEM* heap, long count, long at, ITEM item) {
  for (long child; (child = 2 * at + 1) < count; at = child) {
    child += child + 1 < count && LESS(heap[child], heap[child + 1]);
    if (!LESS(item, heap[child])) break;
    heap[at] = heap[child];
  }
  heap[at] = item;
})";

// The heap starts from the part's end, or every element of a rising part would enter it. It ends sorted, since a CPU's
// sort takes equal keys to be in the order of their positions.
inline constexpr std::string_view heap_kernel = R"((
    global const INPUT* restrict input, global ITEM* restrict rooms, long n, long parts, long k, long parameter) {
  FOR_EACH_TASK(task) {
    const long begin = task % parts * n / parts, end = (task % parts + 1) * n / parts - k;
    global const INPUT* line = input + task / parts * n;
    global ITEM* heap = rooms + task * k;
    for (long j = k - 1; j >= 0; --j) sink(heap, k, j, ITEM_AT(end + j));
    for (long first = begin; first < end; first += BLOCK) {
      ITEM block[BLOCK];
      const int count = min(end - first, (long)BLOCK);
      int entering = 0;
      for (int i = 0; i < count; ++i) {
        block[i] = ITEM_AT(first + i);
        entering += LESS(block[i], heap[0]);
      }
      for (int i = 0; i < count && entering > 0; ++i) {
        if (LESS(block[i], heap[0])) sink(heap, k, 0, block[i]);
      }
    }
    for (long j = k - 1; j > 0; --j) {
      const ITEM last = heap[0];
      sink(heap, j, 0, heap[j]);
      heap[j] = last;
    }
  }
})";

/// How lines are cut up. Estimates.
struct Cutting {
  int64_t shortest_line, rooms_in_a_line;  // or else it is sorted as it is
  int64_t shortest_part, rooms_in_a_part;  // if there are several
  int64_t parts_a_unit;
};
inline constexpr Cutting gpu_cutting{256, 2, 4096, 8, 16}, cpu_cutting{64, 32, 65536, 256, 1};

/// A CPU sorts keys of one or two bytes in fewer passes.
inline constexpr Cutting short_key_cutting{64, 128, 65536, 512, 1};

/// Each pass of its radix sort has 256 counts to clear and add up, which is most of the time of a short line.
inline constexpr Cutting short_line_cutting{16, 4, 65536, 256, 1};
inline constexpr int64_t short_line = 512;

/// A work-group counts in 32 bits.
inline constexpr int64_t longest_part = INT32_MAX;

inline int64_t whole_bytes_of_bits(int64_t n, int64_t /*unused*/) {
  return (71 - std::countl_zero(static_cast<uint64_t>(n))) / 8 * 8;
}

inline RoutineSource source_for(const SortJob& job, const Target& target) {
  RoutineSource source("sort", "the first items of each part of a line", target);
  define_input(source, job);
  return source;
}

inline RoutineLaunch by_digits(const SortJob& job, RoutineArgument rooms, Size parts, Size room, Size position_bits,
                               const Target& target) {
  const bool few_and_long = job.n / parts >= 65536 && job.outer * parts <= target.compute_units;
  const int group = few_and_long ? 1024 : job.n < 2048 ? 64 : 256;
  return source_for(job, target)
      .define("WORD", item_bytes(job) == 8 ? "uint" : "ulong")
      .define("LOADS", 8)
      .define("FOR_EACH_ITEM(statement)", each_item)
      .launch_groups(
          "select_digits_" + job.name, digits_kernel,
          {job.input, rooms, size_argument(job.n), size_argument(parts), size_argument(job.kept), size_argument(room),
           size_argument(job.parameter), size_argument(job.key_bits), size_argument(position_bits)},
          std::min(target.max_group_size, group), job.outer * parts);
}

inline RoutineLaunch by_heaps(const SortJob& job, RoutineArgument rooms, Size parts, const Target& target) {
  return source_for(job, target)
      .define("BLOCK", 64)
      .define("ITEM_AT(j)", "MAKE_ITEM(KEY_OF(line[j]), POSITION_OF(line[j], j))")
      .declare(heap_function, {"sink"})
      .launch_tasks("select_heap_" + job.name, heap_kernel,
                    {job.input, rooms, size_argument(job.n), size_argument(parts), size_argument(job.kept),
                     size_argument(job.parameter)},
                    job.outer * parts);
}

/// What is left to do once the first items of each part are in `rooms`.
inline void go_on_with(SortJob& job, RoutineArgument rooms, Size n) {
  job.input = rooms;
  job.n = n;
  job.name = "items";
  job.key.clear();
}

inline void add_by_registers(RoutinePlan& plan, SortJob job, const Target& target) {
  const int group = team_size(128, target), loads = 8;
  const Size lines = job.outer * job.inner, wanted = hardware::filling(target) / lines;
  const bool across = job.inner >= loads;
  for (bool first = true;; first = false) {
    // A team reads whole sectors, and is larger only to fill the device, since its merges cost more than its loads.
    const Size team = power_below(
        lesser(greater(wanted, across ? 1 : loads), lesser(job.n / (2 * loads), across ? group / loads : group)));
    const Size most = first && job.n > 16 * loads * team ? job.n / (4 * loads * team) : Size(1);
    const Size length = ceil_div(job.n, greater(lesser(wanted / team, most), ceil_div(job.n, longest_part)));
    const Size parts = ceil_div(job.n, length), slots = lines * parts;
    const RoutineArgument rooms = parts > 1 ? add_scratch(plan, slots * job.kept * item_bytes(job)) : *job.order;
    RoutineSource source = source_for(job, target);
    source.define("K", job.kept).define("LOADS", loads).define_each().declare(insert_function, {"insert"});
    plan.launches.push_back(source.launch_groups(
        "select_registers_" + job.name, registers_kernel,
        with_sizes({job.input, rooms}, {slots, job.n, job.inner, parts, length, job.parameter, team, across ? 1 : 0}),
        group, ceil_div(slots, group / team)));
    if (parts == 1) return;
    go_on_with(job, rooms, parts * job.kept);
  }
}

}  // namespace selecting

KILN_INLINE void add_selection(RoutinePlan& plan, SortJob job, const Target& target) {
  using namespace selecting;
  const Cutting cutting = target.gpu            ? gpu_cutting
                          : job.n <= short_line ? short_line_cutting
                          : job.key_bits <= 16  ? short_key_cutting
                                                : cpu_cutting;
  const Size room = target.gpu ? power_above(job.kept + job.kept / 4 + 16) : job.kept;
  const Size position_bits = formula_of(whole_bytes_of_bits, job.n);
  const Size filling = greater(cutting.parts_a_unit * target.compute_units / job.outer, 1);
  const Size shortest_part = greater(cutting.rooms_in_a_part * room, cutting.shortest_part);
  if (job.n > UINT32_MAX) job.key_bits = 64;  // the items stay as wide when the lines are shorter
  if (job.inner > 1 || (target.gpu && job.kept <= few_selected)) return add_by_registers(plan, job, target);
  while (job.n >= greater(cutting.rooms_in_a_line * room, cutting.shortest_line) && room < longest_part / 4) {
    const Size parts = greater(lesser(filling, job.n / shortest_part), ceil_div(job.n, longest_part));
    const RoutineArgument rooms = add_scratch(plan, job.outer * parts * room * item_bytes(job));
    plan.launches.push_back(target.gpu ? by_digits(job, rooms, parts, room, position_bits, target)
                                       : by_heaps(job, rooms, parts, target));
    go_on_with(job, rooms, parts * room);
  }
  add_sort(plan, job, target);
}

}  // namespace kiln::detail
