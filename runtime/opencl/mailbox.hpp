// Gives more runs to a CPU's joined launch while it is still the last in the queue, and has not ended. The driver takes
// longer over a launch than a small step takes, so a loop that is ahead of the device gains all that time.
//
// The launch has a box in memory that the host shares (compiler/join/mail.hpp). A run is a letter there, with the
// arguments. Only the driver knows a buffer's address, so a letter names its buffers by their places among the launch's
// own.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "../../compiler/base/linkage.hpp"
#include "api.hpp"
#include "argument.hpp"

namespace kiln::detail {

struct Kernel;

class Mailbox {
 public:
  KILN_INLINE Mailbox();
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  KILN_INLINE ~Mailbox();

  /// Before any launch. Without this it has no boxes.
  KILN_INLINE void employ(cl_context context);

  /// For good. It is for a queue that others enqueue on too.
  void dismiss() { dismissed_ = true; }

  /// Before any command that a run must not overtake. A marker may be overtaken, and so may the filling of a new
  /// buffer: the driver keeps a launch's buffers, so no new one has the handle of any.
  void note_command() { commands_.fetch_add(1); }

  // The rest is for one thread at a time. `arguments` start with so many buffers.

  /// False if the run needs a launch of its own.
  [[nodiscard]] KILN_INLINE bool post(const Kernel& kernel, std::span<const Argument> arguments, size_t buffers);

  /// For the next command, a launch. Adds the two arguments that name its box, which may be none.
  KILN_INLINE void open(std::shared_ptr<const Kernel> kernel, std::vector<Argument>& arguments, size_t buffers);

  /// That launch was refused.
  KILN_INLINE void withdraw();

 private:
  struct Boxes;

  std::unique_ptr<Boxes> boxes_;
  cl_mem memory_ = nullptr;
  std::atomic<bool> dismissed_ = false;
  std::atomic<uint64_t> commands_ = 0;
  size_t first_ = 0;     // the box of the first launch
  bool shared_ = false;  // the host has seen that one closed, so the driver has made no copy of the memory

  // Of the last launch that got a box.
  size_t box_ = 0;
  uint64_t command_ = 0;
  std::shared_ptr<const Kernel> kernel_;
  std::vector<uint64_t> buffers_;
};

}  // namespace kiln::detail
