#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "../../compiler/graph/error.hpp"
#include "recorder.hpp"

namespace kiln::detail {
namespace recorder {

inline constexpr int64_t small_read_bytes = 64 << 10;
inline constexpr size_t batch = 256;  // the driver is asked once for so many launches whether they have ended

inline int64_t device_clock(cl_event event, cl_profiling_info moment) {
  return static_cast<int64_t>(query<cl_ulong>(clGetEventProfilingInfo, event, moment));
}

}  // namespace recorder

KILN_INLINE Recorder::Recorder() {
  for (const char* name :
       {"fuse", "emit", "compile", "load from disk", "allocate", "upload", "download", "launch", "wait"}) {
    profile_.stages.push_back({.name = name});
    add_name(name);
  }
}

KILN_INLINE void Recorder::add_stage(Stage stage, Interval host, int64_t own_nanoseconds, int64_t count,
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

KILN_INLINE void Recorder::add_launch(LaunchRecord launch, Interval host, const std::shared_ptr<ScopeCall>& call) {
  const auto [found, first] = kernel_rows_.try_emplace(launch.id, static_cast<int>(profile_.kernels.size()));
  if (first) {
    profile_.kernels.push_back({.id = launch.id, .name = launch.name});
    kernel_names_.push_back(add_name(launch.name));
  }
  Profile::Kernel& row = profile_.kernels[found->second];
  ++row.launches;
  row.bytes += launch.bytes;
  row.host_time += host.seconds();
  add_stage(Stage::launch, host, host.end - host.start, 1, 0);

  const auto [place, is_new] = lanes_.try_emplace(&launch.context);
  Lane& lane = place->second;
  if (is_new) {
    profile_.devices.push_back(launch.context.name());
    lane.track = add_track("device: " + launch.context.name());
  }
  lane.in_flight.push_back({std::move(launch.event), call, host.start, found->second, first});

  // This never waits. The launch path keeps the host within a few thousand launches of the device.
  if (lane.in_flight.size() % recorder::batch != 0) return;
  try {
    while (lane.in_flight.size() > recorder::batch && has_ended(lane.in_flight[recorder::batch - 1].event.get())) {
      collect(lane, recorder::batch);
    }
  } catch (const Error&) {  // asked again after the next batch
  }
}

/// Takes the device times of the oldest `count` launches, which have ended.
KILN_INLINE void Recorder::collect(Lane& lane, size_t count) {
  std::optional<int64_t> shift;  // from the device's clock to the host's; found anew each time, since they drift
  for (; count > 0; --count) {
    const InFlight launch = std::move(lane.in_flight.front());
    lane.in_flight.pop_front();
    for (const ScopeCall* call = launch.call.get(); call && covers(call->start); call = call->outer.get()) {
      ++calls_of(*call).launches;
    }
    const auto clock = [&](cl_profiling_info moment) { return recorder::device_clock(launch.event.get(), moment); };
    try {
      if (!shift) shift = launch.enqueued - clock(CL_PROFILING_COMMAND_QUEUED);
      add_device_time(lane, launch,
                      {clock(CL_PROFILING_COMMAND_START) + *shift, clock(CL_PROFILING_COMMAND_END) + *shift});
    } catch (const Error&) {
      ++profile_.untimed_launches;
    }
  }
}

KILN_INLINE void Recorder::add_device_time(Lane& lane, const InFlight& launch, Interval device) {
  const int64_t overlap = std::max<int64_t>(0, lane.busy_until - device.start);  // by an error in the shift
  device = {device.start + overlap, device.end + overlap};
  if (launch.first) {
    profile_.first_launch_time += std::max(0.0, to_seconds(device.start - std::max(launch.enqueued, lane.busy_until)));
  }
  lane.busy_until = device.end;
  profile_.kernels[launch.kernel].device_time += device.seconds();
  for (const ScopeCall* call = launch.call.get(); call && covers(call->start); call = call->outer.get()) {
    calls_of(*call).device_time += device.seconds();
  }
  add_span(kernel_names_[launch.kernel], lane.track, device, -1);
}

KILN_INLINE void Recorder::enter(ScopeCall& call, std::string_view name) {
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

KILN_INLINE void Recorder::leave(const ScopeCall& call) {
  const Interval host{call.start, now_nanoseconds()};
  ++calls_of(call).count;
  calls_of(call).host_time += host.seconds();
  add_host_span(scopes_[call.scope].name, host);
}

KILN_INLINE Profile::Calls& Recorder::calls_of(const ScopeCall& call) {
  return call.first ? scopes_[call.scope].row.first : scopes_[call.scope].row.rest;
}

KILN_INLINE void Recorder::add_host_span(int name, Interval interval) {
  const auto [place, is_new] = thread_tracks_.try_emplace(std::this_thread::get_id());
  if (is_new) place->second = add_track(fmt::format("host: thread {}", thread_tracks_.size()));
  add_span(name, place->second, interval, bytes_in_use());
}

KILN_INLINE void Recorder::add_span(int name, int track, Interval interval, int64_t bytes_in_use) {
  Profile::Timeline& timeline = profile_.timeline;
  const Profile::Timeline::Span span{name, track, to_seconds(interval.start - origin_), interval.seconds(),
                                     bytes_in_use};
  if (timeline.spans.size() < most_spans) return timeline.spans.push_back(span);
  timeline.spans[most_spans / 2 + static_cast<size_t>(timeline.dropped++) % (most_spans / 2)] = span;
}

KILN_INLINE int Recorder::add_name(std::string_view name) {
  profile_.timeline.names.emplace_back(name);
  return static_cast<int>(profile_.timeline.names.size()) - 1;
}

KILN_INLINE int Recorder::add_track(std::string name) {
  profile_.timeline.tracks.push_back(std::move(name));
  return static_cast<int>(profile_.timeline.tracks.size()) - 1;
}

KILN_INLINE Profile Recorder::finish() && {
  const int64_t start = now_nanoseconds();
  int64_t unfinished = 0;
  for (auto& [context, lane] : lanes_) {
    if (lane.in_flight.empty()) continue;
    cl_event last = lane.in_flight.back().event.get();
    clWaitForEvents(1, &last);  // if this fails, the launches count as untimed
    ++unfinished;
  }
  const Interval waited{start, now_nanoseconds()};
  if (unfinished > 0) add_stage(Stage::wait, waited, waited.end - waited.start, 0, 0);
  profile_.time = to_seconds(waited.end - origin_);
  for (auto& [context, lane] : lanes_) collect(lane, lane.in_flight.size());

  for (std::vector<int> stack{0}; !stack.empty();) {
    const int index = stack.back();
    stack.pop_back();
    if (index != 0) profile_.scopes.push_back(scopes_[index].row);
    for (const auto& [name, inner] : scopes_[index].inner) stack.push_back(inner);
    std::sort(stack.end() - std::ssize(scopes_[index].inner), stack.end(), std::greater());  // as first entered
  }
  std::ranges::stable_sort(profile_.kernels, std::greater(), &Profile::Kernel::device_time);
  std::ranges::sort(profile_.timeline.spans, {}, &Profile::Timeline::Span::start);
  return std::move(profile_);
}

}  // namespace kiln::detail
