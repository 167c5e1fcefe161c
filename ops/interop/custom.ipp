#pragma once

#include <algorithm>

#include "../../compiler/base/format.hpp"
#include "../../compiler/kernels/custom.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/numbers.hpp"
#include "custom.hpp"

namespace kiln {

namespace detail::user_code {

inline constexpr size_t most_operands = 8;

inline void require_identifier(std::string_view op, std::string_view name) {
  const auto letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; };
  const auto fits = [&](char c) { return letter(c) || (c >= '0' && c <= '9'); };
  if (!name.empty() && letter(name[0]) && std::ranges::all_of(name, fits)) return;
  throw Error(
      formatted("{}: the name {:?} is not an identifier. Use ASCII letters, digits and underscores.", op, name));
}

inline void require_count(std::string_view op, std::string_view what, size_t named, size_t given) {
  if (named != given) throw Error(formatted("{}: the kernel names {} {}, but was given {}.", op, named, what, given));
}

inline std::string function_body(const CustomOp& op) {
  // A macro would reach into the other kernels of the same program.
  for (size_t at = op.code.find('#'); at != std::string::npos; at = op.code.find('#', at + 1)) {
    const size_t word = std::min(op.code.find_first_not_of(" \t", at + 1), op.code.size());
    if (std::string_view(op.code).substr(word).starts_with("define")) {
      throw Error(formatted("{}: a snippet cannot define a macro. Use a const variable.", op.name));
    }
  }
  return op.code.find("return") == std::string::npos ? formatted("return {};", op.code) : op.code;
}

/// What a user's derivative gave, in the shapes and dtypes of the inputs.
inline Arrays checked_grads(const std::string& name, Arrays grads, const Backward& back) {
  if (grads.size() != back.inputs.size()) {
    throw Error(
        formatted("{}: the derivative gave {} gradients for {} inputs.", name, grads.size(), back.inputs.size()));
  }
  for (size_t k = 0; k < grads.size(); ++k) {
    if (!back.wanted[k] || !grads[k].has_value()) continue;
    const Array& input = back.inputs[k];
    grads[k] = conform("the derivative of " + name, grads[k], input.dtype(), input.shape(), &input);
  }
  return grads;
}

inline std::shared_ptr<const Rule> rule_of(const CustomKernel& kernel, const std::vector<ArrayType>& results) {
  if (!kernel.derivative) return nullptr;
  std::vector<Shape> shapes;
  for (const ArrayType& result : results) shapes.push_back(result.shape);
  return std::make_shared<const Rule>(
      Rule{[name = kernel.name, derivative = kernel.derivative, shapes](const Backward& back) {
        const Arrays outputs = results_of(back.output(), shapes);
        Arrays grads = back.cotangents;
        grads.resize(outputs.size());
        for (size_t k = 0; k < grads.size(); ++k) {
          if (!grads[k].has_value()) grads[k] = constant_like(outputs[k], 0);
        }
        return checked_grads(name, derivative(back.inputs, outputs, grads), back);
      }});
}

}  // namespace detail::user_code

KILN_INLINE Array CustomOp::operator()(const Arrays& operands) const {
  using namespace detail;
  using namespace detail::user_code;
  require_identifier("CustomOp", name);
  if (operands.empty() || operands.size() > most_operands) {
    throw Error(
        detail::formatted("{}: a snippet takes from 1 to {} operands, not {}.", name, most_operands, operands.size()));
  }
  Shape shape;
  std::vector<const Array*> all;
  const Array* like = nullptr;
  for (const Array& operand : operands) {
    shape = broadcast_shapes(name, shape, operand.shape());
    all.push_back(&operand);
    if (!operand.detail_weak()) like = &operand;
  }
  const DType common = dtype ? *dtype : common_dtype(name, all);
  for (const DType type : {common, result.value_or(common)}) require_real(name, type);
  Arrays inputs;
  for (const Array& operand : operands) {
    // The code sees f16 and bf16 as floats, so a number or an integer need not pass through 16 bits.
    const bool as_float = !dtype && is_half(common) && fit_of(operand, common) != Fit::exact;
    inputs.push_back(conform(name, operand, as_float ? f32 : common, shape, like));
  }
  const auto snippet = std::make_shared<const Snippet>(Snippet{name, function_body(*this)});
  const Operation operation{.kind = Kind::map, .op = Op::custom, .dtype = result.value_or(common), .detail = snippet};
  Array value = make_node(Sketch::of(operation), shape, inputs);
  if (!derivative) return value;
  return with_derivative(value, inputs, [name = name, derivative = derivative](const Backward& back) {
    return checked_grads(name, derivative(back.inputs, back.output(), back.cotangent()), back);
  });
}

KILN_INLINE Arrays CustomKernel::operator()(const Arrays& arrays, const Launch& launch) const {
  using namespace detail;
  using namespace detail::user_code;
  require_identifier("CustomKernel", name);
  for (const auto* names : {&inputs, &outputs, &integers}) {
    for (const std::string& parameter : *names) require_identifier(name, parameter);
  }
  require_count(name, "inputs", inputs.size(), arrays.size());
  require_count(name, "outputs", outputs.size(), launch.outputs.size());
  require_count(name, "integers", integers.size(), launch.integers.size());
  if (outputs.empty()) throw Error(detail::formatted("{}: a kernel with no output would never run.", name));

  UserKernel kernel{name, header, body, inputs, outputs, integers, {}, launch.groups, launch.group_size, launch.zeroed};
  for (const Int integer : launch.integers) kernel.values.push_back(exactly(name, integer));
  std::vector<ArrayType> types;
  for (const auto& [shape, dtype] : launch.outputs) {
    check_shape(name, shape);
    require_real(name, dtype);
    types.push_back({shape, dtype});
  }
  for (const Array& array : arrays) require_real(name, array.dtype());
  Arrays results = call(custom_routine(std::move(kernel)), arrays, types, rule_of(*this, types));

  const Context& device = *node_of(results[0]).context();
  if (launch.groups < 0 || launch.group_size < 1 || launch.group_size > device.target().max_group_size) {
    throw ShapeError(detail::formatted("{}: cannot launch {} groups of {}: a group on {} has from 1 to {} work-items.",
                                       name, launch.groups, launch.group_size, device.name(),
                                       device.target().max_group_size));
  }
  return results;
}

}  // namespace kiln
