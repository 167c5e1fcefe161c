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

KILN_INLINE Joining::Joining(std::vector<KernelSource> kernels, const Target& target)
    : sources(std::move(kernels)), due(target.gpu ? promising_launches : lasting_launches) {
  for (const KernelSource& source : sources) text_bytes += source.text.size();
}

KILN_INLINE bool Joining::is_due(const Plan& plan) const {
  return !sources.empty() && (runs > 0 || plan.length >= repaying_launches) && (runs + 1) * plan.length >= due &&
         !profiling() && !exiting();
}

// A launch that the device did not finish may have left its counters at anything.
KILN_INLINE std::span<const JoinedLaunch> Joining::for_next_run(const Context& context) {
  ++runs;
  if (profiling() || *context.state().queue.failures != 0) return {};
  return launches;
}

KILN_INLINE std::optional<std::vector<JoinedLaunch>> build_joined(const Plan& plan,
                                                                  std::span<const KernelSource> sources,
                                                                  std::span<const int64_t> sizes, bool may_compile,
                                                                  Context& context) {
  std::vector<JoinedLaunch> launches;
  JoinedPlan joined = join_launches(plan, sources, sizes, context.target());
  if (joined.joins.empty()) return launches;
  const std::span source(&joined.source, 1);
  const int64_t unbuilt = context.state().kernels.count_unbuilt(source);
  if (unbuilt > 0 && !may_compile) return std::nullopt;
  const CompileNotice notice({.kernels = unbuilt});
  try {
    const std::shared_ptr<Kernel> kernel = context.kernels(source)[0];
    if (context.largest_group(*kernel) < joined.source.group_size) return launches;
    for (Join& join : joined.joins) {
      auto [own, table] = context.with_table(*kernel, std::exchange(join.table, {}));
      launches.push_back({std::move(join), std::move(own), table});
    }
  } catch (const Error&) {  // the separate launches will do
    if (strict_builds()) throw;
  }
  return launches;
}

}  // namespace kiln::detail
