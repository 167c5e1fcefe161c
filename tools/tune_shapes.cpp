#include "tune_shapes.hpp"

#include <fmt/format.h>

#include <cmath>
#include <runtime/device/context_state.hpp>
#include <runtime/opencl/discovery.hpp>

namespace kiln::tool {
namespace {

// A limit holds for every program on the device, so it must be a clear gain, and a loss nowhere.
constexpr double clear_gain = 0.95, clear_loss = 1.05;

/// Well past a GPU's caches.
int64_t elements_for(Device device) { return device.is_gpu() ? 1 << 24 : 1 << 20; }

std::vector<double> time_maps(int64_t elements) {
  std::vector<double> seconds;
  for (const DType dtype : {f32, f16}) {
    const Array x = random::uniform({elements}, 0, 1, dtype), y = random::uniform({elements}, 0, 1, dtype);
    eval(x, y);
    seconds.push_back(seconds_of([&] { return x * y + x; }));
    seconds.push_back(seconds_of([&] { return tanh(x) * y; }));
  }
  return seconds;
}

std::vector<double> time_rows(int64_t elements) {
  std::vector<double> seconds;
  for (const int64_t length : {1024, 4096, 32768}) {
    const Array x = random::uniform({elements / length, length});
    eval(x);
    seconds.push_back(seconds_of([&] { return softmax(x); }));
    seconds.push_back(seconds_of([&] { return sum(x, -1); }));
  }
  return seconds;
}

double geometric_mean(const std::vector<double>& seconds) {
  double logs = 0;
  for (const double each : seconds) logs += std::log(each);
  return std::exp(logs / static_cast<double>(seconds.size()));
}

/// It shares the device's OpenCL context, since each of those takes a GPU's memory for good.
Device with_limit(Device device, const std::string& item) {
  cl_context context = detail::context_of(device).state().queue.context.get();
  detail::check(clRetainContext(context), "clRetainContext");
  detail::Queue queue = detail::open_queue(device.record().id, detail::Owned<cl_context>(context));
  return detail::open_further(device.info(), std::move(queue), fmt::format("{},{}", detail::target_narrowing(), item));
}

/// The first of `limits` is the untuned one.
Finding quickest_limit(Device device, std::string_view key, std::initializer_list<int> limits,
                       std::vector<double> (*time)(int64_t elements)) {
  Finding finding;
  std::vector<double> untuned;
  for (const int limit : limits) {
    const std::string item = fmt::format("{}={}", key, limit);
    const DeviceScope scope(with_limit(device, item));
    const std::vector<double> seconds = time(elements_for(device));
    detail::current_context().state().pool.trim();  // the device stays open
    const double mean = geometric_mean(seconds);
    finding.candidates[item] = mean;
    if (untuned.empty()) {
      untuned = seconds;
      finding.untuned_seconds = mean;
    } else if (mean >= std::min(finding.seconds, clear_gain * finding.untuned_seconds) ||
               !std::ranges::equal(seconds, untuned, [](double now, double was) { return now < clear_loss * was; })) {
      continue;
    }
    finding.winner = item;
    finding.seconds = mean;
  }
  return finding;
}

}  // namespace

TunedShapes tune_shapes(Device device) {
  if (!detail::context_of(device).target().gpu)
    throw Error("tune: maps and rows are tuned only on a GPU. A CPU's have one shape.");
  const auto folder = cache_dir();
  set_cache_dir(std::nullopt);  // or the limits that were tuned before would bound the candidates
  TunedShapes found{quickest_limit(device, "lanes", {16, 4, 2, 1}, time_maps),
                    quickest_limit(device, "team", {1024, 128, 64, 32}, time_rows)};
  set_cache_dir(folder);
  return found;
}

}  // namespace kiln::tool
