// The profiler of host and device time. docs/profiler.md shows its output.
#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "../../compiler/base/linkage.hpp"

namespace kiln {
namespace detail {
struct ScopeCall;
}

/// What Kiln did between profiler::start() and profiler::stop(), in all threads and on all devices. Times are seconds.
struct Profile {
  struct Kernel {
    std::string id, name;  // as `kiln cache list` shows them
    int64_t launches = 0, bytes = 0;
    double device_time = 0, host_time = 0;
  };
  struct Stage {
    std::string name;
    int64_t count = 0, bytes = 0;
    double time = 0;  // without that of the stages inside it
  };
  struct Calls {  // totals, inner scopes included
    int64_t count = 0, launches = 0;
    double host_time = 0, device_time = 0;
  };
  struct Scope {
    std::string name;
    int depth = 0;
    Calls first, rest;
  };
  struct Timeline {
    struct Span {
      int name = 0, track = 0;
      double start = 0, time = 0;
      int64_t bytes_in_use = -1;  // at its end, on a host's track
      bool estimated = false;
    };
    std::vector<std::string> names, tracks;
    std::vector<Span> spans;
    int64_t dropped = 0;  // from the middle of a long run; the tables count them all the same
  };

  double time = 0;
  std::vector<std::string> devices;
  std::vector<Kernel> kernels;  // the most device time first
  std::vector<Stage> stages;    // fuse, emit, compile, load from disk, allocate, upload, download, launch, wait
  std::vector<Scope> scopes;    // each before the scopes inside it
  Timeline timeline;

  int64_t runs = 0;            // of plans: one for each eval() or read that had something to compute
  double small_read_time = 0;  // the part of "download" that is round trips rather than bytes
  double first_launch_time =
      0;  // idle before each kernel's first launch: where some drivers do most of their compiling
  int64_t estimated_launches = 0;  // see profiler::Timing
  int64_t untimed_launches = 0;    // the driver gave no device time for these
  std::string last_change;         // what set the last graph that was planned apart from one before it
};

/// What a program's time went to most.
struct Verdict {
  enum class Bound : uint8_t { nothing, launches, compiling, transfers, reads, device, planning };
  Bound bound;
  std::string text;  // the figures, and what to try
};

KILN_INLINE Verdict verdict(const Profile& profile);

/// The tables and the verdict.
KILN_INLINE std::string to_string(const Profile& profile);
KILN_INLINE std::ostream& operator<<(std::ostream& out, const Profile& profile);

/// Writes JSON in Chrome's trace format, which ui.perfetto.dev opens. Throws FileError.
KILN_INLINE void save_trace(const std::filesystem::path& file, const Profile& profile);

namespace profiler {

/// On a GPU, timing a launch can cost more than the launch. `sampled` times the first few and every 16th launch of a
/// short kernel at each size, and estimates the others from those. On a CPU every launch is timed.
enum class Timing : uint8_t { sampled, every_launch };

/// Starts afresh.
KILN_INLINE void start(Timing timing = Timing::sampled);

/// Waits for the devices first.
KILN_INLINE Profile stop();

/// KILN_PROFILE: starts now, and at exit prints to stderr (for "1") or saves a trace (for a file name). "0" cancels.
KILN_INLINE void report_at_exit(std::string_view destination);

/// Whether a scope waits for the devices at its end, so that its host time covers its work.
enum class Wait : uint8_t { no, yes };

/// Names the work that this thread launches while the object lives. With the profiler off it does nothing, and never
/// waits. Arrays are lazy, so the scope that counts is the one around the eval() or the read.
class Scope {
 public:
  KILN_INLINE explicit Scope(std::string_view name, Wait wait = Wait::no);
  KILN_INLINE ~Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 private:
  std::shared_ptr<detail::ScopeCall> call_;
  const std::shared_ptr<detail::ScopeCall>* outer_ = nullptr;
  Wait wait_;
};

}  // namespace profiler
}  // namespace kiln
