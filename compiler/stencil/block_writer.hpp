// A CPU's work-item in a time tile. Its patch is the whole tile, which it keeps in local memory, and so in the core's
// cache. Each step leaves out the cells that no later one needs, and each vector in the stencil's core skips the tests.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "../form/cpu_vectors.hpp"
#include "cell_writer.hpp"

namespace kiln::detail::stencil_writing {

class BlockWriter final : public CellWriter {
 public:
  BlockWriter(Writer& out, const Stencil& stencil, const TimeTile& tile)
      : CellWriter(out, stencil, tile, false, block_lanes(out.target)),
        lines_(lines_of_carries(stencil)),
        used_in_core_(stencil.used(tile.core)) {
    kept_ = kept_terms(stencil, {{1, 1, 1}}, false);
  }

  /// A carry that is computed has a second block, for the next step.
  void declare() {
    const auto block = [&](std::string_view stem, int id) {
      out_.local_array(type_of(id), formatted("{}_block{}", stem, id), {tile_.patch.cells() + 2 * slack_}, 128);
      out_.write("local {0}* {1}{2} = {1}_block{2} + {3};", type_of(id), stem, id, slack_);
    };
    for (const KeptTerm& term : kept_) block("now", term.term);
    for (const std::vector<int>& line : lines_) block("next", line.front());
  }

  void write() {
    for (int axis = stencil_.first_axis(); axis < grid_axes; ++axis) {
      out_.write("const int end_{0} = min({1}, {2} - first_{0});", axis_names[axis],
                 tile_.halo[axis] + tile_.inside()[axis], stencil_.grid[axis]);
    }
    sweep("(int)steps", [&] {
      for (const KeptTerm& term : kept_) {
        if (stencil_.terms[term.term].code == Code::load) where_read(term.term, [&] { load(term.term); });
      }
    });
    out_.open("for (int later = (int)steps - 1; later >= 0; --later)");
    write_step();
    out_.close();
    each_carry([&](int carry) { store(carry); });
  }

 private:
  /// Loops over the vectors on which the stored cells depend, where so many steps are still to come.
  template <class Body>
  void sweep(std::string_view steps, Body body) {
    for (int axis = stencil_.first_axis(); axis < grid_axes; ++axis) {
      const std::string reach = formatted("({} * {} + {})", steps, stencil_.reach[axis], stencil_.margin[axis]);
      std::string first = formatted("{} - {}", tile_.halo[axis], reach);
      std::string end = formatted("end_{} + {}", axis_names[axis], reach);
      if (!stencil_.wraps(axis)) {
        first = formatted("max({}, -first_{})", first, axis_names[axis]);
        end = formatted("min({}, {} - first_{})", end, stencil_.grid[axis], axis_names[axis]);
      }
      open_axis(axis, axis == last_axis ? formatted("({}) & -{}", first, width_) : first, end);
    }
    visit(body);
  }

  void open_axis(int axis, const std::string& first, const std::string& end) {
    out_.open("for (int own_{0} = {1}; own_{0} < {2}; own_{0} += {3})", axis_names[axis], first, end,
              axis == last_axis ? width_ : 1);
    out_.write("const int {}0 = {};", axis_names[axis], on_grid(axis, 0));
  }

  /// Writes the body of a loop for each axis, and closes them.
  template <class Body>
  void visit(Body body) {
    std::string at;
    for (int axis = stencil_.first_axis(); axis < last_axis; ++axis)
      at += formatted("own_{} * {} + ", axis_names[axis], tile_.patch.strides()[axis]);
    out_.write("const int at = {}own_column;", at);
    body();
    names_.clear();
    for (int axis = stencil_.first_axis(); axis < grid_axes; ++axis) out_.close();
  }

  /// Whether all lanes lie in the core, and so far from its sides.
  std::string in_core(const Point& clearance) const {
    std::string all;
    for (int axis = stencil_.first_axis(); axis < grid_axes; ++axis) {
      const int64_t low = stencil_.core.low[axis] + clearance[axis];
      const int64_t end = stencil_.core.high[axis] - clearance[axis] - (axis == last_axis ? width_ - 1 : 0);
      extend(
          all, "&&",
          formatted("(uint)(first_{0} + own_{0} - {1}) < {2}", axis_names[axis], low, std::max<int64_t>(end - low, 0)));
    }
    return all;
  }

  /// Writes `body` for a vector in the core, and again for any other.
  template <class Body>
  void by_place(Body body) {
    if (!tile_.core) return body();
    for (const bool core : {true, false}) {
      core ? out_.open("if ({})", in_core({})) : out_.open("else");
      core_ = core;
      body();
      names_.clear();
      out_.close();
    }
  }

  /// Whether no cell outside the core reads this vector.
  std::string is_past_rim() const { return in_core(stencil_.reach + stencil_.margin); }

  /// Writes `body`, which is skipped where nothing reads the term.
  template <class Body>
  void where_read(int id, Body body) {
    if (used_in_core_[id]) return body();
    out_.open("if (!({}))", is_past_rim());
    body();
    names_.clear();
    out_.close();
  }

  std::string coordinate(int axis, const Point& /*cell*/) override {
    const std::string type = out_.type(i32, width_);
    if (axis != last_axis) return formatted("({})({}0)", type, axis_names[axis]);
    const std::string columns =
        declared(i32, formatted("column0 + ({})({})", type, listed(width_, [](int lane) { return lane; })));
    return declared(i32, formatted("{0} < {1} ? {0} : {0} - {1}", columns, stencil_.grid[axis]));
  }

