#pragma once

#ifndef _WIN32
#include <pthread.h>
#endif

#include "../../compiler/base/error.hpp"
#include "fork.hpp"

namespace kiln::detail {

KILN_INLINE void watch_for_forks() {
#ifndef _WIN32
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { forked = true; });
#endif
}

KILN_INLINE void throw_forked() {
  throw DeviceError(
      "Kiln cannot be used in the child of a fork(), which OpenCL drivers do not survive. Fork before the first use of "
      "Kiln, or have the child exec() a program.");
}

}  // namespace kiln::detail
