// A CPU's work-item in a time tile. Its patch is the whole tile, which it keeps in local memory, and so in the core's
// cache.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "../form/cpu_vectors.hpp"
#include "cell_writer.hpp"

namespace kiln::detail::stencil_writing {

class BlockWriter final : public CellWriter {
 public:
  BlockWriter(Writer& out, const Stencil& stencil, const TimeTile& tile, bool core)
      : CellWriter(out, stencil, tile, core, block_lanes(out.target)) {
    kept_ = kept_terms(stencil, {{1, 1, 1}}, core);
  }

  /// What the core's code and the rest share. A carry has a second block, for the next step.
  void declare() {
    const auto block = [&](std::string_view stem, int id) {
      out_.local_array(type_of(id), formatted("{}_block{}", stem, id), {tile_.patch.cells() + 2 * slack_}, 128);
      out_.write("local {0}* {1}{2} = {1}_block{2} + {3};", type_of(id), stem, id, slack_);
    };
    for (const KeptTerm& term : kept_) block("now", term.term);
    each_carry([&](int carry) { block("next", carry); });
  }

  void write() {
    sweep([&] {
      for (const KeptTerm& term : kept_) {
        if (stencil_.terms[term.term].code == Code::load) load(term.term);
      }
    });
    out_.open("for (int step = 0; step < (int)steps; ++step)");
    write_step();
    out_.close();
    sweep([&] { each_carry([&](int carry) { store(carry); }); });
  }

 private:
  /// Loops over the tile's vectors.
  template <class Body>
  void sweep(Body body) {
    std::string at;
    for (int axis = stencil_.first_axis(); axis < grid_axes; ++axis) {
      out_.open("for (int own_{0} = 0; own_{0} < {1}; own_{0} += {2})", axis_names[axis], tile_.patch[axis],
                axis == last_axis ? width_ : 1);
      out_.write("const int {}0 = {};", axis_names[axis], on_grid(axis, 0));
      extend(at, "+", formatted("own_{} * {}", axis_names[axis], tile_.patch.strides()[axis]));
    }
    out_.write("const int at = {};", at);
    body();
    names_.clear();
    for (int axis = stencil_.first_axis(); axis < grid_axes; ++axis) out_.close();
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

  /// Whether all lanes are neighbours in the array.
  std::string is_one_run(const Term& term) const {
    if (term.by[last_axis] != 1 || term.box.step > 1) return "false";
    return core_ ? "true"
                 : formatted("column0 >= {} && column0 <= {}", term.box.low[last_axis],
                             term.box.high[last_axis] - width_);
  }

  std::string run_address(const Term& term) const { return address(term, {"plane0", "row0", "column0"}, 1); }
  std::string lane_address(const Term& term) const {
    return address(term, {"plane0", "row0", formatted("(column0 + lane) % {}", stencil_.grid[last_axis])}, 1);
  }

  void load(int id) {
    const Term& term = stencil_.terms[id];
    out_.write("{} lanes{}[{}];", out_.stored_type(term.dtype), id, width_);
    out_.write("const bool whole{} = {};", id, is_one_run(term));
    out_.write("for (int lane = 0; !whole{0} && lane < {1}; ++lane) lanes{0}[lane] = x{2}[{3}];", id, width_,
               term.input, lane_address(term));
    out_.write(
        "const {0} run{1} = whole{1} ? {2} : vload{3}(0, lanes{1});", out_.stored_type(term.dtype, width_), id,
        unaligned("global const", out_.stored_type(term.dtype), formatted("x{} + ({})", term.input, run_address(term))),
        width_);
    out_.write("{} = {};", vector_at("now", id), arithmetic_.unpack({formatted("run{}", id), term.dtype}));
  }

  void store(int carry) {
    const Term& term = stencil_.terms[carry];
    std::string line = "true";
    for (int axis = stencil_.first_axis(); axis < last_axis; ++axis) extend(line, "&&", stores(term, axis, "0"));
    out_.open("if ({})", line);
    const std::string cells = arithmetic_.pack({declared(term.dtype, vector_at("now", carry)), term.dtype});
    out_.write("const {} run = {};", out_.stored_type(term.dtype, width_), cells);
    out_.open("if ({} && {} && {})", is_one_run(term), stores(term, last_axis, "0"),
              stores(term, last_axis, std::to_string(width_ - 1)));
    out_.write("{} = run;", unaligned("global", out_.stored_type(term.dtype),
                                      formatted("y{} + ({})", term.input, run_address(term))));
    out_.close();
    out_.open("else");
    out_.write("{} lanes[{}];", out_.stored_type(term.dtype), width_);
    out_.write("vstore{}(run, 0, lanes);", width_);
    out_.write("for (int lane = 0; lane < {}; ++lane)", width_);
    out_.write("  if ({}) y{}[{}] = lanes[lane];", stores(term, last_axis, "lane"), term.input, lane_address(term));
    out_.close();
    out_.close();
  }

  void assign(std::string_view block, int id, int term) {
    const std::string cells = value(term, {});
    out_.write("{} = {};", vector_at(block, id), cells);
  }

  void write_step() {
    const auto is_due = [&](const KeptTerm& term) {
      return term.round == round_ && stencil_.terms[term.term].code != Code::load;
    };
    for (round_ = 0; std::ranges::count(kept_, round_, &KeptTerm::round) > 0; ++round_) {
      if (std::ranges::none_of(kept_, is_due)) continue;
      sweep([&] {
        for (const KeptTerm& term : kept_) {
          if (is_due(term)) assign("now", term.term, term.term);
        }
      });
    }
    sweep([&] { each_carry([&](int carry) { assign("next", carry, stencil_.next[carry]); }); });
    each_carry([&](int carry) {
      out_.write("local {}* const spent{} = now{};", type_of(carry), carry, carry);
      out_.write("now{0} = next{0}, next{0} = spent{0};", carry);
    });
  }

  int round_ = 0;  // the terms of earlier ones are in their blocks
};

}  // namespace kiln::detail::stencil_writing
