// How a work-group gathers the updates for a place in local memory, by integer atomics, whose order is immaterial.
//
// A place's *cell* has a top, which atomics raise, or a fixed-point sum, or both. For an extreme the top is the value,
// for an assignment the position, and for a sum of floats the greatest exponent.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "../base/format.hpp"
#include "fixed_point.hpp"
#include "scatter_job.hpp"

namespace kiln::detail::scattering {

// A Tally is what a cell holds, and all zeros before any update.
inline constexpr std::string_view of_tops = R"(
typedef uint Tally;
void raise_top(local uint* cell, uint top) { if (top > *(volatile local uint*)cell) atomic_max(cell, top); }
Tally tally_in(local const uint* cell) { return *cell; }
Tally merged(Tally a, Tally b) { return max(a, b); }
bool is_touched(Tally t) { return t != 0; })";

inline constexpr std::string_view of_integer_sums = R"(
typedef ulong Tally;
Tally tally_in(local const uint* cell) { return upsample(NARROW ? 0 : cell[1], cell[0]); }
Tally merged(Tally a, Tally b) { return a + b; }
bool is_touched(Tally t) { return t != 0; })";

// A cell's first number has the top in its upper half, and in its lower half the top for which the sum is written.
inline constexpr std::string_view of_float_sums = R"(
typedef struct { Sum sum; uint top; } Tally;

void raise_top(local uint* cell, uint top) {
  const uint held = *(volatile local uint*)cell;
  if (top > held >> 16) atomic_max(cell, top << 16 | (held & 0xffff));
}

Tally tally_in(local const uint* cell) {
  Tally t;
  t.top = cell[0] >> 16;
  EACH(w, WORDS) t.sum.word[w] = upsample(cell[2 * w + 2], cell[2 * w + 1]);
  return t;
}

long halved(long x, uint times) { return times == 0 ? x : ((x >> min(times - 1, 63U)) + 1) >> 1; }

// The same sum under a top that is higher `by` so much.
Sum lowered(Sum sum, uint by) {
  sum.word[0] = halved(sum.word[0], by);
#if WORDS == 2
  const long high = sum.word[1];
  sum.word[0] += by > WIDTH ? halved(high, by - WIDTH) : (high & ((1L << by) - 1)) << (WIDTH - by);
  sum.word[1] = by > WIDTH ? 0 : high >> by;
#endif
  return sum;
}

void follow_top(local uint* cell) {
  const Tally t = tally_in(cell);
  const uint by = t.top - (cell[0] & 0xffff);
  if (by == 0) return;
  const Sum sum = lowered(t.sum, by);
  cell[0] += by;
  EACH(w, WORDS) vstore2((uint2)((uint)sum.word[w], (uint)(sum.word[w] >> 32)), w, cell + 1);
}

Tally merged(Tally a, Tally b) {
  const uint top = max(a.top, b.top);
  Sum sum = lowered(a.sum, top - a.top);
  bool full = false;
  EACH(w, WORDS) {
    sum.word[w] += lowered(b.sum, top - b.top).word[w];
    full |= abs((long)sum.word[w]) >> 61 != 0 && top != NOT_FINITE;
  }
  return (Tally){lowered(sum, full), top + full};
}

bool is_touched(Tally t) { return t.top != 0; })";

inline constexpr std::string_view add_function = R"(
void add_to(local uint* cell, Sum sum) {
  if (NARROW) atomic_add(cell, (uint)sum.word[0]);
  else EACH(w, WORDS) ADD_HALVES(cell + TOPS + 2 * w, sum.word[w]);
})";

// The place's updates start at `column`. An element that has none keeps its bits.
inline constexpr std::string_view apply_function = R"(
ELEMENT applied(ELEMENT held, Tally t, UPDATES, long column, long inner) {
  if (!is_touched(t)) return held;
#if FOLDS
  const VALUE old = HELD_LOAD(&held, 0), value = APPLIED;
  HELD_STORE(&held, 0, value);
  return held;
#else
  return UPDATES_AT(column + (t - 1) * inner);
#endif
})";

/// A word of a sum has so many bits, and room for the carries of a part.
inline constexpr int64_t word_bits = 43, longest_part = 1 << 18;

inline int words_of(const Job& job) { return job.mode.op != Op::add ? 0 : job.dtype == f64 ? 2 : 1; }
inline bool has_tops(const Job& job) { return job.mode.op != Op::add || is_float(job.dtype); }

/// Whether cells can do the job.
inline bool has_cells(const Job& job) {
  return job.mode.op == Op::add || !job.folds() || (job.mode.op != Op::multiply && size_of(job.dtype) <= 4);
}

/// Integers that wrap in 32 bits need only the lower half of a word.
inline bool is_narrow_sum(const Job& job) { return !has_tops(job) && size_of(job.dtype) <= 4; }

/// The 32-bit numbers of a cell, and how many of those a work-group has.
inline int64_t cell_size(const Job& job) { return is_narrow_sum(job) ? 1 : int{has_tops(job)} + 2 * words_of(job); }
inline int64_t local_numbers(const Target& target) {
  return (std::min<int64_t>(target.local_bytes, 48 << 10) - 256) / 4;
}

inline int64_t tally_bytes(const Job& job) { return 8 * words_of(job) + 8; }

/// The order of extremes as that of unsigned numbers, with NaN last.
inline void define_extremes(RoutineSource& source, const Job& job) {
  const bool least = job.mode.op == Op::minimum;
  std::string top, value;
  if (is_float(job.dtype)) {
    top = formatted("(isnan(x) ? ~0U : {}(as_uint(x) ^ (signbit(x) ? ~0U : 1U << 31)))", least ? "~" : "");
    value = formatted("as_float({0}t ^ ({0}t >> 31 ? 1U << 31 : ~0U))", least ? "~" : "");
  } else {
    const uint32_t flipped = (is_signed_integer(job.dtype) ? 1U << 31 : 0) ^ (least ? ~0U : 0);
    top = formatted("((uint)(x) ^ {:#x}U)", flipped);
    value = formatted("(VALUE)(t ^ {:#x}U)", flipped);
  }
  source.define("TOP_OF(x, j)", top).define("APPLIED", formatted("combine(old, {})", value));
}

inline RoutineSource cells_source(const Job& job, const Target& target) {
  RoutineSource source = job.source(target);
  source.define("TOPS", has_tops(job)).define("NARROW", is_narrow_sum(job));
  std::string_view tally = of_tops;
  if (job.mode.op == Op::add) {
    const bool floats = is_float(job.dtype);
    fixed_point::declare_in(source.define("WIDTH", word_bits), job.dtype, words_of(job));
    source.define("TOP_OF(x, j)", "(is_idle(x) ? 0 : top_for(x))");
    source.define("APPLIED", floats ? "plus(old, t.sum, t.top, WIDTH)" : "old + (VALUE)t");
    tally = floats ? of_float_sums : of_integer_sums;
  } else if (job.folds()) {
    define_extremes(source.define("WORDS", 0), job);
  } else {
    source.define("WORDS", 0).define("TOP_OF(x, j)", "((j) + 1)");
  }
  if (job.mode.op == Op::add) source.declare(add_function, {"add_to"});
  source.declare(tally, {"Tally", "raise_top", "tally_in", "halved", "lowered", "follow_top", "merged", "is_touched"});
  return source.declare(apply_function, {"applied"});
}

}  // namespace kiln::detail::scattering
