#pragma once

#include <algorithm>
#include <system_error>
#include <utility>

#include "courier.hpp"

namespace kiln::detail {

namespace delivering {

// A run of so many launches repays waking the thread.
inline constexpr size_t long_run = 16;

/// For a mutex that is held only for moments, where going to sleep on it would cost far more.
inline std::unique_lock<std::mutex> soon(std::mutex& mutex) {
  for (int tries = 0; tries < 256; ++tries) {
    if (mutex.try_lock()) return {mutex, std::adopt_lock};
  }
  return std::unique_lock(mutex);
}

}  // namespace delivering

KILN_INLINE Courier::~Courier() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(posting_);
    ending_ = true;
  }
  woken_.notify_one();
  thread_.join();
}

KILN_INLINE int Courier::dismiss() {
  {
    const std::lock_guard lock(posting_);
    employed_ = false;
  }
  return catch_up();
}

KILN_INLINE void Courier::expect(size_t launches) {
  if (!employed_.load(std::memory_order_relaxed)) return;
  const uint32_t runs = std::min(runs_.load(std::memory_order_relaxed) + 1, runs_before_duty);
  runs_.store(runs, std::memory_order_relaxed);
  if (runs < runs_before_duty || awake_.load(std::memory_order_relaxed) || has_backlog()) return;
  const Clock::time_point now = Clock::now();
  if (now - std::exchange(last_run_, now) > patience && launches < delivering::long_run) return;
  try {
    if (!thread_.joinable()) thread_ = std::thread([this] { work(); });
  } catch (const std::system_error&) {  // the process may have no more threads
    employed_ = false;
    return;
  }
  {
    const std::lock_guard lock(posting_);
    awake_ = true;
  }
  woken_.notify_one();
}

KILN_INLINE bool Courier::post(std::shared_ptr<Kernel> kernel, std::span<const Argument> arguments, int64_t groups) {
  while (posted_ - delivered_ >= most_waiting && awake_) std::this_thread::sleep_for(patience);
  const auto lock = delivering::soon(posting_);
  if (!awake_ || !employed_) return false;
  const size_t first = posts_.arguments.size();
  posts_.arguments.insert(posts_.arguments.end(), arguments.begin(), arguments.end());
  posts_.parcels.push_back({std::move(kernel), groups, first, arguments.size()});
  ++posted_;
  return true;
}

// Under `delivering_`.
KILN_INLINE int Courier::deliver_bag() {
  if (round_.next == round_.parcels.size()) {
    round_.parcels.clear(), round_.arguments.clear(), round_.next = 0;
    const auto lock = delivering::soon(posting_);
    std::swap(round_, posts_);
  }
  for (; round_.next < round_.parcels.size(); ++round_.next, ++delivered_) {
    const auto& [kernel, groups, first, count] = round_.parcels[round_.next];
    if (const int status = deliver_(kernel.get(), std::span(round_.arguments).subspan(first, count), groups))
      return status;
  }
  return 0;
}

// To be woken would cost this thread many launches' time, so it stays awake while the other makes progress.
KILN_INLINE int Courier::deliver_up_to(uint64_t count) {
  uint64_t seen = delivered_;
  for (Clock::time_point last = Clock::now(); working_ && Clock::now() - last < patience; std::this_thread::yield()) {
    if (seen >= count) return 0;
    if (const uint64_t now = delivered_; std::exchange(seen, now) != now) last = Clock::now();
  }
  const std::lock_guard lock(delivering_);
  int status = 0;
  while (status == 0 && delivered_ < count) status = deliver_bag();
  return status;
}

KILN_INLINE bool Courier::mentions(uint64_t bits) {
  const std::lock_guard first(delivering_), second(posting_);
  return std::ranges::count(round_.arguments, bits, &Argument::bits) +
             std::ranges::count(posts_.arguments, bits, &Argument::bits) >
         0;
}

/// Delivers until nothing has come for a while. False after a refusal.
KILN_INLINE bool Courier::do_rounds() {
  for (Clock::time_point last = Clock::now(); Clock::now() - last < patience;) {
    if (!has_backlog() || !delivering_.try_lock()) {
      std::this_thread::yield();
      continue;
    }
    const std::lock_guard lock(delivering_, std::adopt_lock);
    if (deliver_bag() != 0) return false;
    last = Clock::now();
  }
  return true;
}

KILN_INLINE void Courier::work() {
  std::unique_lock lock(posting_);
  for (;;) {
    woken_.wait(lock, [&] { return awake_ || ending_; });
    if (ending_) return;
    lock.unlock();
    working_ = true;
    const bool accepted = do_rounds();
    working_ = false;
    lock.lock();
    awake_ = accepted && has_backlog();
  }
}

}  // namespace kiln::detail
