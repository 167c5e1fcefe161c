#pragma once

#include <algorithm>

#include "../base/convert.hpp"
#include "../base/format.hpp"
#include "../fuse/operand.hpp"
#include "in_place.hpp"
#include "product_holes.hpp"
#include "scope.hpp"

namespace kiln::detail {

namespace product_holes {

/// The statements that take `result` at position `i` through the consumers.
inline std::string consumers(Writer& out, const Section& section, int width) {
  Scope scope(out, section, {{{"i", section.space.elements()}}, width});
  scope.bind_product("result");
  scope.store_all();
  return std::exchange(out.draft.body, {});
}

/// Makes the consumers functions of all the parameters so far, and gives the macros that call them.
inline std::string define_stores(Writer& out, const Section& section, int width) {
  const std::string one = consumers(out, section, 1), several = consumers(out, section, width);
  const std::vector<Parameter>& parameters = out.draft.parameters;
  const std::string declarations =
      listed(parameters.size(), [&](int k) { return parameters[k].type + " " + parameters[k].name; });
  const std::string names = listed(parameters.size(), [&](int k) { return parameters[k].name; });
  std::string macros;
  const auto define = [&](std::string_view macro, const std::string& function, const std::string& body, int lanes) {
    const std::string type = out.type(out.graph[section.hero].dtype, lanes);
    out.draft.functions += formatted("__attribute__((always_inline)) void {}({} i, {} result, {}) {{\n{}}}\n", function,
                                     out.index(), type, declarations, body);
    out.draft.source.symbols.push_back(function);
    macros += formatted("#define {}(i, v) {}(i, convert_{}(v), {})\n", macro, function, type, names);
  };
  define("store", "consume", one, 1);
  define("store_vector", "consume_vector", several, width);
  return macros;
}

inline std::string define_operand(Writer& out, char letter, const Access& access, DType dtype) {
  const DType stored = out.graph[access.value].dtype;
  out.write("global const {}* const {} = {};", out.stored_type(stored), letter,
            out.pointer(out.storage(access.value, false), access));
  Arithmetic arithmetic(out, 1);
  std::string value = formatted("({})", arithmetic.unpack({formatted("{}[i]", letter), stored}));
  if (stored != dtype) value = arithmetic.cast({value, stored}, dtype);
  return formatted("#define load_{}(i) (({})({}))\n", letter, row_of(dtype).computed, value);
}

inline Product with_consumers(Product product, const Graph& graph, const Section& section) {
  for (const Instruction& instruction : section.code)
    product.consumer_cost += instruction.code == Instruction::Code::apply ? row_of(instruction.op).cost : 1;
  product.rounded = is_half(graph[section.hero].dtype);
  return product;
}

}  // namespace product_holes

KILN_INLINE void write_product(Writer& out, const Section& section, const Product& product) {
  ProductKernel kernel = product_kernel(product_holes::with_consumers(product, out.graph, section), out.target);
  KernelSource& source = out.draft.source;
  source.name = kernel.name;
  source.kind = product.spec.form == ProductSpec::Form::matmul ? "matmul" : "convolution";
  source.signature += kernel.signature;
  source.group_size = kernel.group_size;
  source.needs_sm_90a = kernel.needs_sm_90a;
  source.needs_f64 |= product.dtype == f64;
  out.draft.launch.command.groups = kernel.groups;
  for (std::string& helper : kernel.helpers) out.helper(std::move(helper));

  // An epilogue that updates weights overwrites them. The plan's own values pass their buffers on anyway, so kernels
  // that load only those keep their restrict.
  auto& in_place = out.draft.launch.in_place = in_place_pairs(out.graph, section);
  std::erase_if(in_place, [&](const auto& pair) { return out.graph[pair.second].kind != Kind::buffer; });
  if (!in_place.empty()) out.no_aliases = false;

  // The hand-written text has names of its own, so the emitter's get a prefix.
  out.prefix = "io_";
  std::string macros = product_holes::define_stores(out, section, kernel.store_width);
  out.write("typedef {} index;", out.index());
  macros += product_holes::define_operand(out, 'a', section.reads[0], product.dtype);
  macros += product_holes::define_operand(out, 'b', section.reads[1], product.dtype);
  for (const auto& [name, value] : kernel.sizes) {
    out.draft.parameters.push_back(
        {out.index(), name, {.size = static_cast<uint8_t>(out.index() == "int" ? 4 : 8), .value = value}});
  }
  out.draft.body += macros + "\n";
  out.lines(kernel.body + "#undef store\n#undef store_vector\n#undef load_a\n#undef load_b\n");
}

}  // namespace kiln::detail
