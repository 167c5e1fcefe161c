// A driver that fails, runs out of memory, or takes its time.
#include <cmath>
#include <future>
#include <kiln/kiln.hpp>
#include <runtime/device/context_state.hpp>
#include <runtime/opencl/discovery.hpp>
#include <runtime/profile/stage.hpp>

#include "../../support/catch.hpp"
#include "../../support/driver_shim.hpp"
#include "../../support/runtime.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using Floats = std::vector<float>;

/// A device that takes as long as it must to answer one call.
struct Stall {
  std::string_view call{};
  std::string_view refused{};  // once before, for want of memory

  /// Reads the array on a new thread, which waits in that call until `meanwhile` has returned on this one.
  Floats read(const Array& array, const std::function<void()>& meanwhile) {
    constexpr std::chrono::minutes patience(1);  // only a failing test waits this long
    thread_local bool may_stall = false;
    std::promise<void> waiting, may_go_on;
    bool gave_up = false;
    const Interception interception([&](std::string_view made) {
      if (!may_stall) return CL_SUCCESS;
      if (made == refused) return refused = {}, CL_MEM_OBJECT_ALLOCATION_FAILURE;
      if (made != call) return CL_SUCCESS;
      may_stall = false;
      waiting.set_value();
      gave_up = may_go_on.get_future().wait_for(patience) == std::future_status::timeout;
      return CL_SUCCESS;
    });
    const auto stalled = waiting.get_future();
    auto reader = std::async(std::launch::async, [&] {
      may_stall = true;
      return array.to_vector<float>();
    });
    REQUIRE(stalled.wait_for(patience) == std::future_status::ready);
    meanwhile();
    may_go_on.set_value();
    Floats values = reader.get();
    CHECK_FALSE(gave_up);
    return values;
  }
};

/// A step of gradient descent on a linear model, in small numbers that leave nothing to rounding.
struct Training {
  Array x, weights, loss;

  void step() {
    x = array(Floats{1, 2, 3, 4}, {2, 2});
    weights = array(Floats{1, -1}, {2, 1});
    const auto [value, grads] = value_and_grad(
        [&](const Arrays& w) {
          const Array y = matmul(x, w[0]);
          return sum(y * y);
        },
        {weights});
    loss = value;
    weights = weights - 0.25 * grads[0];
    eval(loss, weights);
    kiln::sync();
    loss.item<float>();
  }

  bool is_right() const { return loss.item<float>() == 2 && weights.to_vector<float>() == Floats{3, 2}; }
};

bool a_fresh_step_works() {
  Training fresh;
  fresh.step();
  return fresh.is_right();
}

/// Calls `attempt` with the nth call failing. Says whether there were so many.
template <class Attempt>
bool with_failure(int n, cl_int status, bool skip_arguments, Attempt attempt) {
  std::string failed;
  const Interception interception([&](std::string_view call) {
    if ((skip_arguments && call == "clSetKernelArg") || n-- != 0) return CL_SUCCESS;
    failed = call;
    return status;
  });
  try {
    attempt();
  } catch (const Error&) {
    REQUIRE_FALSE(failed.empty());
  }
  return !failed.empty();
}

/// After a failure an array gives its right value, or throws.
void require_never_wrong(const Training& training, bool may_be_lost) {
  try {
    const bool right = training.is_right();
    REQUIRE(right);
  } catch (const DeviceError& error) {
    REQUIRE(may_be_lost);
    REQUIRE(contains(error.what(), "lost"));
  } catch (const Error& error) {
    REQUIRE(contains(error.what(), "holds nothing"));  // the step never got to make it
  }
}

size_t buffers_alive() {
  detail::current_context().state().pool.trim();
  return shim().buffers.size();
}

}  // namespace

TEST_CASE("each call of a training step may fail") {
  const cl_int status = GENERATE(CL_OUT_OF_RESOURCES, CL_MEM_OBJECT_ALLOCATION_FAILURE);
  const bool profiled = GENERATE(false, true);
  REQUIRE(a_fresh_step_works());
  const int64_t bytes = stats().bytes_in_use;
  const size_t buffers = buffers_alive(), events = shim().events.size();
  int n = 0;
  for (bool failed = true; failed; ++n) {
    CAPTURE(status, profiled, n);
    {
      Training training;
      if (profiled) profiler::start();
      failed = with_failure(n, status, false, [&] {
        training.step();
        if (profiled) profiler::stop();
      });
      if (detail::profiling()) profiler::stop();
      require_never_wrong(training, *detail::current_context().state().queue.failures > 0);
    }
    REQUIRE(a_fresh_step_works());
    REQUIRE(stats().bytes_in_use == bytes);
    REQUIRE(buffers_alive() == buffers);
    REQUIRE(shim().events.size() <= events + 2);  // those that pace the queue and the staging
  }
  CHECK(n > 20);
}

