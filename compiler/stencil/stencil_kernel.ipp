#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "../base/convert.hpp"
#include "../base/format.hpp"
#include "../emit/arithmetic.hpp"
#include "stencil_kernel.hpp"

namespace kiln::detail {

namespace stencil_writing {

using Term = Stencil::Term;
using Code = Term::Code;

inline constexpr std::array<const char*, grid_axes> axis_names{"plane", "row", "column"};
inline constexpr int last_axis = grid_axes - 1, lanes = 4;

inline void extend(std::string& text, std::string_view joint, const std::string& more) {
  if (!more.empty()) text += text.empty() ? more : formatted(" {} {}", joint, more);
}

inline std::string shape_text(const Point& shape) {
  std::string text;
  for (const int64_t length : shape.along) {
    if (length > 1 || !text.empty()) extend(text, "x", std::to_string(length));
  }
  return text;
}

/// All that a work-item does with its patch, in the core or anywhere. `row` is its first row, which may be beyond the
/// grid, and `row3` is its fourth, brought onto the grid.
class PatchWriter {
 public:
  PatchWriter(Writer& out, const Stencil& stencil, const TimeTile& tile, bool core)
      : out_(out),
        arithmetic_(out, 1),
        stencil_(stencil),
        tile_(tile),
        core_(core),
        cells_(static_cast<int>(tile.patch.cells())),
        used_(stencil.used(core)),
        exchanges_(exchanges_of(stencil, tile.patch, core)) {}

  void write() && {
    for (int axis = 0; axis < grid_axes; ++axis) locate(axis);
    for (int term = 0; term < std::ssize(used_); ++term) {
      if (used_[term] && stencil_.terms[term].code == Code::load) load(term);
    }
    out_.write("#pragma unroll 1");
    out_.open("for (int step = 0; step < (int)steps; ++step)");
    write_step();
    out_.close();
    for (int carry = 0; carry < stencil_.carries(); ++carry) {
      if (used_[carry]) store(carry);
    }
  }

 private:
  static std::string name(int term, int number) { return formatted("v{}_{}", term, number); }

  void locate(int axis) {
    const int64_t length = stencil_.grid[axis], laps = (tile_.halo[axis] + length - 1) / length;
    if (length == 1) return;
    out_.write("const int {};", listed(tile_.patch[axis], [&](int k) {
                 return core_ ? formatted("{0}{1} = {0} + {1}", axis_names[axis], k)
                              : formatted("{0}{1} = (uint)({0} + {2}) % {3}", axis_names[axis], k, k + laps * length, length);
               }));
  }

  /// Whether each run of lanes is an aligned vector of the array, which the box has wholly or not at all.
  bool has_vectors(const Term& term) const {
    return term.by[last_axis] == 1 &&
           (term.offset | term.by[0] | term.by[1] | term.box.low[last_axis] | term.box.high[last_axis] | stencil_.grid[last_axis]) % lanes == 0;
  }

  /// Of the nearest cells that the box has.
  std::string address(const Term& term, const Point& cell, int width) const {
    std::string sum;
    int64_t offset = term.offset;
    for (int axis = 0; axis < grid_axes; ++axis) {
      const int64_t low = term.box.low[axis], high = term.box.high[axis];
      if (term.by[axis] == 0 || high - low == 1) continue;
      std::string at = formatted("{}{}", axis_names[axis], cell[axis]);
      if (!core_ && high - low < stencil_.grid[axis]) at = formatted("clamp({}, {}, {})", at, low, high - (axis == last_axis ? width : 1));
      extend(sum, "+", term.by[axis] == 1 ? at : formatted("{} * {}", at, term.by[axis]));
      offset -= low * term.by[axis];
    }
    if (offset != 0 || sum.empty()) extend(sum, "+", std::to_string(offset));
    return sum;
  }

  void load(int id) {
    const Term& term = stencil_.terms[id];
    const int width = has_vectors(term) ? lanes : 1;
    for (int first = 0; first < cells_; first += width) {
      const std::string at = address(term, tile_.patch.cell(first), width);
      std::string stored = formatted("x{}[{}]", term.input, at);
      if (width > 1) {
        stored = formatted("run{}_{}", id, first);
        out_.write("const {0} {1} = *(global const {0}*)(x{2} + ({3}));", out_.stored_type(term.dtype, width), stored, term.input, at);
      }
      out_.write("{} {};", out_.type(term.dtype), listed(width, [&](int lane) {
                   return formatted("{} = {}", name(id, first + lane), arithmetic_.unpack({lane_of(stored, lane, width), term.dtype}));
                 }));
    }
  }

