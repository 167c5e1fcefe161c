// How the rest of Kiln tells the profiler where the host's time goes. Off, each report costs one relaxed load.
#pragma once

#include <atomic>
#include <cstdint>

#include "../../compiler/linkage.hpp"

namespace kiln::detail {

enum class Stage : uint8_t { fuse, emit, compile, load, allocate, upload, download, launch, wait };

inline std::atomic<bool>& profiler_switch() {
  static constinit std::atomic<bool> on = false;
  return on;
}

inline bool profiling() { return profiler_switch().load(std::memory_order_relaxed); }

KILN_INLINE int64_t now_nanoseconds();
inline double seconds_since(int64_t start) { return static_cast<double>(now_nanoseconds() - start) * 1e-9; }

/// The stage ran on this thread from `start` until now. Time in a stage inside another counts for the inner one.
KILN_INLINE void record_stage(Stage stage, int64_t start, int64_t bytes);
KILN_INLINE void record_memory(int64_t bytes_in_use);

class StageTimer {
 public:
  explicit StageTimer(Stage stage, int64_t bytes = 0)
      : stage_(stage), bytes_(bytes), start_(profiling() ? now_nanoseconds() : 0) {}
  StageTimer(const StageTimer&) = delete;
  StageTimer& operator=(const StageTimer&) = delete;
  ~StageTimer() {
    if (start_ != 0) record_stage(stage_, start_, bytes_);
  }

 private:
  Stage stage_;
  int64_t bytes_, start_;
};

}  // namespace kiln::detail
