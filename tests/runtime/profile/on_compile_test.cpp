// on_compile(). A fresh device has no kernels in memory, so the cases make do with the same few.
#include <future>
#include <kiln/kiln.hpp>
#include <runtime/opencl/device_info.hpp>
#include <runtime/opencl/discovery.hpp>
#include <stdexcept>

#include "../../support/catch.hpp"
#include "../../support/runtime.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

Device fresh_device() { return detail::open_narrowed(current_device(), ""); }

Array roots() { return sqrt(array({4.0F, 9.0F})); }
Array negatives() { return -array({4.0F, 9.0F}); }
bool are_roots(const Array& x) { return x.to_vector<float>() == std::vector{2.0F, 3.0F}; }

/// Keeps what it is told, and then calls `also`.
struct CompileLog {
  explicit CompileLog(const CompileCallback& also = [](const Compilation&) {}) {
    on_compile([this, also](const Compilation& compilation) {
      told.push_back(compilation);
      also(compilation);
    });
  }
  CompileLog(const CompileLog&) = delete;
  CompileLog& operator=(const CompileLog&) = delete;
  ~CompileLog() { on_compile(nullptr); }

  /// Such as "(2 2)" for the beginning and the end of a compile of two kernels.
  std::string text() const {
    std::string text;
    for (const Compilation& each : told) {
      text += each.ended ? fmt::format("{})", each.kernels) : fmt::format("({} ", each.kernels);
    }
    return text;
  }

  std::vector<Compilation> told;
};

}  // namespace

TEST_CASE("a compile is told before and after, and a kernel from memory or disk is not") {
  const ScratchCache cache;
  const Device first = fresh_device(), second = fresh_device();
  std::vector<int64_t> compiled;
  const CompileLog log([&](const Compilation&) { compiled.push_back(stats().compiles); });
  reset_stats();
  for (const Device device : {first, first, second}) {
    const DeviceScope scope(device);
    CHECK(are_roots(roots()));
    detail::finish_cache_writes();
  }
  REQUIRE(log.text() == "(1 1)");
  CHECK(compiled == std::vector<int64_t>{0, 1});
  CHECK(log.told[0].seconds == 0);
  CHECK(log.told[1].seconds > 0);
  CHECK_FALSE(log.told[0].probe);
  CHECK(stats().disk_hits == 1);
  CHECK(stats().launches == 3);
}

TEST_CASE("the count is of the distinct kernels that are new") {
  const DeviceScope scope(fresh_device());
  eval(roots());
  const CompileLog log;
  set_fusion(false);
  const Array x = sqrt(-(-array({4.0F, 9.0F}) * -1) * -1);
  reset_stats();
  eval(x);
  set_fusion(true);
  CHECK(log.text() == fmt::format("({0} {0})", stats().compiles));
  CHECK(stats().compiles < stats().launches - 1);
  CHECK(are_roots(x));
}

TEST_CASE("on PoCL a compile ends after the first launch, and elsewhere before") {
  const DeviceScope scope(fresh_device());
  int64_t launched = -1;
  const CompileLog log([&](const Compilation&) { launched = stats().launches; });
  reset_stats();
  eval(roots());
  CHECK(launched == (detail::is_pocl(current_device().info().platform) ? 1 : 0));
}

TEST_CASE("a compile that fails has an end too") {
  const Array x = array({1.0F});
  const CompileLog log;
  const CustomKernel broken{.name = "broken", .inputs = {"x"}, .outputs = {"y"}, .body = "this is not OpenCL C"};
  CHECK_THROWS_AS(eval(broken({x}, {.outputs = {{{1}, f32}}, .zeroed = false})), DeviceError);
  CHECK(log.text() == "(1 1)");
}

TEST_CASE("what the callback throws changes nothing") {
  const DeviceScope scope(fresh_device());
  const CompileLog log([](const Compilation&) { throw std::runtime_error("from the callback"); });
  CHECK(are_roots(roots()));
  eval(negatives());
  CHECK(log.text() == "(1 1)(1 1)");
}

TEST_CASE("the callback may evaluate, even what is being compiled") {
  const DeviceScope scope(fresh_device());
  const Array x = roots();
  int right = 0;
  const CompileLog log([&](const Compilation& compilation) {
    right += compilation.ended ? negatives().to_vector<float>() == std::vector{-4.0F, -9.0F} : are_roots(x);
  });
  CHECK(are_roots(x));
  CHECK(right == 2);
  CHECK(log.text() == "(1 1)");
}

TEST_CASE("the self-test is told, and the callback is refused the device that is being opened") {
  static auto* const record = new detail::DeviceRecord{current_device().record().id, current_device().info()};
  record->info.driver = "never met";
  const Device device(*record);
  std::string refusal;
  const CompileLog log([&](const Compilation&) { refusal = message_of<Error>([&] { device.features(); }); });
  CHECK(device.features().compute_units > 0);
  REQUIRE(log.text().starts_with("(1 1)"));
  CHECK(log.told[0].probe);
  CHECK(contains(refusal, "not open yet"));
}

TEST_CASE("a callback that takes over during a compile is told only of later ones") {
  const DeviceScope scope(fresh_device());
  int later = 0;
  const CompileLog log([&](const Compilation&) { on_compile([&](const Compilation&) { ++later; }); });
  eval(roots());
  CHECK(log.text() == "(1 ");
  CHECK(later == 0);
  eval(negatives());
  CHECK(later == 2);
}

TEST_CASE("each thread is told of its own compiles, and the calls take turns", "[threads]") {
  const std::vector devices{fresh_device(), fresh_device(), fresh_device()};
  static thread_local int calls_here = 0;
  const CompileLog log([](const Compilation&) { ++calls_here; });  // whose vector has no lock of its own
  std::vector<std::future<bool>> threads;
  for (const Device device : devices) {
    threads.push_back(std::async(std::launch::async, [device] {
      const DeviceScope scope(device);
      return are_roots(roots()) && calls_here == 2;
    }));
  }
  for (auto& thread : threads) CHECK(thread.get());
  CHECK(log.told.size() == 6);
}