  void store(int carry) {
    const Term& term = stencil_.terms[carry];
    const int width = has_vectors(term) ? lanes : 1;
    for (int first = 0; first < cells_; first += width) {
      const Point cell = tile_.patch.cell(first);
      std::string condition;
      for (int axis = 0; axis < grid_axes; ++axis) {
        if (stencil_.grid[axis] == 1) continue;
        const char* axis_name = axis_names[axis];
        extend(condition, "&&", formatted("(uint)(own_{} + {}) < {}", axis_name, cell[axis] - tile_.halo[axis], tile_.inside()[axis]));
        if (!core_) extend(condition, "&&", formatted("(uint)({} + {}) < {}", axis_name, cell[axis] - term.box.low[axis], term.box.shape()[axis]));
      }
      out_.write("if ({0}) *(global {1}*)(y{2} + ({3})) = ({1})({4});", condition, out_.stored_type(term.dtype, width), carry, address(term, cell, width),
                 listed(width, [&](int lane) { return arithmetic_.pack({name(carry, first + lane), term.dtype}); }));
    }
  }

  void write_step() {
    out_.write("barrier(CLK_LOCAL_MEM_FENCE);");
    for (int round = 0; std::ranges::count(exchanges_, round, &Exchange::round) > 0; ++round) {
      for (const Exchange& exchange : exchanges_) {
        for (size_t slot = 0; exchange.round == round && slot < exchange.sent.size(); ++slot) {
          const std::string sent = value(exchange.term, tile_.patch.cell(exchange.sent[slot]));
          out_.write("{} = {};", mailbox(exchange, slot, {}), sent);
        }
      }
      out_.write("barrier(CLK_LOCAL_MEM_FENCE);");
    }
    // A carry may become another, so none is assigned before all are known.
    std::string assignments;
    for (int number = 0; number < cells_; ++number) {
      for (int carry = 0; carry < stencil_.carries(); ++carry) {
        if (!used_[carry]) continue;
        const std::string next = value(stencil_.next[carry], tile_.patch.cell(number));
        out_.write("const {} next{}_{} = {};", out_.type(stencil_.terms[carry].dtype), carry, number, next);
        assignments += formatted("{} = next{}_{};\n", name(carry, number), carry, number);
      }
    }
    out_.lines(assignments);
  }

  /// A patch at the tile's side reads another slot, or the slack, and so gets rubbish.
  std::string mailbox(const Exchange& exchange, size_t slot, const Point& patch) const {
    return formatted("mail{}[item + {}]", exchange.term,
                     slack_of(stencil_, tile_) + static_cast<int64_t>(slot) * tile_.items.cells() + tile_.items.number_of(patch));
  }

  std::string test(const Box& box, const Point& cell) const {
    std::string condition;
    for (int axis = 0; axis < grid_axes; ++axis) {
      const std::string at = formatted("{}{}", axis_names[axis], cell[axis]);
      if (box.shape()[axis] < stencil_.grid[axis]) extend(condition, "&", formatted("((uint)({} - {}) < {})", at, box.low[axis], box.shape()[axis]));
    }
    return condition;
  }

  /// The register with a term's value at a cell, which for one that is exchanged may lie in another patch.
  std::string value(int id, const Point& cell) {
    const Term& term = stencil_.terms[id];
    const auto [patch, within] = neighbour_at(cell, tile_.patch);
    const auto number = static_cast<int>(tile_.patch.number_of(within));
    if (patch != Point()) {
      const Exchange& exchange = *std::ranges::find(exchanges_, id, &Exchange::term);
      const std::string from = mailbox(exchange, std::ranges::find(exchange.sent, number) - exchange.sent.begin(), patch);
      return declared(term.dtype, from);
    }
    switch (term.code) {
      case Code::load: return name(id, number);
      case Code::scalar: return formatted("s{}", term.input);
      case Code::shift: return value(term.operands[0], cell + term.by);
      default: break;
    }
    if (term.code == Code::select && core_) return value(stencil_.in_core(term), cell);
    std::string& known = names_[name(id, number)];
    if (!known.empty()) return known;
    std::vector<Register> operands;
    for (const int operand : term.operands) operands.push_back({value(operand, cell), stencil_.terms[operand].dtype});
    if (term.code == Code::apply) return known = declared(term.dtype, arithmetic_.apply(term.op, term.dtype, operands));
    if (operands[0].name == operands[1].name) return known = operands[0].name;  // the pieces of a roll
    return known = declared(term.dtype, formatted("{} ? {} : {}", test(term.box, cell), operands[0].name, operands[1].name));
  }

