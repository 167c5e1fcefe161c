// Reverse-mode differentiation over the lazy graph itself: nothing is recorded but the nodes' own edges.
#pragma once

#include <vector>

#include "../../runtime/eval/evaluate.hpp"
#include "../core/array.hpp"
#include "cotangent.hpp"

namespace kiln::detail {

class Tape {
 public:
  /// The same value, as an argument that gradients flow to.
  KILN_INLINE Array watch(const Array& value);
  const Arrays& watched() const { return watched_; }

  /// What reaches each watched argument, in their order. An output whose cotangent has no value is left out.
  KILN_INLINE Scratch<Cotangent> backward(const Arrays& outputs, const Arrays& cotangents);

  /// The same, each summed. It is zero for an argument that nothing reaches.
  KILN_INLINE Arrays gradients(const Arrays& outputs, const Arrays& cotangents);

 private:
  Trace trace_;
  Arrays watched_;
};

}  // namespace kiln::detail
