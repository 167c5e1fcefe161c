// How the routines fold values. A kernel that regroups the terms sees only the type Total and these:
//
//   Total total_of(VALUE x)            of one term, which may be IDENTITY
//   Total combine(Total a, Total b)
//   VALUE value_of(Total t)
//   Total settle(Total t)              the same total, fit to take many more terms
#pragma once

#include "../base/linkage.hpp"
#include "../graph/op.hpp"
#include "routine_source.hpp"

namespace kiln::detail {

struct Totals {
  Op op;                     // add, multiply, maximum or minimum
  DType dtype;               // of the terms. Sums and products take integers as unsigned, and wrap
  bool compensated = false;  // a sum of floats keeps what rounding lost

  /// The dtype of VALUE.
  KILN_INLINE DType value() const;
  KILN_INLINE int bytes() const;
  KILN_INLINE void declare_in(RoutineSource& source) const;
};

}  // namespace kiln::detail
