#pragma once

#include <algorithm>

#include "../base/convert.hpp"
#include "../base/format.hpp"
#include "../fuse/operand.hpp"
#include "../kernels/product/unit.hpp"
#include "in_place.hpp"
#include "product_ends.hpp"
#include "scope.hpp"

namespace kiln::detail {

namespace product_ends {

/// Makes the consumers a function of all the parameters so far, and defines the macro that calls it.
inline void define_store(Writer& out, std::string_view macro, const char* function, std::vector<Statement> body,
                         const std::string& type, bool in_run) {
  std::vector own{parameter_of(out.index(), "i"), parameter_of(type, "result")};
  if (in_run) own.insert(own.end(), {parameter_of(out.index(), "k"), parameter_of(out.index(), "room")});
  const std::string passed = out.function("void", function, std::move(own), std::move(body));
  out.define(macro, formatted("{}(i, convert_{}(v), {}{})", function, type, in_run ? "k, n, " : "", passed));
}

/// The statements that take `result` through the consumers.
inline std::vector<Statement> consumers(Writer& out, const Section& section, const Lanes& lanes) {
  Scope scope(out, section, lanes);
  scope.bind_product("result");
  scope.store_all();
  return out.take();
}

inline void define_stores(Writer& out, const Section& section, const ProductUnit& unit) {
  const Size size = section.space.elements(), run = unit.store_run;
  const DType dtype = out.graph[section.hero].dtype;
  const int width = unit.store_width;
  if (run > 0) {
    const std::string row = out.position("row", out.quotient("i", run));
    const std::string column = out.position("column", formatted("i - {} * {} + k", row, out.size("run", run)));
    const Lanes lanes{.at = {{row, size / run}, {column, run}}, .width = width, .room = "room", .aligned = false};
    return define_store(out, "store_some(i, k, v, n)", "consume", consumers(out, section, lanes),
                        out.type(dtype, width), true);
  }
  std::vector<Statement> one = consumers(out, section, {{{"i", size}}});
  std::vector<Statement> several = consumers(out, section, {{{"i", size}}, width});
  define_store(out, "store(i, v)", "consume", std::move(one), out.type(dtype), false);
  define_store(out, "store_vector(i, v)", "consume_vector", std::move(several), out.type(dtype, width), false);
}

inline void define_operand(Writer& out, char letter, const Access& access, DType dtype, int load_width) {
  const DType stored = out.graph[access.value].dtype;
  out.write("global const {}* const {} = {};", out.stored_type(stored), letter,
            out.pointer(out.storage(access.value, false), access));
  const auto computed = [&](std::string elements, int width) {
    Arithmetic arithmetic(out, width);
    const std::string value = formatted("({})", arithmetic.unpack({std::move(elements), stored}));
    return stored == dtype ? value : arithmetic.cast({value, stored}, dtype);
  };
  out.define(formatted("load_{}(i)", letter),
             formatted("(({})({}))", row_of(dtype).computed, computed(formatted("{}[i]", letter), 1)));
  if (load_width > 1) out.define(formatted("unpack_{}(v)", letter), computed("(v)", load_width));
}

/// An operand where it lies, on chip or off, as the product's dtype.
inline std::string loaded(Writer& out, const Access& access, DType dtype, const Lanes& lanes) {
  const DType stored = out.graph[access.value].dtype;
  Arithmetic arithmetic(out, lanes.width);
  const std::string value = arithmetic.unpack_lanes({LaneMemory(out, lanes).load(access), stored});
  return stored == dtype ? value : arithmetic.cast({"(" + value + ")", stored}, dtype);
}

inline Product with_consumers(Product product, const Writer& out, const Section& section) {
  for (const Instruction& instruction : section.code)
    product.consumer_cost += instruction.code == Instruction::Code::apply ? row_of(instruction.op).cost : 1;
  product.rounded = is_half(out.graph[section.hero].dtype);
  product.wide = out.index() == "long";
  return product;
}

}  // namespace product_ends

KILN_INLINE void write_product(Writer& out, const Section& section, const Product& product) {
  const ProductUnit unit = product_unit(product_ends::with_consumers(product, out, section), out.target);
  KernelSource& source = out.draft.source;
  source.kind = product.spec.form == ProductSpec::Form::matmul ? "matmul" : "convolution";
  source.needs_f64 |= product.dtype == f64;
  take_needs(source, unit.form.source);
  out.draft.launch.command.groups = unit.groups;

  // An epilogue that updates weights overwrites them. The plan's own values pass their buffers on anyway, so kernels
  // that load only those keep their restrict.
  auto& in_place = out.draft.launch.in_place = in_place_pairs(out.graph, section);
  std::erase_if(in_place, [&](const auto& pair) { return out.graph[pair.second].kind != Kind::buffer; });
  if (!in_place.empty()) out.no_aliases = false;

  // The hand-written text has names of its own, so the emitter's get a prefix.
  out.prefix = "io_";
  product_ends::define_stores(out, section, unit);
  out.write("typedef {} index;", out.index());
  product_ends::define_operand(out, 'a', section.reads[0], product.dtype, unit.load_width);
  product_ends::define_operand(out, 'b', section.reads[1], product.dtype, unit.load_width);
  out.write("");
  unit.append_to(out.draft);
}

KILN_INLINE HeldProduct held_product(Writer& out, const Schedule& schedule, const Section& phase) {
  const LoopTile& tile = schedule.tiles.at(phase.hero);
  const Weights& weights = tile.weights;
  const Coordinate own{"row", schedule.rows};
  const auto lines = static_cast<int>(out.graph[phase.hero].contraction().a[0] / schedule.rows);
  const int rows = schedule.team > 1 ? static_cast<int>(tile.parts) : lines;
  const auto load_a = [&, own, lines](const std::string& line, const std::string& term, int width) {
    return product_ends::loaded(out, phase.reads[0], weights.dtype,
                                {{own, {line, lines}, {term, weights.depth}}, width});
  };
  const auto load_b = [&](const std::string& term, const std::string& column, int width) {
    return product_ends::loaded(out, phase.reads[1], weights.dtype,
                                {{{term, weights.depth}, {column, weights.columns}}, width});
  };
  const auto store = [&, own, rows](const std::string& line, const std::string& column, int width,
                                    const std::string& sums) {
    Scope scope(out, phase, {{own, {line, rows}, {column, weights.columns}}, width});
    scope.bind_product(sums);
    scope.store_all();
  };
  out.draft.source.needs_f64 |= weights.dtype == f64;
  const bool turned = weights.columns > 1 && phase.reads[1].layout.innermost().stride != 1;
  return {tile, phase.hero, schedule.team, rows, turned, load_a, load_b, store};
}

}  // namespace kiln::detail
