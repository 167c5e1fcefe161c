// How the methods that fold in registers move a task's columns, which share their indices.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "../base/format.hpp"
#include "../base/source_text.hpp"
#include "scatter_job.hpp"

namespace kiln::detail::scattering {

// The COLUMNS are neighbours if they are PACKED, and else `lanes` apart. Where rows are short they lie in so many
// LAYERS along the outer axis, and `outer` counts blocks of those.
inline constexpr std::string_view pack_functions = R"(
typedef struct { COUNT place, update, place_step, update_step, inner; uint last; } Columns;
typedef union { ELEMENT of[COLUMNS]; PACK whole; } Pack;
typedef struct __attribute__((aligned(COLUMNS > 1 ? 16 : 4))) { Total of[COLUMNS]; } Row;

Columns columns_of(COUNT outer, COUNT lane, COUNT outers, COUNT n, COUNT m, COUNT inner) {
  const COUNT layer = outer * LAYERS, column = PACKED ? lane * COLUMNS : lane;
  const COUNT last = LAYERS > 1 ? outers - 1 - layer : (inner - 1 - lane) / LANES;
  const Columns own = {layer * n * inner + column, layer * m * inner + column, LAYERS > 1 ? n * inner : LANES,
                       LAYERS > 1 ? m * inner : LANES, inner, min(last, (COUNT)COLUMNS)};
  return own;
}

Pack loaded(Columns own, global const ELEMENT* base, COUNT row) {
  const COUNT first = own.place + row * own.inner;
  Pack pack;
  if (PACKED) pack.whole = *(global const PACK*)(base + first);
  else EACH(c, COLUMNS) pack.of[c] = base[first + min((uint)c, own.last) * own.place_step];
  return pack;
}

Pack updates_at(UPDATES, Columns own, COUNT row) {
  const COUNT first = own.update + row * own.inner;
  Pack pack;
#if PACKED
  pack.whole = PACK_AT(first);
#else
  EACH(c, COLUMNS) pack.of[c] = UPDATES_AT(first + min((uint)c, own.last) * own.update_step);
#endif
  return pack;
}

void store(Columns own, global ELEMENT* result, COUNT row, Pack pack) {
  const COUNT first = own.place + row * own.inner;
  if (PACKED) *(global PACK*)(result + first) = pack.whole;
  else EACH(c, COLUMNS) if (c <= own.last) result[first + c * own.place_step] = pack.of[c];
}

Row of_nothing(void) {
  Row row;
  EACH(c, COLUMNS) row.of[c] = total_of(IDENTITY);
  return row;
}

Row joined(Row a, Row b) {
  EACH(c, COLUMNS) a.of[c] = combine(a.of[c], b.of[c]);
  return a;
}

Row of_pack(Pack pack) {
  Row row;
  EACH(c, COLUMNS) row.of[c] = total_of(HELD_LOAD(pack.of, c));
  return row;
}

Pack folded_into(Pack pack, Row row) {
  row = joined(of_pack(pack), row);
  EACH(c, COLUMNS) HELD_STORE(pack.of, c, value_of(row.of[c]));
  return pack;
})";

/// A job's columns, as [blocks, lanes] packs.
struct Packing {
  int columns;
  bool packed, layered;
  Size blocks, lanes;

  /// How many updates are read at once.
  int width() const { return packed ? columns : 1; }
};

/// On a GPU, a vector's worth.
inline Packing packing_of(const Job& job, const Target& target) {
  const int most = std::min(16 / size_of(job.dtype), 8);
  if (target.gpu && job.index_inner == 1 && job.inner >= 4 * most) {
    const int columns = most == 8 && job.inner % most == 4 ? 4 : most;
    return {columns, job.inner % columns == 0, false, job.outer, ceil_div(job.inner, columns)};
  }
  if (target.gpu && job.indices() == job.m && job.outer >= 64)
    return {8, false, true, ceil_div(job.outer, 8), job.inner};
  return {1, true, false, job.outer, job.inner};
}

inline RoutineSource packs_source(const Job& job, const Target& target) {
  const Packing p = packing_of(job, target);
  const std::string pack =
      p.width() == 1 ? std::string(row_of(job.dtype).stored) : vector_of("uint", p.columns * size_of(job.dtype) / 4);
  const Feed& feed = job.update_feed;
  RoutineSource source = job.source(target);
  source.define("COUNT", greater(job.places(), job.updates()) <= INT32_MAX ? "uint" : "ulong");
  source.define("COLUMNS", p.columns).define("LAYERS", p.layered ? p.columns : 1);
  source.define("LANES", p.layered ? "(COUNT)inner" : "(((COUNT)inner + COLUMNS - 1) / COLUMNS)");
  source.define("PACKED", p.packed).define("PACK", pack);
  source.define("PACK_AT(i)", feed.function.empty() ? "*(global const PACK*)(updates + (i))"
                                                    : formatted("as_{}({}(i, PASS_UPDATES))", pack, feed.function));
  return source.declare(pack_functions, {"Columns", "Pack", "Row", "columns_of", "loaded", "updates_at", "store",
                                         "of_nothing", "joined", "of_pack", "folded_into"});
}

}  // namespace kiln::detail::scattering
