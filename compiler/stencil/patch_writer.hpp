// A GPU's work-item in a time tile. It keeps its patch in registers, and posts the cells that others read to local
// memory.
#pragma once

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "cell_writer.hpp"

namespace kiln::detail::stencil_writing {

class PatchWriter final : public CellWriter {
 public:
  /// For a march, the stencil's one step is all those of the pass.
  PatchWriter(Writer& out, const Stencil& stencil, const TimeTile& tile, bool core)
      : CellWriter(out, stencil, tile, core, 1),
        cells_(tile.patch.cells()),
        first_held_axis_(tile.march > 0 ? 1 : stencil.first_axis()) {
    March march = tile.march > 0 ? march_of(stencil, tile.patch) : March{kept_terms(stencil, tile.patch, core)};
    kept_ = std::move(march.kept), lag_ = march.lag;
  }

  /// What the core's code and the rest share.
  void declare() {
    for (const KeptTerm& term : kept_) {
      if (term.sent.empty()) continue;
      out_.local_array(type_of(term.term), formatted("mail{}", term.term),
                       {std::ssize(term.sent) * tile_.items.cells() + 2 * slack_});
    }
    out_.write("const int item = (int)get_local_id(0);");
    for (int axis = first_held_axis_; axis < grid_axes; ++axis)
      out_.write("const int own_{} = item / {} % {} * {};", axis_names[axis], tile_.items.strides()[axis],
                 tile_.items[axis], tile_.patch[axis]);
  }

  void write() {
    for (int axis = first_held_axis_; axis < grid_axes; ++axis) {
      for (int k = 0; k < tile_.patch[axis]; ++k)
        out_.write("const int {}{} = {};", axis_names[axis], k, on_grid(axis, k));
    }
    tile_.march > 0 ? write_march() : write_steps();
  }

 private:
  static std::string name(int term, int64_t number) { return formatted("v{}_{}", term, number); }

  void write_steps() {
    load_all();
    out_.write("#pragma unroll 1");
    out_.open("for (int step = 0; step < (int)steps; ++step)");
    post_all();
    // A carry may become another, so none is assigned before all are known.
    std::string assignments;
    for (int64_t number = 0; number < cells_; ++number) {
      each_carry([&](int carry) {
        const std::string next = value(stencil_.next[carry], tile_.patch.cell(number));
        out_.write("const {} next{}_{} = {};", type_of(carry), carry, number, next);
        assignments += formatted("{} = next{}_{};\n", name(carry, number), carry, number);
      });
    }
    out_.lines(assignments);
    out_.close();
    each_carry([&](int carry) { store(carry); });
  }

  void write_march() {
    std::string ageing;
    for (const KeptTerm& term : kept_) {
      for (int64_t number = term.ages * cells_; number-- > cells_;) {
        out_.write("{} {} = 0;", type_of(term.term), name(term.term, number));
        ageing += formatted("{} = {};\n", name(term.term, number), name(term.term, number - cells_));
      }
    }
    out_.write("#pragma unroll 1");
    out_.open("for (int own_plane = 0; own_plane < {}; ++own_plane)", tile_.march - tile_.halo[0] + lag_);
    load_all();
    post_all();
    for (const KeptTerm& term : kept_) {
      if (stencil_.terms[term.term].code == Code::load) continue;
      computing_ = term.term;
      for (int64_t number = 0; number < cells_; ++number) {
        const std::string cell = value(term.term, tile_.patch.cell(number) - Point{{term.lag, 0, 0}});
        out_.write("const {} {} = {};", type_of(term.term), name(term.term, number), cell);
      }
    }
    computing_ = -1;
    each_carry([&](int carry) { store(carry); });
    out_.lines(ageing);
    out_.close();
  }

  std::string coordinate(int axis, const Point& cell) override {
    if (axis < first_held_axis_) return declared(i32, on_grid(axis, cell[axis]));
    return formatted("{}{}", axis_names[axis], cell[axis]);
  }

  std::string kept(int id, const Point& cell) override {
    const auto term = std::ranges::find(kept_, id, &KeptTerm::term);
    if (term == kept_.end() || id == computing_) return {};
    const bool marches = tile_.march > 0;
    const auto [patch, within] = neighbour_at({{marches ? 0 : cell[0], cell[1], cell[2]}}, tile_.patch);
    const int64_t number = (marches ? -term->lag - cell[0] : 0) * cells_ + tile_.patch.number_of(within);
    if (patch == Point()) return marches || stencil_.terms[id].code == Code::load ? name(id, number) : "";
    return declared(stencil_.terms[id].dtype,
                    mailbox(id, std::ranges::find(term->sent, number) - term->sent.begin(), patch));
  }

  /// A patch at the tile's side reads another slot, or the slack, and so gets rubbish.
  std::string mailbox(int term, int64_t slot, const Point& patch) const {
    return formatted("mail{}[item + {}]", term, slack_ + slot * tile_.items.cells() + tile_.items.number_of(patch));
  }

  void post_all() {
    out_.barrier();
    for (int round = 0;
         std::ranges::any_of(kept_, [&](const KeptTerm& term) { return term.round >= round && !term.sent.empty(); });
         ++round) {
      for (const KeptTerm& term : kept_) {
        for (int slot = 0; term.round == round && slot < std::ssize(term.sent); ++slot) {
          const std::string sent =
              tile_.march > 0 ? name(term.term, term.sent[slot]) : value(term.term, tile_.patch.cell(term.sent[slot]));
          out_.write("{} = {};", mailbox(term.term, slot, {}), sent);
        }
      }
      out_.barrier();
    }
  }

