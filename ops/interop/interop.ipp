#pragma once

#include "../../runtime/device/context_state.hpp"
#include "../../runtime/device/foreign.hpp"
#include "../../runtime/eval/evaluate.hpp"
#include "../core/bytes.hpp"
#include "../core/primitives.hpp"
#include "interop.hpp"

namespace kiln::opencl {

KILN_INLINE Device adopt(cl_command_queue queue) { return detail::adopt_queue(queue); }

KILN_INLINE Handles handles(Device device) {
  const detail::Queue& queue = detail::shared_queue(detail::context_of(device));
  return {queue.device, queue.context.get(), queue.commands.get()};
}

KILN_INLINE Array wrap(cl_mem memory, const Shape& shape, DType dtype, Device device) {
  using namespace detail;
  check_shape("opencl::wrap", shape);
  Context& context = context_of(device);
  return from_buffer(context, shape.elements() == 0 ? nullptr : borrow(context, memory, shape, dtype), shape, dtype);
}

KILN_INLINE Array detach(const Array& array) {
  using namespace detail;
  if (array.detail_weak() || array.size() == 0 || !resident(node_of(array)).buffer->foreign) return array;
  Array copy = map(Op::copy, array.dtype(), {&array, 1});
  evaluate({&node_of(copy)});
  return copy;
}

KILN_INLINE Memory::Memory(const Array& array) {
  if (array.size() == 0) return;
  const Array value = detail::typed(array);
  buffer_ = detail::dense_buffer(value);
  detail::Context::State& state = detail::node_of(value).context()->state();
  state.pool.require_sound(*buffer_);
  if (detail::is_suspect(*buffer_)) state.faults.request();
  state.faults.require_unspoilt(*buffer_);  // the last chance to tell, even if it takes a wait
}

KILN_INLINE cl_mem Memory::get() const& { return buffer_ ? detail::memory_of(*buffer_) : nullptr; }

}  // namespace kiln::opencl
