#pragma once

#include <algorithm>
#include <bit>
#include <numeric>

#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "cpu_map.hpp"
#include "loop_phase.hpp"
#include "map_kernel.hpp"
#include "product_ends.hpp"
#include "reduction_kernel.hpp"
#include "scope.hpp"

namespace kiln::detail {

namespace phases {

inline void write_shared_map(Writer& out, const Schedule& schedule, const Section& phase, int64_t& busy) {
  const int64_t size = phase.space.elements() / schedule.rows, team = schedule.team, taken = busy % team;
  const std::string first = taken == 0 ? "me" : formatted("(me + {}) % {}", team - taken, team);
  busy += ceil_div(size, hardware::warp) * hardware::warp;
  if (size <= team) {
    out.open("");
    out.write("const int i = {};", first);
  } else {
    if (size <= 4 * team) out.write("#pragma unroll");
    out.open("for (int turn = 0; turn < {}; ++turn)", ceil_div(size, team));
    out.write("const int i = {} + turn * {};", first, team);
  }
  if (size % team != 0) out.open("if (i < {})", size);
  Scope(out, phase, {{{"row", schedule.rows}, {"i", size}}}).store_all();
  if (size % team != 0) out.close();
  out.close();
}

inline void write_own_map(Writer& out, const Schedule& schedule, const Section& phase) {
  const int64_t size = phase.space.elements() / schedule.rows, columns = line_length(phase, size);
  const int width = out.target.gpu || columns < 8 ? 1 : out.target.vector_bytes / 4;
  Lanes lanes{{{"row", schedule.rows}, {"line", size / columns}, {"i", columns}}, width};
  // A GPU keeps an array in registers only if every index is a constant.
  if (out.target.gpu) out.write("#pragma unroll");
  out.open("for (int line = 0; line < {}; ++line)", size / columns);
  if (width > 1 && write_in_stretches(out, phase, lanes)) return out.close();
  if (out.target.gpu) out.write("#pragma unroll");
  out.open("for (int i = 0; i < {}; i += {})", columns, width);
  if (columns % width != 0) lanes.room = out.position("room", formatted("{} - i", columns));
  Scope(out, phase, lanes).store_all();
  out.close();
  out.close();
}

inline void write_reductions(Writer& out, const Schedule& schedule, const Section& phase) {
  const int64_t lines = phase.space.outer / schedule.rows;
  RowSite site{{{"row", schedule.rows}, {"line", lines}}, {}};
  ReductionShape shape;
  if (out.target.gpu) {
    shape.team = static_cast<int>(
        std::gcd(std::bit_ceil(static_cast<uint64_t>(phase.space.length)), static_cast<uint64_t>(schedule.team)));
    shape.teams = schedule.team / shape.team;
    keep_row(shape, phase, schedule.team > 1 ? 12 : 64);
  } else {
    shape = reduction_shape(out.graph, phase, out.target);
  }
  if (out.target.gpu && schedule.team == 1) out.write("#pragma unroll");
  out.open("for (int turn = 0; turn < {}; ++turn)", ceil_div(lines, shape.teams));
  if (schedule.team > 1) {
    out.write("const int member = me % {0}, task = turn * {1} + me / {0};", shape.team, shape.teams);
    site.member = "member";
    if (lines % shape.teams != 0) site.real = formatted("task < {}", lines);
  }
  out.write("const int line = {};", schedule.team > 1 ? formatted("min(task, {})", lines - 1) : "turn");
  write_row(out, phase, shape, site);
  out.close();
}

}  // namespace phases

KILN_INLINE void write_phase(Writer& out, const Schedule& schedule, const Section& phase, int64_t& busy) {
  if (phase.hero >= 0) return multiply_held(out, held_product(out, schedule, phase), out.target);
  if (phase.space.length > 1) return phases::write_reductions(out, schedule, phase);
  if (schedule.team > 1) return phases::write_shared_map(out, schedule, phase, busy);
  phases::write_own_map(out, schedule, phase);
}

}  // namespace kiln::detail
