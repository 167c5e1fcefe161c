// Operands for the tests of how kernels move memory.
#pragma once

#include "../../support/host.hpp"

namespace kiln::test {

inline Host counted(const Shape& shape, DType dtype) {
  int next = 0;
  return tabulated(shape, dtype, [&](const Place&) { return next = (next + 7) % 101; });
}

inline Array on_device(const Host& x) {
  Array stored = upload(x);
  eval(stored);
  return stored;
}

}  // namespace kiln::test
