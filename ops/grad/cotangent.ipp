#pragma once

#include <algorithm>
#include <cstdlib>
#include <span>
#include <utility>

#include "../../compiler/kernels/scatter.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
#include "../indexing/concat.hpp"
#include "../indexing/indexing.hpp"
#include "../reduce/reductions.hpp"
#include "cotangent.hpp"

namespace kiln::detail {

namespace summing {

using Viewed = Cotangent::Viewed;

// Fewer products than this are not worth the copies that join them.
inline constexpr size_t least_merged = 4;

// A slice looks for room in so many layers before it starts a new one.
inline constexpr size_t layers_tried = 16;

// So many slices are each added to a gradient where it lies. More are cheaper as one array.
inline constexpr size_t most_added = 8;

// So many choices of one element a row are compared with each position, which fuses where a scatter would not.
inline constexpr size_t most_compared = 8;

// Updates are copied into one list until it is as large as their table, or has so many elements.
inline constexpr int64_t small_list = 1 << 16;

inline Array plus(const Array& a, const Array& b) {
  const bool alike = a.dtype() == b.dtype() && !is_half(a.dtype()) && shape_of(a) == shape_of(b);
  return alike ? a + b : widened(a) + reshaped(widened(b), shape_of(a));
}

/// Sums away the axes along which the view repeats its source.
inline void undo_broadcast(Viewed& viewed) {
  if (std::ranges::count(viewed.layout.axes(), Size(), &Layout::Axis::stride) == 0) return;
  Shape shape;
  std::vector<int> repeated;
  Layout rest(viewed.layout.offset);
  for (const Layout::Axis axis : viewed.layout.axes()) {
    if (axis.stride == 0) repeated.push_back(shape.size());
    if (axis.stride != 0) rest.append(axis);
    shape.push_back(axis.size);
  }
  if (!repeated.empty()) viewed = {sum(reshaped(widened(viewed.term), shape), repeated), rest, viewed.gaps};
}

/// A layout as runs of adjacent elements.
struct Runs {
  explicit Runs(const Layout& layout) : bounds(layout.bounds()) {
    steps.reserve(layout.axes().size());
    for (const auto [size, stride] : layout.axes()) steps.push_back({size, std::abs(stride)});
    std::ranges::sort(steps, {}, &Layout::Axis::stride);
    while (!steps.empty() && steps[0].stride == length) {
      length *= steps[0].size;
      steps.erase(steps.begin());
    }
    int64_t span = 0;
    for (const auto [size, stride] : steps) {
      spacing = std::min<int64_t>(spacing, stride - span);
      span += (size - 1) * stride;
    }
  }

  bool overlap() const { return spacing < length; }

  std::pair<int64_t, int64_t> bounds;
  Scratch<Layout::Axis> steps;  // from a run to the others
  int64_t length = 1;
  int64_t spacing = INT64_MAX;  // no two runs start closer
};

/// Disjoint slices, taken in by their lowest element.
struct Layer {
  /// A slice fits behind all the others, or with its runs in the gaps between theirs.
  bool has_room(const Runs& runs) const {
    if (runs.bounds.first > comb.bounds.second) return true;
    return runs.steps == comb.steps && runs.bounds.first >= comb.bounds.first + comb.length &&
           runs.bounds.first + runs.length - comb.bounds.first <= comb.spacing;
  }

  void add(Viewed slice, Runs runs) {
    if (!pieces.empty() && runs.bounds.first <= comb.bounds.second) {
      runs.length += runs.bounds.first - comb.bounds.first;
      runs.bounds.first = comb.bounds.first;
    }
    comb = std::move(runs);
    covered += slice.layout.size();
    gaps |= slice.gaps;
    pieces.push_back(std::move(slice.term));
    layouts.push_back(slice.layout);
  }

  Gradient placed(const Array& value) && {
    const bool wide = std::ranges::any_of(pieces, [&](const Array& piece) { return piece.dtype() != value.dtype(); });
    if (wide) std::ranges::transform(pieces, pieces.begin(), widened);
    const bool whole = covered == value.size();
    const Array base = whole ? Array() : scalar(0, pieces[0].dtype(), shape_of(value), &value);
    return {place(shape_of(value), base, pieces, layouts), gaps || !whole};
  }

  bool is_sparse(const Array& value) const { return pieces.size() <= most_added && 2 * covered <= value.size(); }

