// Gradients against finite differences in f64.
#include <numeric>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/functions.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using Formula = std::function<Array(const Arrays&)>;

/// In (0.1, 0.9), with no ties.
Host smooth(const Shape& shape, unsigned seed) {
  std::mt19937 generator(seed);
  return tabulated(shape, f64, [&](const Place&) { return rounded(0.1 + 0.8 * generator() / 0x1p32, f64); });
}

std::vector<Real> values_of(const Array& x) { return download(x).values; }

/// Weighs the formula's elements into one number, and moves each element of each argument both ways.
void check_gradients(const char* what, const Formula& formula, const std::vector<Shape>& shapes) {
  INFO(what);
  std::vector<Host> at;
  for (const Shape& shape : shapes) at.push_back(smooth(shape, at.size()));
  const auto uploaded = [&] {
    Arrays arrays;
    for (const Host& x : at) arrays.push_back(upload(x));
    return arrays;
  };
  const Host weights = smooth(formula(uploaded()).shape(), 99);
  const auto total = [&] {
    const std::vector<Real> values = values_of(formula(uploaded()));
    return std::inner_product(values.begin(), values.end(), weights.values.begin(), Real{0});
  };

  const Arrays grads =
      value_and_grad([&](const Arrays& x) { return sum(formula(x) * upload(weights)); }, uploaded()).grads;
  eval(grads);
  for (size_t n = 0; n < at.size(); ++n) {
    const Host found = download(grads[n]);
    REQUIRE(found.shape == at[n].shape);
    REQUIRE(found.dtype == f64);
    for (size_t k = 0; k < found.values.size(); ++k) {
      constexpr Real step = 0x1p-20;
      Real& moved = at[n].values[k];
      moved += step;
      const Real above = total();
      moved -= 2 * step;
      const Real slope = (above - total()) / (2 * step);
      moved += step;
      INFO("argument " << n << ", element " << k << ": " << found.values[k] << " against " << slope);
      REQUIRE(std::abs(found.values[k] - slope) <= 1e-6 * (1 + std::abs(slope)));
    }
  }
}

Array gradient(const Formula& formula, const Array& x) { return value_and_grad(formula, {x}).grads[0]; }

}  // namespace

#define CHECK_GRADIENTS(shapes, ...) \
  check_gradients(                   \
      #__VA_ARGS__, [&](const Arrays& x) { return __VA_ARGS__; }, shapes)

TEST_CASE("each element-wise function has the derivative of its meaning on the host") {
  constexpr int64_t length = 12;
  std::vector<const Function*> tried;
  for (const Function& function : functions) {
    if (function.takes(f64) && function.kind != Function::predicate) tried.push_back(&function);
  }
  std::vector<Host> operands{smooth({length}, 1), smooth({length}, 2), smooth({length}, 3)};
  for (int64_t k = 0; k < length; ++k) {
    // Both signs, and both sides of 1; where that is outside a function's domain, there is nothing to compare.
    operands[0].values[k] = (operands[0].values[k] + (k % 3 == 0 ? 1 : 0)) * (k % 2 == 0 ? 1 : -1);
    operands[1].values[k] *= k % 4 < 2 ? 1 : -1;
  }
  const Arrays inputs{upload(operands[0]), upload(operands[1]), upload(operands[2])};
  Arrays grads;
  for (const Function* function : tried) {
    for (const Array& grad : value_and_grad([&](const Arrays& x) { return sum((*function)(x)*3); }, inputs).grads) {
      grads.push_back(grad);
    }
  }
  eval(grads);

  auto grad = grads.begin();
  for (const Function* function : tried) {
    for (size_t n = 0; n < 3; ++n) {
      const auto moved_by = [&](Real step) {
        std::vector<Host> moved = operands;
        for (Real& value : moved[n].values) value += step;
        return function->on_host(moved).values;
      };
      const std::vector<Real> found = values_of(*grad++), above = moved_by(0x1p-20), below = moved_by(-0x1p-20);
      for (size_t k = 0; k < found.size(); ++k) {
        const Real slope = 3 * (above[k] - below[k]) * 0x1p19;
        INFO(function->name << ", argument " << n << ", element " << k << ": " << found[k] << " against " << slope);
        if (!std::isnan(slope)) CHECK(std::abs(found[k] - slope) <= 1e-6 * (1 + std::abs(slope)));
      }
    }
  }
}

TEST_CASE("gradients go through views, joins and assignments") {
  const std::vector<Shape> matrix{{3, 4}}, with_row{{3, 4}, {4}};
  CHECK_GRADIENTS((std::vector<Shape>{{3, 1, 2}, {4, 1}, {}}), x[0] * x[1] + x[2]);
  CHECK_GRADIENTS(matrix, reshape(transpose(x[0]), {2, 6})(range(_, _, -1), range(1, _, 2)));
  CHECK_GRADIENTS(matrix, x[0](_, range(1, _)) * x[0](_, range(_, -1)) + x[0](0, range(1, _)));
  CHECK_GRADIENTS(matrix, x[0](_, range(0, _, 2)) * x[0](_, range(1, _, 2)));
  CHECK_GRADIENTS(with_row, concat({x[0], stack({x[1], x[0](1) * x[1]})}));
  CHECK_GRADIENTS(with_row, [&] {
    Array y = x[0] * x[0];
    y.at(1) *= x[1];
    y.at(_, range(2, _)) = y(_, range(1, 3));
    return y;
  }());
}

TEST_CASE("gradients go through arrays of indices") {
  const std::vector<Shape> matrix{{3, 4}}, with_row{{3, 4}, {4}};
  const Array repeated = array({2, 0, -1}), each_row = array({3, 0, 3}, {3, 1});
  CHECK_GRADIENTS(matrix, take(x[0], repeated, 0));
  CHECK_GRADIENTS(matrix, take_along_axis(x[0], each_row));
  CHECK_GRADIENTS(with_row, [&] {
    Array y = x[0];
    y.at(repeated) = x[1] * x[0];
    return y;
  }());
}

TEST_CASE("gradients go through reductions") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const std::vector<Shape> cube{{2, 3, 4}};
  CHECK_GRADIENTS(cube, sum(x[0], {0, 2}) * mean(x[0]));
  CHECK_GRADIENTS(cube, max(x[0], 1) * min(x[0], 1) + prod(x[0], 1));
  CHECK_GRADIENTS(cube, softmax(x[0]) + logsumexp(x[0], -1, keepdims));
  CHECK_GRADIENTS(cube, log_softmax(x[0], 0));
}

