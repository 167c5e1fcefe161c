// A first look at Kiln: one expression with and without fusion, a simulation, and the kernel that Kiln wrote for it.
#include <algorithm>
#include <array>
#include <sstream>
#include <string>

#include "../runtime/host/user_file.hpp"
#include "common.hpp"
#include "preview.hpp"
#include "slits.hpp"
#ifdef FUSION_DEMO_PNG
#include "picture.hpp"
#endif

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
  return {result, stats().launches / (batches * rounds), seconds[batches / 2]};
}

void compare(int64_t elements) {
  fmt::print("\n== One expression, on {} floats\n\n", elements);
  fmt::print("0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044715 * x * x * x)))\n\n");
  const Array x = random::normal({elements});
  eval(x);
  const Measurement unfused = measure(x, false), fused = measure(x, true);
  if (!all(fused.result == unfused.result)) throw Error("the two results differ");

  const auto row = [](std::string_view name, const Measurement& taken) {
    fmt::print("{:<8} {:>8} {:>9.3f} ms\n", name, taken.launches, 1e3 * taken.seconds);
  };
  fmt::print("{:<8} {:>8} {:>12}\n", "", "launches", "time");
  row("unfused", unfused);
  row("fused", fused);
  fmt::print("\nFused it is {:.1f} times as fast, and the results are equal.\n", unfused.seconds / fused.seconds);
}

void save_picture([[maybe_unused]] const std::string& path, [[maybe_unused]] const Array& picture) {
#ifdef FUSION_DEMO_PNG
  example::write_png(path, picture);
  fmt::print("The whole picture is in {}\n", path);
#else
  fmt::print("The picture is not saved, since this was built without libpng.\n");
#endif
}

/// Gives the kernel that was launched most.
Profile::Kernel simulate(int64_t size, const std::string& output) {
  fmt::print("\n== Waves through two slits, on {0} x {0} cells\n\n", size);
  const int64_t steps = 2 * size;
  reset_stats();
  profiler::start();
  const auto [u, wall] = slits::simulate(size, steps, 90);
  const int64_t launches = stats().launches;
  Profile::Kernel step = std::ranges::max(profiler::stop().kernels, {}, &Profile::Kernel::launches);

  const Array picture = slits::paint(u, wall), middle = picture(range(size / 5, size - size / 5));
  fmt::print("{}\n", example::preview(middle, (size + 79) / 80, example::is_terminal(stdout)));
  fmt::print("{} steps took {} launches. A step is one kernel, of {:.3f} ms.\n", steps, launches,
             1e3 * step.device_time / static_cast<double>(step.launches));
  if (!output.empty()) save_picture(output, picture);
  return step;
}

/// The expression and the arithmetic of a kernel: the comment on top, and the lines of its first block of values that
/// name one. So the picture stays in sight.
std::string excerpt(const std::string& source) {
  const size_t kernel = source.rfind("\nkernel "), first = source.rfind('\n', source.find(" v0 = ", kernel));
  const size_t comment = source.rfind("\n\n", kernel) + 2;
  std::string text =
      source.substr(comment, source.find('(', source.find("void ", kernel)) - comment) + "(...) {\n  ...\n";
  std::istringstream lines(source.substr(first + 1));
  for (std::string line; std::getline(lines, line) && !line.ends_with('}');) {
    if (line.find(" v") != std::string::npos || line.find("(v") != std::string::npos) {
      text += "  " + line.substr(line.find_first_not_of(' ')) + '\n';
    }
  }
  return text + "  ...\n}\n";
}

void show_source(const Profile::Kernel& kernel, const std::string& output) {
  fmt::print("\n== That kernel, which Kiln wrote from the loop in examples/slits.hpp\n\n");
  std::string source;
  try {
    source = cache::find(kernel.id).source;
  } catch (const Error&) {
    return fmt::print("{} is in no cache on disk. KILN_LOG=source prints it.\n", kernel.name);
  }
  fmt::print("{}", excerpt(source));
  if (output.empty()) return;
  detail::write_output(output, [&](std::ostream& out) { out << source; });
  fmt::print("\nThe whole kernel is in {}\n", output);
}

/// Enough that the time is the kernels' and not the host's, even where the host's code is not optimised.
int64_t default_elements() {
  const DeviceInfo& device = current_device().info();
  const int64_t least = 1 << 24;
  return device.kind == DeviceKind::discrete_gpu ? std::clamp(device.memory_bytes / 256, least, 8 * least) : least;
}

constexpr const char* next_steps = R"(
== Where to go next

examples/slits.hpp   the simulation: change it, and run scripts/demo again
docs/tutorial.md     arrays, eval, gradients and scan
docs/install.md      Kiln in your own project
docs/examples.md     char-rnn, a convnet, a chat with a language model, turbulence
docs/performance.md  beside PyTorch and JAX
)";

}  // namespace

int main(int argc, char** argv) {
  int64_t elements = 0, size = 640;
  std::string picture, kernel;
  CLI::App app("Times one expression with and without fusion, runs a simulation, and shows the kernel of its step.");
  app.option_defaults()->always_capture_default()->take_last();
  app.add_option("--elements", elements, "The length of x")->check(example::at_least(1))->default_str("");
  app.add_option("--size", size, "Cells along a side of the simulation")->check(CLI::Range(100, 16384));
  app.add_option("--picture", picture, "Write its picture to this PNG file");
  app.add_option("--kernel", kernel, "Write the source of its kernel to this file");

  return example::run(app, argc, argv, [&] {
    example::print_device();
    compare(elements > 0 ? elements : default_elements());
    show_source(simulate(size, picture), kernel);
    fmt::print("{}", next_steps);
  });
}
