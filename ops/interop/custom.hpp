// Users' own OpenCL C: element-wise operations that fuse, and whole kernels.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "../core/array.hpp"

namespace kiln {

/// An element-wise operation. Its operands are promoted and broadcast as those of `+` are.
struct CustomOp {
  /// Gives the gradient of each operand from that of the result. An Array() stands for zeros.
  using Derivative = std::function<Arrays(const Arrays& operands, const Array& result, const Array& grad)>;

  std::string name;               // an identifier, which appears in kernels' names
  std::string code;               // an expression of the scalars a, b, c, ..., or statements that return; T is its type
  std::optional<DType> dtype{};   // that the operands are cast to; by default, their common one
  std::optional<DType> result{};  // by default, the operands'
  Derivative derivative{};

  KILN_INLINE Array operator()(const Arrays& operands) const;

  template <std::convertible_to<Array>... A>
  Array operator()(const A&... operands) const {
    return (*this)(Arrays{Array(operands)...});
  }
};

/// A whole kernel, as a node of the graph. Kiln writes its parameters, so they always fit the arrays: for an array
/// named x, the dense row-major `global x_type* x`, and `long x_size`.
struct CustomKernel {
  /// Gives the gradient of each input from those of the outputs. An Array() stands for zeros.
  using Derivative = std::function<Arrays(const Arrays& inputs, const Arrays& outputs, const Arrays& grads)>;

  struct Output {
    Shape shape;
    DType dtype = f32;
  };

  struct Launch {
    std::vector<Output> outputs;
    int64_t groups = 1;  // one-dimensional work-groups
    int group_size = 1;  // work-items in each; the constant GROUP_SIZE in the kernel
    std::vector<Int> integers{};
    bool zeroed = true;  // the outputs start as zeros. False says that the kernel writes all of them, and saves that
  };

  std::string name;
  std::vector<std::string> inputs{}, outputs;
  std::vector<std::string> integers{};  // parameters of type long
  std::string header{};                 // macros and functions for the body
  std::string body;
  Derivative derivative{};

  KILN_INLINE Arrays operator()(const Arrays& arrays, const Launch& launch) const;
};

}  // namespace kiln
