#include "worker.hpp"

#include <unistd.h>

#include <algorithm>
#include <exception>

#include "fresh.hpp"

namespace bench {
namespace {

std::vector<const Workload*> choose(const std::vector<Group>& groups, const Options& options, bool gpu) {
  const auto named = [&](const std::string& name) { return std::ranges::count(options.names, name) > 0; };
  std::vector<const Workload*> chosen;
  for (const Group& group : groups) {
    if (group.name == "bare" && options.once) continue;
    const bool whole = named(group.name) || (group.name == "bare" ? !options.no_bare : options.names.empty());
    for (const Workload& workload : group.workloads) {
      const bool suits = workload.suits == Suits::any || workload.suits == (gpu ? Suits::gpu : Suits::cpu) ||
                         (options.smoke && workload.suits != Suits::none);
      if (named(workload.name) || (whole && suits)) chosen.push_back(&workload);
    }
  }
  return chosen;
}

/// The other options ask for something else than a true first call, which a shared process gives sooner.
bool runs_apart(const Workload& workload, const Options& options) {
  return workload.process == Process::fresh &&
         !(options.keep_caches || options.smoke || options.once || options.explain);
}

/// Returns whether the device can be trusted with more.
bool run(const Workload& workload, const Bench& bench) {
  try {
    kiln::random::seed(0);
    kiln::set_matmul_precision(kiln::Precision::f32);
    if (runs_apart(workload, bench.options())) {
      Figure figure = run_in_new_process(bench.options(), workload.name, Caches().variables());
      figure.fresh = true;
      bench.record(figure);
    } else {
      workload.run(bench);
    }
    return true;
  } catch (const std::exception& error) {
    bench.record({.error = error.what()});
    return dynamic_cast<const kiln::DeviceError*>(&error) == nullptr;
  }
}

}  // namespace

void work(const std::vector<Group>& groups, const Options& options) {
  const kiln::Device device = kiln::current_device();
  const std::vector<const Workload*> chosen = choose(groups, options, device.is_gpu());
  Setup setup{device.name(), device.info().platform, device.info().driver, device.is_gpu(), options.smoke};
  for (const Workload* workload : chosen) setup.workloads.push_back(workload->name);
  send(setup);

  for (const Workload* workload : chosen) {
    alarm(options.timeout_seconds);
    const Bench bench(options, workload->name);
    const bool go_on = run(*workload, bench);
    bench.record({.by = ""});
    if (!go_on) break;
  }
  alarm(options.timeout_seconds);
}

}  // namespace bench
