// Long loops that get no kernel of their own: their plans do not grow with their length, and no bit changes.
#include <compiler/plan/explain.hpp>
#include <functional>
#include <random>
#include <tests/support/catch.hpp>
#include <tests/support/devices.hpp>
#include <tests/support/host.hpp>
#include <tests/support/paper.hpp>

using namespace kiln;
using namespace kiln::test;

namespace {

using Body = std::function<ScanResult(const Arrays&, const Arrays&)>;

int repeats_in(const detail::Plan& plan) {
  return static_cast<int>(std::ranges::count(plan.commands, true, &detail::Command::closes));
}

int64_t launches_of(const detail::Plan& plan) {
  int64_t launches = 0;
  for (const detail::Command& command : plan.commands) launches += command.kernel >= 0 ? command.times : 0;
  return launches;
}

/// What planning makes on its way, in all forms, and keeps.
struct Effort {
  size_t values = 0, commands = 0, bytes = 0;
  bool operator==(const Effort&) const = default;
};

Effort effort_for(const Arrays& outputs) {
  Effort effort;
  const auto count = [&](const detail::Form& form) { effort.values += form.graph->values.size(); };
  const detail::Plan plan = detail::make_plan(graph_for(outputs), detail::current_context().target(), {}, {{}, count});
  effort.commands = plan.commands.size();
  for (const detail::Command& command : plan.commands)
    effort.bytes += sizeof command + command.arguments.size() * sizeof(detail::PlanArgument);
  return effort;
}

Arrays all_of(const ScanResult& result) {
  Arrays all = result.carry;
  all.insert(all.end(), result.outputs.begin(), result.outputs.end());
  return all;
}

/// As scan() would, with a `for` loop.
Arrays plain_loop(const Body& body, Arrays carry, const Array& table, bool reverse, bool evaluates) {
  const int64_t length = table.shape()[0];
  std::vector<Arrays> outputs;
  for (int64_t step = 0; step < length; ++step) {
    const int64_t time = reverse ? length - 1 - step : step;
    const ScanResult next = body(carry, {table(time)});
    if (evaluates) eval(all_of(next));
    carry = next.carry;
    outputs.resize(next.outputs.size(), Arrays(length));
    for (size_t k = 0; k < outputs.size(); ++k) outputs[k][time] = next.outputs[k];
  }
  for (const Arrays& steps : outputs) carry.push_back(stack(steps));
  return carry;
}

void check_same(const Arrays& found, const Arrays& expected) {
  eval(found);
  for (size_t k = 0; k < found.size(); ++k) {
    CAPTURE(k);
    CHECK(difference(found[k], download(expected[k])).empty());
  }
}

/// Of four carries. A running maximum keeps it from one kernel, and no sum makes its bits depend on the plan.
Body drawn_body(uint32_t seed, const Array& outside) {
  return [=](const Arrays& carry, const Arrays& now) {
    std::mt19937 bits(seed);
    ScanResult step{carry, {}};
    Arrays& state = step.carry;
    const int64_t width = outside.size();
    for (int64_t statements = 3 + bits() % 5; statements > 0; --statements) {
      const Array a = state[bits() % 4], b = state[bits() % 4];
      Array& target = state[bits() % 4];
      const Array mixed = 0.5 * target + 0.25 * a * b / (1 + abs(a * b));
      switch (bits() % 12) {
        case 0: target = mixed + now[0]; break;
        case 1: target = mixed + random::normal({width}); break;
        case 2: std::swap(target, state[bits() % 4]); break;
        case 3: std::rotate(state.begin(), state.begin() + 1, state.begin() + 3); break;
        case 4: target = a; break;
        case 5: target = bits() % 2 == 0 ? outside : now[0]; break;
        case 6: target = mixed - max(mixed * outside) / 2; break;
        case 7: target.at(range(1, 4)) = mixed(range(0, 3)) + now[0](-1); break;
        case 8: target = mixed + outside(astype(abs(a) * 5, i32) % width); break;
        case 9: step.outputs.push_back(bits() % 2 == 0 ? min(mixed) : astype(mixed, f16)); break;
        case 10: step.outputs.push_back(bits() % 2 == 0 ? a : now[0]); break;
        default: target = roll(mixed, 1);
      }
    }
    state[3] = 0.5 * sort(state[3] + carry[3] / 4) + now[0];
    return step;
  };
}

void check_drawn_loops(uint32_t first, uint32_t last) {
  int rolled = 0;
  for (uint32_t seed = first; seed <= last; ++seed) {
    CAPTURE(seed);
    const DeviceScope scope(narrowed_device(seed % 2 == 0 ? cpu_shapes : gpu_shapes));
    const int64_t length = 331 + seed % 5, width = 16 + seed % 3;
    const bool reverse = seed % 4 >= 2;
    random::seed(seed);
    const Array data = random::uniform({length + 2, width});
    eval(data);
    const Array table = data(range(2, _));
    const Body body = drawn_body(seed, data(1));
    const Arrays start{data(0), zeros({width}), data(0), data(0) * 2};

    random::seed(seed);
    const Arrays expected = plain_loop(body, start, table, reverse, true);
    random::seed(seed);
    const Arrays scanned = all_of(scan(body, start, {table}, {.reverse = reverse}));
    CHECK(repeats_in(plan_for(scanned)) == 1);
    check_same(scanned, expected);
    random::seed(seed);
    const Arrays plain = plain_loop(body, start, table, reverse, false);
    rolled += repeats_in(plan_for(plain));
    check_same(plain, expected);
  }
  CHECK(2 * rolled > static_cast<int>(last - first));
}

/// Each step waits for a fold over all of the one before, reads a row and stacks one.
Arrays folding_scan(const Array& table) {
  const auto body = [](const Arrays& carry, const Arrays& now) {
    const Array next = roll(carry[0], 1) / max(carry[0]) + now[0];
    return ScanResult{{carry[1], next}, {next * 2}};
  };
  return all_of(scan(body, {table(0), table(1)}, {table}));
}

Array solved(const Array& right, int steps) {
  const Index in = range(1, -1), lo = range(0, -2), hi = range(2, _);
  Array r = right, p = r, x = zeros_like(r), rr = sum(r * r);
  for (int t = 0; t < steps; ++t) {
    const Array a = pad(p, 1), ap = 4 * p - (a(lo, in) + a(hi, in) + a(in, lo) + a(in, hi)), alpha = rr / sum(p * ap);
    x += alpha * p, r -= alpha * ap;
    const Array next = sum(r * r);
    p = r + next / rr * p, rr = next;
  }
  return x;
}

}  // namespace

