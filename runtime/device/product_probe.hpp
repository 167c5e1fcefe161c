// Tries a target's tensor cores on the kernels that products would get: each tile for f16, each layout of the operands,
// and sizes that fill no tile. It is for instructions that Kiln was never run with on their own hardware.
#pragma once

#include <cstdint>
#include <vector>

#include "../../compiler/base/kernel_source.hpp"
#include "../../compiler/base/target.hpp"
#include "../opencl/driver.hpp"

namespace kiln::detail {

class ProductProbe {
 public:
  KILN_INLINE explicit ProductProbe(const Target& target);

  /// Its kernels: none if no such tile fits the target.
  KILN_INLINE unsigned size() const;
  KILN_INLINE KernelSource source(unsigned index) const;

  /// Whether every result is the host's. Throws BuildError, or whatever else the driver answers.
  KILN_INLINE bool run(const Queue& queue) const;

 private:
  Target target_;
  std::vector<uint16_t> tiles_;
};

}  // namespace kiln::detail
