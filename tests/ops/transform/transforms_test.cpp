// vmap() against a loop over the slices, and jvp(), vjp(), jacobian() and hessian() against finite differences, each
// other, and derivatives that are known.
#include <cmath>
#include <compiler/kernels/cumulative.hpp>
#include <kiln/kiln.hpp>
#include <ops/core/primitives.hpp>
#include <random>
#include <tests/support/catch.hpp>
#include <tests/support/forms.hpp>
#include <tests/support/paper.hpp>

#include "programs.hpp"
#include "stepwise.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using Function = std::function<Arrays(const Arrays&)>;
using Numbers = std::vector<double>;

bool has_f64() { return detail::current_context().target().f64; }

Array noise(const Shape& shape, unsigned seed) {
  std::mt19937 generator(seed);
  Numbers values(static_cast<size_t>(shape.elements()));
  for (double& value : values) value = static_cast<double>(generator()) / 0x1p31 - 1;
  return array(values, shape);
}

/// The largest difference between two elements. NaN if only one holds a NaN, or the shapes differ.
double distance(const Arrays& found, const Arrays& expected) {
  Stepwise numbers_of;
  double worst = found.size() == expected.size() ? 0 : NAN;
  for (size_t k = 0; k < found.size() && !std::isnan(worst); ++k) {
    if (found[k].shape() != expected[k].shape() || found[k].dtype() != expected[k].dtype()) return NAN;
    const Numbers a = numbers_of(found[k]), b = numbers_of(expected[k]);
    for (size_t i = 0; i < a.size(); ++i) {
      if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
      if (std::isnan(a[i] - b[i])) return NAN;
      worst = std::max(worst, std::abs(a[i] - b[i]));
    }
  }
  return worst;
}

double inner(const Arrays& left, const Arrays& right) {
  Stepwise numbers_of;
  double total = 0;
  for (size_t k = 0; k < left.size(); ++k) {
    const Numbers a = numbers_of(left[k]), b = numbers_of(right[k]);
    for (size_t i = 0; i < a.size(); ++i) total += a[i] * b[i];
  }
  return total;
}

Arrays looped(const Function& f, const Arrays& inputs) {
  std::vector<Arrays> parts;
  for (int64_t slice = 0; slice < inputs[0].shape()[0]; ++slice) {
    Arrays arguments;
    for (const Array& input : inputs) arguments.push_back(input(slice));
    const Arrays results = f(arguments);
    parts.resize(results.size());
    for (size_t k = 0; k < results.size(); ++k) parts[k].push_back(results[k]);
  }
  Arrays stacked;
  for (const Arrays& each : parts) stacked.push_back(stack(each));
  return stacked;
}

using Mapper = decltype(&looped);

/// The results of three slices, which may share either operand, and then the operands' gradients.
Arrays mapped_with_gradients(Mapper map, const Specimen& program, int shared) {
  const Shape all{3, 4, 6};
  const auto f = [&](const Arrays& x) {
    if (shared == 0) return map([&](const Arrays& s) { return Arrays{program.run(x[0], s[0])}; }, {x[1]});
    if (shared == 1) return map([&](const Arrays& s) { return Arrays{program.run(s[0], x[1])}; }, {x[0]});
    return map([&](const Arrays& s) { return Arrays{program.run(s[0], s[1])}; }, x);
  };
  const auto [values, grads] = vjp(
      f, {noise(shared == 0 ? operand_shape : all, 1), noise(shared == 1 ? operand_shape : all, 2)}, {noise(all, 3)});
  return {values[0], grads[0], grads[1]};
}

std::vector<Specimen> all_programs() {
  std::vector<Specimen> programs = simple_programs();
  for (unsigned seed = 0; seed < 16; ++seed) programs.push_back(random_program(seed));
  return programs;
}

size_t launches_for(const Arrays& outputs) { return plan_for(outputs).commands.size(); }

}  // namespace

