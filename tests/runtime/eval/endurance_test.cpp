// Many threads, and many steps.
#include <future>
#include <kiln/kiln.hpp>
#include <latch>
#include <runtime/cache_admin/disk_cache.hpp>
#include <runtime/profile/recorder.hpp>

#include "../../support/catch.hpp"
#include "../../support/runtime.hpp"

#ifdef __GLIBC__
#include <malloc.h>
#endif

using namespace kiln;

namespace {

using Floats = std::vector<float>;

/// What the whole process holds of the heap, the driver included; 0 where nothing tells.
int64_t host_bytes() {
#ifdef __GLIBC__
  const auto heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
#else
  return 0;
#endif
}

/// Fits y = 2 x, with a new batch and a new rate at each step.
struct Training {
  void run(int steps) {
    for (int i = 0; i < steps; ++i, ++step) {
      const profiler::Scope scope("step");
      const Array x = array(Floats{1, static_cast<float>(step % 3)});
      const auto [loss, grads] = value_and_grad(
          [&](const Arrays& w) {
            const Array error = x * w[0] - x * 2;
            return sum(error * error);
          },
          {weight});
      weight -= (0.03 + 1e-7 * step) * grads[0];
      total += loss;
      eval(weight, total);
    }
    kiln::sync();
  }

  Array weight = array({0.F}), total = array({0.F});
  int step = 0;
};

void require_flat(int steps, bool profiled) {
  array(Floats(1 << 22));  // so that the chunks which uploads go round in are all there
  if (profiled) profiler::start();
  Training training;
  const auto quarter = [&] {
    reset_stats();
    training.run(steps / 4);
    return stats();
  };
  quarter();
  const Stats early = quarter();
  const int64_t host = host_bytes();
  quarter();
  const Stats late = quarter();

  CHECK(late.compiles == 0);
  CHECK(late.launches == early.launches);
  CHECK(late.peak_bytes == early.peak_bytes);
  CHECK(late.bytes_in_use == early.bytes_in_use);
  const size_t timeline = profiled ? 2 * detail::ProfileRecorder::most_spans * sizeof(Profile::Timeline::Span) : 0;
  CHECK(host_bytes() - host < static_cast<int64_t>(timeline) + 100'000);
  CHECK(std::abs(training.weight.item<float>() - 2) < 1e-4);
  if (!profiled) return;
  const Profile profile = profiler::stop();
  CHECK(profile.scopes.at(0).rest.count == steps - 1);
  CHECK(profile.timeline.spans.size() <= detail::ProfileRecorder::most_spans);
}

}  // namespace

TEST_CASE("a step costs no more after a thousand") { require_flat(1000, GENERATE(false, true)); }
TEST_CASE("a step costs no more after 20,000", "[large]") { require_flat(20'000, GENERATE(false, true)); }

TEST_CASE("16 threads on a cold cache share inputs and pending nodes", "[threads]") {
  constexpr int threads = 16, rounds = 20;
  const test::ScratchCache scratch;
  const Device device = detail::open_narrowed(current_device(), "");
  const DeviceScope scope(device);
  const Array x = array(Floats{1, 2, 3, 4});
  Arrays pending;
  for (int round = 0; round < rounds; ++round) pending.push_back(x * 2 + round);

  std::latch start(threads);
  const auto mistakes_of = [&](int thread) {
    const DeviceScope own(device);
    start.arrive_and_wait();
    int mistakes = 0;
    for (int round = 0; round < rounds; ++round) {
      const Array& shared = pending[static_cast<size_t>(round)];
      const auto r = static_cast<float>(round), t = static_cast<float>(thread);
      Array mine = shared;
      mine += thread;
      const auto grads = value_and_grad([&](const Arrays& w) { return sum(w[0] * x); }, {shared}).grads;
      if (thread % 2 == 0) eval(shared);
      mistakes += mine.to_vector<float>() != Floats{2 + r + t, 4 + r + t, 6 + r + t, 8 + r + t} ? 1 : 0;
      mistakes += grads[0].to_vector<float>() != Floats{1, 2, 3, 4} ? 1 : 0;
      mistakes += shared.to_vector<float>() != Floats{2 + r, 4 + r, 6 + r, 8 + r} ? 1 : 0;
    }
    return mistakes;
  };
  reset_stats();
  std::vector<std::future<int>> results;
  results.reserve(threads);
  for (int thread = 0; thread < threads; ++thread)
    results.push_back(std::async(std::launch::async, mistakes_of, thread));
  for (auto& mistakes : results) CHECK(mistakes.get() == 0);
  CHECK(cache::verify().empty());
  CHECK(std::ssize(cache::entries()) == stats().compiles);  // each kernel was built once
}