  /// Adds the slices where they lie, so that a loop's step costs only what it read.
  Gradient added_to(const Gradient& sum, DType dtype) && {
    const Array base = astype(sum.value, dtype);
    for (size_t k = 0; k < pieces.size(); ++k)
      pieces[k] = astype(plus(view(base, shape_of(pieces[k]), layouts[k]), pieces[k]), dtype);
    return {place(shape_of(base), base, pieces, layouts), sum.gaps};
  }

  Runs comb{Layout()};  // the latest slices that interleave, as one
  int64_t covered = 0;
  bool gaps = false;
  Scratch<Array> pieces;
  Scratch<Layout> layouts;
};

/// Of a view that reaches elements several times in another way than by broadcasting, as sliding windows do.
inline Array scattered(const Viewed& viewed, const Array& value) {
  const Shape list{1, viewed.layout.size(), 1};
  return scatter_along("value_and_grad", ScatterMode::add, scalar(0, viewed.term.dtype(), {1, value.size(), 1}, &value),
                       view(iota({value.size()}, i64), list, viewed.layout), reshaped(viewed.term, list));
}

/// Those that no layer can hold go to `sum`.
inline Scratch<Layer> layers_of(Scratch<Viewed> terms, const Array& value, Cotangent& sum) {
  // By the lowest element. Gradients come in reverse, so equal ones are then in the order in which they were taken.
  Scratch<std::pair<int64_t, size_t>> order(terms.size());
  for (size_t k = 0; k < terms.size(); ++k) order[k] = {terms[terms.size() - 1 - k].layout.bounds().first, k};
  std::ranges::sort(order);
  Scratch<Viewed> distinct;
  distinct.reserve(terms.size());
  for (const auto& [lowest, k] : order) {
    Viewed& viewed = terms[terms.size() - 1 - k];
    if (distinct.empty() || distinct.back().layout != viewed.layout) {
      distinct.push_back(std::move(viewed));
    } else {
      distinct.back().term = plus(distinct.back().term, viewed.term);
      distinct.back().gaps &= viewed.gaps;
    }
  }
  Scratch<Layer> layers;
  for (Viewed& viewed : distinct) {
    undo_broadcast(viewed);
    Runs runs(viewed.layout);
    if (runs.overlap()) {
      sum.add(scattered(viewed, value), true);
      continue;
    }
    const auto recent = std::span(layers).last(std::min(layers.size(), layers_tried));
    const auto layer = std::ranges::find_if(recent, [&](const Layer& candidate) { return candidate.has_room(runs); });
    (layer == recent.end() ? layers.emplace_back() : *layer).add(std::move(viewed), std::move(runs));
  }
  return layers;
}

inline Array multiplied(const ProductTerm& term) {
  const Array left = oriented({term.left.matrix, !term.left.transposed}), right = oriented(term.right);
  return product(term.spec, left, right, {shape_of(left)[0], shape_of(right)[1]});
}

inline Scratch<Array> product_sums(const Scratch<ProductTerm>& terms) {
  const auto columns = [](const Factor& factor) { return shape_of(factor.matrix)[factor.transposed ? 0 : 1]; };
  const auto like_first = [&](const ProductTerm& term) {
    return term.spec == terms[0].spec && columns(term.left) == columns(terms[0].left);
  };
  Arrays lefts, rights;
  Scratch<Array> sums;
  const bool merged = static_cast<size_t>(std::ranges::count_if(terms, like_first)) >= least_merged;
  if (merged) lefts.reserve(terms.size()), rights.reserve(terms.size());
  for (const ProductTerm& term : terms) {
    if (merged && like_first(term)) {
      lefts.push_back(oriented(term.left));
      rights.push_back(oriented(term.right));
    } else {
      sums.push_back(multiplied(term));
    }
  }
  if (merged) sums.push_back(multiplied({{concat(lefts), false}, {concat(rights), false}, terms[0].spec}));
  return sums;
}

inline Array compared(const ScatterTerm& term) {
  const Shape& table = term.table;
  const Array positions = view(iota({table[1]}, i64), table, Strides{0, 1, 0});
  return where(positions == wrapped(term.op, broadcast_to(astype(term.indices, i64), table), table[1]), term.updates,
               0);
}

/// Takes from `waiting` the last term and those that can share its scatter, as one.
inline ScatterTerm next_list(Scratch<ScatterTerm>& waiting) {
  const ScatterTerm first = waiting.back();
  const auto like_first = [&](const ScatterTerm& term) {
    const Shape &own = shape_of(term.indices), &others = shape_of(first.indices);
    return std::string_view(term.op) == first.op && term.table == first.table && own[0] == others[0] &&
           own[2] == others[2];
  };
  Arrays indices, updates;
  int64_t room = std::max(first.table.elements(), small_list);
  do {
    room -= waiting.back().updates.size();
    indices.push_back(std::move(waiting.back().indices));
    updates.push_back(std::move(waiting.back().updates));
    waiting.pop_back();
  } while (!waiting.empty() && like_first(waiting.back()) && waiting.back().updates.size() <= room);
  return indices.size() == 1 ? first : ScatterTerm{first.op, first.table, concat(indices, 1), concat(updates, 1)};
}

}  // namespace summing

KILN_INLINE Array oriented(const Factor& factor) {
  return factor.transposed ? swapaxes(factor.matrix, 0, 1) : factor.matrix;
}

KILN_INLINE void Cotangent::add(Array term, bool gaps) {
  dense_ = dense_.value.has_value() ? Gradient{summing::plus(dense_.value, term), dense_.gaps && gaps}
                                    : Gradient{std::move(term), gaps};
}

KILN_INLINE Scratch<ProductTerm> Cotangent::take_products() {
  std::ranges::reverse(products_);
  return std::exchange(products_, {});
}

KILN_INLINE bool Cotangent::pass_slices(const Layout& layout, Cotangent& source) {
  const auto composes = [&](const Viewed& slice) { return compose(slice.layout, layout).has_value(); };
  if (dense_.value.has_value() || !products_.empty() || !scatters_.empty() || viewed_.size() < 2) return false;
  if (!std::ranges::all_of(viewed_, composes)) return false;
  for (Viewed& slice : std::exchange(viewed_, {}))
    source.add_through({std::move(slice.term), slice.gaps}, *compose(slice.layout, layout));
  return true;
}

// Each scatter adds in place to the sum so far, so there is one table however many terms there are.
KILN_INLINE void Cotangent::apply_scatters() {
  Scratch<ScatterTerm> waiting = take_scatters();
  const auto single = [](const ScatterTerm& term) { return shape_of(term.indices)[1] == 1; };
  if (waiting.size() <= summing::most_compared && std::ranges::all_of(waiting, single)) {
    for (const ScatterTerm& term : waiting) add(summing::compared(term), true);
    return;
  }
  while (!waiting.empty()) {
    const auto [op, table, indices, updates] = summing::next_list(waiting);
    if (!dense_.value.has_value()) dense_ = {scalar(0, updates.dtype(), table, &updates), true};
    const Array base = reshaped(waiting.empty() ? dense_.value : widened(dense_.value), table);
    dense_.value = scatter_along(op, ScatterMode::add, base, indices, astype(updates, base.dtype()));
  }
}

KILN_INLINE void Cotangent::apply_views(const Array& value, bool rounded) {
  Scratch<summing::Layer> layers = summing::layers_of(std::exchange(viewed_, {}), value, *this);
  for (summing::Layer& layer : layers) {
    if (dense_.value.has_value() && layer.is_sparse(value)) {
      // The last term is rounded at once, or all the array would be widened for its sake.
      const bool last = rounded && &layer == &layers.back() && scatters_.empty();
      const DType held = dense_.value.dtype();
      dense_ = std::move(layer).added_to(dense_, is_half(held) && !last ? f32 : held);
    } else {
      auto [term, gaps] = std::move(layer).placed(value);
      add(std::move(term), gaps);
    }
  }
}

KILN_INLINE Gradient Cotangent::take_sum(const Array& value, bool rounded) {
  if (!products_.empty()) {
    for (Array& term : summing::product_sums(take_products())) add(std::move(term));
  }
  if (!viewed_.empty()) apply_views(value, rounded);
  if (!scatters_.empty()) apply_scatters();
  Gradient sum = std::exchange(dense_, {});
  if (shape_of(sum.value) != shape_of(value)) sum.value = reshaped(sum.value, shape_of(value));
  return sum;
}

KILN_INLINE Gradient Cotangent::gradient(const Array& value) {
  Gradient sum = take_sum(value, true);
  if (sum.value.dtype() != value.dtype()) sum.value = astype(sum.value, value.dtype());
  return sum;
}

}  // namespace kiln::detail
