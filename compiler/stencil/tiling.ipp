#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "../base/convert.hpp"
#include "../base/hardware.hpp"
#include "tiling.hpp"

namespace kiln::detail {

namespace time_tiling {

using Code = Stencil::Term::Code;

inline constexpr int most_steps = 64;

// The additions of a work-item's step, which bound the time to compile it.
inline constexpr int64_t most_work = 2500;

// Estimates, made to suit the times of stencils on an H100: the cycles of a launch that follows another, of a barrier with
// the loads behind it, and the bytes that a compute unit gets from the cache in a cycle.
inline constexpr double launch_cycles = 4500, barrier_cycles = 60, cache_bytes_a_cycle = 24;

/// What a step asks for each cell.
struct Demand {
  int64_t additions = 0;
  int64_t loaded = 0, stored = 0;  // bytes, in a pass
  int64_t words = 0;               // of registers, for what is loaded
};

inline int words_of(DType dtype) { return size_of(register_dtype(dtype)) / 4; }

inline Demand demand_of(const Stencil& stencil, bool core_only) {
  const std::vector<bool> used = stencil.used(core_only);
  Demand demand;
  for (int k = 0; k < std::ssize(used); ++k) {
    const Stencil::Term& term = stencil.terms[k];
    if (!used[k]) continue;
    if (term.code == Code::apply) demand.additions += row_of(term.op).cost * words_of(term.dtype) + (size_of(term.dtype) < 4 ? 2 : 0);
    if (term.code == Code::select && !core_only) demand.additions += 2;
    if (term.code != Code::load) continue;
    demand.words += words_of(term.dtype);
    demand.loaded += size_of(term.dtype);
    if (k < stencil.carries()) demand.stored += size_of(term.dtype);
  }
  return demand;
}

/// A work-item's step.
struct Work {
  int64_t additions = 0, sent = 0, received = 0;  // words
  int rounds = 0;
  int64_t registers = 0;

  Work(const Stencil& stencil, const Demand& demand, const Point& patch, bool core_only)
      : additions(demand.additions * patch.cells()) {
    int64_t staged = 0;
    for (const Exchange& exchange : exchanges_of(stencil, patch, core_only)) {
      const int64_t words = words_of(stencil.terms[exchange.term].dtype);
      sent += words * std::ssize(exchange.sent), received += words * exchange.received;
      rounds = std::max(rounds, exchange.round + 1);
      if (exchange.round > 0) staged = std::max(staged, words);
    }
    registers = (demand.words + staged) * patch.cells() + received;
  }

  /// Of a compute unit, for a work-group.
  double cycles(int64_t items) const {
    const auto moves = static_cast<double>(sent + received);
    return static_cast<double>(items) * std::max((static_cast<double>(additions) + moves) / hardware::lanes(true), moves / hardware::local_words_a_cycle);
  }
};

class Chooser {
 public:
  Chooser(const Stencil& stencil, int steps, const Target& target)
      : stencil_(stencil), steps_(steps), target_(target), edge_(demand_of(stencil, false)), core_(demand_of(stencil, true)) {}

