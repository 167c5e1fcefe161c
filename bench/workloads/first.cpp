// The time to a process's first result, without opening the device and uploading. Each sample is a new process.
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <stdexcept>

#include "../harness/child.hpp"
#include "../harness/timing.hpp"
#include "elementwise.hpp"
#include "groups.hpp"

namespace bench {
namespace {

/// Empty caches for Kiln and for PoCL. NVIDIA's is used as it is, or turned off.
class Caches {
 public:
  Caches() : folder_(std::filesystem::temp_directory_path() / "kiln_bench_XXXXXX") {
    if (mkdtemp(folder_.data()) == nullptr) throw std::runtime_error("cannot make the folder " + folder_);
  }
  ~Caches() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }
  Caches(const Caches&) = delete;
  Caches& operator=(const Caches&) = delete;

  std::map<std::string, std::string> variables(bool nvidia_cache) const {
    return {{"KILN_CACHE_DIR", folder_ + "/kiln"},
            {"POCL_CACHE_DIR", folder_ + "/pocl"},
            {"CUDA_CACHE_DISABLE", nvidia_cache ? "0" : "1"},
            {"KILN_PROFILE", ""}};
  }

 private:
  std::string folder_;
};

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

Figure sample(const Bench& bench, const std::map<std::string, std::string>& variables) {
  Options options = bench.options();
  options.names = {"first_gelu_here"};
  options.no_bare = true;
  options.device = std::to_string(kiln::current_device().info().index);
  Figure figure;
  const std::string ending = run_child(options, variables, [&](const std::string& line) {
    if (const std::optional<Figure> sent = parse_figure(line); sent && !sent->by.empty()) figure = *sent;
  });
  if (!ending.empty()) throw std::runtime_error("the new process " + ending);
  if (!figure.error.empty()) throw std::runtime_error(figure.error);
  return figure;
}

void record_median(const Bench& bench, const std::function<Figure()>& take_sample) {
  std::vector<Figure> samples(static_cast<size_t>(bench.size(3, 1)));
  std::ranges::generate(samples, take_sample);
  std::ranges::sort(samples, {}, &Figure::microseconds);
  bench.record(samples[samples.size() / 2]);
}

void first_gelu_cold(const Bench& bench) {
  if (bench.options().once) return first_gelu_here(bench);
  record_median(bench, [&] { return sample(bench, Caches().variables(false)); });
}

void first_gelu_warm(const Bench& bench) {
  if (bench.options().once) return first_gelu_here(bench);
  const Caches caches;
  sample(bench, caches.variables(true));
  record_median(bench, [&] { return sample(bench, caches.variables(true)); });
}

}  // namespace

Group first_group() {
  return {"first",
          {{"first_gelu_cold", Suits::any, first_gelu_cold},
           {"first_gelu_warm", Suits::any, first_gelu_warm},
           {"first_gelu_here", Suits::none, first_gelu_here}}};
}

}  // namespace bench
