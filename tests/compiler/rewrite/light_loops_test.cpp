// Plain loops without products: which are rolled up, and that no bit changes.
#include "light_loops.hpp"

#include <compiler/plan/explain.hpp>
#include <compiler/rewrite/forward_writes.hpp>
#include <numeric>
#include <tests/support/catch.hpp>
#include <tests/support/devices.hpp>
#include <tests/support/host.hpp>
#include <tests/support/paper.hpp>

using namespace kiln;
using namespace kiln::test;

namespace {

void go_on(const Arrays& /*state*/) {}

Forms forms_of_loop(const loops::PlainLoop& loop, int64_t steps, int64_t width) {
  Forms forms = forms_for(loop(given({steps, width}), go_on));
  UNSCOPED_INFO(detail::plan_as_text(forms.plan).substr(0, 3000));
  return forms;
}

/// Whether it was rolled up.
bool check_against_turns(const loops::PlainLoop& loop, int64_t steps, int64_t width) {
  random::seed(1);
  const Array table = random::uniform({steps, width});
  eval(table);
  const Arrays expected = loop(table, [](const Arrays& state) { eval(state); });
  const Arrays found = loop(table, go_on);
  const bool rolled = !forms_for(found).schedules().empty();
  eval(found);
  for (size_t k = 0; k < found.size(); ++k) CHECK(difference(found[k], download(expected[k])).empty());
  return rolled;
}

void check_drawn_loops(uint32_t first, uint32_t last) {
  int rolled = 0;
  for (uint32_t seed = first; seed <= last; ++seed) {
    CAPTURE(seed);
    const DeviceScope scope(narrowed_device(seed % 2 == 0 ? cpu_shapes : gpu_shapes));
    rolled += check_against_turns(loops::drawn(seed), 264 + seed % 7, 16 + seed % 3) ? 1 : 0;
  }
  CHECK(2 * rolled > static_cast<int>(last - first));
}

}  // namespace

TEST_CASE("a long loop of light steps has the kernels of a short one, and few launches") {
  for (const detail::Target& target : {paper::cpu, paper::gpu}) {
    const OnPaper scope(target);
    int number = 0;
    for (const auto loop :
         {loops::escape_times, loops::random_walk, loops::driven_pendulum, loops::tridiagonal, loops::heated_rod}) {
      CAPTURE(target.gpu, number++);
      const Forms shorter = forms_of_loop(loop, 260, 1024), longer = forms_of_loop(loop, 400, 1024);
      CHECK(!shorter.schedules().empty());
      CHECK(longer.plan.sources.size() <= shorter.plan.sources.size() + 1);
      CHECK(longer.plan.commands.size() <= 14);
    }
  }
}

TEST_CASE("a loop stays as it is where a scan would be no quicker") {
  const OnPaper scope(paper::h100);
  CHECK(forms_of_loop(loops::escape_times, 20, 1 << 20).schedules().empty());
  CHECK(forms_of_loop(loops::heated_rod, 100, 1 << 20).schedules().empty());
  CHECK(forms_of_loop(loops::tridiagonal, 300, 1 << 22).schedules().empty());
  const auto adding_rows = [](const Array& table, const loops::EndTurn& /*end_turn*/) {
    Array total = table(0);
    for (int64_t t = 1; t < table.shape()[0]; ++t) total += table(t);
    return Arrays{total};
  };
  CHECK(forms_of_loop(adding_rows, 1000, 1024).schedules().empty());
  const OnPaper other(paper::cpu);
  CHECK(forms_of_loop(loops::escape_times, 200, 65537).schedules().empty());
}

TEST_CASE("writes stay in place unless their own loop is rolled up") {
  const OnPaper scope(paper::h100);
  constexpr int64_t steps = 260, width = 1 << 18;
  const auto rows_allocated = [](const Forms& forms) {
    return *std::ranges::max_element(forms.plan.buffer_bytes) / (4 * width);
  };
  Array history = given({steps, width}), x = given({width});
  for (int64_t t = 0; t < steps; ++t) history.at(t) = x = x * x * 0.5 + sin(x);
  CHECK(rows_allocated(forms_for({history})) <= 1);

  Array totals = given({steps, width});
  for (int64_t t = 1; t < steps; ++t) totals.at(t) = cumsum(totals(t - 1) + totals(t));
  const Forms forms = forms_for({totals, loops::escape_times(given({steps, 64}), go_on)[2]});
  CHECK(forms.schedules().size() == 1);
  CHECK(std::ranges::none_of(forms.graph.values, detail::is_series));
}

