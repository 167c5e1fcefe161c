// The simulations' sizes and inputs. Each runs with an eval in each turn and with none, and two also by scan.
#include <optional>
#include <string>

#include "../../harness/check.hpp"
#include "../groups.hpp"
#include "on_host.hpp"
#include "programs.hpp"

namespace bench {
namespace {

using namespace kiln;
using science::Turns;

/// In [0, 1), with the same bits as the peers have.
Array noise(const Shape& shape, uint32_t seed) {
  int64_t size = 1;
  for (const int64_t length : shape) size *= length;
  Array h = (arange(size, u32) + seed * 100000007U) * 2654435761U;
  h = (h ^ (h >> 15)) * 2246822519U;
  return reshape(astype((h ^ (h >> 13)) >> 8, f32) / 16777216, shape);
}

Arrays square_field(int64_t n) { return {noise({n, n}, 1) - 0.5}; }
Arrays cube_field(int64_t n) { return {astype(noise({n, n, n}, 1) - 0.5, f64)}; }
Arrays porous_medium(int64_t n) { return {1 + noise({9, n, n}, 1) / 4, noise({n, n}, 2) < 0.0625}; }
Arrays at_rest(int64_t n) { return {zeros({n, n})}; }
Arrays bodies(int64_t n) { return {noise({n, 3}, 1), noise({n}, 2) / n}; }
Arrays spot_prices(int64_t n) { return {full({n}, 100, f32)}; }

Arrays complex_plane(int64_t n) {
  const Array steps = arange(n, f32) * (3 / static_cast<double>(n));
  return {steps - 2, steps(_, newaxis) - 1.5};
}

Arrays tridiagonal_systems(int64_t n) {
  const Shape shape{n, 16 * n};
  return {noise(shape, 1), noise(shape, 2) + 3, noise(shape, 3), noise(shape, 4)};
}

/// Row i has 1 + i % 31 entries, and the row pointers are expanded beforehand.
Arrays sparse_matrix(int64_t n) {
  std::vector<int32_t> rows;
  for (int32_t i = 0; i < n; ++i) rows.insert(rows.end(), static_cast<size_t>(1 + i % 31), i);
  const Shape entries{rows.size()};
  return {array(rows), astype(noise(entries, 1) * n, i32), noise(entries, 2) / 8, noise({n}, 3)};
}

struct Size {
  int64_t n;
  int turns;
};

struct Simulation {
  std::string name;
  Size defined;                // as in peers/science.py
  std::optional<Size> on_cpu;  // likewise; only where a call at the defined size would take tens of seconds there
  Size smoke;
  Arrays (*inputs)(int64_t n);
  Array (*program)(const Arrays& inputs, Turns turns);
  Vector (*on_host)(const Vectors& inputs, size_t n, int turns);
  double tolerance = 1e-3, strays = 0;  // as in check_close
};

void simulate(const Bench& bench, const Simulation& simulation, Turns::Way way) {
  const Size size = bench.options().smoke       ? simulation.smoke
                    : current_device().is_gpu() ? simulation.defined
                                                : simulation.on_cpu.value_or(simulation.defined);
  const Arrays inputs = simulation.inputs(size.n);
  eval(inputs);
  const auto build = [&] { return Arrays{simulation.program(inputs, {size.turns, way})}; };
  const auto check = [&](const Arrays& results) {
    const Vector expected = simulation.on_host(to_host(inputs), static_cast<size_t>(size.n), size.turns);
    check_close("result", to_host(results[0]), expected, simulation.tolerance, simulation.strays);
  };
  bench.record(bench.measure({.build = build, .check = check, .calls = 1}));
}

}  // namespace

Group science_group() {
  const std::vector<Simulation> sliced{
      {"jacobi_2d", {2048, 200}, {}, {16, 2}, square_field, science::jacobi, host::jacobi},
      {"jacobi_large", {8192, 48}, Size{4096, 6}, {16, 2}, square_field, science::jacobi, host::jacobi},
      {"jacobi_small", {256, 1000}, {}, {16, 2}, square_field, science::jacobi, host::jacobi},
      {"heat_3d", {256, 50}, {}, {8, 2}, cube_field, science::heat_3d, host::heat_3d, 1e-10},
      {"lattice_boltzmann",
       {1024, 100},
       {},
       {16, 2},
       porous_medium,
       science::lattice_boltzmann,
       host::lattice_boltzmann},
      {"cavity_flow", {512, 20}, {}, {16, 3}, at_rest, science::cavity_flow, host::cavity_flow},
      {"conjugate_gradient",
       {1024, 200},
       {},
       {16, 3},
       square_field,
       science::conjugate_gradient,
       host::conjugate_gradient,
       1e-2},
      {"thomas", {1024, 0}, {}, {4, 0}, tridiagonal_systems, science::thomas, host::thomas},
      {"nbody", {8192, 10}, Size{1024, 10}, {32, 2}, bodies, science::nbody, host::nbody},
      {"spmv", {1 << 20, 10}, {}, {100, 2}, sparse_matrix, science::spmv, host::spmv},
  };
  const std::vector<Simulation> elementwise{
      {"mandelbrot", {2048, 200}, {}, {16, 6}, complex_plane, science::mandelbrot, host::mandelbrot, 0, 0.01},
      {"monte_carlo", {1 << 20, 252}, {}, {1 << 16, 4}, spot_prices, science::monte_carlo, host::monte_carlo, 0.02},
  };

  Group group{"science", {}};
  const auto add = [&](const Simulation& simulation, const char* suffix, Turns::Way way) {
    const auto run = [=](const Bench& bench) { simulate(bench, simulation, way); };
    group.workloads.push_back({simulation.name + suffix, Suits::any, run, Process::fresh});
  };
  for (const auto* simulations : {&sliced, &elementwise}) {
    for (const Simulation& simulation : *simulations) {
      add(simulation, "", Turns::eval_each);
      add(simulation, "_no_eval", Turns::no_eval);
      if (simulations == &elementwise) add(simulation, "_scan", Turns::by_scan);
    }
  }
  return group;
}

}  // namespace bench