  std::optional<TimeTile> run() && {
    const Point& grid = stencil_.grid;
    const Work plain(stencil_, core_, {{1, 1, 1}}, true);
    const double traffic = memory_cycles(core_, 1), arithmetic = static_cast<double>(core_.additions * grid.cells()) / hardware::lanes(true) / target_.compute_units;
    least_ = steps_ * std::max(plain.rounds, 1) * std::max(launch_cycles + std::max(traffic, arithmetic) / std::max(plain.rounds, 1), static_cast<double>(hardware::launch_cost(target_).cycles));
    least_ *= 0.9;
    if (const char* forced = std::getenv("TT")) {  // TEMP
      long a[8];
      if (std::sscanf(forced, "%ld %ld %ld %ld %ld %ld %ld %ld", a, a + 1, a + 2, a + 3, a + 4, a + 5, a + 6, a + 7) < 8) return {};
      TimeTile tile{{{a[0], a[1], a[2]}}, {{a[3], a[4], a[5]}}};
      tile.steps = static_cast<int>(a[6]);
      if (!set_halo(tile)) return {};
      tile.core = a[7];
      return tile;
    }
    const int axes = grid[0] > 1 ? 3 : grid[1] > 1 ? 2 : 1;
    for (const int64_t size : {1, 2, 4, 8}) {
      const Point patch = axes == 1 ? Point{{1, 1, 4 * size}} : axes == 2 ? Point{{1, size, 4}} : Point{{size > 2 ? 2 : 1, size > 2 ? size / 2 : size, 4}};
      const Work edge(stencil_, edge_, patch, false), core(stencil_, core_, patch, true);
      if (edge.registers > hardware::sum_registers(target_) || edge.additions > most_work) break;
      for (int64_t planes = 1; planes <= (axes > 2 ? 16 : 1); planes *= 2) {
        for (int64_t rows = 1; rows <= (axes > 1 ? 32 : 1); rows *= 2) {
          for (int64_t columns = 4; columns <= (axes > 1 ? 32 : 256); columns *= 2) consider({patch, {{planes, rows, columns}}}, edge, core);
        }
      }
    }
    return best_;
  }

 private:
  /// Of a pass whose tiles have `overlap` times the grid's cells.
  double memory_cycles(const Demand& demand, double overlap) const {
    const double cells = static_cast<double>(stencil_.grid.cells()) / target_.compute_units;
    const double once = cells * static_cast<double>(demand.loaded + demand.stored);
    const double cached = (once + cells * (overlap - 1) * static_cast<double>(demand.loaded)) / cache_bytes_a_cycle;
    return once > 2 * hardware::cached_bytes(true) ? std::max(once / hardware::memory_bytes_a_cycle(true), cached) : cached;
  }

  /// Whole vectors along the last axis. Returns whether anything is left inside.
  bool set_halo(TimeTile& tile) const {
    for (int axis = 0; axis < grid_axes; ++axis) {
      const int64_t cells = tile.steps * stencil_.reach[axis] + stencil_.margin[axis];
      tile.halo[axis] = axis == grid_axes - 1 ? (cells + 3) / 4 * 4 : cells;
    }
    return std::ranges::min(tile.inside().along) > 0;
  }

  /// The share of the tiles that lie in the core.
  double core_share(const TimeTile& tile) const {
    const Point tiles = tile.tiles(stencil_.grid), inside = tile.inside();
    const Point within = Point::of([&](int axis) {
      const int64_t first = (stencil_.core.low[axis] + tile.halo[axis] + inside[axis] - 1) / inside[axis];
      return std::max<int64_t>((stencil_.core.high[axis] - tile.halo[axis]) / inside[axis] - first, 0);
    });
    return static_cast<double>(within.cells()) / static_cast<double>(tiles.cells());
  }

  void consider(TimeTile tile, const Work& edge, const Work& core) {
    const int64_t items = tile.items.cells(), registers = edge.registers + 40;
    const int64_t resident = std::min(hardware::unit_registers / (registers * items), hardware::resident_items / items);
    if (items < hardware::warp * 2 || items > std::min(target_.max_group_size, 512) || resident == 0) return;
    const int64_t slack = 2 * slack_of(stencil_, tile) * edge_.words * (edge.rounds + 1);
    if (4 * (edge.sent * items + slack) + 1024 > target_.local_bytes) return;
    for (int passes = (steps_ + most_steps - 1) / most_steps; passes <= steps_; ) {
      tile.steps = (steps_ + passes - 1) / passes;
      if (set_halo(tile)) weigh(tile, passes, resident, edge, core);
      if (tile.steps == 1) break;
      passes = (steps_ + tile.steps - 2) / (tile.steps - 1);
    }
  }

