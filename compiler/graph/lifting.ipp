#pragma once

#include "each_size.hpp"
#include "lifting.hpp"

namespace kiln::detail {

KILN_INLINE void Lifting::lift(Size& size) {
  Samples samples{};
  samples.fill(size);
  for (size_t k = 0; k < earlier_.size(); ++k) {
    if (!earlier_[k].empty()) samples[k + 1] = earlier_[k][next_];
  }
  ++next_;
  size = tape->number(samples);
}

KILN_INLINE void Lifting::lift(Layout& layout) {
  Layout::each_size(layout, [&](Size& size) { lift(size); });
}

KILN_INLINE void Lifting::lift(Operation& operation) {
  each_size(operation, [&](Size& size) { lift(size); });
  if (operation.kind != Kind::scan) return;
  Loop loop = operation.loop();
  for (Value& value : loop.body.values) lift(value);
  loop.digest = digest_of(loop);
  operation.detail = std::make_shared<const Loop>(std::move(loop));
}

}  // namespace kiln::detail