  /// How a run of cells moves: as aligned vectors, which the box has wholly or not at all, or cell by cell. Where the
  /// components of a cell are neighbours in memory, the run has a vector for each, and this is term `own` among them.
  struct Run {
    int cells = 1, components = 1, own = 0;
  };

  Run run_of(int id) const {
    const Term& term = stencil_.terms[id];
    const auto spacing = static_cast<int>(term.by[last_axis]);
    const bool shares = id < stencil_.carries() && spacing > 1 && std::ranges::count(stencil_.keeps_a_rim, true) == 0;
    const int own = shares ? static_cast<int>(term.offset) : 0;
    const int64_t all = (term.offset - own) | term.by[0] | term.by[1] | term.box.low[last_axis] |
                        term.box.high[last_axis] | stencil_.grid[last_axis];
    return (spacing == 1 || shares) && term.box.step == 1 && all % tile_.run() == 0 ? Run{tile_.run(), spacing, own}
                                                                                    : Run{};
  }

  std::string vector_address(int id, const Point& cell, const Run& run) {
    Term term = stencil_.terms[id];
    term.offset += int64_t{run.own} * (run.cells - 1);
    return address(term, coordinates(cell), run.cells);
  }

  Coordinates coordinates(const Point& cell) {
    Coordinates at;
    for (int axis = stencil_.first_axis(); axis < grid_axes; ++axis) at[axis] = coordinate(axis, cell);
    return at;
  }

  /// For a carry that only keeps a rim: whether no step reads any of a run. Empty for other arrays.
  std::string is_idle(int id, const Point& cell, int run) {
    const Point furthest = stencil_.reach + stencil_.margin;
    const Box idle{stencil_.core.low + furthest, stencil_.core.high - furthest - Point{{0, 0, run - 1}}};
    return id < stencil_.carries() && stencil_.keeps_a_rim[id] && !idle.empty() ? test(idle, cell) : "";
  }

  /// Shows `visit` each run of the patch in each array that is loaded.
  template <class Visit>
  void each_loaded_run(Visit visit) const {
    for (const KeptTerm& kept : kept_) {
      if (stencil_.terms[kept.term].code != Code::load) continue;
      const Run run = run_of(kept.term);
      for (int64_t first = 0; first < cells_; first += run.cells) visit(kept.term, first, run);
    }
  }

  void load_all() {
    each_loaded_run([&](int id, int64_t first, const Run& run) {
      const Term& term = stencil_.terms[id];
      const Point cell = tile_.patch.cell(first);
      const std::string type = out_.stored_type(term.dtype, run.cells);
      const std::string idle = is_idle(id, cell, run.cells), at = vector_address(id, cell, run);
      out_.write("const {0} run{1}_{2} = {3}*(global const {0}*)(x{4} + ({5}));", type, id, first,
                 idle.empty() ? "" : formatted("({}) ? ({})0 : ", idle, type), term.input, at);
    });
    each_loaded_run([&](int id, int64_t first, const Run& run) {
      out_.write("{} {};", type_of(id), listed(run.cells, [&](int cell) {
                   const int at = cell * run.components + run.own;
                   const std::string vector = formatted("run{}_{}", id - run.own + at / run.cells, first);
                   return formatted(
                       "{} = {}", name(id, first + cell),
                       arithmetic_.unpack({lane_of(vector, at % run.cells, run.cells), stencil_.terms[id].dtype}));
                 }));
    });
  }

  /// Whether this tile stores a carry at the cell that lies `further` on, as far as one axis can tell.
  std::string stores(const Term& carry, int axis, const std::string& further) const {
    const char* name = axis_names[axis];
    const std::string inside =
        formatted("(uint)(own_{} + {} - {}) < {}", name, further, tile_.halo[axis], tile_.inside()[axis]);
    if (core_) return inside;
    return formatted("{0} && (uint)(first_{1} + own_{1} + {2} - {3}) < {4}", inside, name, further, carry.box.low[axis],
                     carry.box.shape()[axis]);
  }

  void store(int carry) {
    const Term& term = stencil_.terms[carry];
    const Run run = run_of(carry);
    for (int64_t first = 0; first < cells_; first += run.cells) {
      const Point cell = tile_.patch.cell(first) - Point{{lag_, 0, 0}};
      const std::string lanes = listed(run.cells, [&](int lane) {
        const int at = run.own * run.cells + lane, from = carry - run.own + at % run.components;
        const Point source = cell + Point{{0, 0, at / run.components}};
        return arithmetic_.pack({value(tile_.march > 0 ? stencil_.next[from] : from, source), term.dtype});
      });
      const std::string idle = is_idle(carry, cell, run.cells), at = vector_address(carry, cell, run);
      std::string condition = idle.empty() ? "" : formatted("(in_full || !({}))", idle);
      for (int axis = stencil_.first_axis(); axis < grid_axes; ++axis)
        extend(condition, "&&", stores(term, axis, std::to_string(cell[axis])));
      out_.write("if ({})", condition);
      out_.write("  *(global {0}*)(y{1} + ({2})) = ({0})({3});", out_.stored_type(term.dtype, run.cells), term.input,
                 at, lanes);
    }
  }

  int64_t cells_;
  int first_held_axis_;  // a march goes along the one before
  int64_t lag_ = 0;      // of a march's stores
  int computing_ = -1;   // the kept term that a march is at
};

}  // namespace kiln::detail::stencil_writing
