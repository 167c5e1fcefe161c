#include "sweep.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <future>
#include <iostream>

#include "../harness/child.hpp"
#include "../harness/figure.hpp"
#include "../harness/timing.hpp"
#include "kinds.hpp"
#include "report.hpp"
#include "trial.hpp"

namespace bench::sweep {
namespace {

std::vector<int> chosen_numbers(const Options& options) {
  if (!options.only.empty()) return options.only;
  std::vector<int> numbers;
  for (int number = 0; std::ssize(numbers) < options.count; ++number) {
    if (options.kinds.empty() || std::ranges::count(options.kinds, kind_of(number)) > 0) numbers.push_back(number);
  }
  return numbers;
}

/// Runs a worker on `options.only`. Returns how it ended, or nothing if it ended well.
std::string run_worker(const Options& options, const std::function<void(const std::string&)>& on_line) {
  std::vector<std::string> arguments{options.program,
                                     "sweep",
                                     "--worker",
                                     fmt::format("--seed={}", options.seed),
                                     fmt::format("--max-elements={}", options.most_elements),
                                     fmt::format("--seconds={}", options.seconds),
                                     fmt::format("--timeout={}", options.timeout_seconds)};
  if (!options.device.empty()) arguments.push_back("--device=" + options.device);
  if (options.once) arguments.emplace_back("--once");
  if (options.untimed) arguments.emplace_back("--untimed");
  arguments.emplace_back("--only");
  for (const int number : options.only) arguments.push_back(std::to_string(number));
  return run_child(arguments, {}, options.timeout_seconds, on_line);
}

/// Most of a sweep is compiling, which several workers can do at once for the cache on disk. What goes wrong here
/// is found again by the worker that counts.
void fill_cache(const Options& options) {
  std::vector<Options> shares(std::min<size_t>(options.jobs, options.only.size()), options);
  for (Options& share : shares) {
    share.only.clear();
    share.untimed = true;
    share.seconds = (options.seconds + 1) / 2;
  }
  // Each share is a run of programs, so it has as many of the dear kinds as the others.
  for (size_t k = 0; k < options.only.size(); ++k) {
    shares[k * shares.size() / options.only.size()].only.push_back(options.only[k]);
  }
  std::vector<std::future<std::string>> workers;
  for (const Options& share : shares) {
    workers.push_back(
        std::async(std::launch::async, [&share] { return run_worker(share, [](const std::string&) {}); }));
  }
  for (std::future<std::string>& worker : workers) worker.get();
}

bool supervise(Options options) {
  const Stopwatch watch;
  const unsigned limit = options.seconds;
  std::ostream& out = options.json ? std::cerr : std::cout;
  std::vector<Outcome> outcomes;
  bool begun = false, clean_exit = true;

  // options.only holds the programs that are still to run.
  const auto add = [&](const Outcome& outcome) {
    options.only.erase(options.only.begin());
    outcomes.push_back(outcome);
    if (options.json) std::cout << to_json_line(outcome) << '\n' << std::flush;
    out << row_of(outcome) << (options.explain ? outcome.plan + "\n" : "") << std::flush;
  };
  const auto on_line = [&](const std::string& line) {
    if (const std::optional<Outcome> outcome = parse_outcome(line)) {
      add(*outcome);
    } else if (const std::optional<Setup> setup = parse_setup(line)) {
      begun = true;
      if (!outcomes.empty()) return;
      if (options.json) send(*setup);
      out << fmt::format("{} ({}, driver {}); --seed {} --max-elements {}\n{}", setup->device, setup->platform,
                         setup->driver, options.seed, options.most_elements, heading());
    } else {
      out << line << '\n';
    }
  };

  if (options.jobs > 1) fill_cache(options);
  while (!options.only.empty() && clean_exit) {
    if (limit > 0) {
      const double left = limit - watch.seconds();
      if (left <= 0) break;
      options.seconds = static_cast<unsigned>(std::ceil(left));
    }
    begun = false;
    const size_t before = outcomes.size();
    const std::string ending = run_worker(options, on_line);
    // A worker leaves after a device's fault, and when its time is up. How it then ends is not the next program's
    // doing.
    const bool had_left =
        outcomes.size() > before && (!outcomes.back().error.empty() || (limit > 0 && watch.seconds() >= limit));
    if (ending.empty() || had_left) continue;
    if (begun && !options.only.empty()) {
      Outcome lost = untried(options, options.only.front());
      lost.error = "the worker " + ending;
      add(lost);
    } else {
      std::cerr << "kiln_bench: the worker " << ending << (begun ? " after its last" : " before its first")
                << " program\n";
      clean_exit = false;
    }
  }

  if (!outcomes.empty()) out << summary_of(outcomes);
  out << fmt::format("\n{} programs in {:.0f} s; {} were not reached.\n", outcomes.size(), watch.seconds(),
                     options.only.size());
  return clean_exit && std::ranges::all_of(outcomes, [](const Outcome& outcome) { return outcome.error.empty(); });
}

}  // namespace

bool run_sweep(const Options& options) {
  Options chosen = options;
  chosen.only = chosen_numbers(options);
  if (options.list) {
    for (const int number : chosen.only) {
      std::cout << fmt::format("{:6} {:13} {}\n", number, kind_of(number), untried(options, number).program);
    }
  } else if (options.worker) {
    work(chosen);
  } else {
    return supervise(chosen);
  }
  return true;
}

}  // namespace bench::sweep
