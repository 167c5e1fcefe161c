// scan() against the plain loop over the same body, in values and gradients, in each of its lowerings.
#include <cmath>
#include <kiln/kiln.hpp>
#include <random>
#include <tests/support/catch.hpp>
#include <tests/support/devices.hpp>
#include <tests/support/forms.hpp>

#include "problem.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

int count(const std::string& text, std::string_view part) {
  int found = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++found;
  return found;
}

ScanResult lstm_from(const Array& gates, const Array& memory) {
  const auto [i, f, o, g] = split<4>(gates, -1);
  const Array c = sigmoid(f) * memory + sigmoid(i) * tanh(g), h = sigmoid(o) * tanh(c);
  return {{h, c}, {h}};
}

ScanResult lstm(const Arrays& state, const Arrays& x, const Arrays& w) {
  return lstm_from(x[0] + matmul(state[0], w[0]), state[1]);
}

ScanResult normed_lstm(const Arrays& state, const Arrays& x, const Arrays& w) {
  const Array gates = x[0] + matmul(state[0], w[0]), centred = gates - mean(gates, -1, keepdims);
  return lstm_from(centred * rsqrt(mean(centred * centred, -1, keepdims) + 1e-5) * w[1], state[1]);
}

ScanResult gru(const Arrays& state, const Arrays& x, const Arrays& w) {
  const auto [xr, xz, xn] = split<3>(x[0], -1);
  const auto [hr, hz, hn] = split<3>(matmul(state[0], w[0]) + w[1], -1);
  const Array keep = sigmoid(xz + hz), h = keep * state[0] + (1 - keep) * tanh(xn + sigmoid(xr + hr) * hn);
  return {{h}, {h}};
}

Problem recurrent(const Body& cell, int gates, int64_t hidden, int64_t batch, int64_t length, bool reverse = false) {
  const int64_t width = gates * hidden;
  Problem problem{cell,
                  {noise({batch, hidden}, 1)},
                  {noise({length, batch, width}, 2)},
                  {noise({hidden, width}, 3, 1 / std::sqrt(static_cast<float>(hidden))), noise({width}, 4)},
                  {.reverse = reverse}};
  if (gates == 4) problem.carry.push_back(noise({batch, hidden}, 5));
  return problem;
}

Array lorenz_step(const Array& p) {
  const auto slope = [](const Array& q) {
    const Array x = q(_, 0), y = q(_, 1), z = q(_, 2);
    return stack({10 * (y - x), x * (28 - z) - y, x * y - 8. / 3 * z}, 1);
  };
  const Array a = slope(p), b = slope(p + 0.005 * a), c = slope(p + 0.005 * b), d = slope(p + 0.01 * c);
  return p + 0.01 / 6 * (a + 2 * b + 2 * c + d);
}

/// A body of a few operations on [batch, hidden] values.
Problem random_problem(uint32_t seed, int more_steps = 0) {
  std::mt19937 engine(seed);
  const auto pick = [&](auto... options) { return std::array{options...}[engine() % sizeof...(options)]; };
  const int64_t batch = pick(1, 2, 6, 7), hidden = pick(2, 6, 16, 34), length = pick(2, 3, 4) + more_steps;
  const Body body = [=, choices = engine()](const Arrays& carry, const Arrays& inputs, const Arrays& captured) {
    std::mt19937 random(choices);
    Arrays values = joined(carry, {inputs[0], inputs[1] * carry[0]});
    const auto any = [&] { return values[values.size() - 1 - random() % std::min<size_t>(values.size(), 4)]; };
    for (int k = 0; k < 6; ++k) {
      const Array a = any(), b = any();
      Array changed = a;
      switch (random() % 12) {
        case 0: changed = tanh(a + b); break;
        case 1: changed = a * sigmoid(b); break;
        case 2: changed = matmul(a, captured[0]); break;
        case 3: changed = matmul(a, transpose(captured[0])) + b; break;
        case 4: changed = a + captured[1]; break;
        case 5: changed = a - mean(b, -1, keepdims); break;
        case 6: changed = softmax(a); break;
        case 7: changed = concat({a(_, range(1, _)), b(_, range(0, 1))}, 1); break;
        case 8: changed = a(_, range(_, _, -1)) * 0.5; break;
        case 9: changed.at(_, range(0, _, 2)) = b(_, range(1, _, 2)); break;
        case 10: changed = a + b(range(_, _, -1)); break;
        default: changed = a * sum(tanh(b)) * 0.1;
      }
      values.push_back(changed);
    }
    return ScanResult{{tanh(values.back()), sin(any())}, {any(), max(any(), -1)}};
  };
  return {body,
          {noise({batch, hidden}, 1), noise({batch, hidden}, 2)},
          {swapaxes(noise({batch, length, hidden}, 3), 0, 1), noise({length}, 4)},
          {noise({hidden, hidden}, 5, 0.4F), noise({hidden}, 6)},
          {.reverse = pick(false, true)}};
}

}  // namespace

