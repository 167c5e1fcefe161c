// The one method by which everything is timed. peers/runner.py has its twin for the peers in Python.
#pragma once

#include <chrono>
#include <functional>

namespace bench {

class Stopwatch {
 public:
  double microseconds() const { return std::chrono::duration<double, std::micro>(Clock::now() - start_).count(); }
  double seconds() const { return microseconds() / 1e6; }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

struct Timing {
  double microseconds;       // a call
  double host_microseconds;  // of these, until the last call of the batch had returned
};

/// Wall clock over a batch of `calls` and one wait: the median of 7 batches, after 3 calls to warm up. Slow work gets
/// fewer calls and batches, so that a figure takes about two seconds at most. The caller has made the first call.
Timing time_calls(const std::function<void()>& call, const std::function<void()>& wait, int calls);

/// Wall clock over one batch of `calls` and one wait. The caller has made three calls to warm up.
Timing time_one_batch(const std::function<void()>& call, const std::function<void()>& wait, int calls);

/// The microseconds of time_calls(), with as many calls as make a batch of a few milliseconds. It makes the first call.
double time_briefly(const std::function<void()>& call, const std::function<void()>& wait);

}  // namespace bench
