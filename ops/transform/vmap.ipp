#pragma once

#include <optional>

#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../random/random.hpp"
#include "slices.hpp"
#include "vmap.hpp"

namespace kiln {

namespace detail::vectorising {

inline int64_t count_of(const Arrays& inputs) {
  if (inputs.empty()) throw ShapeError("vmap: there must be an input, whose first axis counts the slices.");
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (inputs[k].ndim() == 0)
      throw ShapeError(formatted("vmap: input {} has no axis to map over. Capture what all slices share.", k));
    if (inputs[k].shape()[0] != inputs[0].shape()[0]) {
      throw ShapeError(
          formatted("vmap: input 0 is {}, but input {} is {}: their first sizes must agree. Capture what all "
                    "slices share.",
                    inputs[0].shape(), k, inputs[k].shape()));
    }
  }
  return inputs[0].shape()[0];
}

}  // namespace detail::vectorising

KILN_INLINE Arrays vmap(const std::function<Arrays(const Arrays&)>& f, const Arrays& inputs) {
  using namespace detail;
  const int64_t count = vectorising::count_of(inputs);
  Slices slices(count);
  Arrays arguments;
  for (const Array& input : inputs) arguments.push_back(slices.slice(input, sub_shape(input.shape(), 1, input.ndim())));

  const Array first_draw = slices.placeholder(scalar(0, u64, {}), {});
  std::optional<DrawScope> drawing(first_draw);
  Arrays results = f(arguments);
  const uint64_t draws = drawing->count();
  drawing.reset();
  if (draws > 0) slices.bind(first_draw, iota({count}, u64) * draws + reserve_draws(draws * count));

  for (size_t k = 0; k < results.size(); ++k) {
    results[k] = typed(results[k]);
    if (results[k].ndim() == max_rank)
      throw ShapeError(
          detail::formatted("vmap: result {} is {}, and has no room for another axis.", k, results[k].shape()));
  }
  const Batched all = slices.resolve(results);
  for (size_t k = 0; k < results.size(); ++k)
    results[k] = reshaped(all.all(k), spliced(results[k].shape(), 0, 0, {count}));
  return results;
}

}  // namespace kiln
