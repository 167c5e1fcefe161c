// Memory moves whole sectors, so no update goes straight to its place. A bucket has the places of a few tiles, and a
// tile's cells fit in local memory.
//
//   count     how many updates each chunk of them has for each bucket
//   offsets   makes running totals of those, down the chunks
//   deal      writes the updates as records, bucket by bucket, and within one chunk by chunk
//   crowded   gathers each part of a crowded bucket in cells, and stores their tallies
//   buckets   gathers each other bucket, or merges the tallies, and writes the result
//
// Within a chunk the records come in any order. So a part has whole chunks, and finds all its tops before it adds.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "scatter_buckets.hpp"
#include "scatter_cells.hpp"

namespace kiln::detail::scattering {
namespace dealing {

inline constexpr std::string_view record_type = R"(
typedef struct __attribute__((aligned(RECORD_BYTES))) { ELEMENT value; ushort place; } Record;
typedef union { Record record; RECORD_WORDS words; } Moved;  // in one access)";

// Unless it DEALS, it counts.
inline constexpr std::string_view deal_kernel = R"((
    INDICES, UPDATES, global uint* restrict table, global const uint* restrict totals, global uint* restrict starts,
    global RECORD_WORDS* restrict records, global long* reports, long check, long count, long chunk_length,
    long buckets, long shift, long n, long m, long inner, long index_outer, long index_inner) {
  local uint next[BUCKETS];
  const uint me = get_local_id(0), begin = get_group_id(0) * chunk_length, end = min(begin + chunk_length, count);
  table += get_group_id(0) * buckets;
  for (uint b = me; b < buckets; b += GROUP) next[b] = DEALS ? totals[b] : 0;
  barrier(CLK_LOCAL_MEM_FENCE);
#if DEALS
  local uint before[GROUP];
  const uint share = ((uint)buckets + GROUP - 1) / GROUP, last = min((me + 1) * share, (uint)buckets);
  uint own = 0;
  for (uint b = me * share; b < last; ++b) own += next[b];
  uint start = own;
  for (uint step = 1; step < GROUP; step *= 2) {
    before[me] = start;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (me >= step) start += before[me - step];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (begin == 0 && me == GROUP - 1) starts[buckets] = start;
  start -= own;
  for (uint b = me * share; b < last; ++b) {
    const uint total = next[b];
    next[b] = start;
    start += total;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint b = me; b < buckets; b += GROUP) {
    if (begin == 0) starts[b] = next[b];
    next[b] += table[b];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  for (uint first = begin + me; first < end; first += RUN * GROUP) {
    INDEX index[RUN];
    ELEMENT held[RUN];
    uint line[RUN];
    EACH(i, RUN) {
      const uint at = min(first + i * GROUP, end - 1), row = inner == 1 ? at : at / (uint)inner;
      const uint column = at - row * (uint)inner, outer = count == m * inner ? 0 : row / (uint)m;
      index[i] = INDICES_AT((index_outer > 1 ? row : row - outer * (uint)m) * (uint)index_inner +
                            (index_inner > 1 ? column : 0));
      if (DEALS) held[i] = UPDATES_AT(at);
      line[i] = outer * (uint)n * (uint)inner + column;
    }
    EACH(i, RUN) {
      const bool bad = index[i] < -(INDEX)n || index[i] >= (INDEX)n;
      if (bad && !DEALS) report_index(reports, check, index[i]);
      if (bad || first + i * GROUP >= end) continue;
      const uint place = line[i] + (uint)(index[i] < 0 ? index[i] + (INDEX)n : index[i]) * (uint)inner;
      const uint slot = atomic_inc(next + (place >> shift));
      if (DEALS) records[slot] = (Moved){{held[i], place & ((1 << shift) - 1)}}.words;
    }
  }
#if !DEALS
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint b = me; b < buckets; b += GROUP) table[b] = next[b];
#endif
})";

// A work-item has a slice of the chunks, for one of its group's WIDTH buckets.
inline constexpr std::string_view offsets_kernel = R"((
    global uint* restrict table, global uint* restrict totals, long chunks, long buckets) {
  local uint sums[GROUP];
  const uint me = get_local_id(0), bucket = get_group_id(0) * WIDTH + me % WIDTH;
  const uint share = ((uint)chunks + GROUP / WIDTH - 1) / (GROUP / WIDTH), begin = me / WIDTH * share;
  const uint end = bucket < buckets ? min(begin + share, (uint)chunks) : 0;
  uint sum = 0;
#pragma unroll 8
  for (uint chunk = begin; chunk < end; ++chunk) sum += table[chunk * buckets + bucket];
  sums[me] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  sum = 0;
  for (uint other = me % WIDTH; other < me; other += WIDTH) sum += sums[other];
  for (uint first = begin; first < end; first += 8) {
    uint own[8];
    EACH(i, 8) own[i] = first + i < end ? table[(first + i) * buckets + bucket] : 0;
    EACH(i, 8) {
      if (first + i < end) table[(first + i) * buckets + bucket] = sum;
      sum += own[i];
    }
  }
  if (me >= GROUP - WIDTH && bucket < buckets) totals[bucket] = sum;
})";

