// A short program as data, which can be run, printed, and run again in f64.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "../harness/bench.hpp"

namespace bench::sweep {

using kiln::DType;
using kiln::Shape;

/// What a step takes beside arrays.
struct Parameters {
  std::vector<int> axes{};
  int axis = 0;
  int64_t n = 0;
  Shape shape{};
  DType dtype = kiln::f32;
  int64_t stride = 1, padding = 0, dilation = 1, groups = 1;
};

/// An expression of the arrays x, y and z and the parameters p, as text and as code.
struct Form {
  std::string_view text;
  Array (*apply)(const Array& x, const Array& y, const Array& z, const Parameters& p) = nullptr;
};

/// Both come from the same tokens, so what is printed is what runs.
#define SWEEP_FORM(...)                                                                                       \
  ::bench::sweep::Form {                                                                                      \
    #__VA_ARGS__,                                                                                             \
        []([[maybe_unused]] const Array& x, [[maybe_unused]] const Array& y, [[maybe_unused]] const Array& z, \
           [[maybe_unused]] const Parameters& p) -> Array { return __VA_ARGS__; }                             \
  }

enum class Fill : uint8_t {
  numbers,  // floats are within 1 / sqrt(n) of zero, so that a sum of n terms is about 1
  indices,  // below n, as are the next two
  sorted_indices,
  skewed_indices,  // the low ones are far more common
};

struct Input {
  Shape shape{};
  DType dtype = kiln::f32;
  Fill fill = Fill::numbers;
  int64_t n = 1;
  double touched = 1;  // the share of its elements that the results depend on
};

/// An input, or a form of earlier steps.
struct Step {
  int input = -1;
  Form form{};
  std::vector<int> operands{};
  Parameters parameters{};
};

/// The work of products, and of what else has far more operations than elements.
struct Arithmetic {
  double flops = 0;
  DType dtype = kiln::f32;
  bool product = false;  // tensor cores may do it
  bool tf32 = false;
};

struct Program {
  std::vector<Input> inputs;
  std::vector<Step> steps;
  std::vector<int> outputs;
  bool gradient = false;  // the one output is followed by its gradients for all floats among the inputs
  Arithmetic arithmetic;
  bool same_bits = false;  // as unfused, since nothing is summed
  double strays = 0;       // the share of the results that cancellation may put far from their value in f64
};

/// Evaluated arrays, from Kiln's random numbers. For a gradient, the last is the cotangent of the output.
Arrays make_inputs(const Program& program);

/// The lazy results. `after` gets each step's value, and gives what stands for it.
Arrays run(const Program& program, const Arrays& inputs, const std::function<Array(const Array&)>& after = {});

/// Those of the inputs that are touched, and those of the results, each once: what any way of computing them must move.
int64_t least_bytes(const Program& program, const Arrays& inputs, const Arrays& results);

/// One line: the inputs, and then Kiln code.
std::string to_string(const Program& program);

}  // namespace bench::sweep
