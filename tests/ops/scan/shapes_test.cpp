// Loops of other shapes than a recurrent cell's: their launches on paper, and their values against the plain loop.
#include <kiln/kiln.hpp>
#include <map>
#include <tests/support/catch.hpp>
#include <tests/support/paper.hpp>

#include "problem.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using Step = std::function<Array(const Array& h, const Array& x, const Array& w)>;

Array sample(const Shape& shape, uint32_t seed) { return is_on_paper() ? given(shape) : noise(shape, seed, 0.4F); }

/// h = step(h, x, w), where x is like h, and each h is stacked.
Problem recurrence(const Step& step, const Shape& state, const Shape& weights, int64_t length) {
  const Body body = [=](const Arrays& h, const Arrays& x, const Arrays& w) {
    const Array next = step(h[0], x[0], w[0]);
    return ScanResult{{next}, {next}};
  };
  Shape steps{length};
  for (const int64_t size : state) steps.push_back(size);
  return {body, {sample(state, 1)}, {sample(steps, 2)}, {sample(weights, 3)}};
}

Array from_the_left(const Array& h, const Array& x, const Array& w) { return tanh(matmul(w, h) + x); }

Array transposing(const Array& h, const Array& x, const Array& w) {
  return transpose(tanh(matmul(transpose(h), w))) + x;
}

Array meeting(const Array& h, const Array& x, const Array& w) { return tanh(matmul(transpose(h), w) + x); }

Array both_sides(const Array& p, const Array& q, const Array& f) {
  return matmul(matmul(f, p), matrix_transpose(f)) + q;
}

Array gated_columns(const Array& h, const Array& x, const Array& w) {
  const auto [keep, fresh] = split<2>(matmul(w, h), 0);
  return sigmoid(keep) * h + tanh(fresh - mean(fresh, 0, keepdims) + x);
}

Array runge_kutta(const Array& y, const Array& force, const Array& matrices) {
  const auto slope = [&](const Array& at) { return matmul(matrices, at) + force; };
  const Array a = slope(y), b = slope(y + 0.05 * a), c = slope(y + 0.05 * b), d = slope(y + 0.1 * c);
  return y + 0.1 / 6 * (a + 2 * b + 2 * c + d);
}

struct Case {
  Step step;
  Shape state, weights;

  Problem of_length(int64_t length) const { return recurrence(step, state, weights, length); }
};

const std::map<std::string, Case> cases{
    {"weights on the left", {from_the_left, {24, 6}, {24, 24}}},
    {"a vector carry", {from_the_left, {20}, {20, 20}}},
    {"a transposed carry", {transposing, {24, 6}, {24, 24}}},
    {"a carry that is transposed at each step", {meeting, {6, 6}, {6, 6}}},
    {"gates and a mean down the columns", {gated_columns, {20, 6}, {40, 20}}},
    {"a batched product", {from_the_left, {5, 20, 2}, {5, 20, 20}}},
    {"both sides", {both_sides, {4, 4}, {4, 4}}},
    {"both sides of a batch", {both_sides, {10, 3, 3}, {3, 3}}},
    {"systems with a matrix each", {runge_kutta, {12, 3, 1}, {12, 3, 3}}},
};

/// Of a state with four elements, of which one combination is measured.
Problem kalman_filter(int64_t length) {
  const Body body = [](const Arrays& state, const Arrays& z, const Arrays& model) {
    const Array &f = model[0], &h = model[1];
    const Array x = matmul(f, state[0]), p = matmul(matmul(f, state[1]), transpose(f)) + model[2];
    const Array spread = matmul(p, h), gain = spread / (matmul(h, spread) + 4);
    const Array corrected = x + gain * (z[0] - matmul(h, x));
    return ScanResult{{corrected, p - outer(gain, spread)}, {corrected}};
  };
  return {body,
          {sample({4}, 1), sample({4, 4}, 2)},
          {sample({length}, 3)},
          {sample({4, 4}, 4), sample({4}, 5), sample({4, 4}, 6)}};
}

/// A ring of oscillators, each an array of its own.
Problem ring(int carries, int64_t length) {
  const Body body = [](const Arrays& u, const Arrays&, const Arrays&) {
    ScanResult next;
    for (size_t k = 0; k < u.size(); ++k)
      next.carry.push_back(0.9 * u[k] + 0.1 * u[(k + 1) % u.size()] * u[(k + 5) % u.size()]);
    return next;
  };
  Problem problem{body, {}, {}, {}, {.length = length}};
  for (int k = 0; k < carries; ++k) problem.carry.push_back(sample({16}, k));
  return problem;
}

