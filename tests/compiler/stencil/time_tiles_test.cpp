// Time tiles: which loops get them, and that no bit changes.
#include <algorithm>
#include <compiler/plan/explain.hpp>
#include <random>
#include <string>
#include <tests/support/catch.hpp>
#include <tests/support/devices.hpp>
#include <tests/support/host.hpp>
#include <tests/support/paper.hpp>
#include <vector>

#include "stencils.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

constexpr const char* few_units = "shapes=gpu,units=8,group=128,local=16K";
constexpr const char* small_cache = "shapes=cpu,units=2,local=32K";

/// The signatures of the kernels that take several steps.
std::string tiles_of(const detail::Plan& plan) {
  std::string signatures;
  for (const detail::KernelSource& source : plan.sources)
    signatures += source.kind == "stencil" ? source.signature : "";
  return signatures;
}

/// Returns tiles_of() its plan. One with none is not worth running here.
template <class Loop>
std::string check_against_unfused(Loop loop) {
  const Arrays found = loop();
  const detail::Plan plan = plan_for(found);
  INFO(detail::plan_as_text(plan).substr(0, 600) << tiles_of(plan));
  if (tiles_of(plan).empty()) return {};
  eval(found);
  const Unfused unfused;
  const Arrays expected = loop();
  eval(expected);
  for (size_t k = 0; k < found.size(); ++k) CHECK(difference(found[k], download(expected[k])).empty());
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
  for (const detail::Target& target : {paper::h100, paper::gpu, paper::least, paper::cpu}) {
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
