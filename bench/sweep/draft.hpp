// A program while it is drawn, and the choices that all kinds share: dtypes, layouts and element-wise code.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "dice.hpp"
#include "program.hpp"

namespace bench::sweep {

struct Value {
  int step;
  Shape shape;
  DType dtype;
  int input;  // that it is a view of, or -1
};

class Draft {
 public:
  Draft(Dice thrown, int64_t most_elements);

  Dice dice;
  const int64_t elements;  // in the largest array, roughly
  Program program;

  DType any_float();
  DType any_dtype();

  /// A row-major input.
  Value input(const Input& input);

  /// An input that is stored with its axes in this order.
  Value permuted(Input seen, const std::vector<int>& order);

  /// Numbers in any layout: mostly row-major, or else transposed, sliced, strided or flipped. Floats are scaled for a
  /// sum of so many terms.
  Value operand(const Shape& shape, DType dtype, int64_t terms = 1);

  /// An operand that broadcasts to `x`.
  Value companion(const Value& x, DType dtype);

  /// The result has the shape and dtype of the first operand, unless the caller corrects them.
  Value apply(const Form& form, std::initializer_list<Value> operands, const Parameters& parameters = {});
  Value apply_one_of(std::initializer_list<Form> forms, std::initializer_list<Value> operands,
                     const Parameters& parameters = {});
  Value cast(const Value& x, DType dtype);

  /// Some steps that keep the shape and dtype. They are continuous in `x`, so rounding changes the result only a
  /// little.
  Value elementwise(Value x, int64_t fewest, int64_t most);

  void output(const Value& x) { program.outputs.push_back(x.step); }

  /// The same, and with this chance its gradients too, if it is a float.
  void output_or_gradient(const Value& x, int percent);

  /// Says that the results depend on only this share of an operand's elements.
  void touch(const Value& operand, double share) { program.inputs[operand.input].touched *= share; }

 private:
  Value view(const Form& form, Input seen, int64_t stored_row, const Parameters& parameters = {});
  Value unary(const Value& x);
  Value binary(const Value& x);
};

}  // namespace bench::sweep
