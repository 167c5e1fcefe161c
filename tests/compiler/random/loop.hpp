// A loop as one statement of a random program. Its operands are a carry, a sequence and weights.
#pragma once

#include "../../support/functions.hpp"
#include "program.hpp"

namespace kiln::test {

struct RandomLoop {
  Program body;              // starts with the carry, one step of the sequence, and the weights
  int next = 0, output = 0;  // statements of the body
  enum Gives : uint8_t { last_carry, outputs, their_sum } gives = last_carry;
  bool reverse = false;
  bool plain = false;  // written with `for`, which the compiler may roll up

  std::string text() const {
    return fmt::format("{}{} that carries {}, stacks {} and gives {} {{\n{}}}", plain ? "for" : "scan",
                       reverse ? " in reverse" : "", next, output,
                       std::array{"the carry", "the stack", "their sum"}[gives], listing(body));
  }

  Array on_device(const Arrays& in) const {
    const auto step = [&](const Arrays& carry, const Arrays& now) {
      const Arrays all = run<Array>(body, {carry[0], now[0], in[2]});
      return ScanResult{{all[next]}, {all[output]}};
    };
    ScanResult result;
    if (plain) {
      const auto [carry, steps] = unrolled(
          in, [&](int64_t time) { return in[1](time); }, in[1].shape()[0]);
      result = {{carry}, {stack(steps)}};
    } else {
      result = scan(step, {in[0]}, {in[1]}, {.reverse = reverse});
    }
    return gives == their_sum ? result.outputs[0] + result.carry[0]
           : gives == outputs ? result.outputs[0]
                              : result.carry[0];
  }

  Host on_host(const Hosts& in) const {
    const auto at = [&](int64_t time) {
      return tabulated(in[0].shape, in[0].dtype, [&](const Place& place) { return in[1][{time, place[0], place[1]}]; });
    };
    const auto [carry, steps] = unrolled(in, at, in[1].shape[0]);
    Host stacked{{in[1].shape[0]}, steps[0].dtype};
    for (const int64_t size : steps[0].shape) stacked.shape.push_back(size);
    for (const Host& each : steps) stacked.values.insert(stacked.values.end(), each.values.begin(), each.values.end());
    if (gives != their_sum) return gives == outputs ? stacked : carry;
    return function_named("+").on_host({stacked, host::broadcast_to(carry, stacked.shape)});
  }

  /// The last carry, and each step's output. `at` gives a step of the sequence.
  template <class T, class At>
  std::pair<T, std::vector<T>> unrolled(const std::vector<T>& in, At at, int64_t length) const {
    T carry = in[0];
    std::vector<T> steps(length);
    for (int64_t step = 0; step < length; ++step) {
      const int64_t time = reverse ? length - 1 - step : step;
      const std::vector<T> all = run<T>(body, {carry, at(time), in[2]});
      carry = all[next];
      steps[time] = all[output];
    }
    return {carry, steps};
  }
};

}  // namespace kiln::test
