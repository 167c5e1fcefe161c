// Products with a bias, and gradients of many terms: each is rounded once, takes only the terms that are there, and
// makes one table.
#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/host.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using Floats = std::vector<float>;

Floats floats(const Array& x) { return x.to_vector<float>(); }

Array gradient(const std::function<Array(const Array&)>& f, const Array& x) {
  return value_and_grad([&](const Arrays& at) { return sum(f(at[0])); }, {x}).grads[0];
}

Array filled(const Shape& shape, float value, DType dtype) {
  return array(Floats(shape.elements(), value), shape, dtype);
}

/// Adds up `term(step)`, in a plain loop or a scan.
Array added_up(bool scanned, const Array& steps, const Array& start, const std::function<Array(const Array&)>& term) {
  const auto body = [&](const Arrays& carry, const Arrays& step) { return ScanResult{{carry[0] + term(step[0])}, {}}; };
  if (scanned) return scan(body, {start}, {steps}).carry[0];
  Array total = start;
  for (int64_t k = 0; k < steps.shape()[0]; ++k) total = total + term(steps(k));
  return total;
}

}  // namespace

TEST_CASE("a product and its bias are rounded once") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const Array x = array({256, 1}, {1, 2}, bf16), weight = filled({1, 2}, 1, bf16), bias = filled({1}, -256, bf16);
  CHECK(difference(nn::linear(x, weight, bias), {{1, 1}, bf16, {1}}) == "");
  CHECK(difference(gradient([&](const Array& w) { return nn::linear(x, w, bias); }, weight),
                   {{1, 2}, bf16, {256, 1}}) == "");
  CHECK(floats(nn::linear(filled({1, 2}, 40960, f16), filled({1, 2}, 1, f16), filled({1}, -40960, f16))) ==
        Floats{40960});

  nn::Conv2d conv(2, 1, 1);
  conv.weight = reshape(weight, {1, 2, 1, 1});
  conv.bias = bias;
  CHECK(difference(conv(reshape(x, {1, 2, 1, 1})), {{1, 1, 1, 1}, bf16, {1}}) == "");
}

TEST_CASE("a recurrent layer keeps its gates and its state in f32") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const Array steps = filled({300, 1, 1}, 1, bf16), zero = filled({1, 1}, 0, bf16);
  // Every gate is open, so the cell counts the steps.
  const nn::RecurrentWeights open{filled({4, 1}, 30, bf16), filled({4, 1}, 0, bf16)};
  CHECK(difference(nn::lstm(steps, {zero, zero}, open).state.c, {{1, 1}, bf16, {300}}) == "");

  // Each gate's sum is 256 + 1 - 256.
  const nn::RecurrentWeights cancelling{filled({3, 2}, 1, bf16), filled({3, 1}, 0, bf16), filled({3}, -256, bf16)};
  const Real next = std::tanh(Real{1}) / (1 + std::exp(Real{1}));
  CHECK(difference(nn::gru(array({256, 1}, {1, 1, 2}, bf16), zero, cancelling).h, {{1, 1}, bf16, {next}}, 1) == "");
}

TEST_CASE("the gradient of a bf16 value that is used 1,000 times is summed in f32") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const bool scanned = GENERATE(false, true);
  const Array steps = zeros({1000, 2}, i32), bias = filled({2}, 0, bf16);
  const auto of = [&](const Shape& shape, const std::function<Array(const Array&, const Array&)>& term) {
    const auto total = [&](const Array& b) {
      return added_up(scanned, steps, zeros(shape, bf16), [&](const Array& step) { return term(b, step); });
    };
    return gradient(total, bias);
  };
  const auto itself = [](const Array& b, const Array&) { return b; };
  CHECK(difference(of({2}, itself), {{2}, bf16, {1000, 1000}}) == "");
  CHECK(difference(of({4, 2}, itself), {{2}, bf16, {4000, 4000}}) == "");
  CHECK(difference(of({2}, [](const Array& b, const Array& step) { return take(b, step, 0); }),
                   {{2}, bf16, {2000, 0}}) == "");
}

TEST_CASE("the rows that are taken from a table make one gradient of its size") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const bool scanned = GENERATE(false, true);
  constexpr int64_t rows = 16384, columns = 64;
  const Array table = ones({rows, columns}), indices = reshape(arange(64) % 40 * 7, {16, 4});
  eval(table, indices);
  reset_stats();
  const int64_t before = stats().bytes_in_use;
  const auto total = [&](const Array& t) {
    return added_up(scanned, indices, zeros({4, columns}), [&](const Array& step) { return square(take(t, step, 0)); });
  };
  const Array found = gradient(total, table);
  eval(found);
  CHECK(stats().peak_bytes - before < 6 << 20);

  Floats expected(rows * columns);
  for (int64_t k = 0; k < 64 * columns; ++k) expected[k / columns % 40 * 7 * columns + k % columns] += 2;
  CHECK((floats(found) == expected));
}

TEST_CASE("an infinite gradient of a convolution's output reaches only its window") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const int64_t channels = GENERATE(1, 16);
  const Array x = filled({1, channels, 8, 8}, 1, f32), w = filled({2, channels, 3, 3}, 1, f32);
  Host g = tabulated({1, 2, 4, 4}, f32, [](const Place&) { return 1; });
  g[{0, 0, 0, 1}] = infinite;
  const auto loss = [&](const Arrays& at) {
    return sum(conv2d(at[0], at[1], {.stride = 2, .padding = 1}) * upload(g));
  };
  const Arrays grads = value_and_grad(loss, {x, w}).grads;

  Host of_x = tabulated(x.shape(), f32, [](const Place&) { return 0; });
  Host of_w = tabulated(w.shape(), f32, [](const Place&) { return 0; });
  for_each_place({2, channels, 3, 3, 4, 4}, [&](const Place& at) {
    const int64_t down = 2 * at[4] + at[2] - 1, across = 2 * at[5] + at[3] - 1;
    if (down < 0 || across < 0) return;
    of_x[{0, at[1], down, across}] += g[{0, at[0], at[4], at[5]}];
    of_w[at] += g[{0, at[0], at[4], at[5]}];
  });
  CHECK(difference(grads[0], of_x) == "");
  CHECK(difference(grads[1], of_w) == "");
}
