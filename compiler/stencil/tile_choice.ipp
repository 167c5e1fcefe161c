#pragma once

#include <algorithm>
#include <iterator>

#include "../base/convert.hpp"
#include "../base/hardware.hpp"
#include "tile_choice.hpp"

namespace kiln::detail {

namespace time_tile_choice {

using Code = Stencil::Term::Code;

inline constexpr int most_steps = 64, most_marching_steps = 4, most_items = 512;

// The additions of a work-item's code, which bound the time to compile it.
inline constexpr int64_t most_code = 2500;

// Of a compute unit. Alone on it, a march waits for each plane, and takes half as long again on an H200.
inline constexpr int least_marches = 4;

// A tile must promise to take no more than this share of the time.
inline constexpr double worthwhile = 0.85;

inline double real(int64_t number) { return static_cast<double>(number); }
inline int64_t quotient_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t words_of(const Stencil::Term& term) { return size_of(register_dtype(term.dtype)) / 4; }

/// What a step asks for each cell.
struct Demand {
  int64_t additions = 0, shifts = 0;
  int64_t loaded = 0, stored = 0;  // bytes, once in a pass
  int64_t elements = 0;            // words, the same for all cells

  Demand(const Stencil& stencil, bool core_only) {
    const std::vector<bool> used = stencil.used(core_only);
    for (int k = 0; k < std::ssize(used); ++k) {
      const Stencil::Term& term = stencil.terms[k];
      if (!used[k]) continue;
      if (term.code == Code::apply)
        additions += row_of(term.op).cost * words_of(term) + (size_of(term.dtype) < 4 ? 2 : 0);
      if (term.code == Code::select && (!core_only || stencil.in_core(term) < 0)) additions += 2;
      if (term.code == Code::shift) shifts += words_of(term);
      if (term.code == Code::load) loaded += size_of(term.dtype);
      if (term.code == Code::element) elements += words_of(term);
      if (k < stencil.carries()) stored += size_of(term.dtype);
    }
  }
};

/// A turn of a GPU's work-item: a step, or a plane of a march.
struct Turn {
  int64_t additions;
  int64_t sent = 0, received = 0, kept = 0, posted_terms = 0;  // words
  int barriers = 1;
  int64_t alive = 0;  // words at once, if it is a step: those loaded, and those that two rounds compute and receive

  Turn(const Stencil& stencil, const Point& patch, const std::vector<KeptTerm>& terms, bool core_only)
      : additions(Demand(stencil, core_only).additions * patch.cells()) {
    std::vector<int64_t> by_round(terms.size() + 1);
    for (const KeptTerm& term : terms) {
      const int64_t words = words_of(stencil.terms[term.term]);
      (stencil.terms[term.term].code == Code::load ? alive : by_round[term.round]) += words * patch.cells();
      by_round[term.round] += words * term.received;
      sent += words * std::ssize(term.sent), received += words * term.received;
      kept += words * term.ages * patch.cells(), posted_terms += words;
      if (!term.sent.empty()) barriers = std::max(barriers, term.round + 2);
    }
    int64_t busiest = 0;
    for (size_t round = 1; round < by_round.size(); ++round)
      busiest = std::max(busiest, by_round[round - 1] + by_round[round]);
    alive += busiest;
  }

  /// Of a compute unit, for each work-item.
  double cycles() const {
    return std::max(real(additions + sent + received) / hardware::lanes(true),
                    real(sent + received) / hardware::local_words_a_cycle);
  }
};

class Chooser {
 public:
  Chooser(const Stencil& stencil, int steps, const Target& target)
      : stencil_(stencil),
        steps_(steps),
        target_(target),
        axes_(grid_axes - stencil.first_axis()),
        edge_(stencil, false),
        core_(stencil, true),
        least_(worthwhile * steps * plain_cycles()) {}

  std::optional<TimeTile> run() && {
    // Many fields may leave no room for whole vectors of each.
    const int64_t narrowest = stencil_.carries() > patch_columns ? 1 : patch_columns;
    for (int64_t columns = patch_columns; target_.gpu && columns >= narrowest && !best_; columns /= 2) {
      try_patches(columns);
      if (axes_ == 3) try_marches(columns);
    }
    if (!target_.gpu && stencil_.grid[last_axis] >= block_lanes(target_)) try_blocks();
    return best_;
  }

