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

/// The statements that take `result` at position `i` through the consumers.
inline std::vector<Statement> consumers(Writer& out, const Section& section, int width) {
  Scope scope(out, section, {{{"i", section.space.elements()}}, width});
  scope.bind_product("result");
  scope.store_all();
  return out.take();
}

/// Makes the consumers functions of all the parameters so far, and defines the macros that call them.
inline void define_stores(Writer& out, const Section& section, int width) {
  std::vector<Statement> one = consumers(out, section, 1), several = consumers(out, section, width);
  const auto define = [&](std::string_view macro, const char* function, std::vector<Statement>& body, int lanes) {
    const std::string type = out.type(out.graph[section.hero].dtype, lanes);
    const std::string passed =
        out.function("void", function, {parameter_of(out.index(), "i"), parameter_of(type, "result")}, std::move(body));
    out.define(macro, formatted("{}(i, convert_{}(v), {})", function, type, passed));
  };
  define("store(i, v)", "consume", one, 1);
  define("store_vector(i, v)", "consume_vector", several, width);
}

inline void define_operand(Writer& out, char letter, const Access& access, DType dtype) {
  const DType stored = out.graph[access.value].dtype;
  out.write("global const {}* const {} = {};", out.stored_type(stored), letter,
            out.pointer(out.storage(access.value, false), access));
  Arithmetic arithmetic(out, 1);
  std::string value = formatted("({})", arithmetic.unpack({formatted("{}[i]", letter), stored}));
  if (stored != dtype) value = arithmetic.cast({value, stored}, dtype);
  out.define(formatted("load_{}(i)", letter), formatted("(({})({}))", row_of(dtype).computed, value));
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
  product_ends::define_stores(out, section, unit.store_width);
  out.write("typedef {} index;", out.index());
  product_ends::define_operand(out, 'a', section.reads[0], product.dtype);
  product_ends::define_operand(out, 'b', section.reads[1], product.dtype);
  out.write("");
  unit.append_to(out.draft);
}

}  // namespace kiln::detail
