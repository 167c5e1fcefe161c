#include <cmath>
#include <iostream>
#include <kiln/kiln.hpp>

#include "other.hpp"

static_assert(KILN_VERSION >= 100);

int main() {
  const kiln::Array x = kiln::array({0.5F, 1.0F, 2.0F});
  const auto there = evaluated_elsewhere(x).to_vector<float>();
  const auto here = (tanh(x) * 2).to_vector<float>();
  const kiln::Stats stats = kiln::stats();
  std::cout << kiln::current_device().name() << ": " << here[1] << ", from " << stats.launches << " launches and "
            << stats.compiles << " compiles\n";

  const bool right = here == there && std::abs(here[1] - 2 * std::tanh(1.0)) < 1e-5;
  const bool shared = device_elsewhere() == kiln::current_device() && stats.launches == 2 && stats.compiles == 1;
  return right && shared ? 0 : 1;
}
