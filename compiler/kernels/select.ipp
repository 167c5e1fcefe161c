// A work-group finds the first k of its part of a line by their digits. It counts the items by their leading byte, then
// those that tie with the k-th by their next, until the candidates fit into a little more room than k. The parts' rooms
// make a shorter line, and the last room is sorted:
//
//   line     | 5 2 7 1 8 3 | 6 4 9 0 8 7 |    k = 2, in rooms of 3
//   rooms    | 2 1 3 | 4 0 . |                in any order, and padded with items that sort last
//   room     | 1 0 . |
#pragma once

#include <algorithm>
#include <bit>

#include "../base/hardware.hpp"
#include "select.hpp"

namespace kiln::detail {
namespace selecting {

// An item's digits are those of its key and then of its position, so ties end too. A lone work-item keeps the line's
// order, on which a CPU's sort relies.
inline constexpr std::string_view select_kernel = R"((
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
        NEXT(counts[(of_key ? key : position) >> within & 255]);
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
      rooms[NEXT(filled)] = MAKE_ITEM(key, position);
    })
  barrier(CLK_LOCAL_MEM_FENCE);
  for (long j = filled + me; j < room; j += GROUP) rooms[j] = (ITEM)(ULONG_MAX);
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

/// A line is sorted as it is, unless it has so many elements and fills so many rooms. Estimates.
inline constexpr int64_t shortest_line = 256, fewest_rooms = 2;

/// A part of several has at least so many elements and fills so many rooms. Estimates.
inline constexpr int64_t shortest_part = 8192, rooms_in_a_part = 8;

inline int64_t whole_bytes_of_bits(int64_t n, int64_t /*unused*/) {
  return (71 - std::countl_zero(static_cast<uint64_t>(n))) / 8 * 8;
}

/// Adds a launch that shortens the lines of `job` to `room` for each of their parts.
inline void shorten(RoutinePlan& plan, SortJob& job, Size room, Size position_bits, const Target& target) {
  const int group = target.gpu ? std::min(target.max_group_size, job.n < 2048 ? 64 : 256) : 1;
  const int64_t busy = target.gpu ? hardware::filling(target) / 256 * 2 : target.compute_units;
  const Size most = greater(job.n / greater(rooms_in_a_part * room, shortest_part), 1);
  const Size parts = greater(lesser(greater(busy / job.outer, 1), most), ceil_div(job.n, INT32_MAX));

  RoutineSource source("sort", "the first k of each part, and a few more", target);
  define_input(source, job);
  source.define("WORD", item_bytes(job) == 8 ? "uint" : "ulong").define("LOADS", target.gpu ? 8 : 1);
  source.define("NEXT(counter)", target.gpu ? "atomic_inc(&(counter))" : "(counter)++");
  source.define("FOR_EACH_ITEM(statement)", each_item);
  const RoutineArgument rooms = add_scratch(plan, job.outer * parts * room * item_bytes(job));
  plan.launches.push_back(source.launch_groups(
      "select_" + job.name, select_kernel,
      {job.input, rooms, size_argument(job.n), size_argument(parts), size_argument(job.kept), size_argument(room),
       size_argument(job.parameter), size_argument(job.key_bits), size_argument(position_bits)},
      group, job.outer * parts));
  job.input = rooms;
  job.n = parts * room;
  job.name = "items";
  job.key.clear();
}

}  // namespace selecting

KILN_INLINE void add_selection(RoutinePlan& plan, SortJob job, const Target& target) {
  using namespace selecting;
  const Size room = power_above(job.kept + job.kept / 4 + 16), position_bits = formula_of(whole_bytes_of_bits, job.n);
  if (job.n > UINT32_MAX) job.key_bits = 64;  // the items stay as wide when the lines are shorter
  while (job.n >= shortest_line && job.n >= fewest_rooms * room && room < INT32_MAX / rooms_in_a_part)
    shorten(plan, job, room, position_bits, target);
  add_sort(plan, job, target);
}

}  // namespace kiln::detail
