#include "timing.hpp"

#include <algorithm>
#include <vector>

namespace bench {
namespace {

Timing time_batch(const std::function<void()>& call, const std::function<void()>& wait, int count) {
  const Stopwatch watch;
  for (int i = 0; i < count; ++i) call();
  const double host = watch.microseconds();
  wait();
  return {watch.microseconds() / count, host / count};
}

}  // namespace

Timing time_calls(const std::function<void()>& call, const std::function<void()>& wait, int calls) {
  constexpr double longest_batch = 0.25e6;
  const auto batch = [&](int count) { return time_batch(call, wait, count); };

  double estimate = batch(1).microseconds;
  if (estimate < longest_batch) estimate = batch(2).microseconds;
  const auto count = static_cast<int>(std::clamp<double>(longest_batch / estimate, 1, calls));

  std::vector<Timing> batches(estimate < longest_batch ? 7 : estimate < 3 * longest_batch ? 3 : 1);
  std::ranges::generate(batches, [&] { return batch(count); });
  std::ranges::sort(batches, {}, &Timing::microseconds);
  return batches[batches.size() / 2];
}

Timing time_one_batch(const std::function<void()>& call, const std::function<void()>& wait, int calls) {
  return time_batch(call, wait, calls);
}

double time_briefly(const std::function<void()>& call, const std::function<void()>& wait) {
  constexpr double batch = 4000;
  time_batch(call, wait, 1);
  const double estimate = time_batch(call, wait, 1).microseconds;
  return time_calls(call, wait, static_cast<int>(std::clamp<double>(batch / estimate, 1, 500))).microseconds;
}

}  // namespace bench