/// The same with inputs and outputs, and a scalar for each: more than a CPU's kernel has arguments.
Problem driven_ring(int carries, int64_t length) {
  Problem problem = ring(carries, length);
  problem.body = [turn = problem.body](const Arrays& u, const Arrays& x, const Arrays&) {
    ScanResult next = turn(u, {}, {});
    for (size_t k = 0; k < u.size(); ++k) {
      next.carry[k] = next.carry[k] + x[k % x.size()] * (0.01 * static_cast<double>(k));
      next.outputs.push_back(next.carry[k]);
    }
    return next;
  };
  problem.inputs = {sample({length, 16}, 1), sample({length, 16}, 2), full({length}, 2.F)};
  return problem;
}

/// A few operations on [hidden, batch] values, among them some in which the columns meet.
Problem random_columns(uint32_t seed, int64_t length) {
  std::mt19937 engine(seed);
  const auto pick = [&](auto... options) { return std::array{options...}[engine() % sizeof...(options)]; };
  const int64_t batch = pick(1, 2, 6, 18), hidden = pick(2, 6, 18);
  const Step step = [=, choices = engine()](const Array& h, const Array& x, const Array& w) {
    std::mt19937 random(choices);
    Arrays values{x, h, matmul(w, h)};
    for (int k = 0; k < 4; ++k) {
      const Array a = values.back(), b = values[random() % values.size()];
      Array changed = a;
      switch (random() % 10) {
        case 0: changed = matmul(transpose(w), a) + b; break;
        case 1: changed = transpose(matmul(transpose(a), w)) * b; break;
        case 2: changed = softmax(a + b, 0); break;
        case 3: changed = a - max(b, 1, keepdims); break;
        case 4: changed = concat({a(range(1, _)), b(range(0, 1))}, 0); break;
        case 5: changed.at(range(0, _, 2)) = b(range(1, _, 2)); break;
        case 6: changed = flip(a, 0) + flip(b, 1); break;
        case 7: changed = matmul(matmul(a, transpose(b)), a) * 0.1; break;
        case 8: changed = reshape(transpose(a), a.shape()); break;
        default: changed = a * sum(b, 0, keepdims);
      }
      values.push_back(changed);
    }
    return tanh(values.back() + x);
  };
  Problem problem = recurrence(step, {hidden, batch}, {hidden, hidden}, length);
  problem.options.reverse = pick(false, true);
  return problem;
}

Arrays results_of(const Problem& problem, Looping loop = scanned) {
  const ScanResult result = loop(problem, problem.carry, problem.inputs, problem.captured);
  return joined(result.carry, result.outputs);
}

void check_launches(const std::function<Problem(int64_t)>& make) {
  for (const detail::Target& target : {paper::cpu, paper::gpu, paper::least, paper::h100}) {
    const OnPaper device(target);
    CAPTURE(target.gpu, target.local_bytes);
    CHECK(plan_for(results_of(make(50))).commands.size() == 1);
    CHECK(loop_kernels(with_gradients(make(50), scanned)) == 2);
  }
}

}  // namespace

TEST_CASE("a scan of any shape is one launch, and its gradient one more loop") {
  for (const auto& [name, each] : cases) {
    INFO(name);
    check_launches([&shape = each](int64_t length) { return shape.of_length(length); });
  }
  check_launches(kalman_filter);
}

