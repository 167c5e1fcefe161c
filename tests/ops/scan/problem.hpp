// A loop's body with its arguments, which runs as a scan or as a plain loop, with gradients.
#pragma once

#include <cmath>
#include <kiln/kiln.hpp>
#include <random>
#include <runtime/device/context.hpp>
#include <tests/support/catch.hpp>
#include <tests/support/forms.hpp>

namespace kiln::test {

/// A body that also gets what it captures, so that gradients can reach that.
using Body = std::function<ScanResult(const Arrays& carry, const Arrays& inputs, const Arrays& captured)>;

struct Problem {
  Body body;
  Arrays carry, inputs, captured;
  ScanOptions options{};
};

inline ScanResult plain_loop(const Problem& problem, const Arrays& start, const Arrays& inputs,
                             const Arrays& captured) {
  Arrays carry = start;
  const int64_t length = inputs.empty() ? *problem.options.length : inputs[0].shape()[0];
  std::vector<Arrays> outputs;
  for (int64_t step = 0; step < length; ++step) {
    const int64_t time = problem.options.reverse ? length - 1 - step : step;
    Arrays now;
    for (const Array& input : inputs) now.push_back(input(time));
    const ScanResult next = problem.body(carry, now, captured);
    carry = next.carry;
    outputs.resize(next.outputs.size(), Arrays(length));
    for (size_t k = 0; k < outputs.size(); ++k) outputs[k][time] = next.outputs[k];
  }
  ScanResult result{carry, {}};
  for (const Arrays& steps : outputs) result.outputs.push_back(stack(steps));
  return result;
}

inline ScanResult scanned(const Problem& problem, const Arrays& carry, const Arrays& inputs, const Arrays& captured) {
  return scan([&](const Arrays& state, const Arrays& now) { return problem.body(state, now, captured); }, carry, inputs,
              problem.options);
}

using Looping = decltype(&scanned);

inline Arrays joined(Arrays first, const Arrays& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The loop's results, then the gradients of the sum of their squares.
inline Arrays with_gradients(const Problem& problem, Looping loop) {
  Arrays results;
  const auto loss = [&](const Arrays& all) {
    const auto inputs = all.begin() + std::ssize(problem.carry), captured = inputs + std::ssize(problem.inputs);
    const ScanResult result = loop(problem, {all.begin(), inputs}, {inputs, captured}, {captured, all.end()});
    results = joined(result.carry, result.outputs);
    Array total = 0;
    for (const Array& part : results) total = total + sum(part * part);
    return total;
  };
  const Arrays grads = value_and_grad(loss, joined(joined(problem.carry, problem.inputs), problem.captured)).grads;
  return joined(results, grads);
}

inline void check_close(const Arrays& found, const Arrays& expected, double tolerance = 1e-4) {
  eval(found);
  eval(expected);
  REQUIRE(found.size() == expected.size());
  for (size_t k = 0; k < found.size(); ++k) {
    REQUIRE(found[k].shape() == expected[k].shape());
    REQUIRE(found[k].dtype() == expected[k].dtype());
    const auto a = found[k].to_vector<double>(), b = expected[k].to_vector<double>();
    double error = 0, scale = 1e-3;
    for (size_t i = 0; i < a.size(); ++i) {
      if (!(std::abs(a[i] - b[i]) <= error)) error = std::isnan(error) ? error : std::abs(a[i] - b[i]);
      scale = std::max(scale, std::abs(b[i]));
    }
    CAPTURE(k);
    CHECK(error <= tolerance * scale);
  }
}

inline int64_t loop_kernels(const Arrays& results) { return std::ssize(test::forms_for(results).schedules()); }

/// From the host, so that any device can have the same.
inline Array noise(const Shape& shape, uint32_t seed, float scale = 1) {
  std::mt19937 engine(seed);
  std::vector<float> values(shape.elements());
  for (float& value : values) value = scale * (static_cast<float>(engine() % 2001) / 1000 - 1);
  return array(values, shape);
}

/// Runs the problem's scan in the device's own code shapes and in a GPU's, against one plain loop.
inline void check_against_loop(const std::function<Problem()>& make, std::optional<int> kernels = 2,
                               double tolerance = 1e-4, Looping loop = scanned) {
  static const Device gpu_shapes = detail::open_narrowed(current_device(), "shapes=gpu,group=128,local=32K");
  set_fusion(false);  // whose few kernels serve every problem
  const Arrays expected = with_gradients(make(), plain_loop);
  eval(expected);
  set_fusion(true);
  for (const Device& device : {current_device(), gpu_shapes}) {
    const DeviceScope scope(device);
    const Arrays found = with_gradients(make(), loop);
    INFO(explain(found));
    if (kernels) CHECK(loop_kernels(found) == *kernels);
    check_close(found, expected, tolerance);
  }
}

inline Problem in_dtype(Problem problem, DType dtype) {
  for (Arrays* arrays : {&problem.carry, &problem.inputs, &problem.captured}) {
    for (Array& each : *arrays) each = astype(each, dtype);
  }
  return problem;
}

}  // namespace kiln::test
