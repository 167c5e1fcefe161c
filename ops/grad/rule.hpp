// Derivatives that replace those of the primitives.
#pragma once

#include <functional>
#include <vector>

#include "../array.hpp"

namespace kiln::detail {

class Cotangent;

struct Backward {
  Arrays inputs, outputs;
  Arrays cotangents;               // one for each output, in its shape; a scan's may have no value
  std::vector<bool> wanted;        // by input
  std::vector<Cotangent*> sums{};  // of each wanted input, for a term that says more than an array can

  const Array& output() const { return outputs[0]; }
  const Array& cotangent() const { return cotangents[0]; }
};

/// Gives the gradient of each input, in its size and dtype. One that is not wanted, or is zero, may be left out or have
/// no value. It must take arrays only from its argument, since a scan's body is replayed on other inputs.
using Derivative = std::function<Arrays(const Backward&)>;

struct Rule {
  Derivative derivative;
};

/// `value`, whose gradient flows to `inputs` by `derivative`, and not into what `value` was computed from.
KILN_INLINE Array with_derivative(const Array& value, const Arrays& inputs, Derivative derivative);

}  // namespace kiln::detail
