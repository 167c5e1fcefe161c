// When a program's launches are joined. That takes one more compile, about as long as all of its kernels took, so it
// waits until the program has shown itself to be part of a loop.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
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
  /// A program is joined for the run that brings its launches up to so many, but not for its first. That is a bet on
  /// the loop. A CPU, which gains less, waits until the loop lasts, and its family may ask for more. None of that holds
  /// once its launches cost as much as a compile.
  static constexpr size_t promising_launches = 128, lasting_launches = 1 << 11, repaying_launches = 1 << 16;

  KILN_INLINE Joining(std::vector<KernelSource> kernels, const Target& target);

  KILN_INLINE bool is_due(const Plan& plan) const;

  /// Counts the run. None while the profiler records, since it times each kernel.
  KILN_INLINE std::span<const JoinedLaunch> for_next_run(const Context& context);

  std::vector<KernelSource> sources;   // the plan's, until they are joined
  std::vector<JoinedLaunch> launches;  // set once
  size_t text_bytes = 0;               // of the sources
  size_t runs = 0, due;
};

/// May take long. None if joining does not pay, or the driver cannot do it. Nothing if it would have to compile, and
/// may not.
KILN_INLINE std::optional<std::vector<JoinedLaunch>> build_joined(const Plan& plan,
                                                                  std::span<const KernelSource> sources,
                                                                  std::span<const int64_t> sizes, bool may_compile,
                                                                  Context& context);

}  // namespace kiln::detail
