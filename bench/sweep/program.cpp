#include "program.hpp"

#include <cmath>

namespace bench::sweep {
namespace {

using namespace kiln;

Array numbers(const Shape& shape, DType dtype, double bound) {
  if (dtype == boolean) return random::bernoulli(shape);
  if (is_integer(dtype)) return random::integers(shape, isdtype(dtype, "signed integer") ? -100 : 0, 100, dtype);
  if (is_float(dtype)) return random::uniform(shape, -bound, bound, dtype);
  const Array real = numbers(shape, finfo(dtype).dtype, bound);
  return to_complex(real, numbers(shape, real.dtype(), bound));
}

Array filled(const Input& input) {
  const auto n = static_cast<double>(input.n);
  const int64_t count = input.shape.elements();
  switch (input.fill) {
    case Fill::numbers: return numbers(input.shape, input.dtype, 1 / std::sqrt(n));
    case Fill::indices: return random::integers(input.shape, 0, input.n, input.dtype);
    case Fill::sorted_indices:
      return reshape(astype(floor_divide(arange(count, i64) * input.n, count), input.dtype), input.shape);
    case Fill::skewed_indices:
      return minimum(astype(square(square(random::uniform(input.shape))) * n, input.dtype), input.n - 1);
  }
  return {};
}

Arrays forward(const Program& program, const Arrays& inputs, const std::function<Array(const Array&)>& after) {
  const Array none;
  Arrays values, outputs;
  values.reserve(program.steps.size());
  for (const Step& step : program.steps) {
    const auto operand = [&](size_t k) -> const Array& {
      return k < step.operands.size() ? values[step.operands[k]] : none;
    };
    values.push_back(step.input >= 0 ? inputs[step.input]
                                     : step.form.apply(operand(0), operand(1), operand(2), step.parameters));
    if (after) values.back() = after(values.back());
  }
  for (const int output : program.outputs) outputs.push_back(values[output]);
  return outputs;
}

double bytes_of(const Array& x) { return static_cast<double>(x.size() * size_of(x.dtype())); }

}  // namespace

Arrays make_inputs(const Program& program) {
  Arrays inputs;
  for (const Input& input : program.inputs) inputs.push_back(stored(filled(input)));
  if (program.gradient) {
    const Array output = forward(program, inputs, {})[0];
    inputs.push_back(numbers(output.shape(), output.dtype(), 1));
  }
  eval(inputs);
  return inputs;
}

Arrays run(const Program& program, const Arrays& inputs, const std::function<Array(const Array&)>& after) {
  set_matmul_precision(program.arithmetic.tf32 ? Precision::tf32 : Precision::f32);
  if (!program.gradient) return forward(program, inputs, after);

  Arrays all(inputs.begin(), inputs.end() - 1), floats;
  for (const Array& x : all) {
    if (is_float(x.dtype())) floats.push_back(x);
  }
  const auto of_floats = [&](const Arrays& at) {
    auto next = at.begin();
    for (Array& x : all) {
      if (is_float(x.dtype())) x = *next++;
    }
    return forward(program, all, after);
  };
  ValuesAndDerivatives both = vjp(of_floats, floats, {inputs.back()});
  both.values.insert(both.values.end(), both.derivatives.begin(), both.derivatives.end());
  return both.values;
}

int64_t least_bytes(const Program& program, const Arrays& inputs, const Arrays& results) {
  double bytes = program.gradient ? bytes_of(inputs.back()) : 0;
  for (size_t k = 0; k < program.inputs.size(); ++k) bytes += program.inputs[k].touched * bytes_of(inputs[k]);
  for (const Array& result : results) bytes += bytes_of(result);
  return std::llround(bytes);
}

}  // namespace bench::sweep
