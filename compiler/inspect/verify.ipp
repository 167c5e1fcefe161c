#pragma once

#include <vector>

#include "../base/format.hpp"
#include "../plan/plan.hpp"
#include "site.hpp"
#include "verify.hpp"

namespace kiln::detail {

namespace verifying {

inline void check_limits(const Site& site, const Command& command, const KernelSource& source, const Target& target) {
  int bytes = 0;
  for (const PlanArgument& argument : command.arguments) bytes += target.bytes_of_argument(argument.size);
  site.require(bytes <= target.argument_bytes, "arguments must fit in the device's limit");
  site.require(source.group_size <= target.max_group_size, "a work-group must fit in the device's limit");
  site.require((target.f64 || !source.needs_f64) && (target.wgmma || !source.needs_sm_90a),
               "a kernel must need only what the device has");
}

}  // namespace verifying

KILN_INLINE void verify(const Graph& graph, const Plan& plan, const Target& target) {
  using namespace verifying;
  const int given = static_cast<int>(graph.buffers.size());
  std::vector<bool> held(plan.buffer_bytes.size());
  const auto hold = [&](const Site& site, const std::vector<int>& buffers, bool now) {
    for (const int buffer : buffers) {
      site.require(is_index(buffer, held) && held[buffer] != now, "a buffer must be taken once, and then released");
      held[buffer] = now;
    }
  };
  const auto is_held = [&](int buffer) {
    return buffer < given || (is_index(buffer - given, held) && held[buffer - given]);
  };

  hold({"command ", 0}, plan.at_start, true);
  for (int k = 0; k < std::ssize(plan.commands); ++k) {
    const Command& command = plan.commands[k];
    const Site site{"command ", k + 1};  // as explain() counts
    site.require(command.kernel < std::ssize(plan.sources), "a kernel must be one of the plan's");
    if (command.kernel >= 0) check_limits(site, command, plan.sources[command.kernel], target);
    for (const int earlier : command.after) site.require(earlier < k, "a command must read only earlier results");
    hold(site, command.taken, true);
    for (const PlanArgument& argument : command.arguments) {
      site.require(argument.kind != PlanArgument::Kind::buffer || is_held(argument.index),
                   "a buffer must be held while it is used");
    }
    hold(site, command.released, false);
  }
  for (int k = 0; k < std::ssize(graph.outputs); ++k) {
    const Site site{"output ", k};
    const int64_t bytes = graph[graph.outputs[k]].bytes();
    site.require(k < std::ssize(plan.outputs) && (plan.outputs[k] >= 0 || bytes == 0) && is_held(plan.outputs[k]),
                 "an output must have a buffer at the end");
    site.require(plan.outputs[k] < given || plan.buffer_bytes[plan.outputs[k] - given] >= bytes,
                 "an output must fit in its buffer");
  }
}

KILN_INLINE void verify(std::string_view pass, const Form& form, const Target& target) {
  verifying::within([&] { return formatted("the compiler has a fault: after {}", pass); },
                    [&] {
                      if (form.plan != nullptr) return verify(*form.graph, *form.plan, target);
                      if (form.launches != nullptr) return verify(*form.launches, target);
                      if (form.sections != nullptr) return verify(*form.graph, *form.sections);
                      form.groups != nullptr ? verify(*form.graph, *form.groups) : verify(*form.graph);
                    });
}

}  // namespace kiln::detail
