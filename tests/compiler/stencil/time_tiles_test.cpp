// Time tiles: which loops get them, and that no bit changes.
#include <algorithm>
#include <compiler/plan/explain.hpp>
#include <random>
#include <runtime/device/context.hpp>
#include <string>
#include <tests/support/catch.hpp>
#include <tests/support/devices.hpp>
#include <tests/support/host.hpp>
#include <tests/support/paper.hpp>
#include <vector>

#include "stacked.hpp"
#include "stencils.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

constexpr const char* few_units = "shapes=gpu,units=8,group=128,local=16K";
constexpr const char* roomy = "shapes=gpu,units=8,group=256,local=64K";
constexpr const char* small_cache = "shapes=cpu,units=2,local=32K";

/// The signatures of the kernels that take several steps.
std::string tiles_of(const detail::Plan& plan) {
  std::string signatures;
  for (const detail::KernelSource& source : plan.sources)
    signatures += source.kind == "stencil" ? source.signature : "";
  return signatures;
}

/// Returns tiles_of() its plan. One with none is not worth running here. Only a fold's rounding needs a tolerance.
template <class Loop>
std::string check_against_unfused(Loop loop, double tolerance = 0) {
  const Arrays found = loop();
  const detail::Plan plan = plan_for(found);
  INFO(detail::plan_as_text(plan).substr(0, 600) << tiles_of(plan));
  if (tiles_of(plan).empty()) return {};
  eval(found);
  const Unfused unfused;
  const Arrays expected = loop();
  eval(expected);
  for (size_t k = 0; k < found.size(); ++k) {
    if (tolerance == 0) CHECK(difference(found[k], download(expected[k])).empty());
    if (tolerance > 0) CHECK(max(abs(found[k] - expected[k])).item<double>() <= tolerance);
  }
  return tiles_of(plan);
}

Array noise(const Shape& shape) {
  std::vector<float> values(shape.elements());
  std::ranges::generate(values, [] {
    static std::mt19937 bits;
    return static_cast<float>(bits() % 1000) / 999;
  });
  return array(values, shape);
}

/// Between 1 and 1.25, as a density may be.
Array ripples(const Shape& shape) {
  Array field = 1 + noise(shape) / 4;
  eval(field);
  return field;
}

Arrays flow(const stencils::Lattice& lattice, Array f, const Array& solid, int steps) {
  for (int step = 0; step < steps; ++step) f = lattice.step(f, solid);
  return {f};
}

std::string check_lattice(const Shape& grid, bool trailing, int steps) {
  const stencils::Lattice lattice(grid.size(), trailing);
  const Array f = lattice.weights * expand_dims(ripples(grid), lattice.axis), solid = noise(grid) < 0.1;
  eval(f, solid);
  return check_against_unfused([&] { return flow(lattice, f, solid, steps); }, 1e-6);
}

/// Returns how many were tiled.
int check_drawn(uint32_t first, uint32_t last) {
  int tiled = 0;
  for (uint32_t seed = first; seed <= last; ++seed) {
    const DeviceScope scope(narrowed_device(seed % 3 == 0 && !current_device().is_gpu() ? small_cache : few_units));
    const stencils::Drawn drawn(seed);
    CAPTURE(seed, drawn.text());
    const Arrays inputs = drawn.inputs();
    tiled += check_against_unfused([&] { return drawn.run(inputs); }).empty() ? 0 : 1;
  }
  return tiled;
}

}  // namespace

TEST_CASE("a long stencil loop takes few launches of one kernel") {
  detail::Target cpu = paper::cpu;
  cpu.local_bytes = 512 << 10;  // PoCL states a core's cache. In much less, a block of several fields is mostly halo.
  for (const detail::Target& target : {paper::h100, paper::gpu, paper::least, cpu}) {
    const OnPaper scope(target);
    const int64_t n = target.compute_units > 8 && target.gpu ? 2048 : target.gpu ? 128 : 4096;
    const auto grid = [&](int64_t rows = 0, int64_t columns = 0) { return given({n - rows, n - columns}); };
    int number = 0;
    for (const Arrays& results : {stencils::jacobi(grid(), grid(), 100),
                                  {stencils::pressure(grid(), grid(2, 2), 100)},
                                  {stencils::wave(grid(), grid(), 100)},
                                  stencils::maxwell(grid(), grid(0, 1), grid(1, 0), 100),
                                  stencils::jacobi(given({n * n * 4}), given({n * n * 4}), 100)}) {
      const detail::Plan plan = plan_for(results);
      CAPTURE(target.gpu, n, number++, detail::plan_as_text(plan).substr(0, 600));
      CHECK(std::ranges::count(plan.sources, "stencil", &detail::KernelSource::kind) == 1);
      CHECK(plan.commands.size() <= (target.compute_units > 8 || !target.gpu ? 30 : 55));
    }
  }
}

