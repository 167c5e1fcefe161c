// How the rest of Kiln tells the profiler where the host's time goes. Off, each report costs one relaxed load.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "../../compiler/base/linkage.hpp"

namespace kiln::detail {

enum class Stage : uint8_t { fuse, emit, compile, load, allocate, upload, download, launch, wait };

inline std::atomic<bool>& profiler_switch() {
  static constinit std::atomic<bool> on = false;
  return on;
}

inline bool profiling() { return profiler_switch().load(std::memory_order_relaxed); }

inline int64_t now_nanoseconds() {
  using namespace std::chrono;
  return duration_cast<nanoseconds>(steady_clock::now().time_since_epoch()).count();
}

inline double to_seconds(int64_t nanoseconds) { return static_cast<double>(nanoseconds) * 1e-9; }
inline double seconds_since(int64_t start) { return to_seconds(now_nanoseconds() - start); }

/// A plan begins to run, and the profiler is on.
KILN_INLINE void note_run();

/// This thread is in a stage while the object lives. Time in a stage inside another counts for the inner one.
class StageTimer {
 public:
  explicit StageTimer(Stage stage, int64_t bytes = 0) : stage_(stage), bytes_(bytes) {
    if (profiling()) begin();
  }
  StageTimer(const StageTimer&) = delete;
  StageTimer& operator=(const StageTimer&) = delete;
  ~StageTimer() {
    if (start_ != 0) end();
  }

  /// How many things the stage did, if not one.
  void set_count(int64_t count) { count_ = count; }

 private:
  KILN_INLINE void begin();
  KILN_INLINE void end() const;

  Stage stage_;
  int64_t bytes_, count_ = 1, start_ = 0, staged_before_ = 0;
};

}  // namespace kiln::detail
