// The time to a process's first result, without opening the device and uploading. Each sample is a new process.
#include <algorithm>

#include "../harness/fresh.hpp"
#include "../harness/timing.hpp"
#include "elementwise.hpp"
#include "groups.hpp"

namespace bench {
namespace {

void first_gelu_here(const Bench& bench) {
  // The input is uploaded: making it on the device would wake the driver's compiler before the clock starts.
  std::vector<float> values(static_cast<size_t>(bench.stream_length()));
  for (size_t i = 0; i < values.size(); ++i) values[i] = 0.5F + static_cast<float>(i % 1021) / 1021;
  const Arrays inputs{kiln::array(values)};
  kiln::sync();

  kiln::reset_stats();
  const Stopwatch watch;
  const Arrays results = gelu(inputs);
  kiln::eval(results);
  kiln::sync();
  const Figure figure{.microseconds = watch.microseconds(), .launches = kiln::stats().launches};

  if (!bench.options().once) {
    const double last = results[0](-1).item<float>();
    check_close("last element", {last}, gelu(Vector{values.back()}), 1e-5);
  }
  bench.record(figure);
}

Figure sample(const Bench& bench, const Caches& caches, bool nvidia_cache) {
  Variables variables = caches.variables();
  if (!nvidia_cache) variables["CUDA_CACHE_DISABLE"] = "1";
  return run_in_new_process(bench.options(), "first_gelu_here", variables);
}

void record_median(const Bench& bench, const std::function<Figure()>& take_sample) {
  std::vector<Figure> samples(static_cast<size_t>(bench.size(3, 1)));
  std::ranges::generate(samples, take_sample);
  std::ranges::sort(samples, {}, &Figure::microseconds);
  bench.record(samples[samples.size() / 2]);
}

void first_gelu_cold(const Bench& bench) {
  if (bench.options().once) return first_gelu_here(bench);
  record_median(bench, [&] { return sample(bench, Caches(), false); });
}

void first_gelu_warm(const Bench& bench) {
  if (bench.options().once) return first_gelu_here(bench);
  const Caches caches;
  sample(bench, caches, true);
  record_median(bench, [&] { return sample(bench, caches, true); });
}

}  // namespace

Group first_group() {
  return {"first",
          {{"first_gelu_cold", Suits::any, first_gelu_cold},
           {"first_gelu_warm", Suits::any, first_gelu_warm},
           {"first_gelu_here", Suits::none, first_gelu_here}}};
}

}  // namespace bench
