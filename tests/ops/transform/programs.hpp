// Programs of two arrays of one shape, which between them hold every primitive and every kind of derivative.
#pragma once

#include <algorithm>
#include <functional>
#include <kiln/kiln.hpp>
#include <random>
#include <string>
#include <vector>

namespace kiln::test {

inline const Shape operand_shape{4, 6};

struct Specimen {
  std::string name;
  std::function<Array(const Array& a, const Array& b)> run;
};

/// Each element of `x` times the one opposite, by a kernel that knows only of one slice.
inline Array times_opposite(const Array& x) {
  static const CustomKernel kernel{
      .name = "times_opposite",
      .inputs = {"x"},
      .outputs = {"y", "opposite"},
      .body = "const long i = get_global_id(0); opposite[i] = x[x_size - 1 - i]; y[i] = x[i] * opposite[i];",
      .derivative = [](const Arrays& /*in*/, const Arrays& out, const Arrays& grads) {
        return Arrays{(grads[0] + flip(grads[0])) * out[1] + flip(grads[1])};
      }};
  const CustomKernel::Output like{x.shape(), x.dtype()};
  return kernel({x}, {.outputs = {like, like}, .groups = x.size(), .zeroed = false})[0];
}

inline std::vector<Specimen> simple_programs() {
  using A = const Array&;
  const auto images = [](A x) { return reshape(x, {2, 2, 2, 3}); };
  const auto filters = [](A x, int64_t channels) { return reshape(x(range(0, channels), range(0, 4)), {2, -1, 1, 2}); };
  const auto back = [](A x) { return reshape(x, operand_shape); };
  const CustomOp product{.name = "product", .code = "a * b", .derivative = [](const Arrays& in, A /*y*/, A grad) {
                           return Arrays{grad * in[1], grad * in[0]};
                         }};
  return {
      {"map", [](A a, A b) { return where(a > b, tanh(a), a * b); }},
      {"view", [=](A a, A b) { return back(transpose(flip(a, 1))) * b(1); }},
      {"concat",
       [](A a, A b) {
         return concat({a(_, range(2, _)), b(_, range(_, 2))}, 1);
       }},
      {"write",
       [](Array a, A b) {
         a.at(range(1, 3), range(_, _, 2)) = b(range(2, 4), range(0, 3));
         return a;
       }},
      {"reduce", [](A a, A b) { return max(a, 0) * sum(b, 1, keepdims); }},
      {"matmul", [](A a, A b) { return matmul(a(_, range(0, 4)), b); }},
      {"matrix by vector", [](A a, A b) { return b + matmul(a, b(0))(_, newaxis); }},
      {"stack of matrices",
       [=](A a, A b) {
         return back(matmul(reshape(a(range(0, 2), range(0, 4)), {2, 2, 2}), reshape(b, {2, 2, 6})));
       }},
      {"conv2d",
       [=](A a, A b) {
         return back(conv2d(images(a), filters(b, 2), {.padding = {0, 1}, .dilation = {1, 2}}));
       }},
      {"groups",
       [=](A a, A b) {
         return back(conv2d(images(a), filters(b, 1), {.padding = {0, 1}, .dilation = {1, 2}, .groups = 2}));
       }},
      {"take", [](A a, A b) { return take(a, argmax(b, 0), 1) + take(a, argmax(b, 0), 1)(0); }},
      {"sort", [](A a, A b) { return take_along_axis(a, argsort(b)); }},
      {"searchsorted", [](A a, A b) { return b * searchsorted(sort(a(0)), b + 1e-3); }},
      {"scatter", [](A a, A b) { return scatter(a, argmax(b, 1, keepdims), b(_, range(0, 1))); }},
      {"index_add", [](A a, A b) { return index_add(a, argmax(b, 0), b, 1); }},
      {"cumsum", [](A a, A b) { return cumsum(a * b, 0); }},
      {"softmax", [](A a, A b) { return softmax(a * b, 1); }},
      {"custom op", [=](A a, A b) { return product(a, b); }},
      {"custom kernel", [](A a, A b) { return times_opposite(a) + b; }},
      {"scan",
       [](A a, A b) {
         const auto step = [&](const Arrays& carry, const Arrays& row) {
           const Array h = tanh(carry[0] * b(1) + row[0] * carry[1]);
           return ScanResult{{h, carry[1] * 0.5}, {h}};
         };
         return scan(step, {b(0), ones({}, a.dtype())}, {a}, {.reverse = true}).outputs[0];
       }},
      {"vmap",
       [](A a, A b) { return vmap([&](const Arrays& row) { return Arrays{softmax(row[0] * b(2))}; }, {a})[0]; }},
      {"gradient",
       [](A a, A b) {
         return value_and_grad([&](const Arrays& x) { return sum(tanh(cumsum(x[0], 0) * b)); }, {a}).grads[0];
       }},
  };
}

/// Each step takes two earlier values, and tanh keeps them in range.
inline Specimen random_program(unsigned seed) {
  std::mt19937 generator(seed);
  const std::vector<Specimen> simple = simple_programs();
  struct Step {
    Specimen program;
    size_t a, b;
  };
  std::vector<Step> steps;
  std::string name = "seed " + std::to_string(seed);
  for (size_t values = 2; values < 6; ++values) {
    Step step{simple[generator() % simple.size()], values - 1, generator() % (values - 1)};
    if (generator() % 2 == 0) std::swap(step.a, step.b);
    name += ", " + step.program.name;
    steps.push_back(step);
  }
  return {name, [steps](const Array& a, const Array& b) {
            Arrays values{a, b};
            for (const Step& step : steps) values.push_back(tanh(step.program.run(values[step.a], values[step.b])));
            return values.back();
          }};
}

}  // namespace kiln::test