  /// Neighbouring cells often ask for the same.
  std::string declared(DType dtype, const std::string& expression) {
    const std::string type = out_.type(dtype);
    std::string& known = names_[type + expression];
    if (known.empty()) out_.write("const {} {} = {};", type, known = out_.fresh("t"), expression);
    return known;
  }

  Writer& out_;
  Arithmetic arithmetic_;
  const Stencil& stencil_;
  const TimeTile& tile_;
  bool core_;
  int cells_;
  std::vector<bool> used_;
  std::vector<Exchange> exchanges_;
  std::map<std::string, std::string> names_;  // of registers: by term and cell, and by expression
};

/// Declares them in the order in which the kernel's head has them.
inline std::vector<RoutineArgument> add_parameters(Writer& out, const Stencil& stencil, int arrays) {
  using From = RoutineArgument::Kind;
  std::vector<RoutineArgument> arguments;
  const auto add = [&](const std::string& type, const std::string& name, RoutineArgument argument) {
    if (std::ranges::count(out.draft.parameters, name, &Parameter::name) > 0) return;
    out.draft.parameters.push_back({type, name, {}});
    arguments.push_back(argument);
  };
  for (const Term& term : stencil.terms) {
    if (term.code == Code::load)
      add(formatted("global const {}* restrict", out.stored_type(term.dtype)), formatted("x{}", term.input), {From::input, term.input});
  }
  for (int carry = 0; carry < stencil.carries(); ++carry)
    add(formatted("global {}* restrict", out.stored_type(stencil.terms[carry].dtype)), formatted("y{}", carry), {From::result, carry});
  for (const Term& term : stencil.terms) {
    if (term.code == Code::scalar) add(out.type(term.dtype), formatted("s{}", term.input), {From::scalar, stencil.carries() + arrays + term.input});
  }
  for (const char* name : {"steps", "in_full"}) out.draft.parameters.push_back({"long", name, {}});
  return arguments;
}

/// Declares the work-item's first cell, in the tile and on the grid, and gives the test for a tile in the core.
inline std::string locate_patch(Writer& out, const Stencil& stencil, const TimeTile& tile) {
  const Point tiles = tile.tiles(stencil.grid);
  std::string in_core = "!in_full";
  out.write("const int item = (int)get_local_id(0);");
  for (int axis = 0; axis < grid_axes; ++axis) {
    const char* name = axis_names[axis];
    if (stencil.grid[axis] == 1) continue;
    out.write("const int first_{} = group / {} % {} * {} - {};", name, tiles.strides()[axis], tiles[axis], tile.inside()[axis], tile.halo[axis]);
    out.write("const int own_{0} = item / {1} % {2} * {3}, {0} = first_{0} + own_{0};", name, tile.items.strides()[axis], tile.items[axis], tile.patch[axis]);
    in_core += formatted(" && first_{0} >= {1} && first_{0} <= {2}", name, stencil.core.low[axis], stencil.core.high[axis] - tile.shape()[axis]);
  }
  return in_core;
}

}  // namespace stencil_writing

KILN_INLINE RoutineLaunch stencil_launch(const Stencil& stencil, const TimeTile& tile, int arrays, const Target& target) {
  using namespace stencil_writing;
  const Graph none;
  Writer out(none, target, false);
  std::vector<RoutineArgument> arguments = add_parameters(out, stencil, arrays);
  for (const Exchange& exchange : exchanges_of(stencil, tile.patch, false)) {
    out.write("local {} mail{}[{}];", out.type(stencil.terms[exchange.term].dtype), exchange.term,
              std::ssize(exchange.sent) * tile.items.cells() + 2 * slack_of(stencil, tile));
  }
  const std::string in_core = locate_patch(out, stencil, tile);
  if (tile.core) {
    out.open("if ({})", in_core);
    PatchWriter(out, stencil, tile, true).write();
    out.write("return;");
    out.close();
  }
  PatchWriter(out, stencil, tile, false).write();

  KernelSource& source = out.draft.source;
  source.kind = "stencil";
  source.name = formatted("stencil_{}", name_of(stencil.terms[0].dtype));
  source.expression = formatted("up to {} steps of a stencil over {}", tile.steps, shape_text(stencil.grid));
  source.group_size = static_cast<int>(tile.items.cells());
  out.note("tile", shape_text(tile.shape()));
  out.note("patch", shape_text(tile.patch));
  return {*finish(std::move(out.draft)).source, std::move(arguments), tile.tiles(stencil.grid).cells()};
}

}  // namespace kiln::detail
