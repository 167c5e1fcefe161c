#pragma once

#include <algorithm>
#include <utility>

#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "../form/builder.hpp"
#include "../form/cpu_vectors.hpp"
#include "../form/render.hpp"
#include "report.hpp"
#include "routine_source.hpp"

namespace kiln::detail {

KILN_INLINE std::vector<RoutineArgument> with_sizes(std::vector<RoutineArgument> arguments,
                                                    std::initializer_list<Size> sizes) {
  for (const Size size : sizes) arguments.push_back(size_argument(size));
  return arguments;
}

KILN_INLINE RoutineArgument add_scratch(RoutinePlan& plan, Size bytes) {
  plan.scratch_bytes.push_back(greater(bytes, 1));
  return {RoutineArgument::Kind::scratch, std::ssize(plan.scratch_bytes) - 1};
}

KILN_INLINE int team_size(Size wanted, const Target& target) {
  return target.gpu ? static_cast<int>(lesser(power_above(wanted), power_below(target.max_group_size))) : 1;
}

KILN_INLINE int teams_in_group(int team, const Target& target) {
  return std::max(team_size(2 * hardware::warp, target) / team, 1);
}

KILN_INLINE RoutineSource::RoutineSource(std::string_view kind, std::string_view expression, const Target& target)
    : target_(target) {
  form_.source.kind = kind;
  form_.source.expression = expression;
  form_.bound_to_launch = true;
}

KILN_INLINE RoutineSource& RoutineSource::define(std::string_view macro, std::string_view value) {
  KernelBuilder(form_, &KernelForm::preamble).define(macro, value);
  return *this;
}

KILN_INLINE RoutineSource& RoutineSource::define(std::string_view macro, int64_t value) {
  form_.source.signature += formatted("{}: {}\n", macro, value);
  return define(macro, std::to_string(value));
}

KILN_INLINE RoutineSource& RoutineSource::define_element(std::string_view prefix, DType dtype, std::string_view space) {
  std::string load = "(p)[i]";
  std::string store = "((p)[i] = (v))";
  if (dtype == boolean) {
    store = "((p)[i] = (v) != 0)";
  } else if (dtype == f16 && !target_.gpu) {
    KernelBuilder(form_).helper(
        formatted("float f16_value(uint a) {{\n{}\n}}\nuint f16_bits(float a) {{\n{}\n}}\n",
                  f16_value_on_cpu(1, "const ushort bits = a;\nreturn vload_half(0, (const half*)&bits);"),
                  f16_bits_on_cpu(1, "ushort bits;\nvstore_half_rte(a, 0, (half*)&bits);\nreturn bits;")));
    load = "f16_value((p)[i])";
    store = "((p)[i] = f16_bits(v))";
  } else if (dtype == f16) {
    load = formatted("vload_half(i, ({} const half*)(p))", space);
    store = formatted("vstore_half_rte(v, i, ({} half*)(p))", space);
  } else if (dtype == bf16) {
    load = "as_float((uint)(p)[i] << 16)";
    store = "((p)[i] = isnan(v) ? 0x7fc0 : (as_uint(v) + 0x7fff + (as_uint(v) >> 16 & 1)) >> 16)";
  }
  form_.source.needs_f64 |= dtype == f64;
  form_.source.signature += formatted("{}: {}\n", prefix, name_of(dtype));
  return define(prefix, row_of(dtype).stored)
      .define(formatted("{}_LOAD(p, i)", prefix), load)
      .define(formatted("{}_STORE(p, i, v)", prefix), store);
}

KILN_INLINE RoutineSource& RoutineSource::define_arithmetic(DType dtype) {
  form_.source.needs_f64 |= dtype == f64;
  form_.source.signature += formatted("VALUE: {}\n", name_of(dtype));
  return define("VALUE", row_of(dtype).stored)
      .define("MULTIPLY_ADD(a, b, c)", is_float(dtype) && target_.fma ? "fma(a, b, c)" : "((a) * (b) + (c))");
}

KILN_INLINE RoutineSource& RoutineSource::define_each() {
  return define("EACH(i, count)", R"(_Pragma("unroll") for (int i = 0; i < (count); ++i))");
}

KILN_INLINE RoutineSource& RoutineSource::declare(std::string_view text, const std::vector<std::string>& symbols) {
  KernelBuilder(form_, &KernelForm::preamble).lines(text);
  form_.source.symbols.insert(form_.source.symbols.end(), symbols.begin(), symbols.end());
  return *this;
}

KILN_INLINE RoutineSource& RoutineSource::with_reports() {
  KernelBuilder(form_).helper(report_function);
  return *this;
}

KILN_INLINE RoutineLaunch RoutineSource::launch_groups(std::string_view name, std::string_view text,
                                                       std::vector<RoutineArgument> arguments, int group_size,
                                                       Size groups) const {
  RoutineSource whole = *this;
  whole.define("GROUP", group_size);
  whole.form_.source.name = name;
  whole.form_.source.group_size = group_size;
  whole.form_.opaque = text.substr(1);
  return {rendered_kernel(std::move(whole.form_)), std::move(arguments), groups};
}

KILN_INLINE RoutineLaunch RoutineSource::launch_tasks(std::string_view name, std::string_view text,
                                                      std::vector<RoutineArgument> arguments, Size tasks) const {
  RoutineSource looped = *this;
  looped.define("FOR_EACH_TASK(t)",
                target_.gpu ? "for (long t = get_global_id(0); t < tasks; t += get_global_size(0))"
                            : "for (long share = (tasks - 1) / get_global_size(0) + 1, t = get_global_id(0) * share, "
                              "\\\n    stop = min(t + share, tasks); t < stop; ++t)");
  const int group_size = target_.gpu ? std::min(target_.max_group_size, 128) : 1;
  const int64_t most_groups =
      int64_t{target_.compute_units} * (target_.gpu ? hardware::most_groups_a_unit : hardware::groups_a_core);
  arguments.insert(arguments.begin(), size_argument(tasks));
  KernelBuilder(looped.form_).add_parameter("long", "tasks");
  return looped.launch_groups(name, text, std::move(arguments), group_size,
                              lesser(ceil_div(tasks, group_size), most_groups));
}

KILN_INLINE RoutineLaunch RoutineSource::launch_teams(std::string_view name, std::string_view text,
                                                      std::vector<RoutineArgument> arguments, Size tasks,
                                                      int team) const {
  const int teams = teams_in_group(team, target_);
  RoutineSource shared = *this;
  shared.define("TEAM", team).define("TEAMS", teams);
  shared.define("LANE", "((int)get_local_id(0) % TEAM)").define("TEAM_NUMBER", "((int)get_local_id(0) / TEAM)");
  shared.define("SYNC()", team > 1 ? "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)" : "");
  if (!target_.gpu) return shared.launch_tasks(name, text, std::move(arguments), tasks);
  shared.define("FOR_EACH_TASK(t)",
                "for (long turn = get_group_id(0) * TEAMS, t = turn + TEAM_NUMBER; turn < tasks; "
                "\\\n    turn += get_num_groups(0) * TEAMS, t = turn + TEAM_NUMBER)");
  arguments.insert(arguments.begin(), size_argument(tasks));
  KernelBuilder(shared.form_).add_parameter("long", "tasks");
  return shared.launch_groups(
      name, text, std::move(arguments), team * teams,
      lesser(ceil_div(tasks, teams), int64_t{target_.compute_units} * hardware::most_groups_a_unit));
}

}  // namespace kiln::detail