TEST_CASE("a state with an axis of components is tiled, and so is a step of unlike stages") {
  const OnPaper scope(paper::h100);
  const int64_t n = 2048;
  const Array solid = given({n, n}, boolean);
  int number = 0;
  for (const Arrays& results : {flow({2, false}, given({9, n, n}), solid, 25),
                                flow({2, true}, given({n, n, 9}), solid, 25),
                                {stencils::shallow_water(given({3, n, n}), 25)},
                                {stencils::reaction(given({n, n, 2}), given({2}), 25)},
                                {stencils::runge_kutta(given({n, n}), 25)},
                                {stencils::red_black(given({n, n}), given({n - 2, n - 2}, boolean), 25)},
                                {stencils::over_relaxed(given({n, n}), given({n, n}), 25)}}) {
    const detail::Plan plan = plan_for(results);
    CAPTURE(number++, detail::plan_as_text(plan).substr(0, 600));
    CHECK(std::ranges::count(plan.sources, "stencil", &detail::KernelSource::kind) == 1);
    CHECK(plan.commands.size() <= 30);
  }
}

TEST_CASE("a lattice of three axes takes a launch for each step") {
  const OnPaper scope(paper::h100);
  const detail::Plan plan = plan_for(flow({3, false}, given({19, 128, 128, 128}), given({128, 128, 128}, boolean), 9));
  CHECK(contains(tiles_of(plan), "march"));
  CHECK(plan.commands.size() <= 8 + 5);
}

TEST_CASE("a stencil's folds take their terms in a tile's order, though it gets none") {
  const OnPaper scope(paper::h100);
  const stencils::Lattice lattice(2, false);
  const Array solid = given({512, 512}, boolean);
  Arrays states{given({9, 512, 512})};
  for (int step = 0; step < 8; ++step) states.push_back(lattice.step(states.back(), solid));
  const Forms forms = forms_for(states);
  CHECK(tiles_of(forms.plan).empty());
  CHECK(std::ranges::count(forms.graph.values, detail::Kind::reduce, &detail::Value::kind) == 3);  // the first step's
}

TEST_CASE("a roll is one gather, whatever it rolls") {
  const OnPaper scope(paper::h100);
  const Array x = given({40, 50}), row = given({50});
  int number = 0;
  for (const Array& rolled : {roll(x, 3, 0), roll(x, -1, 1), roll(x, 7), roll(transpose(x), 1, 1),
                              roll(x(range(1, -1), range(0, _, 2)), 2, 0), roll(broadcast_to(row, {40, 50}), 1, 1)}) {
    const Forms forms = forms_for({rolled + 1});
    CAPTURE(number++);
    CHECK(forms.plan.commands.size() == 1);
    CHECK(std::ranges::count(forms.graph.values, detail::Kind::gather, &detail::Value::kind) == 1);
    CHECK(contains(detail::plan_as_text(forms.plan), "[rolled]"));
  }
}

TEST_CASE("a stencil keeps its passes where tiles would not pay, and says so") {
  const OnPaper scope(paper::h100);
  const auto explained = [](const Arrays& results) { return detail::plan_as_text(plan_for(results)); };
  Array a = given({2048, 2048});
  CHECK(contains(explained(stencils::jacobi(a, a, 50)), "of 49 steps in one pass over memory."));

  Arrays states{a};
  for (int step = 0; step < 20; ++step)
    states.push_back(stencils::with_interior(states.back(), stencils::around(states.back())));
  CHECK(contains(explained(states), "A stencil takes a pass over memory for each of 19 steps: its states are needed."));

  for (int step = 0; step < 20; ++step) a = a + roll(a, 300, 0);
  CHECK(contains(explained({a}), "no tile that fits the device would be quicker."));
}

TEST_CASE("an unrolled scan is tiled, and a pass stops at each state that is kept") {
  const OnPaper scope(paper::h100);
  const auto step = [](const Array& a) { return 0.2 * stencils::around(pad(a, 1)); };
  Arrays states{given({4096, 4096})};
  const auto body = [&](const Arrays& carry, const Arrays&) { return ScanResult{{step(carry[0])}, {}}; };
  CHECK(plan_for(scan(body, states, {}, {.length = 64}).carry).commands.size() <= 16);

  Array a = states[0];
  for (int turn = 1; turn <= 40; ++turn) {
    a = step(a);
    if (turn % 4 == 0) states.push_back(a);
  }
  CHECK(plan_for(states).commands.size() == 10);
}

