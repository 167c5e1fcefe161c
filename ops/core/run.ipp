#pragma once

#include "../../compiler/base/format.hpp"
#include "../../compiler/plan/explain.hpp"
#include "../../runtime/eval/evaluate.hpp"
#include "primitives.hpp"
#include "run.hpp"

namespace kiln {

namespace detail {

KILN_INLINE Scratch<Node*> roots_of(std::initializer_list<std::span<const Array>> runs) {
  Scratch<Node*> roots;
  size_t count = 0;
  for (const auto run : runs) count += run.size();
  roots.reserve(count);
  for (const auto run : runs) {
    for (const Array& array : run) {
      if (!array.detail_weak()) roots.push_back(&node_of(array));
    }
  }
  return roots;
}

KILN_INLINE void eval_all(std::initializer_list<std::span<const Array>> runs) { evaluate(roots_of(runs)); }

}  // namespace detail

KILN_INLINE void eval(const Arrays& arrays) { detail::eval_all({arrays}); }

KILN_INLINE void sync() { detail::finish_all_contexts(); }

KILN_INLINE std::string explain(const Arrays& arrays) {
  return detail::plan_as_text(detail::plan_of(detail::roots_of({arrays})));
}

KILN_INLINE std::string explain_graphviz(const Arrays& arrays) {
  return detail::plan_as_graphviz(detail::plan_of(detail::roots_of({arrays})));
}

KILN_INLINE void set_pending_limit(int64_t operations) {
  if (operations < 1 || operations > INT32_MAX) {
    throw Error(detail::formatted("set_pending_limit: {} is not between 1 and {}.", operations, INT32_MAX));
  }
  detail::pending_limit = static_cast<uint32_t>(operations);
}

}  // namespace kiln
