#pragma once

#include <chrono>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "../host/fork.hpp"
#include "../settings/settings.hpp"
#include "writer.hpp"

namespace kiln::detail {
namespace writer {

struct Backlog {
  std::mutex writing;  // held while writes are done, so that whoever finishes them waits for those under way

  std::mutex mutex;  // over the rest
  std::vector<std::function<void()>> writes;
  bool attended = false;  // a thread will come for them
};

inline Backlog& backlog() {
  static auto* const backlog = new Backlog;
  return *backlog;
}

inline void attend() {
  constexpr int most_pauses = 10;  // a program that never stops compiling is cached too
  size_t seen = 1;
  for (int pause = 1;; ++pause) {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    const std::lock_guard lock(backlog().mutex);
    if (std::exchange(seen, backlog().writes.size()) < backlog().writes.size() && pause < most_pauses) continue;
    backlog().attended = false;
    break;
  }
  finish_cache_writes();
}

}  // namespace writer

KILN_INLINE void write_later(std::function<void()> write) {
  writer::Backlog& backlog = writer::backlog();
  const std::lock_guard lock(backlog.mutex);
  backlog.writes.push_back(std::move(write));
  if (backlog.attended) return;
  try {
    std::thread(writer::attend).detach();
    backlog.attended = true;
  } catch (const std::system_error&) {  // with no thread to be had, the writes are done at exit
  }
}

KILN_INLINE void finish_cache_writes() {
  if (forked) return;  // they are the parent's to do
  writer::Backlog& backlog = writer::backlog();
  const std::lock_guard writing(backlog.writing);
  std::vector<std::function<void()>> writes;
  {
    const std::lock_guard lock(backlog.mutex);
    writes.swap(backlog.writes);
  }
  for (const auto& write : writes) {
    try {
      write();
    } catch (const std::exception& error) {
      if (logs(Topic::compile)) log_line(std::string("not cached: ") + error.what());
    }
  }
}

}  // namespace kiln::detail
