// Prices a European call by Monte Carlo. The gradient of the same few lines gives its sensitivities, and the formula of
// Black and Scholes checks them all. The paths are drawn inside the kernel that sums them.
#include <cmath>
#include <numbers>

#include "common.hpp"

using namespace kiln;

namespace {

/// The market is {spot, volatility, rate, years}.
Array simulated_price(const Arrays& market, double strike, int64_t paths) {
  const Array &s = market[0], &sigma = market[1], &r = market[2], &t = market[3];
  const Array at_expiry = s * exp((r - 0.5 * sigma * sigma) * t + sigma * sqrt(t) * random::normal({paths}));
  return exp(-r * t) * mean(maximum(at_expiry - strike, 0));
}

Array exact_price(const Arrays& market, double strike) {
  const Array &s = market[0], &sigma = market[1], &r = market[2], &t = market[3];
  const auto cdf = [](const Array& x) { return 0.5 * (1 + erf(x / std::numbers::sqrt2)); };
  const Array d = (log(s / strike) + (r + 0.5 * sigma * sigma) * t) / (sigma * sqrt(t));
  return s * cdf(d) - strike * exp(-r * t) * cdf(d - sigma * sqrt(t));
}

}  // namespace

int main(int argc, char** argv) {
  double spot = 100, strike = 105, volatility = 0.2, rate = 0.03, years = 1;
  int64_t paths = 1 << 24;
  uint64_t seed = 1;
  CLI::App app("Prices a European call option, with its sensitivities, by Monte Carlo.");
  app.option_defaults()->always_capture_default();
  app.add_option("--spot", spot, "Today's price of the asset")->check(CLI::PositiveNumber);
  app.add_option("--strike", strike, "The price at which the option buys")->check(CLI::PositiveNumber);
  app.add_option("--volatility", volatility, "Of the asset, for a year")->check(CLI::PositiveNumber);
  app.add_option("--rate", rate, "Risk-free interest, for a year");
  app.add_option("--years", years, "Until expiry")->check(CLI::PositiveNumber);
  app.add_option("--paths", paths, "Outcomes to draw")->check(example::at_least(1));
  app.add_option("--seed", seed, "Of the random numbers");

  return example::run(app, argc, argv, [&] {
    example::print_device();
    random::seed(seed);
    const Arrays market{array(spot, f32), array(volatility, f32), array(rate, f32), array(years, f32)};
    const auto simulated = value_and_grad([&](const Arrays& m) { return simulated_price(m, strike, paths); }, market);
    const auto exact = value_and_grad([&](const Arrays& m) { return exact_price(m, strike); }, market);
    eval(simulated.value, simulated.grads);
    const Stats used = stats();
    eval(exact.value, exact.grads);

    const auto row = [](std::string_view name, const Array& estimate, const Array& truth) {
      fmt::print("{:<6} {:>12.4f} {:>12.4f}\n", name, estimate.item<double>(), truth.item<double>());
    };
    fmt::print("{:<6} {:>12} {:>12}\n", "", "Monte Carlo", "exact");
    row("price", simulated.value, exact.value);
    row("delta", simulated.grads[0], exact.grads[0]);
    row("vega", simulated.grads[1], exact.grads[1]);
    row("rho", simulated.grads[2], exact.grads[2]);
    row("theta", -simulated.grads[3], -exact.grads[3]);
    fmt::print("{} paths in {} launches and {} bytes of device memory\n", paths, used.launches, used.peak_bytes);
  });
}
