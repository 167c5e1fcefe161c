// The thread that hands a loop's launches to the driver: by itself, and behind a real device.
#include <atomic>
#include <kiln/kiln.hpp>
#include <numeric>
#include <runtime/device/context_state.hpp>
#include <thread>
#include <vector>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/driver_shim.hpp"

using namespace kiln;
using detail::Argument;
using detail::Courier;

namespace {

/// Posts one command, as a loop that has gone on for a while would.
void post(Courier& courier, uint64_t number) {
  const Argument argument{number, 8};
  do {
    courier.expect(100);
  } while (!courier.is_on_duty() || !courier.post(nullptr, {&argument, 1}, 0));
}

/// A device of its own with a courier, which a CPU would not get.
Device with_courier() {
  const Device device = detail::open_narrowed(current_device(), "");
  detail::employ_courier(detail::context_of(device).state());
  return device;
}

/// Enough launches that a run wakes the courier, however slow the host is.
struct Counters {
  Counters() {
    for (int k = 0; k < 20; ++k) totals.push_back(array(std::vector<int32_t>(4, 0)));
  }

  void step(int32_t number) {
    const Array term = array(std::vector<int32_t>(4, number));
    for (Array& total : totals) total = total + term;
    eval(totals);
  }

  void check(int32_t expected) const {
    for (const Array& total : totals) CHECK(total.to_vector<int32_t>() == std::vector<int32_t>(4, expected));
  }

  test::Unfused unfused;
  Arrays totals;
};

}  // namespace

TEST_CASE("the courier delivers everything once and in order, whoever catches up", "[threads]") {
  std::vector<uint64_t> delivered, expected(5000);
  std::iota(expected.begin(), expected.end(), 0);
  Courier courier;
  courier.employ([&](detail::Kernel*, std::span<const Argument> arguments, int64_t) {
    delivered.push_back(arguments[0].bits);
    return 0;
  });
  std::atomic<bool> done = false;
  std::thread other([&] {
    while (!done && courier.catch_up() == 0) std::this_thread::yield();
  });
  for (const uint64_t number : expected) post(courier, number);
  CHECK(courier.catch_up() == 0);
  done = true;
  other.join();
  CHECK(delivered == expected);
}

TEST_CASE("the courier takes nothing from a program that waits for each step, or once it is dismissed") {
  Courier courier;
  courier.employ([](detail::Kernel*, std::span<const Argument>, int64_t) { return 0; });
  for (int step = 0; step < 10; ++step) {
    courier.expect(100), courier.expect(100);
    CHECK_FALSE(courier.is_on_duty());
    courier.note_wait();
  }
  post(courier, 1);
  CHECK(courier.dismiss() == 0);
  CHECK_FALSE(courier.has_backlog());
  CHECK_FALSE(courier.post(nullptr, {}, 0));
}

TEST_CASE("uploads, launches and reads keep their order around the courier", "[threads]") {
  const DeviceScope scope(with_courier());
  Counters counters;
  int32_t total = 0;
  for (int32_t step = 1; step <= 120; ++step) {
    counters.step(step);
    total += step;
    if (step % 40 == 0) counters.check(total);
    if (step % 25 == 0) detail::current_context().state().pool.trim();
  }
}

TEST_CASE("a launch that the driver refuses the courier is made later, and nothing is lost", "[threads]") {
  const DeviceScope scope(with_courier());
  detail::Context::State& state = detail::current_context().state();
  Counters counters;
  static std::atomic<bool> refusing = true, refused = false;
  test::shim().intercept = [program = std::this_thread::get_id()](std::string_view call) {
    const bool of_backlog = std::this_thread::get_id() != program || refused;
    if (!refusing || !of_backlog || call != "clEnqueueNDRangeKernel") return CL_SUCCESS;
    refused = true;
    return CL_MEM_OBJECT_ALLOCATION_FAILURE;
  };
  int32_t steps = 0;
  const auto goes_on = [&] {
    Arrays& totals = counters.totals;
    for (Array& total : totals) total = total + 1;
    ++steps;
    try {
      eval(totals);
    } catch (const OutOfMemory&) {  // its values are pending or half made, and will be finished
      return false;
    }
    return !refused;
  };
  while (goes_on() && steps < 100'000) std::this_thread::yield();
  REQUIRE(refused);
  CHECK_THROWS_AS(kiln::sync(), OutOfMemory);
  CHECK_THROWS_AS(state.pool.trim(), OutOfMemory);
  CHECK(state.queue.courier->has_backlog());
  refusing = false;
  counters.check(steps);
}
