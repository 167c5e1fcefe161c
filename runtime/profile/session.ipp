// Turns the profiler on and off, and brings each thread's reports to its one ProfileRecorder.
#pragma once

#include <cstdio>
#include <mutex>
#include <utility>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../host/fork.hpp"
#include "../host/text.hpp"
#include "../host/user_file.hpp"
#include "../opencl/open_queues.hpp"
#include "../settings/settings.hpp"
#include "recorder.hpp"

namespace kiln::detail {
namespace session {

struct Session {
  std::mutex mutex;  // over the rest
  std::unique_ptr<ProfileRecorder> recorder;
  bool report_at_exit = false;
  std::filesystem::path trace_file;  // empty for the tables
};

inline Session& session() {
  static auto* const session = new Session;
  return *session;
}

struct ThreadState {
  int64_t staged = 0;                                // nanoseconds spent in stages
  const std::shared_ptr<ScopeCall>* call = nullptr;  // of the innermost scope
};

inline ThreadState& this_thread() {
  static constinit thread_local ThreadState state;
  return state;
}

/// Calls `record` with the recorder, if the one that was running at `start` still is.
template <class Record>
void with_recorder(int64_t start, Record record) {
  const std::lock_guard lock(session().mutex);
  if (session().recorder && session().recorder->covers(start)) record(*session().recorder);
}

inline std::unique_ptr<ProfileRecorder> replace_recorder(std::unique_ptr<ProfileRecorder> next) {
  const std::lock_guard lock(session().mutex);
  profiler_switch() = next != nullptr;
  return std::exchange(session().recorder, std::move(next));
}

inline void report_at_exit(std::string_view what, std::string_view destination) {
  for (const std::string_view word : {"on", "off", "true", "false", "yes", "no"}) {
    if (destination == word) throw Error(formatted("{}: '{}' is unclear. Give 1, 0, or a file's name.", what, word));
  }
  std::filesystem::path file;
  if (destination != "0" && destination != "1") {
    // The program may change its directory, and should not learn only at its end that the file cannot be written.
    try {
      file = path_from_text(destination);
      with_path("save", file, [&] { file = std::filesystem::absolute(file); });
      check_output(file);
    } catch (const FileError& fault) {
      throw FileError(formatted("{} takes 1, or a file for the trace: {}", what, fault.what()));
    }
  }
  replace_recorder(destination == "0" ? nullptr : std::make_unique<ProfileRecorder>(profiler::Timing::sampled));
  const std::lock_guard lock(session().mutex);
  session().report_at_exit = destination != "0";
  session().trace_file = file;
}

}  // namespace session

KILN_INLINE void StageTimer::begin() {
  staged_before_ = session::this_thread().staged;
  start_ = now_nanoseconds();
}

KILN_INLINE void StageTimer::end() const {
  const Interval host{start_, now_nanoseconds()};
  const int64_t until_now = staged_before_ + host.end - host.start;
  const int64_t own = until_now - std::exchange(session::this_thread().staged, until_now);
  session::with_recorder(start_,
                         [&](ProfileRecorder& recorder) { recorder.add_stage(stage_, host, own, count_, bytes_); });
}

KILN_INLINE void note_run() {
  session::with_recorder(now_nanoseconds(), [](ProfileRecorder& recorder) { recorder.add_run(); });
}

KILN_INLINE void note_planning(PlannedGraph graph) {
  session::with_recorder(now_nanoseconds(), [&](ProfileRecorder& recorder) { recorder.add_plan(std::move(graph)); });
}

KILN_INLINE void finish_all_queues() {
  StageTimer timer(Stage::wait);
  timer.set_count(0);  // the count is of the program's own reads and syncs
  for (const Queue* queue : open_queues()) finish_quietly(*queue);
}

KILN_INLINE void LaunchTimer::begin(const std::string& id, const std::string& name) {
  start_ = now_nanoseconds();
  session::with_recorder(start_, [&](ProfileRecorder& recorder) { recorder.prepare(launch_, id, name); });
}

KILN_INLINE void LaunchTimer::end() {
  const Interval host{start_, now_nanoseconds()};
  launch_.event.reset(event_);
  session::ThreadState& thread = session::this_thread();
  thread.staged += host.end - host.start;
  session::with_recorder(start_, [&](ProfileRecorder& recorder) {
    recorder.add_launch(std::move(launch_), host, thread.call != nullptr ? *thread.call : nullptr);
  });
}

KILN_INLINE void profile_if_asked() {
  [[maybe_unused]] static const bool done = [] {
    if (const auto destination = environment("KILN_PROFILE")) session::report_at_exit("KILN_PROFILE", *destination);
    return true;
  }();
}

KILN_INLINE void write_exit_report() {
  std::unique_lock lock(session::session().mutex);
  if (!session::session().report_at_exit || !session::session().recorder) return;
  const std::filesystem::path file = session::session().trace_file;
  lock.unlock();
  try {
    const Profile profile = profiler::stop();
    if (!file.empty()) return save_trace(file, profile);
    std::fflush(stdout);
    std::fputs(('\n' + to_string(profile)).c_str(), stderr);
  } catch (const std::exception& error) {
    log_line(error.what());
  }
}

}  // namespace kiln::detail

namespace kiln::profiler {

KILN_INLINE void start(Timing timing) {
  detail::profile_if_asked();
  detail::session::replace_recorder(std::make_unique<detail::ProfileRecorder>(timing));
}

KILN_INLINE Profile stop() {
  detail::finish_all_queues();
  const auto recorder = detail::session::replace_recorder(nullptr);
  if (!recorder) throw Error("profiler::stop: the profiler is not running. Call profiler::start() first.");
  return std::move(*recorder).finish();
}

KILN_INLINE void report_at_exit(std::string_view destination) {
  detail::profile_if_asked();
  detail::session::report_at_exit("profiler::report_at_exit", destination);
}

KILN_INLINE Scope::Scope(std::string_view name, Wait wait) : wait_(wait) {
  using namespace detail;
  profile_if_asked();
  if (!profiling()) return;
  const std::lock_guard lock(session::session().mutex);
  if (!session::session().recorder) return;
  call_ = std::make_shared<ScopeCall>();
  outer_ = session::this_thread().call;
  if (outer_ != nullptr) call_->outer = *outer_;
  session::session().recorder->enter(*call_, name);
  session::this_thread().call = &call_;
}

KILN_INLINE Scope::~Scope() {
  using namespace detail;
  if (!call_) return;
  if (wait_ == Wait::yes && !forked) finish_all_queues();
  session::this_thread().call = outer_;
  session::with_recorder(call_->start, [&](ProfileRecorder& recorder) { recorder.leave(*call_); });
}

}  // namespace kiln::profiler