TEST_CASE("gradients go through products, and those of a loop's steps are joined") {
  CHECK_GRADIENTS((std::vector<Shape>{{2, 2, 3}, {4, 3}, {4}}), matmul(tanh(matmul(x[0], transpose(x[1]))), x[2]));
  CHECK_GRADIENTS((std::vector<Shape>{{5, 2, 4}, {4, 2}}), [&] {
    Array h = zeros({2, 2}, f64) + 0.5;
    for (int t = 0; t < 5; ++t) {
      const auto [gate, value] = split<2>(x[0](t) + matmul(h, transpose(x[1])), -1);
      h = sigmoid(gate) * tanh(value);
    }
    return h;
  }());
}

TEST_CASE("a gradient can be differentiated again") {
  const auto inner = [](const Arrays& y) { return sum(log_softmax(y[0]) * tanh(y[0](range(_, _, -1)))); };
  CHECK_GRADIENTS((std::vector<Shape>{{2, 3}}), gradient(inner, x[0]));
  // The inner function captures the outer one's argument.
  CHECK_GRADIENTS((std::vector<Shape>{{3}}), gradient([&](const Arrays& y) { return sum(x[0] * y[0] * y[0]); }, x[0]));
}

TEST_CASE("at corners the gradient is PyTorch's") {
  const Array x = array({0.0F, 2.0F, 2.0F});
  CHECK(values_of(gradient([](const Arrays& a) { return max(a[0]); }, x)) == std::vector<Real>{0, 0.5, 0.5});
  CHECK(values_of(gradient([](const Arrays& a) { return prod(a[0]); }, x)) == std::vector<Real>{4, 0, 0});
  CHECK(values_of(gradient([](const Arrays& a) { return sum(abs(a[0]) + maximum(a[0], 2)); }, x)) ==
        std::vector<Real>{0, 1.5, 1.5});
  CHECK(values_of(gradient([](const Arrays& a) { return sum(clip(a[0], 0, 1)); }, x)) == std::vector<Real>{1, 0, 0});
}

TEST_CASE("gradients flow only through the arguments") {
  const Array x = array({1.0F, 2.0F}), half = array({3.0F}, f16);
  const auto formula = [&](const Arrays& a) { return sum(a[0] * x + stop_gradient(a[0]) * a[2] + astype(a[0], i32)); };
  const auto [value, grads] = value_and_grad(formula, {x, x, half});
  CHECK(value.item<float>() == 17);
  CHECK(difference(grads[0], {{2}, f32, {1, 2}}) == "");
  CHECK(difference(grads[1], {{2}, f32, {0, 0}}) == "");
  CHECK(difference(grads[2], {{1}, f16, {3}}) == "");
  CHECK(gradient([](const Arrays& a) { return sum(a[0]); }, zeros({0, 2})).shape() == Shape{0, 2});
}