  void weigh(TimeTile tile, int passes, int64_t resident, const Work& edge, const Work& core) {
    const int64_t tiles = tile.tiles(stencil_.grid).cells(), items = tile.items.cells();
    const int64_t each = (tiles + target_.compute_units - 1) / target_.compute_units, waves = (each + resident - 1) / resident;
    const double share = each > 1 ? core_share(tile) : 0, steps = static_cast<double>(steps_) / passes;
    const double overlap = static_cast<double>(tiles * tile.shape().cells()) / static_cast<double>(stencil_.grid.cells());
    const double memory = share * memory_cycles(core_, overlap) + (1 - share) * memory_cycles(edge_, overlap);
    const double computing = static_cast<double>(each) * steps * (share * core.cycles(items) + (1 - share) * edge.cycles(items));
    const double waiting = static_cast<double>(waves) * (2 * hardware::load_cycles + steps * (edge.rounds + 1) * barrier_cycles);
    const double hidden = std::min(computing, memory) * (1 - 1 / static_cast<double>(std::min(each, resident)));
    const double cycles = passes * (launch_cycles + memory + computing + waiting - hidden);
    if (cycles >= least_) return;
    tile.core = share > 0;
    least_ = cycles, best_ = tile;
  }

  const Stencil& stencil_;
  int steps_;
  const Target& target_;
  Demand edge_, core_;
  double least_ = 0;  // cycles
  std::optional<TimeTile> best_;
};

}  // namespace time_tiling

KILN_INLINE Neighbour neighbour_at(const Point& cell, const Point& patch) {
  const Point within = Point::of([&](int axis) { return (cell[axis] % patch[axis] + patch[axis]) % patch[axis]; });
  return {Point::of([&](int axis) { return (cell[axis] - within[axis]) / patch[axis]; }), within};
}

KILN_INLINE std::vector<Exchange> exchanges_of(const Stencil& stencil, const Point& patch, bool core_only) {
  const std::vector<bool> used = stencil.used(core_only);
  std::vector<int> rounds(used.size());  // by term: those that it waits for
  std::vector<Exchange> exchanges;
  for (int k = 0; k < std::ssize(used); ++k) {
    if (!used[k]) continue;
    for (const int operand : stencil.terms[k].operands) rounds[k] = std::max(rounds[k], rounds[operand]);
    if (stencil.terms[k].code == time_tiling::Code::shift) ++rounds[k];
    Exchange exchange{k, rounds[k], {}};
    std::vector<Point> read;
    for (int user = k + 1; user < std::ssize(used); ++user) {
      const Stencil::Term& shift = stencil.terms[user];
      if (!used[user] || shift.code != time_tiling::Code::shift || shift.operands[0] != k) continue;
      for (int number = 0; number < patch.cells(); ++number) {
        const Point cell = patch.cell(number) + shift.by;
        if (Box{{}, patch}.holds(cell) || std::ranges::count(read, cell) > 0) continue;
        read.push_back(cell);
        const auto sent = static_cast<int>(patch.number_of(neighbour_at(cell, patch).cell));
        if (std::ranges::count(exchange.sent, sent) == 0) exchange.sent.push_back(sent);
      }
    }
    exchange.received = static_cast<int>(read.size());
    if (!read.empty()) exchanges.push_back(std::move(exchange));
  }
  return exchanges;
}

KILN_INLINE int64_t slack_of(const Stencil& stencil, const TimeTile& tile) {
  return tile.items.number_of(Point::of([&](int axis) {
    return (stencil.reach[axis] + stencil.margin[axis] + tile.patch[axis] - 1) / tile.patch[axis];
  }));
}

KILN_INLINE std::optional<TimeTile> time_tile(const Stencil& stencil, int steps, const Target& target) {
  return time_tiling::Chooser(stencil, steps, target).run();
}

}  // namespace kiln::detail
