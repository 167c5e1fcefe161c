// The evaluations of one device take turns, so that the graph's lock need not be held while its driver is called: any
// allocation or enqueue may wait for the device.
//
// A run is decided under the lock, enqueued outside it, and committed under it again. Meanwhile its lane is busy, and
// nothing else walks the device's nodes, changes their buffers, or takes a new reference to one that the program does
// not hold. So what the walk has decided, such as which buffers to overwrite, stays true.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "run.hpp"
#include "walk.hpp"

namespace kiln::detail {

using GraphLock = std::unique_lock<std::mutex>;

/// Lets go of the lock while it lasts.
class Unlocked {
 public:
  explicit Unlocked(GraphLock& lock) : lock_(lock) { lock_.unlock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { lock_.lock(); }

 private:
  GraphLock& lock_;
};

/// Used under the graph's lock.
class Lane {
 public:
  static bool is_busy(const Context& context) { return context.lane && context.lane->busy_; }

  /// The device's lane, once it is not busy. Other threads may change the graph meanwhile.
  static Lane& await(GraphLock& lock, Context& context) {
    if (!context.lane) context.lane = std::make_shared<Lane>();
    Lane& lane = *context.lane;
    while (lane.busy_) lane.freed_.wait(lock);
    return lane;
  }

  /// Calls `enqueue` outside the lock, which has been held since await().
  template <class Enqueue>
  void occupy(GraphLock& lock, Enqueue enqueue) {
    const auto vacate = [](Lane* lane) {
      lane->busy_ = false;
      lane->freed_.notify_all();
    };
    const std::unique_ptr<Lane, decltype(vacate)> occupied(this);
    busy_ = true;
    const Unlocked unlocked(lock);
    enqueue();
  }

  /// Enqueues the rest of a run that was cut short.
  void finish(GraphLock& lock, const Node& result) {
    const std::shared_ptr<UnfinishedRun> unfinished = result.extras()->unfinished;
    occupy(lock, [&] { unfinished->run.resume(); });
  }

  Walk walk;
  Run run;

 private:
  bool busy_ = false;
  std::condition_variable freed_;
};

}  // namespace kiln::detail
