// Runs that are given to a launch which is still in a CPU's queue.
#include <future>
#include <kiln/kiln.hpp>

#include <runtime/device/context_state.hpp>
#include <runtime/device/foreign.hpp>
#include <vector>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/driver_shim.hpp"

using namespace kiln;

namespace {

/// While it lasts the device runs nothing, so the host is sure to be ahead.
class Holdup {
 public:
  Holdup() {
    const detail::Queue& queue = detail::current_context().state().queue;
    event_.reset(clCreateUserEvent(queue.context.get(), nullptr));
    cl_event event = event_.get();
    REQUIRE(clEnqueueBarrierWithWaitList(queue.caught_up(), 1, &event, nullptr) == CL_SUCCESS);
  }
  Holdup(const Holdup&) = delete;
  Holdup& operator=(const Holdup&) = delete;
  ~Holdup() { clSetUserEventStatus(event_.get(), CL_COMPLETE); }

 private:
  detail::Owned<cl_event> event_;
};

/// Its step has three kernels, buffers that change places, and a number that changes.
class Ring {
 public:
  explicit Ring(const char* narrowing) : scope_(test::narrowed_device(narrowing)), u_(arange(64, f32) / 64) {
    eval(u_);
    advance(1500);
    kiln::sync();
    advance(10);
    kiln::sync();
  }

  void advance(int turns) {
    for (int k = 0; k < turns; ++k) {
      u_ = roll(u_, 1) - 0.5 * mean(u_) + 1.0 / (2 + turn_++ % 97);
      u_ = roll(u_, 3) / max(abs(u_));
      eval(u_);
    }
  }

  /// The launches that the driver sees.
  template <class Between>
  int held_up(int rounds, int turns, Between between) {
    int launches = 0;
    const Holdup holdup;
    const test::Interception interception([&](std::string_view call) {
      launches += call == "clEnqueueNDRangeKernel" ? 1 : 0;
      return CL_SUCCESS;
    });
    for (int k = 0; k < rounds; ++k) advance(turns), between(u_);
    return launches;
  }

  std::vector<float> values() const { return u_.to_vector<float>(); }

 private:
  DeviceScope scope_;
  Array u_;
  int turn_ = 0;
};

bool has_mail() { return !current_device().is_gpu() && detail::current_context().state().gated; }

void nothing(const Array& /*u*/) {}

}  // namespace

TEST_CASE("a loop that is ahead of a CPU shares launches between its evals, and no bit changes") {
  if (!has_mail()) return test::skip("the device is not a CPU under PoCL");
  struct Course {
    std::vector<int> launches;
    std::vector<std::vector<float>> values;
  };
  const auto course_on = [](const char* narrowing) {
    Course course;
    Ring ring(narrowing);
    Arrays seen;
    course.launches = {ring.held_up(1, 200, nothing),
                       // Each of these kernels reads a buffer that the next run would overwrite.
                       ring.held_up(20, 3, [&](const Array& u) { eval(seen.emplace_back(u + 1)); }),
                       ring.held_up(20, 3, [&](const Array& u) { seen.push_back(u); }),
                       ring.held_up(300, 1, [&](const Array&) {
                         array(std::vector{1.0F, 2.0F});
                       })};
    for (int k = 0; k < 50; ++k) ring.advance(k), course.values.push_back(ring.values());
    for (const Array& array : seen) course.values.push_back(array.to_vector<float>());
    return course;
  };
  const Course apart = course_on("shapes=cpu,join=0"), together = course_on("shapes=cpu,join=1");
  CHECK(together.values == apart.values);
  CHECK(apart.launches[0] >= 400);
  CHECK(together.launches[0] <= 20);
  CHECK(together.launches[3] >= 300);  // which are more than the boxes
}

TEST_CASE("threads that run one plan get their own results, while others upload and read", "[threads]") {
  if (!has_mail()) return test::skip("the device is not a CPU under PoCL");
  const auto values_on = [](const char* narrowing) {
    Ring ring(narrowing);
    for (int round = 0; round < 200; ++round) {
      ring.advance(round % 23);
      if (round % 3 == 0) array(std::vector{1.0F, 2.0F});
      if (round % 17 == 0) ring.values();
    }
    return ring.values();
  };
  const std::vector<float> expected = values_on("shapes=cpu,join=0");
  CHECK(values_on("shapes=cpu,join=1") == expected);
  auto other = std::async(std::launch::async, values_on, "shapes=cpu,join=1");
  CHECK(values_on("shapes=cpu,join=1") == expected);
  CHECK(other.get() == expected);
}

TEST_CASE("a queue that the program shares gets a launch for each run") {
  if (!has_mail()) return test::skip("the device is not a CPU under PoCL");
  Ring ring("shapes=cpu,join=1,group=512");
  CHECK(ring.held_up(1, 20, nothing) < 10);
  detail::shared_queue(detail::current_context());
  CHECK(ring.held_up(1, 20, nothing) == 20);
}
