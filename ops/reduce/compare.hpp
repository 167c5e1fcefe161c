// Whether two arrays agree.
#pragma once

#include "../core/array.hpp"

namespace kiln {

struct Tolerance {
  double rtol = 1e-5, atol = 1e-8;
  bool equal_nan = false;
};

/// Where |x - y| <= atol + rtol * |y|. An infinity is close only to itself.
KILN_INLINE Array isclose(const Array& x, const Array& y, Tolerance tolerance = {});

// These evaluate and wait.
KILN_INLINE bool allclose(const Array& x, const Array& y, Tolerance tolerance = {});
KILN_INLINE bool array_equal(const Array& x, const Array& y);

}  // namespace kiln
