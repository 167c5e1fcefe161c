#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "../core/primitives.hpp"
#include "../transform/slices.hpp"
#include "batched.hpp"
#include "recorder.hpp"

namespace kiln::detail {

namespace scan_batching {

/// Which entries are the same for all slices. A carry is if its start is, and its next value.
inline std::vector<bool> shared_entries(const Body& body, std::vector<bool> shared) {
  shared.resize(body.entries.size());
  for (bool changed = true; std::exchange(changed, false);) {
    for (int k = body.parameters; k < std::ssize(shared); ++k)
      shared[k] = std::ranges::all_of(body.entries[k].inputs, [&](int input) -> bool { return shared[input]; });
    for (int k = 0; k < body.carries; ++k) {
      if (shared[k] && !shared[body.outputs[k]]) shared[k] = false, changed = true;
    }
  }
  return shared;
}

}  // namespace scan_batching

KILN_INLINE Arrays batched_loop(const Body& body, const Batched& inputs, const std::function<Arrays(ClosedLoop)>& run) {
  const std::vector<bool> shared = scan_batching::shared_entries(body, inputs.shared);
  Recorder loop(body.length, body.reverse);
  Slices slices(inputs.count);
  Arrays arguments;
  for (int k = 0; k < body.parameters; ++k) {
    const Shape& shape = body.entries[k].shape;
    Array argument = shared[k] ? inputs.arrays[k] : inputs.all(k);
    if (k < body.carries) {
      argument = loop.carry(argument);
    } else if (k < body.carries + body.sequences) {
      const Array steps = shared[k] ? argument : interchanged(argument, inputs.count, body.length);
      argument = loop.placeholder(steps, shared[k] ? shape : Shape{inputs.count, shape.elements()});
      loop.bind(argument, steps);
    }
    arguments.push_back(shared[k] ? argument : slices.slice(argument, shape));
  }
  Batched step = slices.resolve(body.outputs_for(arguments));
  for (int k = 0; k < body.carries; ++k) {
    if (!shared[k]) step.arrays[k] = step.all(k), step.shared[k] = false;
  }

  const Batched results{inputs.count, run(loop.close(step.arrays)), step.shared};
  Arrays all;
  for (size_t k = 0; k < body.outputs.size(); ++k) {
    const bool by_steps = std::cmp_greater_equal(k, body.carries) && !results.shared[k];
    all.push_back(by_steps ? interchanged(results.arrays[k], body.length, inputs.count) : results.all(k));
  }
  return all;
}

}  // namespace kiln::detail
