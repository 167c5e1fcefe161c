#pragma once

#include <array>
#include <bit>

#include "../../compiler/base/convert.hpp"
#include "../../compiler/base/format.hpp"
#include "../../runtime/eval/evaluate.hpp"
#include "array.hpp"
#include "bytes.hpp"
#include "primitives.hpp"
#include "run.hpp"

namespace kiln {

KILN_INLINE Shape Array::shape() const { return detail::shape_of(*this); }
KILN_INLINE int64_t Array::size() const { return weak_ ? 1 : detail::node_of(*this).size(); }
KILN_INLINE int Array::ndim() const { return detail::shape_of(*this).size(); }

KILN_INLINE DType Array::dtype() const {
  if (!weak_) return detail::node_of(*this).dtype();
  return weak_->dtype == boolean ? boolean : weak_->dtype == f64 ? f32 : weak_->dtype == complex128 ? complex64 : i32;
}

KILN_INLINE Array Array::real() const {
  if (!is_complex(dtype())) return *this;
  return weak_ ? Array(std::bit_cast<double>(weak_->bits))
               : detail::map(detail::Op::real, detail::part_of(dtype()), {this, 1});
}

KILN_INLINE Array Array::imag() const {
  if (!is_complex(dtype())) return weak_ ? Array(0) : detail::constant_like(*this, 0);
  return weak_ ? Array(weak_->imaginary) : detail::map(detail::Op::imag, detail::part_of(dtype()), {this, 1});
}

namespace detail {

KILN_INLINE void require_one_element(const char* op, const Array& array) {
  if (array.size() == 1) return;
  throw ShapeError(
      formatted("{}: the array must have one element, but its shape is {}. Reduce it first, as with sum() or all().",
                op, array.shape()));
}

KILN_INLINE size_t start_read(const Array& array) {
  eval(array);
  if (const int64_t bytes = array.size() * size_of(array.dtype()); bytes > piece_bytes) {
    // A broadcast takes no room until read() copies it. The pool keeps this buffer for that.
    Node& node = node_of(array);
    if (!resident(node).layout.contiguous()) make_room(*node.context(), bytes);
  }
  return static_cast<size_t>(array.size());
}

KILN_INLINE void read(const char* op, const Array& array, DType dtype, void* target) {
  if (const auto& weak = array.detail_weak()) {
    const std::array parts{weak->bits, std::bit_cast<uint64_t>(weak->imaginary)};
    return convert_within_range(op, weak->dtype, parts.data(), dtype, target, 1);
  }
  const auto count = static_cast<size_t>(array.size());
  if (dtype == array.dtype() && dtype != boolean)
    return to_bytes(array, {static_cast<std::byte*>(target), count * size_of(dtype)});
  std::vector<std::byte> stored(count * size_of(array.dtype()));
  to_bytes(array, stored);
  convert_within_range(op, array.dtype(), stored.data(), dtype, target, count);
}

}  // namespace detail
}  // namespace kiln