inline constexpr std::string_view search_functions = R"(
// How many of `count` rising numbers, `step` apart, are at most `limit`.
uint count_up_to(global const uint* numbers, long step, uint count, uint limit) {
  uint low = 0;
  for (; count > 0; count /= 2) low += numbers[(low + (count - 1) / 2) * step] <= limit ? count - count / 2 : 0;
  return low;
}

uint boundary_below(global const uint* offsets, long step, uint count, uint limit) {
  return offsets[(count_up_to(offsets, step, count, limit) - 1) * step];
})";

// All records are cut into *stretches*. A bucket with more than one stretch's worth is crowded, and has a part for each
// that it meets. A stretch meets at most two such buckets: one from its start, and one to its end.
inline constexpr std::string_view gather_kernel = R"((
    global const ELEMENT* base, global ELEMENT* result, UPDATES, global const uint* restrict table,
    global const uint* restrict starts, global const RECORD_WORDS* restrict records, global Tally* tallies,
    long onto_zeros, long places, long chunks, long buckets, long shift, long stretch_length) {
  local uint cells[TILE * CELL];
  const uint me = get_local_id(0), tiles = (1 << shift) / TILE, stretch = stretch_length;
  const uint number = (uint)get_group_id(0) / tiles, first_place = (uint)get_group_id(0) % tiles * TILE;
  const uint cut = number / 2 * stretch;
  const uint bucket = PARTS ? count_up_to(starts, 1, buckets, cut + number % 2 * (stretch - 1)) - 1 : number;
  const uint start = starts[bucket], stop = starts[bucket + 1];
  const bool crowded = stop - start > stretch;
  uint begin = start, end = crowded ? start : stop;
#if PARTS
  const bool wanted = crowded && cut < stop && (number % 2 == 1) == (start > cut);
  if (wanted) {
    if (start < cut) begin += boundary_below(table + bucket, buckets, chunks, cut - start);
    end = cut + stretch >= stop ? stop : start + boundary_below(table + bucket, buckets, chunks, cut + stretch - start);
  } else {
    end = begin;
  }
#endif

  for (uint i = me; i < TILE * CELL; i += GROUP) cells[i] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
#if TOPS
  FOR_EACH_RECORD(raise_top(cell, TOP_OF(x, 0));)
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
#if WORDS
  Sum sum = {{0}};
  local uint* last = cells;
  FOR_EACH_RECORD(
      if (cell != last) { add_to(last, sum); sum = (Sum){{0}}; last = cell; }
      const Sum term = sum_of(x, TOPS ? *cell >> 16 : 0, WIDTH);
      EACH(w, WORDS) sum.word[w] += term.word[w];)
  add_to(last, sum);
  barrier(CLK_LOCAL_MEM_FENCE);
#endif

#if PARTS
  for (uint i = me; wanted && i < TILE; i += GROUP) tallies[get_group_id(0) * TILE + i] = tally_in(cells + i * CELL);
#else
  const uint origin = (bucket << shift) + first_place + me;
  ELEMENT held[TILE / GROUP];
  EACH(i, TILE / GROUP) held[i] = onto_zeros || origin + i * GROUP >= (uint)places ? 0 : base[origin + i * GROUP];
  EACH(i, TILE / GROUP) {
    Tally t = tally_in(cells + (me + i * GROUP) * CELL);
    for (uint k = start / stretch; crowded && k * stretch < stop; ++k)
      t = merged(t, tallies[((2L * k + (start > k * stretch)) << shift) + first_place + me + i * GROUP]);
    if (origin + i * GROUP < (uint)places) result[origin + i * GROUP] = applied(held[i], t, PASS_UPDATES, 0, 0);
  }
#endif
})";

// Of the tile, with its `cell` and its value `x`.
inline constexpr std::string_view for_each_record = R"(\
  for (uint first = begin + me; first < end; first += RUN * GROUP) { \
    Moved own[RUN]; \
    EACH(i, RUN) own[i].words = records[min(first + i * GROUP, end - 1)]; \
    EACH(i, RUN) { \
      const uint place = own[i].record.place - first_place; \
      if (first + i * GROUP >= end || place >= TILE) continue; \
      const VALUE x = HELD_LOAD(&own[i].record.value, 0); \
      local uint* cell = cells + place * CELL; \
      code \
    } \
  })";