TEST_CASE("a source that each step slices anew is the same constant") {
  const OnPaper scope(paper::h100);
  const Array source = given({1024, 1024});
  Array p = given({1024, 1024});
  for (int step = 0; step < 40; ++step)
    p = stencils::with_interior(p, stencils::around(p) - stencils::interior(source));
  CHECK(plan_for({p}).commands.size() <= 8);
}

TEST_CASE("fields of different shapes share a tile") {
  const DeviceScope scope(narrowed_device(few_units));
  const Array e = noise({50, 61}), hx = noise({50, 60}), hy = noise({49, 61});
  CHECK(contains(check_against_unfused([&] { return stencils::maxwell(e, hx, hy, 5); }), "patch"));
}

TEST_CASE("components that are folded, flipped and rolled share a tile") {
  const DeviceScope scope(narrowed_device(roomy));
  CHECK(contains(check_lattice({60, 64}, true, 5), "patch"));
}

TEST_CASE("red and black sweeps share a tile") {
  const DeviceScope scope(narrowed_device(roomy));
  const Array a = noise({41, 46}), source = noise({41, 46});
  CHECK(contains(check_against_unfused([&] { return Arrays{stencils::over_relaxed(a, source, 5)}; }), "patch"));
}

TEST_CASE("components and stages have the values of their unfused twins, on every kind of tile", "[large]") {
  for (const char* device : {roomy, "shapes=cpu,units=2"}) {
    if (device != roomy && current_device().is_gpu()) continue;
    const DeviceScope scope(narrowed_device(device));
    const int64_t n = device == roomy ? 101 : 901, wide = std::max<int64_t>(n, 401);
    const Array a = ripples({n, n + 2}), b = ripples({n, n + 2}), red = noise({n - 2, n}) < 0.5, rates = noise({2});
    const Array water = ripples({3, wide, wide + 3}), mixture = ripples({n, n + 1, 2});
    eval(red);
    const auto tiles = [](auto loop) { return !check_against_unfused([&] { return Arrays{loop()}; }).empty(); };
    CAPTURE(device);
    CHECK(!check_lattice({n, n + 1}, false, 7).empty());
    CHECK(!check_lattice({n, n + 1}, true, 7).empty());
    // A patch of water needs more registers than a GPU without PTX is taken to have.
    const bool fits = device != roomy || detail::current_context().target().ptx > 0;
    CHECK(tiles([&] { return stencils::shallow_water(water, 9); }) == fits);
    CHECK(tiles([&] { return stencils::reaction(mixture, rates, 9); }));
    CHECK(tiles([&] { return stencils::runge_kutta(a, 7); }));
    CHECK(tiles([&] { return stencils::red_black(a, red, 9); }));
    CHECK(tiles([&] { return stencils::over_relaxed(a, b, 9); }));
  }
}

TEST_CASE("a time tile changes no bit, and has no race", "[oclgrind]") {
  const DeviceScope scope(narrowed_device("shapes=gpu,units=1,group=128,local=16K"));
  const Array p = noise({29, 36}), source = noise({27, 34});
  CHECK(contains(check_against_unfused([&] { return Arrays{stencils::pressure(p, source, 5)}; }), "patch"));
}

TEST_CASE("arrays that take turns keep their own rims, in the core, in a march and on a CPU") {
  const auto check = [](const char* device, const Shape& shape, int steps, const char* form) {
    const DeviceScope scope(narrowed_device(device));
    const Array a = noise(shape), b = noise(shape);
    CHECK(contains(check_against_unfused([&] { return stencils::jacobi(a, b, steps); }), form));
  };
  check("shapes=gpu,units=2,group=128,local=32K", {200, 204}, 17, "core");
  check("shapes=gpu,units=2,group=128,local=32K", {8, 20, 40}, 7, "march");
  if (!current_device().is_gpu()) check("shapes=cpu,units=2", {1101, 1103}, 13, "core");
}

TEST_CASE("drawn stencil loops have the bits of their unfused twins") { CHECK(check_drawn(14, 15) == 2); }

TEST_CASE("many drawn stencil loops have the bits of their unfused twins", "[large]") {
  CHECK(check_drawn(16, 120) >= 10);
}
