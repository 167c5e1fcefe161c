// Says what binds a program. Each cause is charged the time that it alone can be blamed for; the dearest wins.
#pragma once

#include <algorithm>
#include <array>

#include "../../compiler/base/format.hpp"
#include "../../compiler/base/sort_stably.hpp"
#include "../host/text.hpp"
#include "../settings/settings.hpp"
#include "profiler.hpp"
#include "stage.hpp"

namespace kiln::detail::verdicts {

/// Even an empty kernel takes up to 9 us between its events. One not much longer cannot hide the launch of the next.
inline constexpr double short_kernel = 15e-6;

struct Charge {
  Verdict::Bound bound;
  double time;
  std::string_view cause;
  std::string figures, advice;
};

inline const Profile::Stage& stage(const Profile& profile, Stage which) {
  return profile.stages.at(static_cast<size_t>(which));
}

inline bool is_short(const Profile::Kernel& kernel) {
  return kernel.device_time < short_kernel * static_cast<double>(kernel.launches);
}

/// Whether a loop evaluates a few kernels at a time, though it seldom reads them. Its steps can then share neither a
/// launch nor a pass over memory.
inline bool evaluates_each_turn(const Profile& profile) {
  return fusion_enabled() && profile.runs >= 32 && stage(profile, Stage::launch).count <= 4 * profile.runs &&
         8 * stage(profile, Stage::wait).count <= profile.runs;
}

inline constexpr std::string_view evaluate_less = "Call eval() once in many turns, or make the loop a scan()";

inline Charge for_launches(const Profile& profile) {
  int64_t count = 0;
  double time = 0;
  for (const Profile::Kernel& kernel : profile.kernels) {
    if (!is_short(kernel)) continue;
    count += kernel.launches;
    time += std::max(kernel.host_time, kernel.device_time);
  }
  const int64_t all = std::max<int64_t>(1, stage(profile, Stage::launch).count);
  const std::string figures =
      formatted("{} of {} launches run kernels of under {}", count, all, format_seconds(short_kernel));
  if (evaluates_each_turn(profile)) {
    return {Verdict::Bound::launches, time, "an eval() in each turn",
            formatted("{}, in {} evaluations", figures, profile.runs), formatted("{}.", evaluate_less)};
  }
  return {Verdict::Bound::launches, time, "launches", figures,
          fusion_enabled() ? "Give each launch more work: a larger batch, fewer calls of eval(), or scan() for a loop."
                           : "Fusion is off: unset KILN_FUSION."};
}

inline Charge for_compiling(const Profile& profile) {
  const Profile::Stage &compile = stage(profile, Stage::compile), &load = stage(profile, Stage::load);
  const bool built = compile.count + load.count > 0;
  return {Verdict::Bound::compiling, compile.time + load.time + (built ? profile.first_launch_time : 0), "compiling",
          formatted("{} kernels were compiled, and {} loaded from disk", compile.count, load.count),
          !cache_dir()        ? "The disk cache is off: set KILN_CACHE_DIR, and the next run will load them."
          : compile.count > 0 ? "The next run will load them. If it compiles again, `kiln cache diff` says why."
                              : "That is paid once in a process, so give each process more work."};
}

inline Charge for_planning(const Profile& profile) {
  const Profile::Stage& fuse = stage(profile, Stage::fuse);
  return {Verdict::Bound::planning, fuse.time + stage(profile, Stage::emit).time, "planning",
          formatted("{} graphs were planned{}{}", fuse.count, profile.last_change.empty() ? "" : ". Of the last, ",
                    profile.last_change),
          profile.last_change.empty()
              ? "That is paid once in a process, so give each process more work."
              : "Let fewer of those occur: pad that size to a few values, or make a loop a scan()."};
}

inline Charge for_transfers(const Profile& profile) {
  const Profile::Stage &up = stage(profile, Stage::upload), &down = stage(profile, Stage::download);
  return {Verdict::Bound::transfers, up.time + down.time - profile.small_read_time, "transfers",
          formatted("{} went to the device, and {} came back", format_bytes(up.bytes), format_bytes(down.bytes)),
          "Keep data on the device: upload it once, in its narrowest dtype, and reduce it before reading it."};
}

inline Charge for_reads(const Profile& profile) {
  const Profile::Stage& wait = stage(profile, Stage::wait);
  double explained = profile.first_launch_time;
  for (const Profile::Kernel& kernel : profile.kernels) explained += kernel.device_time;
  const double round_trips = wait.count == 0 ? 0 : std::max(0.0, wait.time - explained);
  return {Verdict::Bound::reads, profile.small_read_time + round_trips, "waiting on reads",
          formatted("the host stopped {} times for the device, which then stood idle", wait.count),
          "Call item(), to_vector() and sync() less often: keep totals on the device, and read them every few steps."};
}

inline Charge for_device(const Profile& profile) {
  Charge charge{
      Verdict::Bound::device, 0, "the device", "",
      "Only less work will help: fewer bytes (f16), tensor cores (tf32), or fewer stored results (explain())."};
  for (const Profile::Kernel& kernel : profile.kernels) {
    if (is_short(kernel)) continue;
    if (charge.time == 0) {
      charge.figures =
          formatted("{} takes the most, {} at {:.1f} GB/s", printable(kernel.name), format_seconds(kernel.device_time),
                    static_cast<double>(kernel.bytes) / kernel.device_time * 1e-9);
    }
    charge.time += kernel.device_time;
  }
  if (evaluates_each_turn(profile)) {
    charge.advice +=
        formatted("\nIf each of the {} evaluations continues the last, they could share their passes over memory. {}.",
                  profile.runs, evaluate_less);
  }
  return charge;
}

}  // namespace kiln::detail::verdicts

namespace kiln {

KILN_INLINE Verdict verdict(const Profile& profile) {
  using namespace detail::verdicts;
  using detail::format_seconds;
  const Verdict nothing{Verdict::Bound::nothing,
                        "Nothing ran. Arrays are lazy: eval() or a read launches their kernels."};
  if (profile.stages.empty()) return nothing;
  std::array charges{for_launches(profile),  for_compiling(profile), for_planning(profile),
                     for_transfers(profile), for_reads(profile),     for_device(profile)};
  detail::sort_stably(charges, std::greater(), &Charge::time);
  const Charge &first = charges[0], &second = charges[1];
  if (first.time <= 0) return nothing;

  std::string text = detail::formatted("Bound by {}, {} of {}: {}.\n{}", first.cause, format_seconds(first.time),
                                       format_seconds(profile.time), first.figures, first.advice);
  // Compiling ends, so what comes next to it is what binds a longer run.
  if (second.time > (first.bound == Verdict::Bound::compiling ? 0 : first.time / 2)) {
    text += detail::formatted("\nAfter that it is bound by {}, {}: {}.", second.cause, format_seconds(second.time),
                              second.figures);
  }
  double staged = 0, charged = 0;
  for (const Profile::Stage& row : profile.stages) staged += row.time;
  for (const Charge& charge : charges) charged += charge.time;
  if (const double outside = profile.time - std::max(staged, charged); outside > profile.time / 2) {
    text += detail::formatted("\nBut {} went to the program's own code, which includes writing its expressions.",
                              format_seconds(outside));
  }
  return {first.bound, text};
}

}  // namespace kiln
