// The kernel that runs many launches' work-groups, and the table that tells it which.
//
// Each work-group draws a ticket when it starts, and finds in the table the phase that the ticket belongs to. It waits
// until the lower tickets that its phase follows are done, and does its share:
//
//   tickets   0  1  2 | 3 | 4  5   6  7  8 | 9 10 ...
//   phases    norm    |sum| keys   values  | scores          keys and values both wait for 4 to be done
//
// A lower ticket's work-group has started, and so will end, however few the device runs at once. Nothing can hang.
//
// On a CPU, one work-item goes through the table and does all.
#pragma once

#include <cstdint>
#include <span>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../form/kernel_form.hpp"

namespace kiln::detail {

/// Of 64-bit words: the counters, which a launch leaves at 0; each phase's first ticket and number of tickets; and a
/// row for each phase.
struct PhaseTable {
  static constexpr int most_phases = 256;
  static constexpr int drawn = 0, done = 16, spans = 32, rows = spans + most_phases;  // the counters are a line apart

  /// The start of a row. The arguments of the body follow.
  enum Field : uint8_t { body, awaited, groups, weights, weights_offset, weights_element, weights_bytes, fields };

  /// The word that stands for an argument of the launch, counted after the table. No Size is so low.
  static constexpr uint64_t reference(size_t argument) { return (uint64_t{1} << 63) + argument; }
};

/// What a joined kernel takes after its table: so many buffers, and then a struct of so many numbers of 64 bits.
struct JoinedArguments {
  size_t buffers = 0, numbers = 0;
};

/// The words of a row.
KILN_INLINE size_t row_pitch(std::span<const KernelForm* const> bodies);

/// `registers` limits those of a work-item, which takes sm_90a; 0 leaves them to the driver.
KILN_INLINE KernelSource joined_kernel(std::span<const KernelForm* const> bodies, JoinedArguments arguments,
                                       int registers, const Target& target);

/// A CPU's. Each body's work-group has one work-item. It takes two more arguments, for its box: see mail.hpp.
KILN_INLINE KernelSource serial_kernel(std::span<const KernelForm* const> bodies, JoinedArguments arguments);

}  // namespace kiln::detail
