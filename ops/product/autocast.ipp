#pragma once

#include <mutex>
#include <utility>

#include "../../compiler/base/format.hpp"
#include "../../runtime/eval/evaluate.hpp"
#include "../core/primitives.hpp"
#include "../elementwise/elementwise.hpp"
#include "autocast.hpp"

namespace kiln {

namespace detail {

namespace mixing {

inline DType& chosen() {
  thread_local DType dtype = f32;
  return dtype;
}

inline bool may_narrow(DType dtype) { return dtype == f32 || is_half(dtype); }

/// What `x` is a transpose of, or no value.
inline Array untransposed(const Array& x) {
  const Node& node = node_of(x);
  if (node.kind() != Kind::view) return {};
  const std::lock_guard lock(graph_mutex());
  if (node.rule() || node.inputs().empty()) return {};
  const Layout& layout = node.operation().layout();
  const int64_t size = node.inputs()[0]->size();
  return layout.permutes(size) && !layout.is_identity(size) ? Array(node.inputs()[0]) : Array();
}

}  // namespace mixing

KILN_INLINE bool autocasting() { return mixing::chosen() != f32; }

KILN_INLINE DType autocast_dtype(DType dtype) {
  return autocasting() && mixing::may_narrow(dtype) ? mixing::chosen() : dtype;
}

// The cast goes beneath a transpose. All uses of a weight then have equal casts, which the compiler makes one, and its
// gradient is computed the way that it lies.
KILN_INLINE Array autocast(const Array& operand, const Array& other) {
  const DType dtype = autocast_dtype(operand.dtype());
  if (dtype == operand.dtype() || !mixing::may_narrow(other.dtype()) || operand.detail_weak()) return operand;
  const Array source = mixing::untransposed(operand);
  if (!source.has_value()) return astype(operand, dtype);
  return view(astype(source, dtype), shape_of(operand), node_of(operand).operation().layout());
}

}  // namespace detail

KILN_INLINE Autocast::Autocast(DType dtype) {
  if (!detail::mixing::may_narrow(dtype))
    throw TypeError(
        detail::formatted("Autocast: products can be cast to bf16 or f16, or left as they are by f32, not {}.", dtype));
  outer_ = std::exchange(detail::mixing::chosen(), dtype);
}

KILN_INLINE Autocast::~Autocast() { detail::mixing::chosen() = outer_; }

}  // namespace kiln
