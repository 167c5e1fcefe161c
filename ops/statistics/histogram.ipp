#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "../../compiler/base/format.hpp"
#include "../../compiler/kernels/scatter.hpp"
#include "../core/creation.hpp"
#include "../core/primitives.hpp"
#include "../core/transfer.hpp"
#include "../elementwise/between.hpp"
#include "../elementwise/elementwise.hpp"
#include "../indexing/indexing.hpp"
#include "../sort/sorting.hpp"
#include "histogram.hpp"

namespace kiln {

namespace detail::binning {

/// `slots` are i64.
inline Array totals(const char* op, const Array& slots, int64_t length, const Array& weights) {
  const DType own = weights.dtype(), whole = is_unsigned_integer(own) ? u64 : i64;
  // Counts of 32 bits are quicker, which for many slots repays the launch that widens them.
  const bool narrow = is_constant(weights, 1) && slots.size() > (1 << 20) && slots.size() <= UINT32_MAX;
  const DType dtype = is_float(own) ? wide_dtype(own) : narrow ? u32 : whole;
  const Shape list{1, slots.size(), 1};
  const Array sums = scatter_along(op, ScatterMode::add, scalar(0, dtype, {1, length, 1}, &slots),
                                   reshaped(wrapped(op, slots, length, Negatives::refuse), list),
                                   reshaped(conform(op, weights, dtype, slots.shape(), &slots), list));
  return reshaped(astype(sums, is_float(own) ? own : whole), {length});
}

/// Made on the host, so that each is rounded as NumPy's is, on a device with no f64 too.
inline std::vector<double> edges_of(int64_t bins, double low, double high) {
  const auto count = static_cast<double>(bins);
  const double unit = std::isfinite(high - low) ? 1 : 2, step = (high / unit - low / unit) / count;
  std::vector<double> edges(static_cast<size_t>(bins) + 1, high);
  for (int64_t k = 0; k < bins; ++k) {
    const double offset = static_cast<double>(k) * step;
    edges[k] = std::min((low / unit + offset) * unit, high);
  }
  return edges;
}

/// Whether arithmetic in `dtype` finds the edge that is nearest to each value, however the edges were rounded.
inline bool are_distinct(const std::vector<double>& edges, DType dtype) {
  const double span = edges.back() - edges.front(), step = span / static_cast<double>(edges.size() - 1);
  const double largest = std::max({std::abs(edges.front()), std::abs(edges.back()), span});
  return step > largest * (dtype == f64 ? 0x1p-48 : 0x1p-19) && step > 0x1p-100 && largest < 0x1p100;
}

/// For such edges, 1 more than the bin of each value, or 0.
inline Array slots_between(const Array& values, const Array& edges, const std::vector<double>& bounds) {
  const auto bins = static_cast<int64_t>(bounds.size()) - 1;
  const double scale = static_cast<double>(bins) / (bounds.back() - bounds.front());
  // The edge nearest to the value, on one side of which it lies.
  const Array nearest = clip(astype((values - edges(0)) * scale + 0.5, i64), 0, bins - 1);
  return where(values <= edges(-1), nearest + astype(values >= gather(edges, nearest), i64), 0);
}

/// The least T of each bin, as far as there is one. Where doubles skip integers, an edge is worked out afresh.
template <class T>
Array least_integers(const std::vector<double>& edges) {
  const long double low = edges.front(), span = edges.back() - low, bins = edges.size() - 1;
  const long double lowest = std::numeric_limits<T>::min(), past = std::ldexp(1.0L, std::numeric_limits<T>::digits);
  std::vector<T> least;
  for (size_t k = 0; k + 1 < edges.size(); ++k) {
    const long double first = std::ceil(std::abs(edges[k]) < 0x1p53 ? edges[k] : low + span * k / bins);
    if (first < past) least.push_back(static_cast<T>(std::max(first, lowest)));
  }
  return array(least);
}

}  // namespace detail::binning

KILN_INLINE Array bincount(const Array& indices, int64_t length, const Array& weights) {
  using namespace detail;
  check_shape("bincount", {length});
  const Array slots = indices.dtype() == boolean ? astype(indices, i64) : indices;
  return binning::totals("bincount", as_indices("bincount", slots, length), length, weights);
}

KILN_INLINE Array bincount(const Array& indices, int64_t length) { return bincount(indices, length, 1); }

KILN_INLINE Histogram histogram(const Array& x, int64_t bins, double low, double high, const Array& weights) {
  using namespace detail;
  if (bins < 1) throw ShapeError(detail::formatted("histogram: there must be at least 1 bin, not {}.", bins));
  check_shape("histogram", {bins});
  if (!std::isfinite(low) || !std::isfinite(high) || low > high)
    throw Error(detail::formatted("histogram: the range from {} to {} must be finite, and ascend.", low, high));
  const DType dtype = wide_dtype(x.dtype());
  for (const double end : {low, high}) bits_as("histogram", Constant(end), dtype);

  const double margin = low == high ? 0.5 : 0;
  const std::vector<double> bounds = binning::edges_of(bins, low - margin, high + margin);
  const DeviceScope scope(kiln::device_of(x));
  const Array edges = array(bounds, dtype);
  // Slot 0 takes what is in no bin.
  const auto binned = [&](const Array& slots) {
    return binning::totals("histogram", slots, bins + 1, weights)(range(1, _));
  };
  const auto counts = [&](const Array& values, const Array& least, const Array& most) {
    return binned(where(values <= most, searchsorted(least, values, Side::right), 0));
  };
  if (is_float(x.dtype()) && binning::are_distinct(bounds, dtype))
    return {binned(binning::slots_between(astype(x, dtype), edges, bounds)), edges};
  if (is_float(x.dtype())) return {counts(astype(x, dtype), edges(range(_, -1)), edges(-1)), edges};
  const Array least =
      x.dtype() == u64 ? binning::least_integers<uint64_t>(bounds) : binning::least_integers<int64_t>(bounds);
  return {counts(astype(x, least.dtype()), least, bounds.back()), edges};
}

KILN_INLINE Histogram histogram(const Array& x, int64_t bins, double low, double high) {
  return histogram(x, bins, low, high, 1);
}

}  // namespace kiln
