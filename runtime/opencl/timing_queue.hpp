// Times single commands of a queue that has no profiling, which on ROCm would time all of them.
//
// Such a command takes a detour through a second queue, tied to the first at both ends:
//
//   first    ... -> marker              barrier -> ...
//   second                \-> command -/
//
// So the first still holds the order of everything, for whoever enqueues on it or waits for it.
#pragma once

#include <mutex>

#include "driver.hpp"

namespace kiln::detail {

class TimingQueue {
 public:
  explicit TimingQueue(const Queue& queue) : queue_(queue) {}

  /// `command` takes a queue, the number of events to wait for and those, and gives the driver's status. It sets
  /// `*event`, which then has its times, unless that is null. An error means that it was not enqueued.
  template <class Command>
  cl_int enqueue(cl_event* event, Command command) {
    if (event == nullptr || !queue_.times_aside) return command(queue_.commands.get(), 0, nullptr);
    const std::lock_guard lock(mutex_);
    cl_event start = nullptr;
    cl_int status = branch_off(start);
    const Owned<cl_event> marker(start);
    if (status == CL_SUCCESS) status = command(second_.get(), 1, &start);
    if (status == CL_SUCCESS) rejoin(*event);
    return status;
  }

 private:
  KILN_INLINE cl_int branch_off(cl_event& marker);
  KILN_INLINE void rejoin(cl_event command) const;

  const Queue& queue_;
  std::mutex mutex_;                // over the next
  Owned<cl_command_queue> second_;  // made for the first command that is timed
};

}  // namespace kiln::detail
