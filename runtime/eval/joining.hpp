// When a program's launches are joined. That takes one more compile, about as long as all of its kernels took, so it
// waits until the program has shown itself to be part of a loop.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "../../compiler/join/join.hpp"
#include "../device/context.hpp"

namespace kiln::detail {

struct JoinedLaunch {
  Join join;  // without its table
  std::shared_ptr<Kernel> kernel;
  Argument table;
};

/// The part of a program that changes, under the evaluator's lock.
struct Joining {
  /// A program is joined for the run that brings its launches up to so many, but never for its first.
  static constexpr size_t launches_before = 128;

  KILN_INLINE explicit Joining(std::vector<KernelSource> kernels);

  KILN_INLINE bool is_due(const Plan& plan) const;

  /// Counts the run. None while the profiler records, since it times each kernel.
  KILN_INLINE std::span<const JoinedLaunch> for_next_run(const Context& context);

  std::vector<KernelSource> sources;   // the plan's, until they are joined
  std::vector<JoinedLaunch> launches;  // set once
  size_t text_bytes = 0;               // of the sources
  size_t runs = 0;
};

/// May take long. None if joining does not pay, or the driver cannot do it.
KILN_INLINE std::vector<JoinedLaunch> build_joined(const Plan& plan, std::span<const KernelSource> sources,
                                                   std::span<const int64_t> sizes, Context& context);

}  // namespace kiln::detail
