// Derivatives that replace those of the primitives.
#pragma once

#include <functional>
#include <initializer_list>
#include <span>
#include <utility>
#include <vector>

#include "array.hpp"

namespace kiln {

KILN_INLINE Array stop_gradient(const Array& x);

namespace detail {

/// The gradient of gather_along(), from the value seen as `table`.
struct ScatterTerm {
  const char* op;
  Shape table;
  Array indices, updates;
};

/// Takes the terms of an input's gradient that say more than an array can.
class TermSink {
 public:
  /// In any shape of the value's size. For f16 and bf16 a term may be f32, as their sum is: it is rounded once.
  /// With `gaps`, it has zeros for elements that were not chosen.
  virtual void add(Array term, bool gaps) = 0;
  virtual void add_scatter(ScatterTerm term) = 0;

 protected:
  ~TermSink() = default;
};

struct Backward {
  Arrays inputs, outputs;
  Arrays cotangents;              // one for each output, in its shape; a scan's may have no value
  std::vector<bool> wanted;       // by input
  std::vector<TermSink*> sums{};  // of each wanted input

  const Array& output() const { return outputs[0]; }
  const Array& cotangent() const { return cotangents[0]; }
};

/// Gives the gradient of each input, in its size and dtype. One that is not wanted, or is zero, may be left out or have
/// no value. It must take arrays only from its argument, since a scan's body is replayed on other inputs.
using Derivative = std::function<Arrays(const Backward&)>;

struct Batched;

struct Rule {
  Derivative derivative;

  /// The results for all the slices of vmap(), each as [count, size]. A scan must have this, and a routine may.
  std::function<Arrays(const Batched& inputs)> batching{};
};

/// `value`, whose gradient flows to `inputs` by `derivative`, and not into what `value` was computed from.
KILN_INLINE Array with_derivative(const Array& value, std::span<const Array> inputs, Derivative derivative);
inline Array with_derivative(const Array& value, std::initializer_list<Array> inputs, Derivative derivative) {
  return with_derivative(value, std::span(inputs), std::move(derivative));
}

}  // namespace detail
}  // namespace kiln
