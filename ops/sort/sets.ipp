#pragma once

#include <array>

#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../indexing/concat.hpp"
#include "../indexing/indexing.hpp"
#include "../indexing/scatter.hpp"
#include "../reduce/cumulative.hpp"
#include "sets.hpp"
#include "sorting.hpp"

namespace kiln {

// The results are lazy, so those that a caller drops cost no launch.
KILN_INLINE UniqueAll unique_all(const Array& x) {
  using namespace detail;
  const Array flat = reshaped(x, {x.size()}), order = argsort(flat);
  if (x.size() == 0) return {flat, order, reshaped(order, x.shape()), order};
  const Array sorted = take(flat, order, 0);
  const Array is_first = concat({scalar(1, boolean, {1}, &x), sorted(range(1, _)) != sorted(range(_, -1))});
  const Array starts = true_positions(is_first), indices = take(order, starts, 0);
  const Array inverse = scatter(constant_like(order, 0), order, cumsum(is_first) - 1);
  return {take(flat, indices, 0), indices, reshaped(inverse, x.shape()),
          diff(concat({starts, scalar(static_cast<uint64_t>(x.size()), i64, {1}, &x)}))};
}

KILN_INLINE Array unique_values(const Array& x) { return unique_all(x).values; }

KILN_INLINE UniqueCounts unique_counts(const Array& x) {
  const UniqueAll found = unique_all(x);
  return {found.values, found.counts};
}

KILN_INLINE UniqueInverse unique_inverse(const Array& x) {
  const UniqueAll found = unique_all(x);
  return {found.values, found.inverse_indices};
}

KILN_INLINE Array isin(const Array& x, const Array& among) {
  detail::common_dtype("isin", std::array{&x, &among});
  if (among.size() == 0) return detail::scalar(0, boolean, x.shape(), &x);
  if (among.ndim() == 0) return x == among;
  const Array sorted = sort(detail::reshaped(among, {among.size()}));
  return take(sorted, minimum(searchsorted(sorted, x), among.size() - 1), 0) == x;
}

}  // namespace kiln
