#include "draft.hpp"

#include <algorithm>

namespace bench::sweep {

using namespace kiln;

// A shape has at least about half of `elements`, so the smallest have a thousand.
Draft::Draft(Dice thrown, int64_t most_elements) : dice(thrown), elements(dice.magnitude(2048, most_elements)) {}

DType Draft::any_float() { return dice.one_of({f32, f32, f32, f32, bf16, bf16, f16, f16, f64}); }

DType Draft::any_dtype() {
  if (dice.percent(68)) return any_float();
  return dice.one_of({boolean, i8, i16, i32, i32, i64, u8, u8, u16, u32, u64, complex64, complex128});
}

Value Draft::input(const Input& input) {
  const auto number = static_cast<int>(program.inputs.size());
  program.inputs.push_back(input);
  program.steps.push_back({.input = number});
  return {static_cast<int>(program.steps.size()) - 1, input.shape, input.dtype, number};
}

Value Draft::permuted(Input seen, const std::vector<int>& order) {
  if (std::ranges::is_sorted(order)) return input(seen);
  const Shape shape = seen.shape;
  std::vector<int> back(order.size());
  for (int axis = 0; axis < shape.size(); ++axis) {
    seen.shape[axis] = shape[order[axis]];
    back[order[axis]] = axis;
  }
  const Value stored = input(seen);
  return {apply(SWEEP_FORM(transpose(x, p.axes)), {stored}, {.axes = back}).step, shape, seen.dtype, stored.input};
}

Value Draft::view(const Form& form, Input seen, int64_t stored_row, const Parameters& parameters) {
  const Shape shape = seen.shape;
  seen.shape[-1] = stored_row;
  seen.touched = static_cast<double>(shape[-1]) / static_cast<double>(stored_row);
  const Value stored = input(seen);
  return {apply(form, {stored}, parameters).step, shape, seen.dtype, stored.input};
}

Value Draft::operand(const Shape& shape, DType dtype, int64_t terms) {
  const Input seen{.shape = shape, .dtype = dtype, .n = terms};
  const int64_t row = shape[-1];
  if (dice.percent(28)) return permuted(seen, dice.order(shape.size()));
  if (row == 1 || dice.percent(80)) return input(seen);
  switch (dice.between(0, 5)) {
    case 0: return view(SWEEP_FORM(flip(x, p.axis)), seen, row, {.axis = dice.axis(shape.size())});
    case 1: return view(SWEEP_FORM(x(ellipsis, range(_, _, 2))), seen, 2 * row);
    case 2:
    case 3: return view(SWEEP_FORM(x(ellipsis, range(p.n, _))), seen, 2 * row, {.n = row});
    default: return view(SWEEP_FORM(x(ellipsis, range(1, _))), seen, row + 1);
  }
}

Value Draft::companion(const Value& x, DType dtype) {
  Shape shape = x.shape;
  if (dice.percent(50)) return operand(shape, dtype);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (dice.percent(50)) shape[axis] = 1;
  }
  return input({.shape = shape, .dtype = dtype});
}

Value Draft::apply(const Form& form, std::initializer_list<Value> operands, const Parameters& parameters) {
  Step step{.form = form, .parameters = parameters};
  for (const Value& operand : operands) step.operands.push_back(operand.step);
  program.steps.push_back(step);
  return {static_cast<int>(program.steps.size()) - 1, operands.begin()->shape, operands.begin()->dtype, -1};
}

Value Draft::apply_one_of(std::initializer_list<Form> forms, std::initializer_list<Value> operands,
                          const Parameters& parameters) {
  return apply(dice.one_of(forms), operands, parameters);
}

Value Draft::cast(const Value& x, DType dtype) {
  if (x.dtype == dtype) return x;
  return {apply(SWEEP_FORM(astype(x, p.dtype)), {x}, {.dtype = dtype}).step, x.shape, dtype, -1};
}

Value Draft::unary(const Value& x) {
  if (x.dtype == boolean) return apply(SWEEP_FORM(!x), {x});
  if (is_complex(x.dtype)) return apply_one_of({SWEEP_FORM(conj(x) * 0.5), SWEEP_FORM(square(x))}, {x});
  if (is_integer(x.dtype)) {
    return apply_one_of({SWEEP_FORM(x * 3 + 1), SWEEP_FORM(x ^ (x >> 2)), SWEEP_FORM(x % 7),
                         SWEEP_FORM(floor_divide(x, 3)), SWEEP_FORM(clip(x, 5, 90))},
                        {x});
  }
  return apply_one_of(
      {SWEEP_FORM(x * 1.5 - 0.25), SWEEP_FORM(square(x)), SWEEP_FORM(maximum(x, 0)), SWEEP_FORM(clip(x, -0.5, 0.5)),
       SWEEP_FORM(exp(-abs(x))), SWEEP_FORM(log1p(abs(x))), SWEEP_FORM(sqrt(x * x + 1)), SWEEP_FORM(tanh(x)),
       SWEEP_FORM(sigmoid(x)), SWEEP_FORM(sin(x)), SWEEP_FORM(nn::gelu(x)), SWEEP_FORM(nn::silu(x))},
      {x});
}

Value Draft::binary(const Value& x) {
  if (x.dtype != boolean && dice.percent(12)) {
    // A mask changes along the rows, or else whole rows of `x` would not have to be read.
    const Value mask = operand(dice.percent(60) ? x.shape : Shape{x.shape[-1]}, boolean);
    return apply(SWEEP_FORM(where(y, x, 0)), {x, mask});
  }
  const Value y = companion(x, x.dtype);
  if (x.dtype == boolean) return apply_one_of({SWEEP_FORM(x && y), SWEEP_FORM(x || y), SWEEP_FORM(x != y)}, {x, y});
  if (is_complex(x.dtype) || dice.percent(65)) {
    return apply_one_of({SWEEP_FORM(x + y), SWEEP_FORM(x - y), SWEEP_FORM(x * y)}, {x, y});
  }
  if (is_integer(x.dtype))
    return apply_one_of({SWEEP_FORM(x & y), SWEEP_FORM(x ^ y), SWEEP_FORM(minimum(x, y))}, {x, y});
  return apply_one_of({SWEEP_FORM(x / (abs(y) + 1)), SWEEP_FORM(maximum(x, y)), SWEEP_FORM(x * 0.9 + y * 0.1),
                       SWEEP_FORM(x * sigmoid(y))},
                      {x, y});
}

Value Draft::elementwise(Value x, int64_t fewest, int64_t most) {
  for (int64_t steps = dice.between(fewest, most); steps > 0; --steps) x = dice.percent(50) ? unary(x) : binary(x);
  return x;
}

void Draft::output_or_gradient(const Value& x, int percent) {
  output(x);
  program.gradient = is_float(x.dtype) && dice.percent(percent);
  if (program.gradient) program.arithmetic.flops *= 3;
}

}  // namespace bench::sweep