TEST_CASE("vmap gives the values and gradients of a loop over the slices") {
  if (!has_f64()) return skip("the device has no f64");
  for (const Specimen& program : all_programs()) {
    for (const int shared : {0, 1, -1}) {
      CAPTURE(program.name, shared);
      CHECK(distance(mapped_with_gradients(vmap, program, shared), mapped_with_gradients(looped, program, shared)) <
            1e-11);
    }
  }
}

TEST_CASE("vmap of a gradient gives that of each slice") {
  if (!has_f64()) return skip("the device has no f64");
  const Array shared = noise(operand_shape, 1), slices = noise({3, 4, 6}, 2), weights = noise(operand_shape, 3);
  for (const Specimen& program : simple_programs()) {
    CAPTURE(program.name);
    const auto f = [&](const Arrays& x) { return Arrays{program.run(x[0], x[1])}; };
    const auto grads = [&](const Arrays& s) { return vjp(f, {shared, s[0]}, {weights}).derivatives; };
    CHECK(distance(vmap(grads, {slices}), looped(grads, {slices})) < 1e-11);
  }
}

TEST_CASE("jvp agrees with finite differences, and is the transpose of vjp") {
  if (!has_f64()) return skip("the device has no f64");
  const Arrays at{noise(operand_shape, 1), noise(operand_shape, 2)};
  const Arrays tangents{noise(operand_shape, 3), noise(operand_shape, 4)}, cotangents{noise(operand_shape, 5)};
  std::vector<Specimen> programs = all_programs();
  programs.push_back({"products", [](const Array& a, const Array& b) { return a * prod(b, 0); }});
  for (const Specimen& program : programs) {
    CAPTURE(program.name);
    const auto f = [&](const Arrays& x) { return Arrays{program.run(x[0], x[1])}; };
    const auto moved = [&](double by) { return program.run(at[0] + by * tangents[0], at[1] + by * tangents[1]); };
    const auto [values, derivatives] = jvp(f, at, tangents);
    CHECK(distance(values, f(at)) == 0);
    CHECK(distance(derivatives, {(moved(1e-6) - moved(-1e-6)) * 5e5}) < 1e-6);
    CHECK(std::abs(inner(derivatives, cotangents) - inner(tangents, vjp(f, at, cotangents).derivatives)) < 1e-11);
  }
}

TEST_CASE("the gradients of each sample take as many launches as one sample's") {
  const auto perceptron = [](const Arrays& w, const Arrays& sample) {
    const Array hidden = tanh(matmul(sample[0], w[0]) + w[1]);
    return -take(log_softmax(matmul(w[2], hidden)), sample[1], 0);
  };
  const auto convolutional = [](const Arrays& w, const Arrays& sample) {
    const Array hidden = max_pool2d(tanh(conv2d(sample[0], w[0], {.padding = 1})), 2);
    return -take(log_softmax(matmul(reshape(conv2d(hidden, w[1]), {-1}), w[2])), sample[1], 0);
  };
  const auto compare = [](const auto& loss, const Arrays& weights, const Shape& sample) {
    const auto grads = [&](const Arrays& one) {
      return value_and_grad([&](const Arrays& w) { return loss(w, one); }, weights).grads;
    };
    const size_t alone = launches_for(grads({given(sample), given({}, i64)}));
    for (const int64_t count : {2, 64}) {
      CAPTURE(sample, count);
      CHECK(launches_for(vmap(grads, {given(detail::spliced(sample, 0, 0, {count})), given({count}, i64)})) == alone);
    }
  };
  for (const detail::Target& target : {paper::cpu, paper::h100}) {
    CAPTURE(target.gpu);
    const OnPaper device(target);
    compare(perceptron, {given({64, 32}), given({32}), given({10, 32})}, {64});
    compare(convolutional, {given({4, 3, 3, 3}), given({4, 4, 3, 3}), given({16, 10})}, {3, 8, 8});
  }
}