TEST_CASE("gradients are right at ties, zeros and the end of a dtype's range") {
  const auto slope = [](const std::function<Array(const Array&)>& f) {
    return [f](const Array& x) { return gradient([&](const Arrays& a) { return sum(f(a[0])); }, x); };
  };
  using Reals = std::vector<Real>;
  const Array zero = array({0.0F});
  CHECK(values_of(slope(slope([](const Array& x) { return logaddexp(x, 0); }))(zero)) == Reals{0.25});
  CHECK(values_of(slope(slope([](const Array& x) { return pow(x, 0) + pow(x, 1); }))(zero)) == Reals{0});
  CHECK(values_of(slope([](const Array& x) { return norm(x, {}, Dims::drop, 0.5); })(array({0.0F, 1.0F})))[0] == 0);
  CHECK(values_of(slope([](const Array& x) { return atan2(x, 256); })(array({256}, f16))) == Reals{1.0 / 512});
  CHECK(values_of(slope([](const Array& x) { return max(x); })(zeros({1 << 16}, f16))(0)) == Reals{0x1p-16});
  CHECK(values_of(slope([](const Array& x) { return cumprod(x)(0); })(array({0.5, 300.0, 300.0}, f16))) ==
        Reals{1, 0, 0});
  const auto divided = [](const Array& by) {
    Array x = array({4.0F, -INFINITY});
    x.at(isfinite(x)) /= by;
    return x(0);
  };
  CHECK(values_of(slope(divided)(array(2, f32))) == Reals{-1});
}

TEST_CASE("evaluation does not cut a gradient") {
  const Array x = array({1.0F, 2.0F});
  Array kept;
  const auto check_with = [&](const std::function<void(const Array&)>& meanwhile) {
    const auto formula = [&](const Arrays& a) {
      Array y = a[0];
      for (int k = 0; k < 12; ++k) meanwhile(y = y * 2 + a[0]);
      return sum(y * a[0]);
    };
    CHECK(values_of(gradient(formula, x)) == std::vector<Real>{2 * 8191, 4 * 8191});
  };
  check_with([](const Array&) {});
  check_with([](const Array& y) { CHECK(y(0).item<float>() > 0); });
  check_with([&](const Array& y) { eval(kept = y); });
  CHECK(values_of(kept) == std::vector<Real>{8191, 2 * 8191});
  set_pending_limit(10);
  check_with([](const Array&) {});
  set_pending_limit(1 << 16);
}

TEST_CASE("nor does it overwrite what only the gradient still needs") {
  const auto formula = [](const Arrays& a) {
    Array data = array({2.0F, 4.0F}) / 2;
    const Array y = a[0] * data, target = data + 100;
    data = {};
    eval(y);
    const Array error = y - target;
    eval(error, target);
    return sum(error);
  };
  CHECK(values_of(gradient(formula, ones({2}))) == std::vector<Real>{1, 2});
}

TEST_CASE("the gradient of a maximum meets the very product that was evaluated") {
  const DeviceScope scope(narrowed_device("shapes=gpu,units=132"));  // where a loop adds the terms in another order
  random::seed(1);
  const Array x = random::normal({12, 2, 64}), w = random::normal({64, 16});
  eval(x, w);
  const auto formula = [&](const Arrays& bias) {
    Array total = zeros({});
    for (int step = 0; step < 12; ++step) {
      const Array best = max(matmul(x(step), w) + bias[0], 1);
      eval(best);
      total = total + sum(best);
    }
    return total;
  };
  CHECK(sum(gradient(formula, zeros({16}))).item<float>() == 24);
}

TEST_CASE("what has no gradient is refused by name") {
  const auto total = [](const Arrays& a) { return sum(a[0]); };
  const auto itself = [](const Arrays& a) { return a[0]; };
  CHECK(contains(message_of<TypeError>([&] { gradient(total, arange(3)); }), "argument 0 is i32"));
  CHECK(contains(message_of<TypeError>([&] { gradient(total, 0.5); }), "weak"));
  CHECK(contains(message_of<ShapeError>([&] { gradient(itself, ones({2})); }), "gave [2]"));

  // A function that throws leaves no trace behind.
  const int64_t before = stats().bytes_in_use;
  const auto failing = [](const Arrays& a) {
    eval(a[0] * 2 + a[0]);
    return a[0](5);
  };
  CHECK_THROWS_AS(gradient(failing, array({1.0F, 2.0F})), ShapeError);
  CHECK(stats().bytes_in_use == before);
}