TEST_CASE("each call that opens a device, builds a kernel or loads one may fail") {
  const ScratchCache scratch;
  const bool from_disk = GENERATE(false, true);
  if (!from_disk) set_cache_dir(std::nullopt);
  const auto sum_on = [](detail::Context& context) { return test::apply(context, {adder(1), adder(10)}); };
  sum_on(fresh_context());
  int n = 0;
  for (bool failed = true; failed; ++n) {
    CAPTURE(from_disk, n);
    detail::finish_cache_writes();
    const size_t kernels = shim().kernels.size(), programs = shim().programs.size();
    detail::Context* context = nullptr;
    int sum = 11;
    failed = with_failure(n, CL_OUT_OF_HOST_MEMORY, true, [&] {
      context = &fresh_context();
      sum = sum_on(*context);
      detail::finish_cache_writes();
    });
    REQUIRE(sum == 11);
    if (context != nullptr) REQUIRE(sum_on(*context) == 11);
    detail::finish_cache_writes();
    REQUIRE(shim().kernels.size() == kernels + (context != nullptr ? 2 : 0));
    REQUIRE(shim().programs.size() - programs <= shim().kernels.size() - kernels);
  }
  CHECK(n > 20);
}

TEST_CASE("a device that does not answer hides none that does") {
  const auto count_after = [](size_t refusals) {
    const Interception interception([&](std::string_view call) {
      if (call != "clGetDeviceInfo" || refusals == 0) return CL_SUCCESS;
      --refusals;
      return CL_INVALID_DEVICE;
    });
    return detail::discover_devices().size();
  };
  shim().has_twins = true;
  CHECK(count_after(1) == count_after(0) - 1);
  shim().has_twins = false;
  CHECK(contains(message_of<DeviceError>([&] { count_after(SIZE_MAX); }), "CL_INVALID_DEVICE"));
}

TEST_CASE("what a kernel failed to write is never read") {
  const Array x = array(Floats{1, 2}), y = x + 1;
  {
    const Interception interception([](std::string_view call) {
      if (call == "clEnqueueNDRangeKernel") return Shim::swallow;
      return call == "clFinish" ? CL_OUT_OF_RESOURCES : CL_SUCCESS;
    });
    eval(y);
    CHECK_THROWS_AS(kiln::sync(), DeviceError);
  }
  CHECK(contains(message_of<DeviceError>([&] { y.to_vector<float>(); }), "lost"));
  CHECK(contains(message_of<DeviceError>([&] { (y + 1).to_vector<float>(); }), "lost"));
  CHECK((array(Floats{1, 2}) + 1).to_vector<float>() == Floats{2, 3});
}

TEST_CASE("memory that runs out for good, at any point of a step, loses nothing") {
  const std::string_view where = GENERATE("clCreateBuffer", "clEnqueueNDRangeKernel", "clEnqueueReadBuffer");
  REQUIRE(a_fresh_step_works());
  int n = 0;
  for (std::string message = "none yet"; !message.empty(); ++n) {
    CAPTURE(where, n);
    buffers_alive();  // so that each buffer has to be made
    Training training;
    {
      const Interception interception([&, left = n](std::string_view call) mutable {
        return call == where && left-- <= 0 ? CL_MEM_OBJECT_ALLOCATION_FAILURE : CL_SUCCESS;
      });
      message = message_of<OutOfMemory>([&] { training.step(); });
    }
    for (const char* part : {"cannot", "are in use", "the limit is", "Try"}) {
      REQUIRE((message.empty() || contains(message, part)));
    }
    require_never_wrong(training, false);
  }
  CHECK(n > 1);
}

TEST_CASE("an array that ran out of memory half-way through gives its value once there is room") {
  const DeviceScope scope(detail::open_narrowed(current_device(), ""));
  constexpr int64_t side = 256, bytes = side * side * 4;
  int refusals = 0;
  for (int64_t room = 1; room < 6; ++room) {
    Array sole = array(Floats(side * side, 1), {side, side});
    const Array tripled = std::exchange(sole, Array()) * 3;  // may overwrite its input
    const Array squared = matmul(tripled, tripled), cubed = matmul(squared, tripled);
    set_memory_limit(room * bytes);
    refusals += message_of<OutOfMemory>([&] { eval(cubed, squared); }).empty() ? 0 : 1;
    set_memory_limit(std::nullopt);
    CHECK(tripled.to_vector<float>() == Floats(side * side, 3));
    CHECK(cubed.to_vector<float>() == Floats(side * side, 27 * side * side));
  }
  CHECK(refusals >= 2);
}

