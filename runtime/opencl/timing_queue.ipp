#pragma once

#include "timing_queue.hpp"

namespace kiln::detail {

// A queue may wait for another's event only once that one has been flushed.
KILN_INLINE cl_int TimingQueue::branch_off(cl_event& marker) {
  if (!second_) second_ = create_commands(queue_.context.get(), queue_.device, CL_QUEUE_PROFILING_ENABLE);
  const cl_int status = clEnqueueMarkerWithWaitList(queue_.commands.get(), 0, nullptr, &marker);
  return status == CL_SUCCESS ? clFlush(queue_.commands.get()) : status;
}

// The command cannot be taken back. So if the first queue will not wait for it, the host does.
KILN_INLINE void TimingQueue::rejoin(cl_event command) const {
  if (clFlush(second_.get()) == CL_SUCCESS &&
      clEnqueueBarrierWithWaitList(queue_.commands.get(), 1, &command, nullptr) == CL_SUCCESS)
    return;
  if (clFinish(second_.get()) != CL_SUCCESS) ++*queue_.failures;
}

}  // namespace kiln::detail