TEST_CASE("a recurrent cell is one kernel forward and one backward") {
  SECTION("LSTM") {
    check_against_loop([] { return recurrent(lstm, 4, 48, 6, 4); });
  }
  SECTION("GRU, reversed, of an odd size") {
    check_against_loop([] { return recurrent(gru, 3, 21, 5, 3, true); });
  }
  SECTION("LSTM with a layer norm") {
    check_against_loop([] { return recurrent(normed_lstm, 4, 16, 4, 3); });
  }
}

// The large cases have sections, so that several processes can share them: -c 128x50x5.
TEST_CASE("recurrent cells of every size are right", "[large]") {
  for (const auto& [hidden, batch, length] : {std::array{1, 1, 3},
                                              {1, 300, 2},
                                              {100, 1, 3},
                                              {100, 300, 2},
                                              {128, 50, 5},
                                              {256, 1, 3},
                                              {256, 300, 2},
                                              {700, 1, 2},
                                              {700, 300, 2},
                                              {100, 3, 1}}) {
    DYNAMIC_SECTION(hidden << "x" << batch << "x" << length) {
      for (const auto& cell : {std::pair<Body, int>{lstm, 4}, {gru, 3}, {normed_lstm, 4}}) {
        check_against_loop(
            [h = hidden, b = batch, l = length, &cell] { return recurrent(cell.first, cell.second, h, b, l); }, {},
            1e-3);
      }
    }
  }
}

TEST_CASE("weights may be a view that no strides express") {
  const Body body = [](const Arrays& h, const Arrays&, const Arrays& w) {
    return ScanResult{{matmul(h[0], reshape(transpose(w[0], {1, 0, 2}), {4, 4}))}, {}};
  };
  check_against_loop([&] { return Problem{body, {noise({2, 4}, 1)}, {}, {noise({2, 2, 4}, 2)}, {.length = 3}}; });
}

TEST_CASE("a body may assign into a view of what it computed") {
  const Body body = [](const Arrays& c, const Arrays& x, const Arrays&) {
    Array y = flip(c[0] * x[0], 1);
    y.at(_, 0) = 0;
    return ScanResult{{c[0] + sum(y, 1, keepdims)}, {}};
  };
  check_against_loop([&] { return Problem{body, {noise({2, 4}, 1)}, {noise({3, 2, 4}, 2)}, {}}; }, {});
}

TEST_CASE("a body may reach past 32 bits into what it captures") {
  constexpr int64_t giga = 1 << 30;
  const Array far = arange(4 * giga, i64)(range(_, _, giga));
  const auto body = [&](const Arrays& c, const Arrays&) { return ScanResult{{c[0] + far}, {}}; };
  CHECK(scan(body, {zeros({4}, i64)}, {}, {.length = 2}).carry[0].to_vector<int64_t>() ==
        std::vector{0 * giga, 2 * giga, 4 * giga, 6 * giga});
}