TEST_CASE("a batch is spread over the device, wherever its axis lies") {
  const OnPaper device(paper::h100);
  const auto rows = [](const Case& shape) {
    const Forms forms = forms_for(results_of(shape.of_length(50)));
    REQUIRE(forms.plan.commands.size() == 1);
    return forms.schedules().at(0)->rows;
  };
  CHECK(rows({from_the_left, {128, 50}, {128, 128}}) == 50);
  CHECK(rows({transposing, {128, 50}, {128, 128}}) == 50);
  CHECK(rows({gated_columns, {64, 64}, {128, 64}}) == 64);
  CHECK(rows({both_sides, {1000, 6, 6}, {6, 6}}) == 1000);
  CHECK(rows({runge_kutta, {100'000, 3, 1}, {100'000, 3, 3}}) == 100'000);
}

TEST_CASE("large products, and long sequences that would be read across memory, are left to launches") {
  for (const detail::Target& target : {paper::cpu, paper::h100}) {
    const OnPaper device(target);
    CHECK(loop_kernels(results_of(recurrence(from_the_left, {512, 64, 64}, {512, 64, 64}, 3))) == 0);
    CHECK(loop_kernels(results_of(recurrence(both_sides, {96, 96}, {96, 96}, 3))) == 0);
    CHECK(loop_kernels(results_of(recurrence(from_the_left, {16, 1 << 17}, {16, 16}, 3))) == 0);
  }
}

TEST_CASE("a plain loop of any shape takes no more launches for being long") {
  for (const detail::Target& target : {paper::cpu, paper::h100}) {
    const OnPaper device(target);
    const auto check = [&](const std::function<Problem(int64_t)>& make) {
      CAPTURE(target.gpu);
      const auto launches = [&](int64_t length) {
        return plan_for(results_of(make(length), plain_loop)).commands.size();
      };
      CHECK(launches(24) == launches(12));
      CHECK(loop_kernels(with_gradients(make(16), plain_loop)) >= 2);  // a filter's covariance may have its own
    };
    for (const auto& [name, each] : cases) {
      INFO(name);
      check([&shape = each](int64_t length) { return shape.of_length(length); });
    }
    check(kalman_filter);
  }
}

TEST_CASE("a scan with many carries has few kernels") {
  check_launches([](int64_t length) { return ring(36, length); });
  const OnPaper device(paper::cpu);
  SECTION("packed") {
    const Forms forms = forms_for(results_of(driven_ring(36, 50)));
    CHECK(forms.schedules().size() == 1);
    CHECK(forms.plan.sources.size() <= 6);
    CHECK(loop_kernels(with_gradients(driven_ring(36, 50), scanned)) == 2);
  }
  SECTION("as a loop of launches") {
    const auto kernels = [](int64_t length) { return plan_for(results_of(ring(150, length))).sources.size(); };
    CHECK(kernels(12) == kernels(6));
    CHECK(kernels(12) <= 6);
  }
}

TEST_CASE("scans of any shape agree with the plain loop") {
  for (const auto& [name, each] : cases) {
    DYNAMIC_SECTION(name) {
      check_against_loop([&shape = each] { return shape.of_length(3); });
    }
  }
  SECTION("a Kalman filter") {
    check_against_loop([] { return kalman_filter(3); });
  }
  SECTION("36 carries") {
    check_against_loop([] { return driven_ring(36, 3); });
  }
}

TEST_CASE("products of halves and of integers are folded in their own arithmetic") {
  const auto check = [](const Problem& problem) {
    const Arrays found = results_of(problem);
    CHECK(loop_kernels(found) == 1);
    check_close(found, results_of(problem, plain_loop), 0);
  };
  // In f16, 2048 + 1 is 2048.
  const Body body = [](const Arrays& h, const Arrays&, const Arrays& w) {
    return ScanResult{{matmul(w[0], h[0])}, {}};
  };
  const Array start = broadcast_to(array({2048, 1, 1}, {1, 3, 1}), {2, 3, 1});
  for (const DType dtype : {f16, i32}) check(in_dtype({body, {start}, {}, {ones({2, 3, 3})}, {.length = 2}}, dtype));
}

TEST_CASE("weights on the left may be one number, or positions") {
  for (const Array& w : {full({6, 6}, 0.1F), reshape(arange(36, f32), {6, 6})}) {
    Problem problem =
        recurrence([](const Array& h, const Array&, const Array& m) { return matmul(m, h); }, {6, 2}, {6, 6}, 2);
    problem.captured = {w};
    check_close(results_of(problem), results_of(problem, plain_loop));
  }
}

TEST_CASE("a rolled up loop with weights on the left agrees with its steps") {
  check_against_loop([] { return cases.at("weights on the left").of_length(12); }, 2, 1e-4, plain_loop);
}

TEST_CASE("rolled up loops of any shape agree with their steps", "[large]") {
  for (const auto& [name, each] : cases) {
    DYNAMIC_SECTION(name) {
      check_against_loop([&shape = each] { return shape.of_length(12); }, {}, 1e-3, plain_loop);
    }
  }
}

TEST_CASE("random bodies over columns are one loop each way") {
  for (uint32_t seed = 0; seed < 20; ++seed) {
    const OnPaper device(seed % 2 == 0 ? paper::cpu : paper::h100);
    CAPTURE(seed);
    CHECK(loop_kernels(with_gradients(random_columns(seed, 3), scanned)) == 2);
  }
}

TEST_CASE("random bodies over columns agree with the plain loop", "[large]") {
  for (uint32_t seed = 0; seed < 12; ++seed) {
    DYNAMIC_SECTION(seed) {
      check_against_loop([&] { return random_columns(seed, 3); }, {}, 1e-3);
    }
  }
}
