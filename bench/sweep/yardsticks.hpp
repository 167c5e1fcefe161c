// The three parts of a program's bound, measured on the current device.
#pragma once

#include <cstdint>
#include <vector>

#include "../harness/bare_copy.hpp"
#include "../harness/bare_device.hpp"
#include "program.hpp"

namespace bench::sweep {

/// All times are in microseconds.
class Yardsticks {
 public:
  explicit Yardsticks(int64_t most_elements);

  /// A bare launch.
  double launch() const { return launch_; }

  /// What the fastest bare copy that moves so many bytes takes beyond a launch. It is timed anew at that size, so the
  /// caches help it as much as they can help the program.
  double moving(int64_t bytes) const;

  /// The time at the peak of its dtype, which is measured when it is first needed.
  double computing(const Arithmetic& arithmetic);

 private:
  struct Copy {
    CopyShape shape;
    Owned<cl_kernel> kernel;
  };

  double time(cl_kernel kernel, size_t items, size_t group) const;

  // In flops a microsecond.
  double bare_peak(DType dtype) const;
  double product_peak(const Arithmetic& arithmetic) const;

  kiln::Device device_ = kiln::current_device();
  BareDevice bare_{device_.name()};
  size_t length_;  // of each buffer, in floats
  Owned<cl_mem> from_, to_;
  std::vector<Copy> copies_;
  double launch_;
  std::vector<Arithmetic> peaks_;  // each with the flops of a microsecond
};

}  // namespace bench::sweep