 private:
  double cells_a_unit() const { return real(stencil_.grid.cells()) / target_.compute_units; }

  /// Of a pass whose tiles have `overlap` times the grid's cells.
  double memory_cycles(double overlap) const {
    const double once = cells_a_unit() * real(core_.loaded + core_.stored);
    const double speed =
        target_.gpu ? hardware::stencil::cache_bytes_a_cycle : 4 * hardware::shared_cache_words_a_cycle;
    const double cached = (once + cells_a_unit() * (overlap - 1) * real(core_.loaded)) / speed;
    if (once <= 2 * hardware::cached_bytes(target_.gpu)) return cached;
    return std::max(once / hardware::memory_bytes_a_cycle(target_.gpu), cached);
  }

  /// Of a CPU, for a cell that is in its cache. Most reads at a shift straddle two lines.
  double block_cycles(const Demand& demand) const {
    return std::max(real(demand.additions) / 2, real(demand.shifts + 1) + real(demand.loaded + demand.stored) / 4) /
           block_lanes(target_);
  }

  /// Of a step as other kernels take it. They store a stage that is read at a shift, and load it again. With the
  /// inputs that each then loads anew, that has cost about 4 times its bytes on an H200.
  double plain_cycles() const {
    int launches = 1;
    int64_t moved = core_.loaded + core_.stored;
    for (const KeptTerm& kept : kept_terms(stencil_, {{1, 1, 1}}, true)) {
      const Stencil::Term& term = stencil_.terms[kept.term];
      const bool aside = term.code != Code::load && std::ranges::count(stencil_.next, kept.term) == 0;
      launches = std::max(launches, kept.round + (aside ? 2 : 1));
      if (aside) moved += int64_t{4} * size_of(term.dtype);
    }
    const double memory = memory_cycles(1) * real(moved) / real(core_.loaded + core_.stored);
    const double computing =
        cells_a_unit() * (target_.gpu ? real(core_.additions) / hardware::lanes(true) : block_cycles(core_));
    // A GPU works while the host launches. A CPU's cores do both.
    const double launch = real(hardware::launch_cost(target_).cycles);
    const double gap = target_.gpu ? hardware::stencil::launch_gap_cycles : launch;
    return std::max(launches * gap + std::max(memory, computing), launches * launch);
  }

  /// Returns whether the halo, of whole vectors, leaves anything inside.
  bool set_steps(TimeTile& tile, int steps) const {
    tile.steps = steps;
    tile.halo = Point::of([&](int axis) { return steps * stencil_.reach[axis] + stencil_.margin[axis]; });
    const int run = target_.gpu ? tile.run() : block_lanes(target_);
    tile.halo[last_axis] = quotient_up(tile.halo[last_axis], run) * run;
    return std::ranges::min(tile.inside().along) > 0;
  }

  /// How a tile covers the grid.
  struct Cover {
    int64_t each;       // the tiles of the busiest compute unit
    double overlap;     // the cells of all tiles, for each of the grid
    double core_share;  // of the tiles
    double passes, steps;
  };

  Cover cover_of(const TimeTile& tile) const {
    const Point inside = tile.inside();
    const Point in_core = Point::of([&](int axis) {
      const int64_t first = quotient_up(stencil_.core.low[axis] + tile.halo[axis], inside[axis]);
      return std::max<int64_t>((stencil_.core.high[axis] - tile.halo[axis]) / inside[axis] - first, 0);
    });
    const int64_t tiles = tile.tiles(stencil_.grid).cells(), each = quotient_up(tiles, target_.compute_units);
    const double passes = real(quotient_up(steps_, tile.steps));
    // With few tiles each, all wait for a unit that has only edges.
    return {each, real(tiles * tile.shape().cells()) / real(stencil_.grid.cells()),
            each > 3 && tile.march == 0 && core_.additions < edge_.additions ? real(in_core.cells()) / real(tiles) : 0,
            passes, steps_ / passes};
  }

