#include "trial.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <exception>
#include <iostream>
#include <optional>
#include <stdexcept>

#include "../harness/figure.hpp"
#include "../harness/timing.hpp"
#include "kinds.hpp"
#include "verify.hpp"
#include "yardsticks.hpp"

namespace bench::sweep {
namespace {

/// The first call comes before any twin's, so no buffer from the pool holds the right answer already.
void check(const Options& options, const Program& program, const Arrays& inputs, Outcome& outcome) {
  const Arrays results = run(program, inputs);
  outcome.plan = kiln::explain(results);
  outcome.bytes = least_bytes(program, inputs, results);
  outcome.flops = program.arithmetic.flops;
  kiln::sync();
  outcome.compiles = kiln::stats().compiles;
  kiln::reset_stats();
  kiln::eval(results);
  kiln::sync();
  outcome.launches = kiln::stats().launches;
  outcome.peak_bytes = kiln::stats().peak_bytes;
  if (!options.once) outcome.rounding = verify(program, inputs, results);
}

/// What the host and each kernel take of a call. The profiler launches each command by itself.
std::string where_time_goes(const Program& program, const Arrays& inputs) {
  constexpr int calls = 4;
  const Stopwatch watch;
  for (int call = 0; call < calls; ++call) kiln::eval(run(program, inputs));
  std::string text = fmt::format("{:9.1f} us  the host\n", watch.microseconds() / calls);
  kiln::sync();
  kiln::profiler::start();
  for (int call = 0; call < calls; ++call) kiln::eval(run(program, inputs));
  for (const kiln::Profile::Kernel& kernel : kiln::profiler::stop().kernels)
    text +=
        fmt::format("{:9.1f} us  {} x {}\n", kernel.device_time * 1e6 / calls, kernel.launches / calls, kernel.name);
  return text;
}

void measure(const Program& program, const Arrays& inputs, Yardsticks& yardsticks, Outcome& outcome) {
  const auto time = [&](bool fused) {
    const Fusion fusion(fused);
    return time_briefly([&] { kiln::eval(run(program, inputs)); }, kiln::sync);
  };
  outcome.launch = yardsticks.launch();
  outcome.computing = yardsticks.computing(program.arithmetic);
  outcome.moving = yardsticks.moving(outcome.bytes);
  outcome.unfused = time(false);
  outcome.fused = time(true);
  outcome.plan += "\n" + where_time_goes(program, inputs);
  if (outcome.slowdown() <= slowdown_allowed) return;

  std::vector<double> times;
  for (int round = 0; round < 5; ++round) {
    const double unfused = time(false);
    times.push_back(time(true));
    outcome.slowdowns.push_back(times.back() / unfused);
  }
  std::ranges::sort(outcome.slowdowns);
  std::ranges::sort(times);
  outcome.fused = times[times.size() / 2];
  outcome.unfused = outcome.fused / outcome.slowdown();
}

}  // namespace

Outcome untried(const Options& options, int number) {
  return {number, kind_of(number), to_string(draw(options.seed, number, options.most_elements))};
}

void work(const Options& options) {
  const Stopwatch whole;
  alarm(options.timeout_seconds);
  if (!options.device.empty()) kiln::set_device(options.device);
  const kiln::Device device = kiln::current_device();
  if (!options.once && !device.features().f64)
    throw std::runtime_error("a sweep checks in f64, which the device lacks");
  std::optional<Yardsticks> yardsticks;
  if (!options.once && !options.untimed) yardsticks.emplace(options.most_elements);
  send(Setup{device.name(), device.info().platform, device.info().driver, device.is_gpu()});

  const Fusion fusion(true);
  bool sound = true;
  for (const int number : options.only) {
    if (!sound || (options.seconds > 0 && whole.seconds() >= options.seconds)) break;
    alarm(options.timeout_seconds);
    const Stopwatch watch;
    Outcome outcome = untried(options, number);
    try {
      kiln::reset_stats();
      kiln::random::seed(options.seed + number);
      const Program program = draw(options.seed, number, options.most_elements);
      const Arrays inputs = make_inputs(program);
      check(options, program, inputs, outcome);
      if (yardsticks) measure(program, inputs, *yardsticks, outcome);
    } catch (const std::exception& error) {
      outcome.error = error.what();
      sound = dynamic_cast<const kiln::DeviceError*>(&error) == nullptr;
    }
    outcome.compiles += kiln::stats().compiles;
    outcome.seconds = watch.seconds();
    std::cout << to_json_line(outcome) << '\n' << std::flush;
  }
  alarm(options.timeout_seconds);
}

}  // namespace bench::sweep
