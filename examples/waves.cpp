// Runs the simulation of slits.hpp, and writes its last moment as a PNG picture.
#include <cmath>

#include "common.hpp"
#include "picture.hpp"
#include "slits.hpp"

using namespace kiln;

int main(int argc, char** argv) {
  int64_t size = 600;
  double time = 1.2;
  std::string output = "waves.png";
  CLI::App app("Sends waves through two slits, and writes a picture of them.");
  app.option_defaults()->always_capture_default();
  app.add_option("--size", size, "Cells along a side")->check(CLI::Range(100, 16384));
  app.add_option("--time", time, "How long to simulate; a wave crosses the picture in 1")
      ->check(CLI::Range(0.0, 1000.0));
  app.add_option("--output", output, "The PNG file to write");

  return example::run(app, argc, argv, [&] {
    example::print_device();
    const example::Stopwatch watch;
    const int64_t steps = std::llround(2 * time * static_cast<double>(size));
    const auto [u, wall] = slits::simulate(size, steps, 160);
    example::write_png(output, slits::paint(u, wall));
    fmt::print("{} steps on {} x {} cells in {} launches and {:.2f} s; wrote {}\n", steps, size, size, stats().launches,
               watch.seconds(), output);
  });
}