TEST_CASE("the gradients of each sample are right when they are fused") {
  if (!has_f64()) return skip("the device has no f64");
  const Array w = noise({6, 4}, 1), xs = noise({3, 6}, 2);
  int calls = 0;
  const auto grads = [&](const Arrays& x) {
    ++calls;
    return value_and_grad([&](const Arrays& at) { return sum(square(matmul(x[0], at[0]))); }, {w}).grads;
  };
  const Array found = vmap(grads, {xs})[0];
  eval(found);
  CHECK(calls == 1);
  const Numbers x = xs.to_vector<double>(), weights = w.to_vector<double>();
  Numbers expected(72);
  for (size_t k = 0; k < 72; ++k) {
    for (size_t i = 0; i < 6; ++i) expected[k] += 2 * x[k / 4] * x[k / 24 * 6 + i] * weights[i * 4 + k % 4];
  }
  CHECK(distance({found}, {array(expected, {3, 6, 4})}) < 1e-13);
}

TEST_CASE("only a custom kernel is launched for each slice") {
  const OnPaper device(paper::h100);
  for (const Specimen& program : simple_programs()) {
    CAPTURE(program.name);
    const auto launches = [&](int64_t count) {
      const auto one = [&](const Arrays& s) { return Arrays{program.run(s[0], s[1])}; };
      const auto all = [&](const Arrays& x) { return vmap(one, x); };
      const auto [values, grads] = vjp(all, {given({count, 4, 6}), given({count, 4, 6})}, {given({count, 4, 6})});
      return launches_for({values[0], grads[0], grads[1]});
    };
    CHECK((launches(7) > launches(3)) == (program.name == "custom kernel"));
  }
}

TEST_CASE("what the slices share is not copied for each") {
  const OnPaper device(paper::h100);
  const Array table = given({1000, 16}), edges = given({1000}), w = given({16, 16});
  const auto step = [&](const Arrays& h, const Arrays& x) { return ScanResult{{tanh(matmul(h[0], w) + x[0])}, {}}; };
  const auto recurrence = [&](const Arrays& x) { return scan(step, {zeros({16})}, x).carry; };
  CHECK(forms_for(vmap(recurrence, {given({100, 20, 16})})).schedules().size() == 1);  // one kernel, so one matrix

  const auto rows = [](const Arrays& at) {
    return sum(vmap([&](const Arrays& i) { return Arrays{square(take(at[0], i[0], 0))}; }, {given({100, 5}, i64)})[0]);
  };
  const Arrays places = vmap([&](const Arrays& x) { return Arrays{searchsorted(edges, x[0])}; }, {given({100, 5})});
  for (const auto& bytes : plan_for({value_and_grad(rows, {table}).grads[0], places[0]}).buffer_bytes)
    CHECK(int64_t{bytes} <= table.size() * 4);
}

TEST_CASE("a routine that works on rows keeps a rule of its own") {
  if (!has_f64()) return skip("the device has no f64");
  // Not the true derivative, so that only this rule can give it.
  const auto rule = std::make_shared<const detail::Rule>(detail::Rule{[](const detail::Backward& back) {
    return Arrays{back.cotangent() * detail::results_of(back.output(), {back.inputs[0].shape()})[0]};
  }});
  const Specimen program{"rule", [&](const Array& a, const Array& b) {
                           const Array x = reshape(a * b, {4, 6, 1});
                           const auto routine = detail::cumulative_routine(detail::Cumulative::sum, false);
                           return reshape(detail::call(routine, {x}, {{x.shape(), f64}}, rule)[0], operand_shape);
                         }};
  CHECK(distance(mapped_with_gradients(vmap, program, 1), mapped_with_gradients(looped, program, 1)) < 1e-12);
}

TEST_CASE("vmap draws what a plain loop would, within a scan and around one") {
  const auto draw = [](const Arrays& x) { return Arrays{x[0] + random::uniform({2}), random::uniform({2})}; };
  const auto program = [&](Mapper map) {
    random::seed(7);
    const auto step = [&](const Arrays& carry, const Arrays& /*inputs*/) {
      const Arrays drawn = map(draw, carry);
      return ScanResult{{drawn[0]}, {drawn[1]}};
    };
    const auto walk = [&](const Arrays& x) { return scan(step, x, {}, {.length = 2}).outputs; };
    return Arrays{map(walk, {zeros({3, 2, 2})})[0], random::uniform({2})};
  };
  const Arrays found = program(vmap), expected = program(looped);
  eval(found, expected);
  CHECK(distance(found, expected) == 0);
  std::vector<float> values = found[0].to_vector<float>();
  std::ranges::sort(values);
  CHECK(std::ranges::adjacent_find(values) == values.end());
}

