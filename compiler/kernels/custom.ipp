#pragma once

#include <utility>

#include "../base/format.hpp"
#include "custom.hpp"
#include "routine_source.hpp"

namespace kiln::detail {
namespace user_kernels {

inline constexpr std::string_view zero_kernel = R"((global BITS* output) {
  FOR_EACH_TASK(task) output[task] = 0;
})";

inline RoutineLaunch zero_launch(int64_t number, const ArrayType& output, const Target& target) {
  const DType bits = integer_of(size_of(output.dtype), false);
  return RoutineSource("fill", "output = 0", target)
      .define("BITS", row_of(bits).stored)
      .launch_tasks(formatted("zero_{}", bits), zero_kernel, {result_argument(number)}, output.shape.elements());
}

class Custom final : public Routine {
 public:
  explicit Custom(UserKernel kernel) : kernel_(std::move(kernel)) {}

  std::string key() const override {
    const UserKernel& k = kernel_;
    return formatted("custom {} ({}) ({}) ({}) ({}) {} {} {} {} {}{}", k.name, fmt::join(k.inputs, " "),
                     fmt::join(k.outputs, " "), fmt::join(k.integers, " "), fmt::join(k.values, " "), k.groups,
                     k.group_size, k.zeroed, k.header.size(), k.header, k.body);
  }

  RoutinePlan plan(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& results,
                   const Target& target) const override {
    RoutinePlan plan;
    for (int64_t k = 0; kernel_.zeroed && k < std::ssize(results); ++k) {
      if (results[k].shape.elements() > 0) plan.launches.push_back(zero_launch(k, results[k], target));
    }
    if (kernel_.groups > 0) plan.launches.push_back(own_launch(inputs, results));
    return plan;
  }

 private:
  RoutineLaunch own_launch(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& results) const {
    RoutineLaunch launch{.source = {}, .arguments = {}, .groups = kernel_.groups};
    KernelSource& source = launch.source;
    std::string types;
    std::vector<std::string> parameters;
    const auto add_array = [&](const std::string& name, const ArrayType& type, std::string_view qualifier,
                               RoutineArgument buffer) {
      types += formatted("typedef {} {}_type;\n", type.dtype == f16 ? "half" : row_of(type.dtype).stored, name);
      parameters.push_back(formatted("global {0}{1}_type* {1}, long {1}_size", qualifier, name));
      launch.arguments.insert(launch.arguments.end(), {buffer, size_argument(type.shape.elements())});
      source.signature += formatted("{}: {}\n", name, type.dtype);
      source.needs_f64 |= type.dtype == f64;
    };
    for (int64_t k = 0; k < std::ssize(inputs); ++k)
      add_array(kernel_.inputs[k], inputs[k], "const ", input_argument(k));
    for (int64_t k = 0; k < std::ssize(results); ++k) add_array(kernel_.outputs[k], results[k], "", result_argument(k));
    for (size_t k = 0; k < kernel_.integers.size(); ++k) {
      parameters.push_back("long " + kernel_.integers[k]);
      launch.arguments.push_back(number_argument(kernel_.values[k]));
    }
    source.name = "custom_" + kernel_.name;  // the name alone could be a builtin's
    source.kind = "custom";
    source.expression =
        formatted("{} = {}({})", fmt::join(kernel_.outputs, ", "), kernel_.name, fmt::join(kernel_.inputs, ", "));
    source.signature += formatted("GROUP_SIZE: {}\n", kernel_.group_size);
    source.group_size = kernel_.group_size;
    source.text = formatted(
        "// {}\n#define GROUP_SIZE {}\n{}{}\n\nkernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))\n"
        "void {}(\n    {}) {{\n{}\n}}\n",
        source.expression, kernel_.group_size, types, kernel_.header, source.name, fmt::join(parameters, ",\n    "),
        kernel_.body);
    return launch;
  }

  UserKernel kernel_;
};

}  // namespace user_kernels

KILN_INLINE std::shared_ptr<const Routine> custom_routine(UserKernel kernel) {
  return std::make_shared<user_kernels::Custom>(std::move(kernel));
}

}  // namespace kiln::detail