TEST_CASE("a time-stepper is one kernel") {
  const Body body = [](const Arrays& state, const Arrays&, const Arrays&) {
    return ScanResult{{lorenz_step(state[0])}, {}};
  };
  check_against_loop([&] { return Problem{body, {noise({48, 3}, 1)}, {}, {}, {.length = 5}}; });
  const Problem large{body, {noise({100'000, 3}, 1)}, {}, {}, {.length = 1000}};
  CHECK(test::plan_for(scanned(large, large.carry, {}, {}).carry).commands.size() == 1);
}

TEST_CASE("a row whose carries come to rest leaves the loop, and one that only returns does not") {
  const DeviceScope scope(test::narrowed_device(GENERATE(test::cpu_shapes, test::gpu_shapes)));
  // Each element counts down to 0, in the time that it starts with. Then its sign stays, or keeps changing.
  const auto step = [](int left, float sign, bool flips) {
    return left > 0 ? std::pair(left - 1, sign) : std::pair(left, flips ? -sign : sign);
  };
  constexpr int count = 1 << 14;
  const auto time_of = [](int k) { return k / 128; };
  const auto flips_at = [](int k) { return k % 5000 == 77; };
  const Array places = arange(count, i32), flips = places % 5000 == 77;
  const Arrays start{floor_divide(places, 128), zeros({count})};
  eval(flips, start);
  const auto body = [&](const Arrays& c, const Arrays&) {
    return ScanResult{{where(c[0] > 0, c[0] - 1, c[0]), where(c[0] > 0 || !flips, c[1], -c[1])}, {}};
  };
  for (const int length : {2, 9, 10, 101, 300}) {
    const Arrays end = scan(body, start, {}, {.length = length}).carry;
    const std::vector<detail::KernelSource> sources = test::forms_for(end).plan.sources;
    CHECK(test::contains(sources.back().text, "if (!moved) break;"));
    eval(end);
    const std::vector<int> lefts = end[0].to_vector<int>();
    const std::vector<float> signs = end[1].to_vector<float>();
    int wrong = 0;
    for (int k = 0; k < count; ++k) {
      std::pair state(time_of(k), 0.0F);
      for (int t = 0; t < length; ++t) state = step(state.first, state.second, flips_at(k));
      wrong += lefts[k] == state.first && std::signbit(signs[k]) == std::signbit(state.second) ? 0 : 1;
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("random bodies agree with the plain loop") {
  for (uint32_t seed = 0; seed < 3; ++seed) {
    CAPTURE(seed);
    check_against_loop([&] { return random_problem(seed); }, {});
  }
}

TEST_CASE("many random bodies agree with the plain loop", "[large]") {
  for (uint32_t seed = 3; seed < 40; ++seed) {
    DYNAMIC_SECTION(seed) {
      check_against_loop([&] { return random_problem(seed); }, {});
    }
  }
}

TEST_CASE("a plain loop over a cell is rolled up into the kernels of a scan") {
  check_against_loop([] { return recurrent(lstm, 4, 8, 3, 14); }, 2, 1e-4, plain_loop);
  const auto launches = [](int64_t length) {
    Problem problem = recurrent(gru, 3, 8, 4, length);
    problem.inputs[0] = problem.inputs[0] * 2;
    const Arrays outputs = plain_loop(problem, problem.carry, problem.inputs, problem.captured).outputs;
    UNSCOPED_INFO(explain(outputs));
    return test::plan_for(outputs).commands.size();
  };
  CHECK(launches(200) == launches(20));
}

TEST_CASE("plain loops over random bodies are right, rolled up or not", "[large]") {
  for (uint32_t seed = 0; seed < 30; ++seed) {
    const bool chaotic = seed == 18;  // in f32, the last bit of its inputs moves its results by more than half
    if (chaotic && !current_device().features().f64) {
      test::skip("one body needs f64, and the device has none");
      continue;
    }
    DYNAMIC_SECTION(seed) {
      check_against_loop([&] { return in_dtype(random_problem(seed, 11), chaotic ? f64 : f32); }, {}, 2e-3, plain_loop);
    }
  }
}

TEST_CASE("explain says which lowering a scan gets, and why") {
  const auto plan = [](const Problem& problem) {
    return explain(scanned(problem, problem.carry, problem.inputs, problem.captured).carry);
  };
  CHECK(count(plan(recurrent(lstm, 4, 16, 4, 3)), "a scan of 3 steps, all run by one work-") == 1);
  CHECK(count(plan(recurrent(lstm, 4, 700, 64, 2)), "a loop of launches: its products are large") == 1);
  const Body mixing = [](const Arrays& h, const Arrays&, const Arrays& w) {
    return ScanResult{{matmul(h[0](range(_, _, -1)), w[0])}, {}};
  };
  CHECK(count(plan({mixing, {noise({4096, 64}, 1)}, {}, {noise({64, 64}, 2)}, {.length = 3}}),
              "the rows of its batch depend on each other") == 1);
}

TEST_CASE("a product that does not depend on the carry is done once, before the loop") {
  const Body body = [](const Arrays& h, const Arrays& x, const Arrays& w) {
    const Array next = tanh(matmul(x[0] * 2, w[0]) + h[0]);
    return ScanResult{{next}, {next}};
  };
  const auto make = [&] { return Problem{body, {noise({4, 8}, 1)}, {noise({3, 4, 5}, 2)}, {noise({5, 8}, 3)}}; };
  const Problem problem = make();
  const test::Forms forms = test::forms_for(scanned(problem, problem.carry, problem.inputs, problem.captured).outputs);
  CHECK(forms.heroes(detail::Kind::product).size() == 1);
  REQUIRE(forms.schedules().size() == 1);
  CHECK(std::ranges::count(forms.schedules()[0]->body.graph.values, detail::Kind::product, &detail::Value::kind) == 0);
  CHECK(forms.graph[forms.sections.back().hero].kind == detail::Kind::scan);
  check_against_loop(make);
}

TEST_CASE("loops of no steps and of one") {
  const Problem none = recurrent(gru, 3, 4, 2, 0);
  const Arrays results = with_gradients(none, scanned);
  CHECK(results[0].to_vector<float>() == none.carry[0].to_vector<float>());
  CHECK(results[1].shape() == Shape{0, 2, 4});
  CHECK(results[4].to_vector<float>() == std::vector<float>(48));
  check_against_loop([] { return recurrent(gru, 3, 4, 2, 1); }, 0);
}

TEST_CASE("integers, lookups and random numbers in a body") {
  const Array table = array({3, 0, 4, 1, 2});
  const Body body = [&](const Arrays& state, const Arrays&, const Arrays&) {
    return ScanResult{{take(table, state[0], 0), !state[1]}, {state[0], random::uniform({3})}};
  };
  const Problem problem{body, {array({0, 1, 2}), array({true, false, true})}, {}, {}, {.length = 4}};
  random::seed(7);
  const ScanResult found = scanned(problem, problem.carry, {}, {});
  const uint64_t drawn = random::state().counter;
  random::seed(7);
  const ScanResult expected = plain_loop(problem, problem.carry, {}, {});
  CHECK(random::state().counter == drawn);
  CHECK(loop_kernels(found.outputs) == 1);
  check_close(joined(found.carry, found.outputs), joined(expected.carry, expected.outputs), 0);
}

TEST_CASE("a new length or scalar compiles nothing") {
  const auto run = [](int64_t length, double rate) {
    const auto body = [&](const Arrays& x, const Arrays&) { return ScanResult{{x[0] + rate}, {}}; };
    return scan(body, {array({1.F, 2.F})}, {}, {.length = length}).carry[0].to_vector<float>();
  };
  CHECK(run(2, 1) == std::vector{3.F, 4.F});
  reset_stats();
  CHECK(run(1000, 0.5) == std::vector{501.F, 502.F});
  CHECK(stats().compiles == 0);
  CHECK(stats().launches == 1);
}

TEST_CASE("a body that breaks the rules is told so") {
  const auto message = [](const std::function<Array(const Array&)>& next) -> std::string {
    try {
      scan(
          [&](const Arrays& x, const Arrays&) {
            return ScanResult{{next(x[0])}, {}};
          },
          {zeros({2, 3})}, {}, {.length = 2});
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  };
  CHECK(count(message([](const Array& x) { return transpose(x); }), "changed carry 0 from [2, 3] to [3, 2]") == 1);
  CHECK(count(message([](const Array& x) { return astype(x, i32); }), "changed carry 0 from f32 to i32") == 1);
  CHECK(count(message([](const Array& x) { return x + sum(x).item<float>(); }), "placeholders has no value") == 1);
  Array escaped;
  CHECK(message([&](const Array& x) { return escaped = x + 1; }).empty());
  CHECK_THROWS_AS(escaped * 2, Error);
}