TEST_CASE("vmap takes empty, strided and NaN inputs, and results that are the same for all slices") {
  if (!has_f64()) return skip("the device has no f64");
  const Array shared = noise({2}, 1);
  const auto f = [&](const Arrays& x) { return Arrays{sum(x[0]), x[0], shared, 1.5}; };
  const Array holed = array(Numbers{1, NAN, 3, 4, INFINITY, 6}, {2, 3});
  for (const Array& input : {transpose(holed), holed(range(0, 1)), zeros({3, 0}, f64)})
    CHECK(distance(vmap(f, {input}), looped(f, {input})) == 0);
  const Arrays none = vmap(f, {zeros({0, 3}, f64)});
  CHECK(distance(none, {zeros({0}, f64), zeros({0, 3}, f64), zeros({0, 2}, f64), zeros({0})}) == 0);

  // A transpose of 8 axes leaves a layout no room for that of the slices.
  const auto turned = [](const Arrays& x) {
    return Arrays{reshape(transpose(reshape(x[0], {2, 2, 2, 2, 2, 2, 2, 2})), {-1})};
  };
  CHECK(distance(vmap(turned, {noise({2, 256}, 2)}), looped(turned, {noise({2, 256}, 2)})) == 0);
}

TEST_CASE("a bad index in a slice is named with the bound of a slice") {
  if (!has_f64()) return skip("the device has no f64");
  const auto message = [](const Function& f) {
    return message_of<ShapeError>([&] {
      vmap(f, {noise({2, 6}, 1), array(std::vector<int64_t>{1, 7}, {2, 1})})[0].to_vector<double>();
    });
  };
  CHECK(contains(message([](const Arrays& x) { return Arrays{take(x[0], x[1], 0)}; }),
                 "take: index 7 is out of range for an axis of size 6"));
  CHECK(contains(message([](const Arrays& x) { return Arrays{index_add(x[0], x[1], 1)}; }),
                 "index_add: index 7 is out of range for an axis of size 6"));
}

TEST_CASE("jacobian and hessian give derivatives that are known") {
  if (!has_f64()) return skip("the device has no f64");
  const Array wide = noise({2, 3}, 1), x = noise({3}, 2);
  CHECK(distance({jacobian([&](const Array& v) { return matmul(wide, v); }, x)}, {wide}) == 0);
  const auto both = [](const Arrays& v) { return Arrays{v[0](_, newaxis) * v[1], v[1] * 2}; };  // by columns
  const std::vector<Arrays> blocks = jacobian(both, {array(Numbers{2, 3}), array(Numbers{5, 7})});
  CHECK(distance(blocks[0], {array(Numbers{5, 0, 7, 0, 0, 5, 0, 7}, {2, 2, 2}),
                             array(Numbers{2, 0, 0, 2, 3, 0, 0, 3}, {2, 2, 2})}) == 0);
  CHECK(distance(blocks[1], {zeros({2, 2}, f64), array(Numbers{2, 0, 0, 2}, {2, 2})}) == 0);

  const auto rosenbrock = [](const Array& v) { return square(1 - v(0)) + 100 * square(v(1) - square(v(0))); };
  const auto curvature = [&](const Arrays& v) { return Arrays{hessian(rosenbrock, v[0])}; };
  CHECK(distance(vmap(curvature, {array(Numbers{1, 1, 2, 3}, {2, 2})}),
                 {array(Numbers{802, -400, -400, 200, 3602, -800, -800, 200}, {2, 2, 2})}) < 1e-10);

  // An infinite slope stays in its own place, by rows and by columns.
  const Array edge = array(Numbers{0, 4}), slopes = array(Numbers{INFINITY, 0, 0, 0.25}, {2, 2});
  CHECK(distance({jacobian([](const Array& v) { return sqrt(v); }, edge)}, {slopes}) == 0);
  CHECK(distance({jacobian([](const Array& v) { return stack({sqrt(v), v}); }, edge)(0)}, {slopes}) == 0);

  CHECK(jacobian([&](const Array& v) { return sum(v) * x; }, zeros({0}, f64)).shape() == Shape{3, 0});
  CHECK(jacobian([](const Array& v) { return v(range(0, 0)); }, x).shape() == Shape{0, 3});
}

