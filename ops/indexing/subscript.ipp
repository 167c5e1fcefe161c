#pragma once

#include <algorithm>

#include "../../compiler/base/format.hpp"
#include "../../runtime/eval/link.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "indexing.hpp"
#include "part_key.hpp"
#include "subscript.hpp"

namespace kiln {

namespace detail::subscripts {

inline int axes_taken(const Index& index) {
  if (index.kind == Index::Kind::new_axis || index.kind == Index::Kind::ellipsis) return 0;
  return is_mask(index) ? index.array.ndim() : 1;
}

class Selector {
 public:
  Selector(const Shape& from, std::span<const Index> indices) : from_(from), dense_(dense_strides(from)) {
    int named = 0, ellipses = 0;
    for (const Index& index : indices) {
      named += axes_taken(index);
      ellipses += index.kind == Index::Kind::ellipsis ? 1 : 0;
    }
    if (ellipses > 1) throw ShapeError("subscript: there can be only one ellipsis.");
    if (named > from.size()) throw ShapeError(formatted("subscript: {} indices are too many for {}.", named, from));
    for (const Index& index : indices) add(index, from.size() - named);
    while (axis_ < from.size()) keep_axis(plain_);
  }

  Selection selection() const {
    Selection result = plain_;
    if (lists_.empty()) return result;
    // The picked axes stand where the index arrays stood, or first if something came between those.
    result.first = apart_ ? 0 : first_pick_;
    result.last = result.first + picked_.shape.size();
    result.shape = spliced(plain_.shape, result.first, result.first, picked_.shape);
    std::copy_n(picked_.strides.begin(), picked_.shape.size(), result.strides.begin() + result.first);
    std::copy(plain_.strides.begin() + result.first, plain_.strides.begin() + plain_.shape.size(),
              result.strides.begin() + result.last);
    result.positions = lists_.size() == 1 ? lists_[0].first : wrapped("subscript", lists_[0].first, lists_[0].second);
    for (const auto& [list, size] : std::span(lists_).subspan(1)) {
      broadcast_shapes("subscript", result.positions.shape(), list.shape());
      result.positions = result.positions * size + wrapped("subscript", list, size);
    }
    return result;
  }

 private:
  static void add_axis(Selection& to, int64_t size, int64_t stride) {
    to.shape.push_back(size);
    to.strides[to.shape.size() - 1] = stride;
  }

  void keep_axis(Selection& in) {
    add_axis(in, from_[axis_], dense_[axis_]);
    ++axis_;
  }

  void add(const Index& index, int unnamed) {
    const bool picks = index.kind == Index::Kind::integer || index.kind == Index::Kind::array;
    if (picks && first_pick_ < 0) first_pick_ = plain_.shape.size();
    apart_ |= picks && interrupted_;
    interrupted_ = !picks && first_pick_ >= 0;
    switch (index.kind) {
      case Index::Kind::integer: return add_integer(index.start.value_or(0));
      case Index::Kind::range: return add_range(index);
      case Index::Kind::new_axis: return add_axis(plain_, 1, 0);
      case Index::Kind::array: return add_array(index);
      case Index::Kind::ellipsis:
        for (int k = 0; k < unnamed; ++k) keep_axis(plain_);
    }
  }

  void add_integer(int64_t position) {
    const int64_t size = from_[axis_];
    if (position < -size || position >= size) {
      throw ShapeError(formatted("subscript: index {} is out of range for axis {} of {}.", position, axis_, from_));
    }
    plain_.offset += (position < 0 ? position + size : position) * dense_[axis_++];
  }

  void add_range(const Index& index) {
    const int64_t size = from_[axis_], step = std::clamp(index.step, -size - 1, size + 1);
    const int64_t low = step > 0 ? 0 : -1, high = step > 0 ? size : size - 1;
    const auto resolve = [&](std::optional<int64_t> bound, int64_t open) {
      return bound ? std::clamp(*bound < 0 ? *bound + size : *bound, low, high) : open;
    };
    const int64_t start = resolve(index.start, step > 0 ? low : high),
                  stop = resolve(index.stop, step > 0 ? high : low);
    add_axis(plain_, ceil_div(std::max<int64_t>(step > 0 ? stop - start : start - stop, 0), std::abs(step)),
             step * dense_[axis_]);
    plain_.offset += start * dense_[axis_++];
  }

  void add_array(const Index& index) {
    const Shape axes = sub_shape(from_, axis_, axis_ + axes_taken(index));
    if (is_mask(index) && index.array.shape() != axes) {
      throw ShapeError(
          formatted("subscript: a mask of {} does not fit {} from axis {}.", index.array.shape(), from_, axis_));
    }
    lists_.emplace_back(is_mask(index) ? true_positions(index.array) : as_indices("subscript", index.array, axes[0]),
                        axes.elements());
    for (int k = 0; k < axes.size(); ++k) keep_axis(picked_);
  }

  const Shape& from_;
  Strides dense_;
  int axis_ = 0;
  Selection plain_, picked_;
  Scratch<std::pair<Array, int64_t>> lists_;  // of indices, each with the size that it indexes
  int first_pick_ = -1;
  bool interrupted_ = false, apart_ = false;
};

KILN_INLINE Selection select(const Shape& from, std::span<const Index> indices) {
  return Selector(from, indices).selection();
}

KILN_INLINE Array get(const Array& x, const Selection& part) {
  if (!part.positions.has_value()) return view(x, part.shape, part.layout());
  return reshaped(take_for("subscript", view(x, part.flattened(), part.layout()), part.positions, 1), part.picked());
}

}  // namespace detail::subscripts

KILN_INLINE Index range(Bound start, Bound stop, int64_t step) {
  if (step == 0) throw ShapeError("range: the step cannot be 0.");
  Index index(_);
  index.start = start.value;
  index.stop = stop.value;
  index.step = step;
  return index;
}

KILN_INLINE Array Array::operator()(const std::vector<Index>& indices) const { return subscript(indices); }

KILN_INLINE Array Array::subscript(std::span<const Index> indices) const {
  using namespace detail;
  Node* const source = detail_node().get();
  const subscripts::PartKey key(source != nullptr && source->kind() != Kind::scalar ? source : nullptr, indices);
  if (Recipe* known = key.recipe()) return finish_node(make_known(*known, detail_node()));
  Array part = subscripts::get(*this, subscripts::select(shape_of(*this), indices));
  if (const Node& node = node_of(part); &node != source && node.kind() == Kind::view) key.remember(node);
  return part;
}

}  // namespace kiln