/// The work-items of a group that deals and of one that gathers, and the longest chunk. Others were slower on an H200.
inline constexpr int dealing_items = 1024, gathering_items = 512, longest_chunk = 1 << 15;

/// The updates that a work-item loads together, and the most places of a bucket, which a record names in 16 bits.
inline constexpr int run = 4, most_span = 1 << 16;

inline int64_t floor_of(int64_t size) { return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size))); }
inline int64_t shift_for(int64_t span, int64_t /*unused*/) { return std::countr_zero(static_cast<uint64_t>(span)); }

inline int64_t tile_for(const Job& job, const Target& target) {
  return std::min<int64_t>(floor_of(local_numbers(target) / cell_size(job)), 4096);
}

inline int64_t most_buckets(const Target& target) {
  return std::min<int64_t>(floor_of(local_numbers(target) * 3 / 4), 8192);
}

}  // namespace dealing

KILN_INLINE bool suits_buckets(const Job& job, const Target& target) {
  using namespace dealing;
  // Few indices are sorted in one launch, and one that a long row shares is sorted once for it.
  return has_cells(job) && job.folds() && job.indices() > 2048 && job.updates() < 16 * job.indices() &&
         job.updates() < (1 << 30) &&
         job.places() <= lesser(greater(32 * job.updates(), 1 << 21), most_buckets(target) * most_span);
}

KILN_INLINE RoutinePlan buckets_plan(const Job& job, const Target& target) {
  using namespace dealing;
  const int64_t tile = tile_for(job, target), record_bytes = 2 * std::max(size_of(job.dtype), 2);
  const int wide = team_size(dealing_items, target),
            narrow = team_size(std::min<int64_t>(tile, gathering_items), target);
  const Size count = job.updates(), span = power_above(greater(ceil_div(job.places(), most_buckets(target)), tile));
  const Size buckets = ceil_div(job.places(), span), shift = formula_of(shift_for, span);
  const Size share = ceil_div(count, 2 * target.compute_units);
  const Size chunk = clamped(share, run * wide, longest_chunk), chunks = ceil_div(count, chunk);
  const Size stretch = clamped(share, 4 * span, longest_part), parts = 2 * ceil_div(count, stretch);

  RoutinePlan plan = job.rewriting();
  const RoutineArgument table = add_scratch(plan, chunks * buckets * 4), totals = add_scratch(plan, buckets * 4);
  const RoutineArgument starts = add_scratch(plan, (buckets + 1) * 4),
                        records = add_scratch(plan, count * record_bytes);
  const RoutineArgument tallies = add_scratch(plan, parts * span * tally_bytes(job)), updates = job.updates_argument();
  const auto with_records = [&](RoutineSource source) {
    source.define("RECORD_BYTES", record_bytes).define("RUN", run);
    source.define("RECORD_WORDS", record_bytes == 4 ? "uint" : formatted("uint{}", record_bytes / 4));
    return source.declare(record_type, {"Record", "Moved"});
  };
  const auto deal = [&](bool deals) {
    RoutineSource source = with_records(job.source(target));
    plan.launches.push_back(source.define("DEALS", deals)
                                .define("BUCKETS", most_buckets(target))
                                .launch_groups(job.name(deals ? "deal" : "count"), deal_kernel,
                                               with_sizes({job.indices_argument(), updates, table, totals, starts,
                                                           records, reports_argument, check_argument},
                                                          {count, chunk, buckets, shift, job.n, job.m, job.inner,
                                                           job.index_outer, job.index_inner}),
                                               wide, chunks));
  };
  const auto gather = [&](bool of_parts) {
    RoutineSource source = with_records(cells_source(job, target));
    source.define("PARTS", of_parts).define("TILE", tile).define("CELL", cell_size(job));
    source.define("FOR_EACH_RECORD(code)", for_each_record)
        .declare(search_functions, {"count_up_to", "boundary_below"});
    plan.launches.push_back(source.launch_groups(
        job.name(of_parts ? "crowded" : "buckets"), gather_kernel,
        with_sizes({of_parts ? tallies : job.base_argument(), of_parts ? tallies : result_argument(0), updates, table,
                    starts, records, tallies},
                   {job.onto_zeros ? 1 : 0, job.places(), chunks, buckets, shift, stretch}),
        narrow, (of_parts ? parts : buckets) * (span / tile)));
  };

  deal(false);
  const int across = std::min(wide, 16);
  plan.launches.push_back(RoutineSource("scatter", "running totals of the counts", target)
                              .define_each()
                              .define("WIDTH", across)
                              .launch_groups("scatter_offsets", offsets_kernel,
                                             with_sizes({table, totals}, {chunks, buckets}), narrow,
                                             ceil_div(buckets, across)));
  deal(true);
  gather(true);
  gather(false);
  return plan;
}

}  // namespace kiln::detail::scattering