TEST_CASE("the Jacobian of many results takes memory for its own size") {
  const OnPaper device(paper::h100);
  const Array t = given({100000});
  const Array slopes = jacobian([&](const Array& p) { return p(0) * exp(p(1) * t); }, given({2}));
  for (const auto& bytes : plan_for({slopes}).buffer_bytes) CHECK(int64_t{bytes} <= slopes.size() * 4);
}

TEST_CASE("jvp and vjp take numbers and missing vectors, and leave out what has no derivative") {
  if (!has_f64()) return skip("the device has no f64");
  const Arrays at{array(Numbers{-1, 4}), array(Numbers{2, 3})};
  const auto f = [](const Arrays& x) {
    return Arrays{where(x[0] > 0, sqrt(x[0]), 0) * x[1], x[0] > 0, stop_gradient(x[0]) * x[1]};
  };
  CHECK(distance(jvp(f, at, {1, Array()}).derivatives,
                 {array(Numbers{0, 0.75}), zeros({2}, boolean), zeros({2}, f64)}) == 0);
  CHECK(distance(vjp(f, at, {Array(), Array(), 2}).derivatives, {zeros({2}, f64), array(Numbers{-2, 8})}) == 0);
  const auto held = [](const Arrays& x) {
    return vmap([](const Arrays& s) { return Arrays{stop_gradient(s[0]) * s[1]}; }, x);
  };
  CHECK(distance(vjp(held, at, {1}).derivatives, {zeros({2}, f64), at[0]}) == 0);
}

TEST_CASE("the transforms say what is wrong") {
  const auto same = [](const Arrays& x) { return x; };
  const Array x = ones({2, 3});
  CHECK(contains(message_of<ShapeError>([&] { vmap(same, {}); }), "vmap: there must be an input"));
  CHECK(contains(message_of<ShapeError>([&] { vmap(same, {x, 1}); }), "vmap: input 1 has no axis"));
  CHECK(contains(message_of<ShapeError>([&] { vmap(same, {x, ones({3})}); }), "input 0 is [2, 3], but input 1 is [3]"));
  const auto deep = [](const Arrays& /*s*/) { return Arrays{ones({1, 1, 1, 1, 1, 1, 1, 1})}; };
  CHECK(contains(message_of<ShapeError>([&] { vmap(deep, {x}); }), "has no room for another axis"));
  const auto read = [](const Arrays& s) { return Arrays{sum(s[0]).item<float>()}; };
  CHECK(contains(message_of<Error>([&] { vmap(read, {x}); }), "vmap: an array that depends on the body's"));
  Arrays kept;
  vmap([&](const Arrays& s) { return kept = s; }, {x});
  CHECK(contains(message_of<Error>([&] { kept[0] + 1; }), "used outside the body"));

  CHECK(contains(message_of<ShapeError>([&] { jvp(same, {x}, {}); }), "jvp: there are 0 tangents for 1 arguments"));
  CHECK(contains(message_of<ShapeError>([&] { vjp(same, {x}, {ones({3})}); }),
                 "vjp: cotangent 0 is [3], but result 0 is [2, 3]"));
  CHECK(contains(message_of<TypeError>([&] { jvp(same, {arange(3)}, {1}); }), "jvp: argument 0 is i32"));
  CHECK(contains(message_of<TypeError>([&] { jacobian([](const Array& v) { return v > 0; }, x); }),
                 "jacobian: result 0 is bool"));
  CHECK(contains(message_of<ShapeError>([&] { hessian([](const Array& v) { return v; }, x); }),
                 "hessian: the function must give one number, but gave [2, 3]"));
  CHECK(contains(message_of<ShapeError>([&] { jacobian(same, {ones({1, 1, 1, 1, 1})}); }), "more than 8 axes"));
}