TEST_CASE("a bad index is found in either part of a run that was cut short") {
  const bool early = GENERATE(false, true);
  const Array x = array(Floats{1, 2, 3, 4}, {2, 2}), good = array({1, 0}), bad = array({1, 2});
  const Array result = take(matmul(take(x, early ? bad : good, 0), x), early ? good : bad, 0);
  {
    const Interception interception([launches = 0](std::string_view call) mutable {
      return call == "clEnqueueNDRangeKernel" && ++launches > 1 ? CL_INVALID_OPERATION : CL_SUCCESS;
    });
    CHECK_THROWS_AS(eval(result), DeviceError);
  }
  CHECK(take(x, good, 0).to_vector<float>() == Floats{3, 4, 1, 2});
  CHECK(contains(message_of<ShapeError>([&] { result.to_vector<float>(); }), "index 2"));
}

TEST_CASE("checking indices makes the host wait for nothing") {
  const DeviceScope scope(detail::open_narrowed(current_device(), ""));
  const Array indices = array({1, 0});
  Array x = array(Floats{1, 2});
  int waits = 0;
  const Interception interception([&](std::string_view call) {
    waits += call == "clFinish" || call == "clWaitForEvents" ? 1 : 0;
    return CL_SUCCESS;
  });
  reset_stats();
  for (int step = 0; step < 3001; ++step) eval(x = take(x, indices, 0));
  CHECK(waits == 0);
  CHECK(stats().launches == 3001);
  CHECK(x.to_vector<float>() == Floats{2, 1});
}

TEST_CASE("a step that throws has not been taken, whichever launch is refused") {
  const int allowed = GENERATE(0, 1);
  nn::ParameterList weights({array(Floats{1, -1}, {2, 1})});
  optim::SGD sgd(weights, {.lr = 0.25});
  const Array x = array(Floats{1, 2, 3, 4}, {2, 2});
  const ValueAndGrad result = nn::value_and_grad(weights, [&] { return sum(square(matmul(x, weights[0]))); });
  bool threw = false;
  {
    const Interception interception([left = allowed](std::string_view call) mutable {
      return call == "clEnqueueNDRangeKernel" && left-- <= 0 ? CL_MEM_OBJECT_ALLOCATION_FAILURE : CL_SUCCESS;
    });
    threw = !message_of<OutOfMemory>([&] { sgd.step(result); }).empty();
  }
  CHECK(weights[0].to_vector<float>() == (threw ? Floats{1, -1} : Floats{3, 2}));
}

TEST_CASE("a launch sets only the arguments that changed, until a buffer is released") {
  const Array x = array(Floats{1, 2}), y = array(Floats{3, 4});
  int set = 0;
  const Interception interception([&](std::string_view call) {
    set += call == "clSetKernelArg" ? 1 : 0;
    return CL_SUCCESS;
  });
  const auto arguments_set = [&] {
    set = 0;
    CHECK((x * y).to_vector<float>() == Floats{3, 8});
    return set;
  };
  arguments_set();
  CHECK(arguments_set() == 0);
  buffers_alive();
  CHECK(arguments_set() >= 3);
}

TEST_CASE("an array beyond the largest allocation is refused") {
  const Array huge = ones({current_device().info().largest_allocation_bytes + 1}, u8);
  CHECK(contains(message_of<OutOfMemory>([&] { eval(huge); }), "largest single allocation"));
  CHECK(huge(-1).item<int>() == 1);
}

TEST_CASE("one thread's compile does not stall another's cached launch", "[threads]") {
  const Device device = detail::open_narrowed(current_device(), "");
  const DeviceScope scope(device);
  const Array x = array(Floats{4, 9});
  (x + 1).to_vector<float>();

  std::promise<void> compiling, may_go_on;
  const Interception interception([&](std::string_view call) {
    if (call != "clBuildProgram") return CL_SUCCESS;
    compiling.set_value();
    // Only a failing test waits this long.
    const auto end = may_go_on.get_future().wait_for(std::chrono::minutes(1));
    return end == std::future_status::ready ? CL_SUCCESS : CL_BUILD_PROGRAM_FAILURE;
  });
  auto root = std::async(std::launch::async, [&] { return sqrt(x).to_vector<float>(); });
  compiling.get_future().wait();
  CHECK((x + 2).to_vector<float>() == Floats{6, 11});
  may_go_on.set_value();
  CHECK(root.get() == Floats{2, 3});
}

