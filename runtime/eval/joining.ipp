#pragma once

#include <utility>

#include "../../compiler/base/error.hpp"
#include "../device/context_state.hpp"
#include "../device/shutdown.hpp"
#include "../profile/on_compile.hpp"
#include "../profile/stage.hpp"
#include "../settings/settings.hpp"
#include "joining.hpp"

namespace kiln::detail {

KILN_INLINE Joining::Joining(std::vector<KernelSource> kernels) : sources(std::move(kernels)) {
  for (const KernelSource& source : sources) text_bytes += source.text.size();
}

KILN_INLINE bool Joining::is_due(const Plan& plan) const {
  return !sources.empty() && runs > 0 && (runs + 1) * plan.commands.size() >= launches_before && !profiling() &&
         !exiting();
}

// A launch that the device did not finish may have left its counters at anything.
KILN_INLINE std::span<const JoinedLaunch> Joining::for_next_run(const Context& context) {
  ++runs;
  if ((profiling() && !getenv("J_PROF")) || *context.state().queue.failures != 0 || getenv("J_OFF")) return {};
  return launches;
}

KILN_INLINE std::vector<JoinedLaunch> build_joined(const Plan& plan, std::span<const KernelSource> sources,
                                                   std::span<const int64_t> sizes, Context& context) {
  JoinedPlan joined = join_launches(plan, sources, sizes, context.target());
  if (joined.joins.empty()) return {};
  const std::span source(&joined.source, 1);
  const CompileNotice notice({.kernels = compiles_are_watched() ? context.state().kernels.count_unbuilt(source) : 0});
  std::vector<JoinedLaunch> launches;
  try {
    const std::shared_ptr<Kernel> kernel = context.kernels(source)[0];
    if (context.largest_group(*kernel) < joined.source.group_size) return {};
    for (Join& join : joined.joins) {
      auto [own, table] = context.with_table(*kernel, std::exchange(join.table, {}));
      launches.push_back({std::move(join), std::move(own), table});
    }
  } catch (const DeviceError&) {  // the separate launches do the same
    if (strict_builds() || getenv("J_STRICT")) throw;
    return {};
  }
  return launches;
}

}  // namespace kiln::detail
