// Sums up what the profiler is told, in memory that does not grow with the length of the run.
#pragma once

#include <deque>
#include <map>
#include <thread>
#include <unordered_map>

#include "../context.hpp"
#include "../opencl/driver.hpp"
#include "../profiler.hpp"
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

/// A command that has just been enqueued.
struct LaunchRecord {
  const Context& context;
  const std::string &id, &name;
  int64_t bytes, start;
  Owned<cl_event> event;
};

/// Tells the running profiler, if there is one. Never throws for a fault of the driver.
KILN_INLINE void record_launch(LaunchRecord launch);

/// Acts on KILN_PROFILE, once.
KILN_INLINE void profile_if_asked();
KILN_INLINE void write_exit_report();

/// One run of the profiler. Its owner holds a lock around each call.
class Recorder {
 public:
  static constexpr size_t most_spans = 200'000;  // the first half stays; the second is a ring of the latest
  static constexpr size_t most_scopes = 1000;    // further names share one row

  KILN_INLINE Recorder();

  /// Whether the moment is in this run, and not in one before it.
  bool covers(int64_t moment) const { return moment >= origin_; }

  KILN_INLINE void add_stage(Stage stage, Interval host, int64_t own_nanoseconds, int64_t count, int64_t bytes);
  KILN_INLINE void add_launch(LaunchRecord launch, Interval host, const std::shared_ptr<ScopeCall>& call);
  KILN_INLINE void enter(ScopeCall& call, std::string_view name);
  KILN_INLINE void leave(const ScopeCall& call);
  KILN_INLINE Profile finish() &&;

 private:
  struct InFlight {
    Owned<cl_event> event;
    std::shared_ptr<ScopeCall> call;
    int64_t enqueued;
    int kernel;
    bool first;
  };
  struct Lane {  // a device
    std::deque<InFlight> in_flight;
    int track = 0;
    int64_t busy_until = 0;
  };
  struct ScopeNode {
    Profile::Scope row;
    int name = 0;
    std::map<std::string, int, std::less<>> inner;
  };

  KILN_INLINE void collect(Lane& lane, size_t count);
  KILN_INLINE void add_device_time(Lane& lane, const InFlight& launch, Interval device);
  KILN_INLINE void add_host_span(int name, Interval interval);
  KILN_INLINE void add_span(int name, int track, Interval interval, int64_t bytes_in_use);
  KILN_INLINE int add_name(std::string_view name);
  KILN_INLINE int add_track(std::string name);
  KILN_INLINE Profile::Calls& calls_of(const ScopeCall& call);

  const int64_t origin_ = now_nanoseconds();
  Profile profile_;
  std::unordered_map<std::string, int> kernel_rows_;  // by id
  std::vector<int> kernel_names_;                     // by row, in the timeline
  std::vector<ScopeNode> scopes_{1};                  // a tree, whose root stands for no scope
  std::map<const Context*, Lane> lanes_;
  std::map<std::thread::id, int> thread_tracks_;
};

}  // namespace kiln::detail
