// One expression, run as one kernel for each operation and then as Kiln runs it by itself.
#include <algorithm>
#include <array>

#include "common.hpp"

using namespace kiln;

namespace {

Array gelu(const Array& x) { return 0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044715 * x * x * x))); }

struct Measurement {
  Array result;
  int64_t launches;
  double seconds;
};

Measurement measure(const Array& x, bool fused) {
  constexpr int batches = 7, rounds = 4;
  set_fusion(fused);
  const Array result = gelu(x);
  eval(result);   // compiles
  eval(gelu(x));  // fills the memory pool
  kiln::sync();

  reset_stats();
  std::array<double, batches> seconds{};
  for (double& each : seconds) {
    const example::Stopwatch watch;
    for (int round = 0; round < rounds; ++round) eval(gelu(x));
    kiln::sync();
    each = watch.seconds() / rounds;
  }
  // The median, since a batch may have to wait for the kernel cache to be written.
  std::ranges::sort(seconds);
  const Measurement taken{result, stats().launches / (batches * rounds), seconds[batches / 2]};
  fmt::print("{:<8} {:>8} {:>9.3f} ms\n", fused ? "fused" : "unfused", taken.launches, 1e3 * taken.seconds);
  return taken;
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app("Times one expression with and without kernel fusion.");
  int64_t elements = 1 << 24;
  app.add_option("--elements", elements, "The length of x")->check(example::at_least(1))->capture_default_str();

  return example::run(app, argc, argv, [&] {
    example::print_device();
    const Array x = random::normal({elements});
    eval(x);

    fmt::print("0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044715 * x * x * x))), on {} floats\n\n", elements);
    fmt::print("{:<8} {:>8} {:>12}\n", "", "launches", "time");
    const Measurement unfused = measure(x, false), fused = measure(x, true);
    if (!all(fused.result == unfused.result)) throw Error("the two results differ");
    fmt::print("\nFused it is {:.1f} times as fast, and the results are equal.\n", unfused.seconds / fused.seconds);
  });
}