TEST_CASE("short loops beside each other go on sharing their launches") {
  const OnPaper scope(paper::h100);
  Arrays ends;
  for (int64_t k = 0; k < 8; ++k) ends.push_back(loops::escape_times(given({60, 256 + 16 * k}), go_on)[0]);
  CHECK(forms_for(ends).schedules().empty());
}

TEST_CASE("rows that are read in ever new orders share a plan") {
  const Array table = random::uniform({40, 16});
  eval(table);
  std::vector<int64_t> order(40);
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 bits(1);
  const int64_t before = stats().plans;
  for (int round = 0; round < 6; ++round) {
    std::ranges::shuffle(order, bits);
    Array total = zeros({16});
    for (const int64_t row : order) total = 0.5 * total + table(row);
    eval(total);
  }
  CHECK(stats().plans - before == 1);
}

TEST_CASE("drawn loops pass the verifiers") {
  for (uint32_t seed = 0; seed < 5; ++seed) {
    CAPTURE(seed);
    const OnPaper scope(paper::all[seed % paper::all.size()]);
    CHECK(!forms_of_loop(loops::drawn(seed), 270, 64).plan.commands.empty());
  }
}

TEST_CASE("a rolled loop has the bits of one that is evaluated at each turn") {
  CHECK(check_against_turns(loops::random_walk, 100, 40));
  CHECK(check_against_turns(loops::tridiagonal, 260, 24));
  const DeviceScope scope(narrowed_device(gpu_shapes));
  CHECK(check_against_turns(loops::driven_pendulum, 100, 40));
  CHECK(check_against_turns(loops::heated_rod, 40, 100));
}

TEST_CASE("a last step that gives only some carries is part of the scan") {
  const auto counts = [](const Array& table, const loops::EndTurn& end_turn) {
    return Arrays{loops::escape_times(table, end_turn)[2]};
  };
  CHECK(check_against_turns(counts, 100, 40));
  const OnPaper scope(paper::h100);
  const Forms forms = forms_of_loop(counts, 200, 1 << 20);
  CHECK(forms.plan.sources[forms.plan.commands.back().kernel].kind == "scan");
}

TEST_CASE("a plain loop's gradient is a second scan, with the bits of the unfused one") {
  const auto loss = [](const Arrays& at) {
    Array x = at[0], velocity = zeros_like(x);
    for (int t = 0; t < 200; ++t) velocity -= 0.01 * x * x * at[1], x += 0.01 * velocity;
    return sum(x);
  };
  const Arrays start{random::uniform({24}), random::uniform({24})};
  eval(start);
  const Arrays found = value_and_grad(loss, start).grads;
  CHECK(forms_for(found).schedules().size() >= 2);
  eval(found);
  const Unfused unfused;
  const Arrays expected = value_and_grad(loss, start).grads;
  for (const size_t k : {0, 1}) CHECK(difference(found[k], download(expected[k])).empty());
}

TEST_CASE("a loop is rolled up for its first two sizes, and further ones share a plan") {
  std::vector<int64_t> launches;
  int64_t plans = 0;
  for (const int64_t width : {64, 128, 192, 256, 320}) {
    const Array table = random::uniform({width}, 0, 0.5);
    eval(table);
    const Stats before = stats();
    Array x = table;
    for (int t = 0; t < 400; ++t) x = x * x + 0.125;
    eval(x);
    launches.push_back(stats().launches - before.launches), plans += stats().plans - before.plans;
    CHECK(std::abs(x(-1).item<double>() - (1 - std::sqrt(0.5)) / 2) < 1e-6);
  }
  CHECK(launches[0] == launches[1]);
  CHECK(launches[1] < launches[2]);
  CHECK(plans == 3);
}

TEST_CASE("a loop that moves on through its table is right with a reused plan") {
  random::seed(2);
  const Array table = random::uniform({600, 16});
  eval(table);
  const int64_t before = stats().plans;
  Arrays found;
  for (int64_t first = 0; first <= 320; first += 64) {
    found.push_back(loops::tridiagonal(table(range(first, first + 260)), go_on)[0]);
    eval(found.back());
  }
  CHECK(stats().plans - before <= 3);
  const Array last = loops::tridiagonal(table(range(320, 580)), [](const Arrays& state) { eval(state); })[0];
  CHECK(difference(found.back(), download(last)).empty());
}

TEST_CASE("drawn loops have the same bits, rolled up or not") { check_drawn_loops(0, 1); }

TEST_CASE("many drawn loops have the same bits, rolled up or not", "[large]") { check_drawn_loops(2, 60); }
