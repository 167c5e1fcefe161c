// Flow past a cylinder by the lattice-Boltzmann method (D2Q9), with pictures of the vortices that it sheds.
#include <cmath>

#include "common.hpp"
#include "picture.hpp"

using namespace kiln;

namespace {

// Each cell has nine populations. Population k moves by (k / 3 - 1, k % 3 - 1) in a step, so its opposite is 8 - k.
struct Tunnel {
  static constexpr double wind = 0.1;  // cells a step

  Array cx = array({-1, 0, 1, -1, 0, 1, -1, 0, 1}, {9, 1, 1}, f32);
  Array cy = array({-1, -1, -1, 0, 0, 0, 1, 1, 1}, {9, 1, 1}, f32);
  Array weights = array({1, 4, 1, 4, 16, 4, 1, 4, 1}, {9, 1, 1}, f32) / 36;
  Array solid, inflow, f;
  double rate;  // at which populations relax
  int64_t steps = 0;

  Tunnel(int64_t height, double reynolds) {
    const double radius = static_cast<double>(height) / 12;
    const Array x = arange(3 * height, f32), y = arange(height, f32)(_, newaxis);
    solid = square(x - 6 * radius) + square(y - 6 * radius) < radius * radius;
    rate = 1 / (3 * wind * 2 * radius / reynolds + 0.5);
    inflow = equilibrium(1, wind, 0);
    f = equilibrium(1, wind,
                    0.3 * wind * exp(-(square(x - 8 * radius) + square(y - 6 * radius)) / (4 * radius * radius)));
    eval(weights, solid, inflow, f);
  }

  Array equilibrium(const Array& density, const Array& ux, const Array& uy) const {
    const Array along = 3 * (cx * ux + cy * uy);
    return density * weights * (1 + along + 0.5 * along * along - 1.5 * (ux * ux + uy * uy));
  }

  Array velocity(const Array& direction) const { return sum(f * direction, 0) / sum(f, 0); }

  void step() {
    const Array relaxed = f + rate * (equilibrium(sum(f, 0), velocity(cx), velocity(cy)) - f);
    const Array leaving = where(solid, flip(f, 0), relaxed);
    Arrays moved;
    for (int k = 0; k < 9; ++k) moved.push_back(roll(roll(leaving(k), k / 3 - 1, 0), k % 3 - 1, 1));
    f = stack(moved);
    f.at(_, _, range(0, 1)) = inflow;
    f.at(_, _, -1) = f(_, _, -2);
    if (++steps % 50 == 0) eval(f);  // steps that are evaluated together share their passes over memory
  }

  /// Red and blue for the two senses of rotation.
  Array picture() const {
    const Array ux = velocity(cx), uy = velocity(cy);
    const Array curl = roll(uy, -1, 1) - roll(uy, 1, 1) - roll(ux, -1, 0) + roll(ux, 1, 0);
    const Array spin = tanh(curl * (static_cast<double>(solid.shape()[0]) / (48 * wind)));
    const Array rgb = stack({1 + minimum(spin, 0), 1 - abs(spin), 1 - maximum(spin, 0)}, -1);
    return astype(255 * where(solid(ellipsis, newaxis), 0.25, rgb), u8)(_, range(1, -1));
  }
};

}  // namespace

int main(int argc, char** argv) {
  int64_t height = 120, steps = 8000, pictures = 4;
  double reynolds = 120;
  std::string output = "wind_tunnel";
  CLI::App app("Blows wind past a cylinder, and writes pictures of the vortices.");
  app.option_defaults()->always_capture_default();
  app.add_option("--height", height, "Cells across the tunnel, which is 3 times as long")->check(CLI::Range(24, 8192));
  app.add_option("--reynolds", reynolds, "A higher number needs more cells")->check(CLI::Range(1.0, 1e5));
  app.add_option("--steps", steps, "The wind moves a cell in 10")->check(example::at_least(1));
  app.add_option("--pictures", pictures, "How many, evenly spaced in time")->check(example::at_least(1));
  app.add_option("--output", output, "The pictures are NAME_1.png and so on");

  return example::run(app, argc, argv, [&] {
    example::print_device();
    Tunnel tunnel(height, reynolds);
    for (int64_t picture = 1, step = 0; picture <= pictures; ++picture) {
      for (example::ProgressBar bar; step < steps * picture / pictures; bar.show(++step, steps)) tunnel.step();
      const auto swerve = max(abs(tunnel.velocity(tunnel.cy)(height / 2, range(height, _)))).item<double>();
      if (!std::isfinite(swerve)) throw Error("The flow has blown up. Lower --reynolds, or raise --height.");
      const std::string file = fmt::format("{}_{}.png", output, picture);
      example::write_png(file, tunnel.picture());
      fmt::print("step {}: the wake swerves at {:.3f} of the wind's speed; wrote {}\n", step, swerve / Tunnel::wind,
                 file);
    }
  });
}