  std::string vector_at(std::string_view block, int id) {
    return formatted("*(local {}*)({}{} + at)", out_.type(stencil_.terms[id].dtype, width_), block, id);
  }

  std::string unaligned(std::string_view space, const std::string& element, const std::string& pointer) {
    return CpuVectors(out_, element, width_, space).at(pointer);
  }

  std::string kept(int id, const Point& cell) override {
    const Term& term = stencil_.terms[id];
    const auto found = std::ranges::find(kept_, id, &KeptTerm::term);
    if (term.code != Code::load && (found == kept_.end() || found->round >= round_)) return {};
    if (cell == Point()) return declared(term.dtype, vector_at("now", id));
    return declared(term.dtype,
                    unaligned("local", type_of(id), formatted("now{} + at + {}", id, tile_.patch.number_of(cell))));
  }

  static bool lies_in_runs(const Term& term) { return term.by[last_axis] == 1 && term.box.step == 1; }

  std::string run_address(const Term& term) const { return address(term, {"plane0", "row0", "column0"}, 1); }
  std::string lane_address(const Term& term) const {
    return address(term, {"plane0", "row0", formatted("(column0 + lane) % {}", stencil_.grid[last_axis])}, 1);
  }

  void load(int id) {
    const Term& term = stencil_.terms[id];
    out_.write("{} lanes{}[{}];", out_.stored_type(term.dtype), id, width_);
    out_.write("const bool whole{} = {};", id,
               lies_in_runs(term) ? formatted("column0 >= {} && column0 <= {}", term.box.low[last_axis],
                                              term.box.high[last_axis] - width_)
                                  : "false");
    out_.write("for (int lane = 0; !whole{0} && lane < {1}; ++lane) lanes{0}[lane] = x{2}[{3}];", id, width_,
               term.input, lane_address(term));
    out_.write(
        "const {0} run{1} = whole{1} ? {2} : vload{3}(0, lanes{1});", out_.stored_type(term.dtype, width_), id,
        unaligned("global const", out_.stored_type(term.dtype), formatted("x{} + ({})", term.input, run_address(term))),
        width_);
    out_.write("{} = {};", vector_at("now", id), arithmetic_.unpack({formatted("run{}", id), term.dtype}));
  }

  /// The cells inside the halo that its array has.
  void store(int carry) {
    const Term& term = stencil_.terms[carry];
    const auto end_of = [&](int axis) {
      return formatted("min(end_{0}, {1} - first_{0})", axis_names[axis], term.box.high[axis]);
    };
    for (int axis = stencil_.first_axis(); axis < grid_axes; ++axis)
      open_axis(axis, formatted("max({}, {} - first_{})", tile_.halo[axis], term.box.low[axis], axis_names[axis]),
                end_of(axis));
    visit([&] {
      if (!used_in_core_[carry]) out_.write("if (!in_full && {}) continue;", is_past_rim());
      const std::string cells =
          declared(term.dtype, unaligned("local", type_of(carry), formatted("now{} + at", carry)));
      CpuVectors vectors(out_, out_.stored_type(term.dtype), width_, "global");
      const std::string run = arithmetic_.pack({cells, term.dtype}), room = end_of(last_axis) + " - own_column";
      const std::string to = formatted("y{} + ({})", term.input, run_address(term));
      out_.write("{};", lies_in_runs(term) ? vectors.store(run, to, room)
                                           : vectors.store_apart(run, to, std::to_string(term.by[last_axis]), room));
    });
  }

  void assign(std::string_view block, int id, int term) {
    const std::string cells = value(term, {});
    out_.write("{} = {};", vector_at(block, id), cells);
  }

  void write_step() {
    const auto is_due = [&](const KeptTerm& term) {
      return term.round == round_ && stencil_.terms[term.term].code != Code::load;
    };
    const auto stages = [&] {
      by_place([&] {
        for (const KeptTerm& term : kept_) {
          if (is_due(term) && used_in_core_[term.term]) assign("now", term.term, term.term);
        }
      });
      for (const KeptTerm& term : kept_) {
        if (is_due(term) && !used_in_core_[term.term])
          where_read(term.term, [&] { assign("now", term.term, term.term); });
      }
    };
    const auto carries = [&] {
      for (const std::vector<int>& line : lines_) assign("next", line.front(), stencil_.next[line.front()]);
    };
    for (round_ = 0; std::ranges::count(kept_, round_, &KeptTerm::round) > 0; ++round_) {
      if (std::ranges::any_of(kept_, is_due)) sweep("(later + 1)", stages);
    }
    sweep("later", [&] { by_place(carries); });
    for (const std::vector<int>& line : lines_) {
      out_.write("local {}* const spent{} = now{};", type_of(line.front()), line.front(), line.back());
      for (size_t k = line.size(); --k > 0;) out_.write("now{} = now{};", line[k], line[k - 1]);
      out_.write("now{0} = next{0}, next{0} = spent{0};", line.front());
    }
  }

  std::vector<std::vector<int>> lines_;
  std::vector<bool> used_in_core_;  // by term
  int round_ = 0;                   // the terms of earlier ones are in their blocks
};

}  // namespace kiln::detail::stencil_writing
