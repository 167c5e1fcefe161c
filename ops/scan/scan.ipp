#pragma once

#include "../../compiler/base/format.hpp"
#include "../core/creation.hpp"
#include "../core/primitives.hpp"
#include "../elementwise/elementwise.hpp"
#include "../random/random.hpp"
#include "recorder.hpp"
#include "scan.hpp"

namespace kiln {

namespace detail::scanning {

inline int64_t length_of(const Arrays& inputs, std::optional<int64_t> length) {
  if (length.value_or(0) < 0) throw ShapeError(formatted("scan: the length cannot be {}.", *length));
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (inputs[k].ndim() == 0) throw ShapeError(formatted("scan: input {} has no axis to loop over.", k));
    if (length && inputs[k].shape()[0] != *length) {
      throw ShapeError(formatted("scan: the loop has {} steps, but input {} is {}.", *length, k, inputs[k].shape()));
    }
    length = inputs[k].shape()[0];
  }
  if (!length) throw ShapeError("scan: with no inputs, the options must give a length.");
  return *length;
}

}  // namespace detail::scanning

KILN_INLINE void detail::check_carry(std::string_view op, const Arrays& before, Arrays& after) {
  if (after.size() != before.size()) {
    throw ShapeError(detail::formatted("{}: the body must keep its carry, but it took {} arrays and gave {}.", op,
                                       before.size(), after.size()));
  }
  for (size_t k = 0; k < before.size(); ++k) {
    const Array& old = before[k];
    if (after[k].detail_weak())
      after[k] = conform(op, after[k], common_dtype(op, std::array<const Array*, 2>{&old, &after[k]}), old.shape());
    if (after[k].shape() != old.shape()) {
      throw ShapeError(
          detail::formatted("{}: the body must keep its carry's shape, but it changed carry {} from {} to {}.", op, k,
                            old.shape(), after[k].shape()));
    }
    if (after[k].dtype() != old.dtype()) {
      throw TypeError(
          detail::formatted("{}: the body must keep its carry's dtype, but it changed carry {} from {} to {}.", op, k,
                            old.dtype(), after[k].dtype()));
    }
  }
}

KILN_INLINE ScanResult scan(const std::function<ScanResult(const Arrays&, const Arrays&)>& body, const Arrays& carry,
                            const Arrays& inputs, ScanOptions options) {
  const int64_t length = detail::scanning::length_of(inputs, options.length);
  detail::Recorder loop(length, options.reverse);
  Arrays carried, sliced;
  for (const Array& start : carry) carried.push_back(loop.carry(detail::typed(start)));
  for (const Array& input : inputs) sliced.push_back(loop.sequence(input));

  // The draws are numbered as a plain loop would number them, which takes knowing how many a step makes.
  const Array first_draw = loop.placeholder(detail::scalar(0, u64, {}), {});
  std::optional<detail::DrawScope> drawing(first_draw);
  ScanResult step = body(carried, sliced);
  const uint64_t draws = drawing->count();
  drawing.reset();
  if (draws > 0 && length > 0) {
    const Array steps = arange(length, u64);
    loop.bind(first_draw,
              (options.reverse ? length - 1 - steps : steps) * draws + detail::reserve_draws(draws * length));
  }
  detail::check_carry("scan", carried, step.carry);
  return loop.finish(step, true);
}

}  // namespace kiln