TEST_CASE("a scan of 100,000 steps is planned like one of 10") {
  for (const detail::Target& target : {paper::cpu, paper::h100}) {
    const OnPaper scope(target);
    const Array weights = given({1024, 1024});
    const auto cell = [&](const Arrays& carry, const Arrays& now) {
      const auto [i, f, o, g] = split<4>(now[0] + matmul(carry[0], weights), -1);
      const Array c = sigmoid(f) * carry[1] + sigmoid(i) * tanh(g), h = sigmoid(o) * tanh(c);
      const Array normed = h / sqrt(mean(h * h) + 1e-6);
      return ScanResult{{concat({normed, c, h, c * h}, -1), c}, {h}};
    };
    const auto effort = [&](int64_t length) {
      return effort_for(all_of(scan(cell, {given({512, 1024}), given({512, 256})}, {given({length, 512, 1024})})));
    };
    const Effort few = effort(10), many = effort(100'000);
    CHECK(many == effort(1000));
    CHECK(many.commands <= few.commands + 4);
    CHECK(many.values < 3 * few.values / 2);
    CHECK(many.bytes < 3 * few.bytes / 2);
    CHECK(effort(100'003).values < 3 * few.values);
  }
}

TEST_CASE("a repeated block needs no more launches or memory than its steps") {
  const OnPaper scope(paper::h100);
  const auto body = [](const Arrays& carry, const Arrays& now) {
    const Array next = cumsum(carry[0]) * now[0];
    return ScanResult{{next}, {next + 1}};
  };
  const auto plan = [&](int64_t length) {
    return plan_for(all_of(scan(body, {given({1 << 20})}, {given({length, 1 << 20})})));
  };
  const detail::Plan few = plan(60), many = plan(6000);
  CHECK(repeats_in(few) == 0);
  CHECK(repeats_in(many) == 1);
  CHECK(launches_of(many) <= 100 * launches_of(few));
  CHECK(many.buffer_bytes.size() <= few.buffer_bytes.size() + 1);
  CHECK(detail::plan_as_text(many).starts_with(fmt::format("{} launches", launches_of(many))));
}

TEST_CASE("the steps of a repeated stencil share their passes over memory") {
  const OnPaper scope(paper::h100);
  const auto smooth = [](const Arrays& carry, const Arrays& /*now*/) {
    const Array& a = carry[0];
    return ScanResult{{0.25 * (roll(a, 1, 0) + roll(a, -1, 0) + roll(a, 1, 1) + roll(a, -1, 1))}, {}};
  };
  const detail::Plan plan = plan_for(scan(smooth, {given({2048, 2048})}, {}, {.length = 100'000}).carry);
  CHECK(repeats_in(plan) == 1);
  CHECK(launches_of(plan) < 100'000 / 4);
  for (const detail::KernelSource& source : plan.sources) CHECK(source.name.starts_with("stencil"));
}

TEST_CASE("a plain loop that folds has the plan of a shorter one") {
  for (const detail::Target& target : {paper::cpu, paper::h100}) {
    const OnPaper scope(target);
    const auto plan = [](int steps) { return plan_for({solved(given({1024, 1024}), steps)}); };
    const detail::Plan few = plan(100), many = plan(1000);
    CHECK(repeats_in(many) == 1);
    CHECK(many.commands.size() < few.commands.size());
    CHECK(launches_of(many) <= 11 * launches_of(few));
  }
}

TEST_CASE("a plain loop of plain loops is repeated") {
  const OnPaper scope(paper::h100);
  Array x = given({1 << 20});
  for (int outer = 0; outer < 200; ++outer) {
    for (int inner = 0; inner < 10; ++inner) x = x - 0.1 * mean(x * x);
    x = x / max(x);
  }
  const detail::Plan plan = plan_for({x});
  CHECK(repeats_in(plan) == 1);
  CHECK(8 * std::ssize(plan.commands) < launches_of(plan));
}

TEST_CASE("a repeat inside a repeat has the bits of plain loops") {
  const auto inner = [](const Arrays& carry, const Arrays& now) {
    return ScanResult{{carry[1], 0.5 * sort(carry[0]) + now[0] * carry[1] / 4}, {carry[0]}};
  };
  const auto outer = [&](const Arrays& carry, const Arrays& now) {
    const ScanResult steps = scan(inner, carry, now, {.reverse = true});
    return ScanResult{steps.carry, {steps.outputs[0](70)}};
  };
  const Array table = random::uniform({181, 135, 4});
  eval(table);
  const Arrays start{table(0, 0), table(0, 1)}, found = all_of(scan(outer, start, {table}));
  const ScanResult flat = scan(inner, start, {reshape(flip(table, 1), {-1, 4})});
  CHECK(repeats_in(plan_for(found)) > 10);
  check_same(found, {flat.carry[0], flat.carry[1], reshape(flat.outputs[0], {181, 135, 4})(_, 134 - 70)});
}

TEST_CASE("a product's results are stacked in place, wherever a turn's rows start", "[large]") {
  // Small whole numbers, whose sums are exact in any order.
  const Array weights = floor(random::uniform({7, 7}, 0, 3)), table = floor(random::uniform({203, 5, 7}, 0, 9));
  eval(weights, table);
  const Body body = [&](const Arrays& carry, const Arrays& now) {
    const Array mixed = matmul(carry[0], weights) + now[0];
    return ScanResult{{sort(mixed % 11)}, {mixed}};
  };
  const Arrays found = all_of(scan(body, {table(0)}, {table}));
  CHECK(repeats_in(plan_for(found)) == 1);
  check_same(found, plain_loop(body, {table(0)}, table, false, true));
}

TEST_CASE("a repeat gives the same bits when it is joined") {
  const DeviceScope scope(
      narrowed_device(current_device().is_gpu() ? "local=16K" : "shapes=gpu,group=64,local=16K,join=1"));
  const Array table = random::uniform({170, 3000});
  eval(table);
  const auto launches_for = [](const Arrays& arrays) {
    const int64_t before = stats().launches;
    eval(arrays);
    return stats().launches - before;
  };
  const Arrays apart = folding_scan(table), joined = folding_scan(table);
  CHECK(repeats_in(plan_for(apart)) == 1);
  const int64_t each = launches_for(apart);
  CHECK((4 * launches_for(joined) < each) == detail::current_context().target().joins);
  check_same(joined, apart);
}

TEST_CASE("a repeat serves a family of sizes") {
  const Body body = [](const Arrays& carry, const Arrays& now) {
    return ScanResult{{sort(carry[0]) / 2 + now[0]}, {carry[0]}};
  };
  int64_t plans = 0;
  for (const int64_t width : {35, 37, 39, 41, 43, 45}) {
    const Array table = random::uniform({185, width});
    eval(table);
    const Arrays found = all_of(scan(body, {table(0)}, {table}, {.reverse = true}));
    CHECK(repeats_in(plan_for(found)) == 1);
    const int64_t before = stats().plans;
    eval(found);
    plans += stats().plans - before;
    if (width == 45) check_same(found, plain_loop(body, {table(0)}, table, true, true));
  }
  CHECK(plans <= 3);
}

TEST_CASE("a bad index in a repeated step spoils only what follows from the loop") {
  const Array table = arange(8, f32), steps = arange(300, i32);
  eval(table, steps);
  const auto body = [&](const Arrays& carry, const Arrays& now) {
    return ScanResult{{sort(carry[0]) + table(where(now[0] == 150, 9, 1))}, {}};
  };
  const Array spoilt = scan(body, {zeros({8})}, {steps}).carry[0], sound = table + 1;
  CHECK(repeats_in(plan_for({spoilt, sound})) == 1);
  eval(spoilt, sound);
  CHECK_THROWS_AS(download(spoilt), ShapeError);
  CHECK(sound(7).item<double>() == 8);
}

TEST_CASE("a loop that outgrows the pending limit is cut at the same place in its steps") {
  const auto plans_for = [](int steps) {
    const int64_t before = stats().plans;
    Array x = ones({8}), y = x;
    for (int t = 0; t < steps; ++t) {
      for (int k = 0; k < 3; ++k) x = x * 0.5 + y, y = abs(y - x) * 0.25;
      y = 1 - y * y, x = -x;
    }
    eval(x);
    return stats().plans - before;
  };
  set_pending_limit(4000);
  const int64_t plans = plans_for(4000);
  set_pending_limit(1 << 15);
  CHECK(plans <= 4);
}

TEST_CASE("drawn loops have the same bits, repeated or not") { check_drawn_loops(2, 2); }

TEST_CASE("many drawn loops have the same bits, repeated or not", "[large]") {
  for (uint32_t first = 0; first < 48; first += 4) {
    DYNAMIC_SECTION("from " << first) { check_drawn_loops(first, first + 3); }
  }
}
