// Sums up what the profiler is told, in memory that does not grow with the length of the run.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <thread>
#include <unordered_map>

#include "../opencl/driver.hpp"
#include "profiler.hpp"
#include "replanning.hpp"
#include "stage.hpp"

namespace kiln::detail {

/// One passage through a scope. Its launches keep it alive until their device times are known.
struct ScopeCall {
  std::shared_ptr<ScopeCall> outer;
  int64_t start = 0;
  int scope = 0;
  bool first = false;
};

struct Interval {
  int64_t start, end;  // nanoseconds on the host's clock

  double seconds() const { return to_seconds(end - start); }
};

/// The launches of one kernel at one size. On NVIDIA's driver, timing a launch costs twice the launch, so on a GPU only
/// some launches of a short kernel are timed, and each of the others is taken to last as long as the latest that was.
struct Series {
  int kernel = 0;
  int64_t launches = 0, latest_nanoseconds = 0;
};

struct ProfiledDevice {
  std::string name;
  bool gpu;
};

struct TimedLaunch {
  const ProfiledDevice* device;
  int64_t groups, bytes;
  std::shared_ptr<Series> series{};
  bool timed = false;
  Owned<cl_event> event{};
};

/// Stands around the enqueue of a kernel. Never throws for a fault of the driver.
class LaunchTimer {
 public:
  LaunchTimer(const ProfiledDevice& device, const std::string& id, const std::string& name, int64_t groups,
              int64_t bytes)
      : launch_{&device, groups, bytes} {
    if (profiling()) begin(id, name);
  }

  /// The last argument of the enqueue.
  cl_event* event() { return launch_.timed ? &event_ : nullptr; }

  void enqueued() {
    if (launch_.series) end();
  }

 private:
  KILN_INLINE void begin(const std::string& id, const std::string& name);
  KILN_INLINE void end();

  TimedLaunch launch_;
  int64_t start_ = 0;
  cl_event event_ = nullptr;
};

/// Acts on KILN_PROFILE, once.
KILN_INLINE void profile_if_asked();
KILN_INLINE void write_exit_report();

/// One run of the profiler. Its owner holds a lock around each call.
class ProfileRecorder {
 public:
  static constexpr size_t most_spans = 200'000;  // the first half stays; the second is a ring of the latest
  static constexpr size_t most_scopes = 1000;    // further names share one row

  KILN_INLINE explicit ProfileRecorder(profiler::Timing timing);

  /// Whether the moment is in this run, and not in one before it.
  bool covers(int64_t moment) const { return moment >= origin_; }

  KILN_INLINE void add_stage(Stage stage, Interval host, int64_t own_nanoseconds, int64_t count, int64_t bytes);
  void add_run() { ++profile_.runs; }
  void add_plan(PlannedGraph graph) { profile_.last_change = replanning_.add(std::move(graph)); }
  KILN_INLINE void prepare(TimedLaunch& launch, const std::string& id, const std::string& name);
  KILN_INLINE void add_launch(TimedLaunch launch, Interval host, const std::shared_ptr<ScopeCall>& call);
  KILN_INLINE void enter(ScopeCall& call, std::string_view name);
  KILN_INLINE void leave(const ScopeCall& call);
  KILN_INLINE Profile finish() &&;

 private:
  struct InFlight {
    Owned<cl_event> event;  // if it is timed
    std::shared_ptr<Series> series;
    std::shared_ptr<ScopeCall> call;
    int64_t enqueued;
    bool first;  // of its kernel
  };
  struct Lane {  // a device
    std::deque<InFlight> in_flight;
    std::map<std::array<int64_t, 3>, std::shared_ptr<Series>> series;  // by kernel, groups and bytes
    int track = 0;
    int64_t launches = 0, busy_until = 0;
  };
  struct ScopeNode {
    Profile::Scope row;
    int name = 0;
    std::map<std::string, int, std::less<>> inner;
  };

  KILN_INLINE void collect(Lane& lane);
  KILN_INLINE void retire_estimated(Lane& lane, size_t count, int64_t deadline);
  KILN_INLINE void retire(Lane& lane, Interval device, bool estimated);
  KILN_INLINE void add_host_span(int name, Interval interval);
  KILN_INLINE void add_span(Profile::Timeline::Span span, Interval interval);
  KILN_INLINE int add_name(std::string_view name);
  KILN_INLINE int add_track(std::string name);
  KILN_INLINE Profile::Calls& calls_of(const ScopeCall& call);

  const profiler::Timing timing_;
  const int64_t origin_ = now_nanoseconds();
  Profile profile_;
  Replanning replanning_;
  std::unordered_map<std::string, int> kernel_rows_;  // by id
  std::vector<int> kernel_names_;                     // by row, in the timeline
  std::vector<ScopeNode> scopes_{1};                  // a tree, whose root stands for no scope
  std::map<const ProfiledDevice*, Lane> lanes_;
  std::map<std::thread::id, int> thread_tracks_;
};

/// Waits for every open device, and leaves its errors for a caller that may throw. The profiler counts the time.
KILN_INLINE void finish_all_queues();

}  // namespace kiln::detail
