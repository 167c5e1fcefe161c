// A thread that hands launches and uploads to the driver. That takes the host longer than making the graph did, so in
// a loop that waits for no result the two are better done side by side.
//
// It works only in such loops, and sleeps otherwise. Its commands keep their order, and whatever else is enqueued first
// catches up with them. One that the driver refuses stays at the head of the backlog, and is tried again then.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "../../compiler/base/linkage.hpp"
#include "argument.hpp"

namespace kiln::detail {

struct Kernel;

class Courier {
 public:
  /// Enqueues a launch or, with no kernel, an upload. It gives the driver's status, 0 for success, and does not throw.
  using Deliver = std::function<int(Kernel*, std::span<const Argument>, int64_t groups)>;

  /// How long its thread looks out for more before it sleeps. Waking it costs about ten launches.
  static constexpr std::chrono::microseconds patience{200};

  /// A program that gets so many launches ahead waits.
  static constexpr uint64_t most_waiting = 1024;

  Courier() = default;
  Courier(const Courier&) = delete;
  Courier& operator=(const Courier&) = delete;
  KILN_INLINE ~Courier();

  /// Before any launch. Without this it takes none.
  void employ(Deliver deliver) { deliver_ = std::move(deliver), employed_ = true; }

  /// For good, and catches up. It is for a queue that others enqueue on too.
  [[nodiscard]] KILN_INLINE int dismiss();

  /// A run of so many launches begins. One thread at a time.
  KILN_INLINE void expect(size_t launches);

  /// The program waits for the device, so it had nothing to do meanwhile.
  void note_wait() { runs_.store(0, std::memory_order_relaxed); }

  /// Whether to try post().
  bool is_on_duty() const {
    return working_.load(std::memory_order_relaxed) && runs_.load(std::memory_order_relaxed) >= runs_before_duty;
  }

  /// False if it does not take the launch.
  [[nodiscard]] KILN_INLINE bool post(std::shared_ptr<Kernel> kernel, std::span<const Argument> arguments,
                                      int64_t groups);

  bool has_backlog() const { return delivered_.load() != posted_.load(); }

  /// Returns when the driver has all that was posted so far, or with the status of a refusal.
  [[nodiscard]] int catch_up() { return has_backlog() ? deliver_up_to(posted_) : 0; }

  /// Whether a launch of the backlog has such an argument.
  KILN_INLINE bool mentions(uint64_t bits);

 private:
  struct Parcel {
    std::shared_ptr<Kernel> kernel;
    int64_t groups;
    size_t first, count;  // of its arguments
  };
  struct Bag {
    std::vector<Parcel> parcels;
    std::vector<Argument> arguments;
    size_t next = 0;  // to deliver
  };
  using Clock = std::chrono::steady_clock;

  /// A step that reads its result may have a few runs, and gains nothing.
  static constexpr uint32_t runs_before_duty = 3;

  KILN_INLINE int deliver_up_to(uint64_t count);
  KILN_INLINE int deliver_bag();
  KILN_INLINE bool do_rounds();
  KILN_INLINE void work();

  Deliver deliver_;
  std::atomic<bool> employed_ = false;
  std::atomic<uint32_t> runs_ = 0;     // since the last wait
  std::atomic<bool> working_ = false;  // until its thread has really woken, the program is quicker by itself
  Clock::time_point last_run_;         // while the thread slept
  std::thread thread_;

  alignas(64) std::mutex posting_;  // over the next four
  Bag posts_;
  std::atomic<bool> awake_ = false;
  bool ending_ = false;
  std::atomic<uint64_t> posted_ = 0;
  std::condition_variable woken_;

  alignas(64) std::mutex delivering_;  // over the next two. It is taken first
  Bag round_;
  alignas(64) std::atomic<uint64_t> delivered_ = 0;  // a waiting thread keeps reading it
};

}  // namespace kiln::detail
