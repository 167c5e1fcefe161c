#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../../compiler/base/sort_stably.hpp"
#include "counters.hpp"
#include "recorder.hpp"

namespace kiln::detail {
namespace recorder {

inline constexpr int64_t small_read_bytes = 64 << 10;
inline constexpr int64_t collect_every = 64;  // launches
inline constexpr size_t most_series = 4096;

/// The first few, every 16th, and those long enough to hide the cost.
inline bool is_due(const Series& series) {
  return series.launches < 4 || series.launches % 16 == 0 || series.latest_nanoseconds > 100'000;
}

inline int64_t device_clock(cl_event event, cl_profiling_info moment) {
  return static_cast<int64_t>(query<cl_ulong>(clGetEventProfilingInfo, event, moment));
}

}  // namespace recorder

KILN_INLINE ProfileRecorder::ProfileRecorder(profiler::Timing timing) : timing_(timing) {
  for (const char* name :
       {"fuse", "emit", "compile", "load from disk", "allocate", "upload", "download", "launch", "wait"}) {
    profile_.stages.push_back({.name = name});
    add_name(name);
  }
}

KILN_INLINE void ProfileRecorder::add_stage(Stage stage, Interval host, int64_t own_nanoseconds, int64_t count,
                                            int64_t bytes) {
  Profile::Stage& row = profile_.stages[static_cast<size_t>(stage)];
  row.count += count;
  row.bytes += bytes;
  row.time += to_seconds(own_nanoseconds);
  if (stage == Stage::download && bytes <= recorder::small_read_bytes) {
    profile_.small_read_time += to_seconds(own_nanoseconds);
  }
  add_host_span(static_cast<int>(stage), host);
}

KILN_INLINE void ProfileRecorder::prepare(TimedLaunch& launch, const std::string& id, const std::string& name) {
  const auto [row, is_new_kernel] = kernel_rows_.try_emplace(id, static_cast<int>(profile_.kernels.size()));
  if (is_new_kernel) {
    profile_.kernels.push_back({.id = id, .name = name});
    kernel_names_.push_back(add_name(name));
  }
  const auto [place, is_new_device] = lanes_.try_emplace(launch.device);
  Lane& lane = place->second;
  if (is_new_device) {
    profile_.devices.push_back(launch.device->name);
    lane.track = add_track("device: " + launch.device->name);
  }
  if (lane.series.size() == recorder::most_series) lane.series.clear();
  std::shared_ptr<Series>& series = lane.series[{row->second, launch.groups, launch.bytes}];
  if (!series) series = std::make_shared<Series>(Series{.kernel = row->second});
  launch.series = series;
  launch.timed = timing_ == profiler::Timing::every_launch || !launch.device->gpu || recorder::is_due(*series);
}

KILN_INLINE void ProfileRecorder::add_launch(TimedLaunch launch, Interval host,
                                             const std::shared_ptr<ScopeCall>& call) {
  Profile::Kernel& row = profile_.kernels[launch.series->kernel];
  ++launch.series->launches;
  ++row.launches;
  row.bytes += launch.bytes;
  row.host_time += host.seconds();
  add_stage(Stage::launch, host, host.end - host.start, 1, 0);

  Lane& lane = lanes_[launch.device];
  lane.in_flight.push_back({std::move(launch.event), std::move(launch.series), call, host.start, row.launches == 1});
  if (++lane.launches % recorder::collect_every == 0) collect(lane);
}

// Takes the times of the launches that have ended, and never waits: Context::launch() bounds how many have not.
KILN_INLINE void ProfileRecorder::collect(Lane& lane) {
  std::optional<int64_t> shift;  // from the device's clock to the host's; found anew each time, since they drift
  while (true) {
    const auto timed = std::ranges::find_if(lane.in_flight, [](const InFlight& launch) { return !!launch.event; });
    if (timed == lane.in_flight.end()) return;
    const auto clock = [&](cl_profiling_info moment) { return recorder::device_clock(timed->event.get(), moment); };
    Interval device{timed->enqueued, timed->enqueued};
    try {
      if (!has_ended(timed->event.get())) return;
      if (!shift) shift = timed->enqueued - clock(CL_PROFILING_COMMAND_QUEUED);
      device = {clock(CL_PROFILING_COMMAND_START) + *shift, clock(CL_PROFILING_COMMAND_END) + *shift};
    } catch (const Error&) {
      ++profile_.untimed_launches;
    }
    retire_estimated(lane, static_cast<size_t>(timed - lane.in_flight.begin()), device.start);
    lane.in_flight.front().series->latest_nanoseconds = device.end - device.start;
    retire(lane, device, false);
  }
}

// The oldest `count` launches have no event. They had all ended at `deadline`, so estimates that do not fit are cut.
KILN_INLINE void ProfileRecorder::retire_estimated(Lane& lane, size_t count, int64_t deadline) {
  if (count == 0) return;
  int64_t left = 0;
  for (size_t i = 0; i < count; ++i) left += lane.in_flight[i].series->latest_nanoseconds;
  const int64_t room = std::max<int64_t>(0, deadline - std::max(lane.busy_until, lane.in_flight.front().enqueued));
  const double scale = left > room ? static_cast<double>(room) / static_cast<double>(left) : 1;
  const auto scaled = [&](int64_t time) { return static_cast<int64_t>(static_cast<double>(time) * scale); };
  for (; count > 0; --count) {
    const InFlight& launch = lane.in_flight.front();
    const int64_t time = launch.series->latest_nanoseconds, start = std::min(launch.enqueued, deadline - scaled(left));
    left -= time;
    ++profile_.estimated_launches;
    retire(lane, {start, start + scaled(time)}, true);
  }
}

KILN_INLINE void ProfileRecorder::retire(Lane& lane, Interval device, bool estimated) {
  const InFlight& launch = lane.in_flight.front();
  const int64_t overlap = std::max<int64_t>(0, lane.busy_until - device.start);  // the queue runs one at a time
  device = {device.start + overlap, device.end + overlap};
  if (launch.first) {
    profile_.first_launch_time += std::max(0.0, to_seconds(device.start - std::max(launch.enqueued, lane.busy_until)));
  }
  lane.busy_until = device.end;
  profile_.kernels[launch.series->kernel].device_time += device.seconds();
  for (const ScopeCall* call = launch.call.get(); call != nullptr && covers(call->start); call = call->outer.get()) {
    ++calls_of(*call).launches;
    calls_of(*call).device_time += device.seconds();
  }
  add_span({.name = kernel_names_[launch.series->kernel], .track = lane.track, .estimated = estimated}, device);
  lane.in_flight.pop_front();
}

KILN_INLINE void ProfileRecorder::enter(ScopeCall& call, std::string_view name) {
  const int outer = call.outer && covers(call.outer->start) ? call.outer->scope : 0;
  if (scopes_.size() > most_scopes && !scopes_[outer].inner.contains(name)) name = "(other scopes)";
  if (const auto found = scopes_[outer].inner.find(name); found != scopes_[outer].inner.end()) {
    call.scope = found->second;
  } else {
    call.scope = static_cast<int>(scopes_.size());
    call.first = true;
    scopes_[outer].inner.emplace(name, call.scope);
    ScopeNode node;
    node.row.name = name;
    node.row.depth = outer == 0 ? 0 : scopes_[outer].row.depth + 1;
    node.name = add_name(name);
    scopes_.push_back(std::move(node));
  }
  call.start = now_nanoseconds();
}

KILN_INLINE void ProfileRecorder::leave(const ScopeCall& call) {
  const Interval host{call.start, now_nanoseconds()};
  ++calls_of(call).count;
  calls_of(call).host_time += host.seconds();
  add_host_span(scopes_[call.scope].name, host);
}

KILN_INLINE Profile::Calls& ProfileRecorder::calls_of(const ScopeCall& call) {
  return call.first ? scopes_[call.scope].row.first : scopes_[call.scope].row.rest;
}

KILN_INLINE void ProfileRecorder::add_host_span(int name, Interval interval) {
  const auto [place, is_new] = thread_tracks_.try_emplace(std::this_thread::get_id());
  if (is_new) place->second = add_track(formatted("host: thread {}", thread_tracks_.size()));
  add_span({.name = name, .track = place->second, .bytes_in_use = counters().bytes_in_use}, interval);
}

KILN_INLINE void ProfileRecorder::add_span(Profile::Timeline::Span span, Interval interval) {
  Profile::Timeline& timeline = profile_.timeline;
  span.start = to_seconds(interval.start - origin_);
  span.time = interval.seconds();
  if (timeline.spans.size() < most_spans) return timeline.spans.push_back(span);
  timeline.spans[most_spans / 2 + static_cast<size_t>(timeline.dropped++) % (most_spans / 2)] = span;
}

KILN_INLINE int ProfileRecorder::add_name(std::string_view name) {
  profile_.timeline.names.emplace_back(name);
  return static_cast<int>(profile_.timeline.names.size()) - 1;
}

KILN_INLINE int ProfileRecorder::add_track(std::string name) {
  profile_.timeline.tracks.push_back(std::move(name));
  return static_cast<int>(profile_.timeline.tracks.size()) - 1;
}

// The caller has waited for the devices.
KILN_INLINE Profile ProfileRecorder::finish() && {
  const int64_t end = now_nanoseconds();
  profile_.time = to_seconds(end - origin_);
  for (auto& [device, lane] : lanes_) {
    collect(lane);
    retire_estimated(lane, lane.in_flight.size(), end);
  }
  std::erase_if(profile_.kernels, [](const Profile::Kernel& kernel) { return kernel.launches == 0; });  // refused

  for (std::vector<int> stack{0}; !stack.empty();) {
    const int index = stack.back();
    stack.pop_back();
    if (index != 0) profile_.scopes.push_back(scopes_[index].row);
    for (const auto& [name, inner] : scopes_[index].inner) stack.push_back(inner);
    std::sort(stack.end() - std::ssize(scopes_[index].inner), stack.end(), std::greater());  // as first entered
  }
  sort_stably(profile_.kernels, std::greater(), &Profile::Kernel::device_time);
  sort_stably(profile_.timeline.spans, {}, &Profile::Timeline::Span::start);
  return std::move(profile_);
}

}  // namespace kiln::detail