TEST_CASE("a thread that waits for its device holds up none on another", "[threads]") {
  static const Device stalled = detail::open_narrowed(current_device(), ""),
                      other = detail::open_narrowed(current_device(), "");
  const DeviceScope scope(other);
  const Array x = array(Floats{1, 2, 3, 4}, {2, 2});
  const auto on_stalled = [] {
    const DeviceScope there(stalled);
    return array(Floats{1, 2, 3, 4}, {2, 2});
  };
  const auto cubed = [](const Array& m) { return matmul(matmul(m, m), m); };
  const Floats cube{37, 54, 81, 118};
  REQUIRE(cubed(x).to_vector<float>() == cube);
  REQUIRE(cubed(on_stalled()).to_vector<float>() == cube);

  Array result = cubed(on_stalled());
  Stall stall;
  SECTION("in a full queue") { stall.call = "clEnqueueNDRangeKernel"; }
  SECTION("to keep pace") {
    stall.call = "clWaitForEvents";
    detail::Context::State& state = detail::context_of(stalled).state();
    state.milestone = detail::mark(state.queue);
    state.launches = UINT64_MAX;
  }
  SECTION("for a new buffer") {
    stall.call = "clEnqueueFillBuffer";
    detail::context_of(stalled).state().pool.trim();
  }
  SECTION("for memory that the driver has yet to free") {
    stall.call = "clFinish";
    stall.refused = GENERATE("clCreateBuffer", "clEnqueueNDRangeKernel");
    detail::context_of(stalled).state().pool.trim();
  }
  SECTION("to resume a run") {
    stall.call = "clEnqueueNDRangeKernel";
    const Interception interception([launches = 0](std::string_view call) mutable {
      return call == "clEnqueueNDRangeKernel" && ++launches > 1 ? CL_INVALID_OPERATION : CL_SUCCESS;
    });
    REQUIRE_THROWS_AS(eval(result), DeviceError);
    if (GENERATE(false, true)) result = flip(flip(result, 0), 0);
  }
  SECTION("to read") { stall.call = "clEnqueueReadBuffer"; }

  CHECK(stall.read(result, [&] { CHECK(cubed(x).to_vector<float>() == cube); }) == cube);
}

TEST_CASE("a device may evaluate numbers that a waiting run on another uses", "[threads]") {
  const Device stalled = detail::open_narrowed(current_device(), "");
  const Array numbers = (arange(2, f32) + 1) * 2;
  const DeviceScope scope(stalled);
  Stall stall{.call = "clEnqueueNDRangeKernel"};
  CHECK(stall.read(array(Floats{1, 2}) + numbers, [&] { eval(numbers); }) == Floats{3, 6});
  CHECK(numbers.to_vector<float>() == Floats{2, 4});
}

TEST_CASE("a search for hoards passes over a run that is waiting", "[threads]") {
  const Device stalled = detail::open_narrowed(current_device(), "");
  const Array total = [&] {
    const DeviceScope scope(stalled);
    return sum(array(Floats(1024, 1))) + 1;
  }();
  const auto run_out = [] {
    set_memory_limit(1 << 20);
    CHECK_THROWS_AS(array(Floats(1 << 19)), OutOfMemory);
    set_memory_limit(std::nullopt);
  };
  CHECK(Stall{.call = "clEnqueueNDRangeKernel"}.read(total, run_out) == Floats{1025});
}

TEST_CASE("a repeated block goes on from the turn in which a launch was refused") {
  const Array table = random::uniform({140, 8});
  eval(table);
  const auto loop = [&] {
    const auto body = [](const Arrays& carry, const Arrays& now) {
      return ScanResult{{carry[1], sort(carry[0]) / 2 + now[0]}, {carry[1]}};
    };
    const ScanResult steps = scan(body, {table(0), table(1)}, {concat({table, table})});
    return Arrays{steps.carry[0], steps.outputs[0]};
  };
  const Arrays expected = loop(), found = loop();
  eval(expected);
  kiln::sync();
  set_launch_thread(false);
  {
    const test::Interception refusal([calls = 0](std::string_view call) mutable {
      return call == "clEnqueueNDRangeKernel" && ++calls > 200 ? CL_OUT_OF_RESOURCES : CL_SUCCESS;
    });
    CHECK_THROWS_AS(eval(found), Error);
  }
  set_launch_thread(true);
  for (const size_t k : {0, 1}) CHECK(static_cast<bool>(all(found[k] == expected[k])));
}
