// An open device, as the code that runs plans sees it: memory, copies, kernels and launches on one in-order queue.
// Every member may be called from any thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "../../compiler/base/kernel_source.hpp"
#include "../../compiler/base/linkage.hpp"
#include "../../compiler/base/target.hpp"
#include "../opencl/argument.hpp"

namespace kiln::detail {

class Context;
struct DeviceRecord;
struct Kernel;  // built, and ready to launch
struct Inquiry;
class Lane;

/// The run that wrote a buffer, if a bad index may have spoilt it, and the buffer's place in that run's lineage.
struct Origin {
  std::shared_ptr<const Inquiry> inquiry;
  int vertex = 0;
};

/// Device memory. It returns to its context's pool with its last reference, even while queued work uses it: the queue
/// is in order, so the next owner's work comes later.
struct Buffer {
  void* handle = nullptr;     // the cl_mem
  int64_t bytes = 0;          // as asked for
  bool foreign = false;       // the user holds the cl_mem too, so it is never overwritten or pooled
  bool host_may_read = true;  // the user may have forbidden it
  Origin origin{};            // written only while no array has the buffer

  // These belong to the evaluator, under its lock. They are clear in a buffer fresh from allocate().
  uint64_t visit = 0;
  int32_t number = 0;
  int32_t looks = 0;  // for hoards, at which only pending values kept it
};
using BufferRef = std::shared_ptr<Buffer>;

class Context {
 public:
  struct State;

  /// With no state the device is on paper: its buffers have no memory, and what needs a driver throws DeviceError.
  Context(DeviceRecord& record, const Target& target, State* state) : record_(record), target_(target), state_(state) {}

  DeviceRecord& record() const { return record_; }
  const Target& target() const { return target_; }
  KILN_INLINE State& state() const;
  KILN_INLINE const std::string& name() const;

  /// Resident memory of at least one byte, aligned for any vector. Throws OutOfMemory.
  KILN_INLINE BufferRef allocate(int64_t bytes);

  /// Copies `data` before it returns, and does not wait for earlier kernels.
  KILN_INLINE void upload(std::span<const std::byte> data, const Buffer& to, int64_t offset);

  /// Waits for the queue to get there. Throws ShapeError if a bad index has spoilt the buffer. If the device failed
  /// while running, every buffer in use is lost: reading it, or launching on it, throws DeviceError from then on.
  KILN_INLINE void download(const Buffer& from, int64_t offset, std::span<std::byte> to);

  /// Enqueues a copy of the first `bytes`.
  KILN_INLINE void copy(const Buffer& from, const Buffer& to, int64_t bytes);

  /// A kernel for each source: from memory, from disk, or built, all misses as one program.
  KILN_INLINE std::vector<std::shared_ptr<Kernel>> kernels(std::span<const KernelSource> sources);

  /// A kernel with the same code, and with memory of its own that starts as `table`; and the argument that names that.
  KILN_INLINE std::pair<std::shared_ptr<Kernel>, Argument> with_table(const Kernel& kernel,
                                                                      std::span<const uint64_t> table);

  /// The most work-items in a group that the driver would run this kernel with. A large kernel may have fewer than the
  /// device.
  KILN_INLINE int largest_group(const Kernel& kernel) const;

  /// A run of so many launches begins. One thread at a time.
  KILN_INLINE void expect(size_t launches);

  /// Enqueues `groups` work-groups. `bytes` is what the launch reads and writes, for the profiler.
  KILN_INLINE void launch(Kernel& kernel, std::span<const Argument> arguments, int64_t groups, int64_t bytes);

  /// The same for a CPU's joined kernel. It may append to `arguments`: see mailbox.hpp. One thread at a time.
  KILN_INLINE void launch_serial(Kernel& kernel, std::vector<Argument>& arguments, int64_t bytes);

  /// Waits for all that is enqueued. Throws ShapeError for a bad index that no call has thrown for since it was met.
  KILN_INLINE void finish();

  std::shared_ptr<Lane> lane;  // belongs to the evaluator, under its lock

 private:
  DeviceRecord& record_;
  const Target& target_;  // the state's, if there is one
  State* const state_;
};

/// Where this thread makes new arrays; opened at the first call. A context is never destroyed.
KILN_INLINE Context& current_context();

/// Waits for every open context.
KILN_INLINE void finish_all_contexts();

/// Device memory that arrays and running work hold, over all contexts. One atomic load.
KILN_INLINE int64_t bytes_in_use();

}  // namespace kiln::detail
