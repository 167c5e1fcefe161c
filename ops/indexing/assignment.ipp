// Assignment to an array, or to a part of one.
#pragma once

#include "../../compiler/kernels/scatter.hpp"
#include "../../runtime/eval/link.hpp"
#include "../elementwise/elementwise.hpp"
#include "part_key.hpp"
#include "subscript.hpp"

namespace kiln {

namespace detail::assignment {

inline Array with(const Array& x, const subscripts::Selection& part, Array value) {
  if (part.positions.has_value()) {
    const int64_t count = part.positions.size();
    value = scatter_along("assignment", ScatterMode::assign, view(x, part.flattened(), part.layout()),
                          reshaped(part.positions, {1, count, 1}), reshaped(value, part.flattened(count)));
  }
  return place(x.shape(), x, {&value, 1}, std::array{part.layout()});
}

/// Whether `after` is a new place, on the one device of the two that with() was given.
inline bool is_plain_write(const Array& after, const Array& base, const Array& piece) {
  const Node &made = node_of(after), &old = node_of(base), &written = node_of(piece);
  return made.kind() == Kind::place && &made != &old && &made != &written && old.context() == written.context();
}

inline Array& keep_type(Array& target, const Array& value) {
  return target = target.detail_weak() ? value : assignable("assignment", target, target.shape(), value);
}

/// A lone mask with one number for all needs no list of positions, and so no wait. This gives it the target's rank.
inline Array lone_mask(const Array& target, std::span<const Index> indices, const Array& value) {
  if (indices.size() != 1 || !subscripts::is_mask(indices[0]) || value.ndim() > 0) return {};
  Shape shape = indices[0].array.shape();
  if (shape.size() > target.ndim() || shape != sub_shape(target.shape(), 0, shape.size())) return {};
  while (shape.size() < target.ndim()) shape.push_back(1);
  return reshaped(indices[0].array, shape);
}

}  // namespace detail::assignment

KILN_INLINE Region Array::at(const std::vector<Index>& indices) & { return {*this, indices}; }

KILN_INLINE void Region::update(Array (*combine)(const Array&, const Array&), const Array& other) {
  using namespace detail::assignment;
  const detail::NodeRef &base = target_.detail_node(), &piece = other.detail_node();
  const detail::subscripts::PartKey key(combine == nullptr && piece ? base.get() : nullptr, indices_, piece.get());
  if (detail::Recipe* known = key.recipe()) {
    target_ = detail::finish_node(detail::make_known(*known, base, piece));
    return;
  }
  const Array before = detail::typed(target_);
  if (const Array mask = lone_mask(before, indices_, other); mask.has_value()) {
    // An infinity outside the mask must not reach the gradient of `other`.
    Array value = combine != nullptr ? combine(where(mask, before, detail::constant_like(before, 1)), other) : other;
    // Only what is written has to fit.
    if (!value.detail_weak() && is_integer(value.dtype()) && value.dtype() != before.dtype())
      value = where(mask, value, 0);
    target_ = where(mask, detail::assignable("assignment", before, before.shape(), value), before);
    return;
  }
  const auto part = detail::subscripts::select(detail::shape_of(before), indices_);
  const Array value = combine != nullptr ? combine(detail::subscripts::get(before, part), other) : other;
  const Array fitting = detail::assignable("assignment", before, part.picked(), value);
  Array after = with(before, part, fitting);
  if (fitting.detail_node() == piece && is_plain_write(after, before, fitting)) key.remember(detail::node_of(after));
  target_ = std::move(after);
}

// NOLINTNEXTLINE(misc-unconventional-assign-operator)
KILN_INLINE void Region::operator=(const Array& value) && { update(nullptr, value); }

KILN_INLINE Array& Array::operator+=(const Array& other) & {
  return detail::assignment::keep_type(*this, *this + other);
}
KILN_INLINE Array& Array::operator-=(const Array& other) & {
  return detail::assignment::keep_type(*this, *this - other);
}
KILN_INLINE Array& Array::operator*=(const Array& other) & {
  return detail::assignment::keep_type(*this, *this * other);
}
KILN_INLINE Array& Array::operator/=(const Array& other) & {
  return detail::assignment::keep_type(*this, *this / other);
}
KILN_INLINE Array& Array::operator%=(const Array& other) & {
  return detail::assignment::keep_type(*this, *this % other);
}
KILN_INLINE Array& Array::operator&=(const Array& other) & {
  return detail::assignment::keep_type(*this, *this & other);
}
KILN_INLINE Array& Array::operator|=(const Array& other) & {
  return detail::assignment::keep_type(*this, *this | other);
}
KILN_INLINE Array& Array::operator^=(const Array& other) & {
  return detail::assignment::keep_type(*this, *this ^ other);
}
KILN_INLINE Array& Array::operator<<=(const Array& other) & {
  return detail::assignment::keep_type(*this, *this << other);
}
KILN_INLINE Array& Array::operator>>=(const Array& other) & {
  return detail::assignment::keep_type(*this, *this >> other);
}

KILN_INLINE void Region::operator+=(const Array& other) && { update(add, other); }
KILN_INLINE void Region::operator-=(const Array& other) && { update(subtract, other); }
KILN_INLINE void Region::operator*=(const Array& other) && { update(multiply, other); }
KILN_INLINE void Region::operator/=(const Array& other) && { update(divide, other); }
KILN_INLINE void Region::operator%=(const Array& other) && { update(remainder, other); }
KILN_INLINE void Region::operator&=(const Array& other) && { update(bitwise_and, other); }
KILN_INLINE void Region::operator|=(const Array& other) && { update(bitwise_or, other); }
KILN_INLINE void Region::operator^=(const Array& other) && { update(bitwise_xor, other); }
KILN_INLINE void Region::operator<<=(const Array& other) && { update(bitwise_left_shift, other); }
KILN_INLINE void Region::operator>>=(const Array& other) && { update(bitwise_right_shift, other); }

}  // namespace kiln
