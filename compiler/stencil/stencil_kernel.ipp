#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "../base/format.hpp"
#include "block_writer.hpp"
#include "patch_writer.hpp"
#include "stencil_kernel.hpp"

namespace kiln::detail {

namespace stencil_writing {

inline std::string shape_text(const Point& shape) {
  std::string text;
  for (const int64_t length : shape.along) {
    if (length > 1 || !text.empty()) extend(text, "x", std::to_string(length));
  }
  return text;
}

/// Declares them in the order in which the kernel's head has them.
inline std::vector<RoutineArgument> add_parameters(Writer& out, const Stencil& stencil, int first_scalar) {
  using From = RoutineArgument::Kind;
  std::vector<RoutineArgument> arguments;
  const auto add = [&](const std::string& type, const std::string& name, RoutineArgument argument) {
    if (std::ranges::count(out.draft.parameters, name, &Parameter::name) > 0) return;
    out.add_parameter(type, name);
    arguments.push_back(argument);
  };
  for (const Term& term : stencil.terms) {
    if (term.code == Code::load || term.code == Code::element)
      add(formatted("global const {}* restrict", out.stored_type(term.dtype)), formatted("x{}", term.input),
          {From::input, term.input});
  }
  for (int carry = 0; carry < stencil.carries(); ++carry) {
    const Term& term = stencil.terms[carry];
    add(formatted("global {}* restrict", out.stored_type(term.dtype)), formatted("y{}", term.input),
        {From::result, term.input});
  }
  for (const Term& term : stencil.terms) {
    if (term.code == Code::scalar)
      add(out.type(term.dtype), formatted("s{}", term.input), {From::scalar, first_scalar + term.input});
  }
  for (const char* name : {"steps", "in_full"}) out.draft.parameters.push_back({"long", name, {}});
  return arguments;
}

inline void load_elements(Writer& out, const Stencil& stencil) {
  Arithmetic arithmetic(out, 1);
  for (int id = 0; id < std::ssize(stencil.terms); ++id) {
    const Term& term = stencil.terms[id];
    if (term.code != Code::element) continue;
    const std::string element = arithmetic.unpack({formatted("x{}[{}]", term.input, term.offset), term.dtype});
    out.write("const {} element{} = {};", out.type(term.dtype), id, element);
  }
}

inline void locate_tile(Writer& out, const Stencil& stencil, const TimeTile& tile) {
  const Point tiles = tile.tiles(stencil.grid);
  for (int axis = stencil.first_axis(); axis < grid_axes; ++axis) {
    out.write("const int first_{} = group / {} % {} * {} - {};", axis_names[axis], tiles.strides()[axis], tiles[axis],
              tile.inside()[axis], tile.halo[axis]);
  }
}

inline void write_block(Writer& out, const Stencil& stencil, const TimeTile& tile) {
  BlockWriter block(out, stencil, tile);
  block.declare();
  load_elements(out, stencil);
  locate_tile(out, stencil, tile);
  block.write();
}

inline void write_patches(Writer& out, const Stencil& stencil, const TimeTile& tile) {
  PatchWriter anywhere(out, stencil, tile, false);
  anywhere.declare();
  load_elements(out, stencil);
  locate_tile(out, stencil, tile);
  if (tile.core) {
    std::string in_core = "!in_full";
    for (int axis = stencil.first_axis(); axis < grid_axes; ++axis) {
      in_core += formatted(" && first_{0} >= {1} && first_{0} <= {2}", axis_names[axis], stencil.core.low[axis],
                           stencil.core.high[axis] - tile.shape()[axis]);
    }
    out.open("if ({})", in_core);
    PatchWriter(out, stencil, tile, true).write();
    out.write("return;");
    out.close();
  }
  anywhere.write();
}

}  // namespace stencil_writing

KILN_INLINE RoutineLaunch stencil_launch(const Stencil& stencil, const TimeTile& tile, int first_scalar, int steps,
                                         const Target& target) {
  using namespace stencil_writing;
  const Graph none;
  Writer out(none, target, false);
  std::vector<RoutineArgument> arguments = add_parameters(out, stencil, first_scalar);
  (target.gpu ? write_patches : write_block)(out, tile.march > 0 ? stencil.repeated(steps) : stencil, tile);

  KernelSource& source = out.draft.source;
  source.kind = "stencil";
  source.name = formatted("stencil_{}", name_of(stencil.terms[0].dtype));
  source.expression = formatted("a pass of a stencil over {}", shape_text(stencil.grid));
  source.group_size = static_cast<int>(tile.items.cells());
  out.note("tile", shape_text(tile.shape()));
  if (target.gpu) out.note("patch", shape_text(tile.patch));
  if (tile.march > 0) out.note("planes of a march", tile.march);
  if (tile.core) out.note("core", "has code of its own");
  return {*finish(std::move(out.draft), target).source, std::move(arguments), tile.tiles(stencil.grid).cells()};
}

}  // namespace kiln::detail