  void offer(TimeTile tile, const Cover& cover, double cycles) {
    const double all = cover.passes * (real(hardware::launch_cost(target_).cycles) + cycles);
    if (all >= least_) return;
    tile.core = cover.core_share > 0, tile.cycles = all;
    least_ = all, best_ = tile;
  }

  /// Shows `visit` the tile with each number of steps that shares them evenly among some passes.
  template <class Visit>
  void each_depth(TimeTile tile, Visit visit) const {
    for (int steps = 1; steps <= std::min(steps_, most_steps) && set_steps(tile, steps); ++steps) {
      if (steps == 1 || quotient_up(steps_, steps) < quotient_up(steps_, steps - 1)) visit(tile, cover_of(tile));
    }
  }

  /// Shows `visit` each shape of work-group that fits, and how many of them a compute unit holds.
  template <class Visit>
  void each_group(TimeTile tile, const Turn& turn, int axes, Visit visit) const {
    const int64_t registers = tile.march > 0 ? turn.kept : turn.alive;
    // A single cell has nothing smaller to give way to, and little else needs registers beside it.
    const int64_t room = int64_t{hardware::sum_registers(target_)} * (tile.patch.cells() == 1 ? 3 : 2) / 2;
    if (registers > room || turn.additions > most_code) return;
    const int64_t all_registers =
        std::min<int64_t>(registers + edge_.elements + hardware::stencil::other_registers, hardware::item_registers);
    for (int64_t size = int64_t{2} * hardware::warp; size <= std::min(target_.max_group_size, most_items); size *= 2) {
      const int64_t resident =
          std::min(hardware::unit_registers / all_registers, int64_t{hardware::resident_items}) / size;
      // A warp's loads along a row fill whole lines of the cache.
      for (int64_t columns = axes == 1 ? size : 8; columns <= size && resident > 0; columns *= 2) {
        for (int64_t planes = 1; planes <= (axes == 3 ? size / columns : 1); planes *= 2) {
          tile.items = {{planes, size / columns / planes, columns}};
          const int64_t bytes =
              4 * (turn.sent * size + 2 * turn.posted_terms * slack_of(stencil_, tile, target_)) + 256;
          if (bytes <= target_.local_bytes) visit(tile, std::min(resident, target_.local_bytes / bytes));
        }
      }
    }
  }

  /// The work-groups of a compute unit hide each other's loads, as a march hides its own, and warps each other's
  /// latencies.
  double gpu_cycles(const TimeTile& tile, const Cover& cover, int64_t resident, double item_cycles,
                    double waiting) const {
    const double together = real(std::min(cover.each, resident)), items = real(tile.items.cells());
    const double computing = real(cover.each) * items * item_cycles * (1 + 2 * hardware::warp / (together * items));
    const double memory = memory_cycles(cover.overlap);
    return memory + computing - std::min(computing, memory) * (tile.march > 0 ? 0.75 : 1 - 1 / together) +
           real(quotient_up(cover.each, resident)) * waiting;
  }

  void try_patches(int64_t columns) {
    for (const int64_t runs : {1, 2, 4, 8}) {
      const int64_t planes = axes_ == 3 && runs > 2 ? 2 : 1;
      const Point patch = axes_ == 1 ? Point{{1, 1, runs * columns}} : Point{{planes, runs / planes, columns}};
      const Turn edge(stencil_, patch, kept_terms(stencil_, patch, false), false),
          core(stencil_, patch, kept_terms(stencil_, patch, true), true);
      each_group({patch, {}}, edge, axes_, [&](const TimeTile& shaped, int64_t resident) {
        each_depth(shaped, [&](const TimeTile& tile, const Cover& cover) {
          const double step = cover.core_share * core.cycles() + (1 - cover.core_share) * edge.cycles();
          const double waiting =
              2 * hardware::load_cycles + cover.steps * edge.barriers * hardware::stencil::barrier_cycles;
          offer(tile, cover, gpu_cycles(tile, cover, resident, cover.steps * step, waiting));
        });
      });
    }
  }

