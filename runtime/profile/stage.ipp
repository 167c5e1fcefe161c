#pragma once

#include <chrono>

#include "stage.hpp"

namespace kiln::detail {

KILN_INLINE int64_t now_nanoseconds() {
  using namespace std::chrono;
  return duration_cast<nanoseconds>(steady_clock::now().time_since_epoch()).count();
}

KILN_INLINE void record_stage(Stage, int64_t, int64_t) {}
KILN_INLINE void record_memory(int64_t) {}

}  // namespace kiln::detail
