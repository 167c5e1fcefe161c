// A GPU's queue has no profiling, and the profiler gets its times all the same. The device poses as such a GPU.
#include <atomic>
#include <kiln/kiln.hpp>
#include <kiln/opencl.hpp>
#include <runtime/device/context_state.hpp>
#include <runtime/opencl/discovery.hpp>
#include <set>
#include <thread>
#include <vector>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/driver_shim.hpp"
#include "../../support/runtime.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

Device on_a_radeon() {
  const Device device = current_device();
  shim().state(CL_DEVICE_TYPE, cl_device_type{CL_DEVICE_TYPE_GPU});
  shim().state(CL_DEVICE_EXTENSIONS, "");
  detail::Queue queue = detail::open_queue(device.record().id);
  shim().stated.clear();
  return detail::open_further(device.info(), std::move(queue), "");
}

/// A number that each command changes, so that none can be lost or change places.
struct Tally {
  void step() {
    value = value * 3 + array(std::vector<uint32_t>(size, ++steps));
    eval(value);
    expected = expected * 3 + steps;
  }
  bool is_right() const { return value.to_vector<uint32_t>() == std::vector<uint32_t>(size, expected); }

  static constexpr size_t size = 4096;
  Array value = array(std::vector<uint32_t>(size, 0));
  uint32_t steps = 0, expected = 0;
};

}  // namespace

TEST_CASE("a GPU's commands are timed only while the profiler runs") {
  const DeviceScope scope(on_a_radeon());
  cl_command_queue queue = opencl::handles().queue;
  CHECK(detail::query<cl_command_queue_properties>(clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES) == 0);
  std::multiset<std::string> calls;
  const Interception interception([&](std::string_view call) { return calls.emplace(call), CL_SUCCESS; });
  Tally tally;
  tally.step();
  CHECK(calls.count("clCreateCommandQueue") + calls.count("clEnqueueMarkerWithWaitList") == 0);

  profiler::start(profiler::Timing::every_launch);
  tally.step(), tally.step();
  detail::Context& context = detail::current_context();
  const auto from = upload(context, {7}), to = upload(context, {0});
  context.copy(*from, *to, 4);
  CHECK(download(context, to)[0] == 7);
  const Profile profile = profiler::stop();
  CHECK(profile.kernels.size() == 2);
  CHECK(profile.kernels[0].device_time > 0);
  CHECK(profile.untimed_launches == 0);

  tally.step();
  CHECK(tally.is_right());
  CHECK(calls.count("clCreateCommandQueue") == 1);
  CHECK(calls.count("clEnqueueBarrierWithWaitList") == 3);
  CHECK(opencl::handles().queue == queue);
}

TEST_CASE("a timed launch keeps its place among the commands of a program that shares the queue") {
  const DeviceScope scope(on_a_radeon());
  const opencl::Handles handles = opencl::handles();
  detail::Context& context = detail::current_context();
  const auto kernel = context.kernels(std::vector{adder(1)})[0];
  const auto number = upload(context, {0});
  // All three commands are enqueued before the first can run.
  const auto gate = detail::create("clCreateUserEvent", clCreateUserEvent, handles.context);
  cl_event closed = gate.get();
  int written = 41, read = 0;
  profiler::start(profiler::Timing::every_launch);
  CHECK(clEnqueueWriteBuffer(handles.queue, memory_of(*number), CL_FALSE, 0, 4, &written, 1, &closed, nullptr) == 0);
  context.launch(*kernel, std::vector{argument(number)}, 1, 8);
  CHECK(clEnqueueReadBuffer(handles.queue, memory_of(*number), CL_FALSE, 0, 4, &read, 0, nullptr, nullptr) == 0);
  CHECK(clSetUserEventStatus(closed, CL_COMPLETE) == 0);
  CHECK(clFinish(handles.queue) == 0);
  CHECK(read == 42);
  CHECK(profiler::stop().untimed_launches == 0);
}

TEST_CASE("the profiler may start and stop while threads and the courier enqueue", "[threads]") {
  const Device device = on_a_radeon();
  detail::employ_courier(detail::context_of(device).state());
  const Unfused unfused;
  std::atomic<int> right = 0;
  const auto work = [&](bool profiles) {
    const DeviceScope scope(device);
    Tally tally;
    for (int step = 0; step < 160; ++step) {
      if (profiles && step % 40 == 20) profiler::start();
      if (profiles && step % 40 == 39) profiler::stop();
      for (int k = 0; k < 16; ++k) tally.value += 1, ++tally.expected;  // so many launches wake the courier
      tally.step();
    }
    right += tally.is_right() ? 1 : 0;
  };
  std::thread other(work, false);
  work(true);
  other.join();
  CHECK(right == 2);
}

TEST_CASE("a detour that the driver refuses loses nothing") {
  const DeviceScope scope(on_a_radeon());
  Tally tally;
  profiler::start(profiler::Timing::every_launch);
  for (const std::string_view refused : {"clCreateCommandQueue", "clEnqueueMarkerWithWaitList", "clFlush"}) {
    const Array next = tally.value * 3 + array(std::vector<uint32_t>(Tally::size, 1));
    {
      const Interception interception([&](std::string_view call) { return call == refused ? CL_INVALID_VALUE : 0; });
      CHECK_THROWS_AS(eval(next), DeviceError);
    }
    CHECK(next.to_vector<uint32_t>()[0] == 1);
  }
  {
    const Interception interception(
        [](std::string_view call) { return call == "clEnqueueBarrierWithWaitList" ? CL_OUT_OF_HOST_MEMORY : 0; });
    tally.step(), tally.step();
  }
  CHECK(tally.is_right());
  CHECK(profiler::stop().untimed_launches == 0);
}