  void try_marches(int64_t columns) {
    for (int steps = 1; steps <= std::min(steps_, most_marching_steps); ++steps) {
      const Stencil all = stencil_.repeated(steps);
      for (const int64_t rows : {1, 2}) {
        const Point patch{{1, rows, columns}};
        const March march = march_of(all, patch);
        const Turn turn(all, patch, march.kept, false);
        each_group({.patch = patch, .items = {}, .march = 1}, turn, 2, [&](TimeTile tile, int64_t resident) {
          for (int64_t parts = 1; parts <= std::min<int64_t>(stencil_.grid[0] / 4, 32); ++parts) {
            set_steps(tile, steps);
            tile.march = quotient_up(stencil_.grid[0], parts) + 2 * tile.halo[0];
            if (!set_steps(tile, steps)) return;
            const Cover cover = cover_of(tile);
            if (cover.each < least_marches) continue;
            const double turns = real(tile.march - tile.halo[0] + march.lag);
            offer(tile, cover,
                  gpu_cycles(tile, cover, resident, turns * turn.cycles(), turns * hardware::load_cycles / 2));
          }
        });
      }
    }
  }

  /// The cells that the busiest core sweeps in a step, on average. The halo shrinks to nothing, and the last tile along
  /// each axis ends with the grid.
  double swept_cells(const TimeTile& tile, const Cover& cover) const {
    const Point tiles = tile.tiles(stencil_.grid);
    double all = 1, one = 1;
    for (int axis = stencil_.first_axis(); axis < grid_axes; ++axis) {
      const double beside = real(tile.halo[axis] + (axis == last_axis ? tile.halo[axis] / 2 : 0));
      const int64_t seams = tiles[axis] - (stencil_.wraps(axis) ? 0 : 1);
      all *= real(stencil_.grid[axis]) + real(seams) * beside;
      one *= real(std::min(tile.inside()[axis], stencil_.grid[axis])) + real(seams) / real(tiles[axis]) * beside;
    }
    return std::min(real(cover.each) * one, std::max(one, all / target_.compute_units + one / 2));
  }

  void try_blocks() {
    int64_t words = 0;  // of a cell
    for (const KeptTerm& term : kept_terms(stencil_, {{1, 1, 1}}, false)) words += words_of(stencil_.terms[term.term]);
    for (const std::vector<int>& line : lines_of_carries(stencil_)) words += words_of(stencil_.terms[line.front()]);
    const int64_t room = std::min<int64_t>(target_.local_bytes / 4, hardware::own_cache_words / 4 * 3) / words;
    if (edge_.additions > most_code) return;
    const bool has_core = core_.additions < edge_.additions && !stencil_.core.empty();
    // Rows of a power of two would evict one another.
    for (int64_t run = 32; run + 16 <= room; run += quotient_up(run, 256) * 32) {
      for (int64_t rows = axes_ > 1 ? 8 : 1; rows <= (axes_ > 1 ? 256 : 1); rows += (rows + 7) / 8) {
        const TimeTile shaped{{{axes_ == 3 ? rows : 1, rows, run + 16}}, {{1, 1, 1}}};
        if (shaped.patch.cells() + 2 * slack_of(stencil_, shaped, target_) + 32 > room) break;
        each_depth(shaped, [&](const TimeTile& tile, Cover cover) {
          cover.core_share = has_core ? real(stencil_.core.shape().cells()) / real(stencil_.grid.cells()) : 0;
          const double step = cover.core_share * block_cycles(core_) + (1 - cover.core_share) * block_cycles(edge_);
          offer(tile, cover, cover.overlap * memory_cycles(1) + swept_cells(tile, cover) * cover.steps * step);
        });
      }
    }
  }

  const Stencil& stencil_;
  int steps_;
  const Target& target_;
  int axes_;
  Demand edge_, core_;
  double least_;  // cycles
  std::optional<TimeTile> best_;
};

}  // namespace time_tile_choice

KILN_INLINE std::optional<TimeTile> choose_time_tile(const Stencil& stencil, int steps, const Target& target) {
  return time_tile_choice::Chooser(stencil, steps, target).run();
}

}  // namespace kiln::detail
