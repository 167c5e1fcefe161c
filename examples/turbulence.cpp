// Two-dimensional flow in a periodic square, by a spectral method: random eddies merge into a few large vortices.
// Writes the vorticity as PNG pictures.
#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <kiln/fft.hpp>

#include "common.hpp"
#include "picture.hpp"

using namespace kiln;

namespace {

constexpr std::complex<double> i{0, 1};

/// The equation dw/dt + u dw/dx + v dw/dy = viscosity * laplacian(w), for the spectrum of the vorticity w. The side of
/// the square is 2 pi, so wave numbers are whole.
class Flow {
 public:
  Flow(int64_t n, double viscosity, double dt) : n_(n), dt_(dt) {
    const double spacing = 1 / static_cast<double>(n);
    kx_ = fft::rfftfreq(n, spacing);
    ky_ = fft::fftfreq(n, spacing)(_, newaxis);
    k2_ = square(kx_) + square(ky_);
    kept_ =
        maximum(abs(kx_), abs(ky_)) < (static_cast<double>(n) - 0.5) / 3;  // what a product aliases falls beyond these
    decay_ = exp(-viscosity * dt / 2 * k2_);                               // in half a step
    eval(kx_, ky_, k2_, kept_, decay_);
  }

  /// Eddies of about the wave number `peak`, with an energy of 1/2.
  Array random_start(double peak) const {
    const Array w = where(kept_, fft::rfftn(random::normal({n_, n_})) * k2_ * exp(-k2_ / (peak * peak)), 0);
    return w * rsqrt(2 * energy(w));
  }

  /// Runge and Kutta's four stages, between which viscosity acts exactly.
  Array step(const Array& w) const {
    const Array& e = decay_;
    const Array a = advection(w);
    const Array b = advection(e * (w + dt_ / 2 * a));
    const Array c = advection(e * w + dt_ / 2 * b);
    const Array d = advection(e * (e * w + dt_ * c));
    return e * (e * (w + dt_ / 6 * a) + dt_ / 3 * (b + c)) + dt_ / 6 * d;
  }

  Array on_grid(const Array& spectra) const { return fft::irfftn(spectra, {-2, -1}, {.lengths = {n_, n_}}); }

  Array energy(const Array& w) const {
    const auto [u, v, dx, dy] = fields(w);
    return mean(square(u) + square(v)) / 2;
  }

 private:
  /// The velocity, and the slopes of the vorticity.
  std::array<Array, 4> fields(const Array& w) const {
    const Array stream = w / maximum(k2_, 1);
    return split<4>(on_grid(stack({i * ky_ * stream, -i * kx_ * stream, i * kx_ * w, i * ky_ * w})));
  }

  /// Derivatives are taken in the spectrum, and products on the grid.
  Array advection(const Array& w) const {
    const auto [u, v, dx, dy] = fields(w);
    return where(kept_, -fft::rfftn(squeeze(u * dx + v * dy, 0)), 0);
  }

  int64_t n_;
  double dt_;
  Array kx_, ky_, k2_, kept_, decay_;
};

/// Vortices are orange or blue, by the way that they turn.
Array paint(const Array& vorticity) {
  const Array strength = tanh(vorticity / (2 * kiln::std(vorticity)))(ellipsis, newaxis);
  return astype(abs(strength) * where(strength > 0, array({255, 150, 40}), array({40, 130, 255})), u8);
}

}  // namespace

int main(int argc, char** argv) {
  int64_t size = 256, pictures = 4, seed = 1;
  double time = 8, viscosity = 3e-4;
  std::string output = "turbulence";
  CLI::App app("Lets two-dimensional turbulence decay, and writes pictures of it.");
  app.option_defaults()->always_capture_default();
  app.add_option("--size", size, "Points along a side")->check(CLI::Range(16, 8192));
  app.add_option("--time", time, "How long to simulate; the flow crosses the picture in about 6")
      ->check(CLI::Range(0.0, 1000.0));
  app.add_option("--viscosity", viscosity, "A lower one needs more points")->check(CLI::Range(0.0, 1000.0));
  app.add_option("--pictures", pictures, "How many, after that of the start")->check(example::at_least(1));
  app.add_option("--seed", seed, "Of the first eddies")->check(example::at_least(0));
  app.add_option("--output", output, "The pictures are OUTPUT_0.png, OUTPUT_1.png and so on");

  return example::run(app, argc, argv, [&] {
    example::print_device();
    const example::Stopwatch watch;
    const double interval = time / static_cast<double>(pictures);
    const double longest_step = 1.5 / static_cast<double>(size);  // stable up to a speed of about 5
    const auto steps = std::max<int64_t>(std::llround(std::ceil(interval / longest_step)), 1);
    const Flow flow(size, viscosity, interval / static_cast<double>(steps));
    random::seed(seed);
    Array w = flow.random_start(std::min(8.0, static_cast<double>(size) / 8));
    for (int64_t picture = 0; picture <= pictures; ++picture) {
      for (int64_t step = 0; step < (picture == 0 ? 0 : steps); ++step) eval(w = flow.step(w));
      const Array vorticity = flow.on_grid(w);
      const std::string path = fmt::format("{}_{}.png", output, picture);
      const auto energy = flow.energy(w).item<double>();
      if (!std::isfinite(energy)) throw Error("the flow has become unstable. Raise --viscosity or --size.");
      example::write_png(path, paint(vorticity));
      fmt::print("time = {:5.2f}  energy = {:.5f}  enstrophy = {:.4f}  wrote {}\n",
                 interval * static_cast<double>(picture), energy, mean(square(vorticity)) / 2, path);
    }
    fmt::print("{} steps on {} x {} points in {} launches and {:.2f} s\n", steps * pictures, size, size,
               stats().launches, watch.seconds());
  });
}
