// What Kiln makes of a driver's statements, and of a driver that fails the self-test or a probe.
#include <kiln/kiln.hpp>
#include <runtime/device/context_state.hpp>
#include <runtime/device/self_test.hpp>

#include "../../support/catch.hpp"
#include "../../support/driver_shim.hpp"
#include "../../support/runtime.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

/// The default device under a driver that Kiln has never met. What the shim states for it ends with the scope.
struct NewDriver {
  NewDriver() {
    static int count = 0;
    record.info.driver = fmt::format("new {}", ++count);
  }
  NewDriver(const NewDriver&) = delete;
  NewDriver& operator=(const NewDriver&) = delete;
  ~NewDriver() { shim().stated.clear(); }

  Device open(std::string_view narrowing = "") const {
    return detail::open_further(record.info, detail::open_queue(record.id), narrowing);
  }

  /// The programs that opening it builds, while `call` gives `status`.
  int builds_to_open(std::string_view call = "", cl_int status = CL_SUCCESS) const {
    int builds = 0;
    const Interception interception([&](std::string_view made) {
      builds += made == "clBuildProgram" ? 1 : 0;
      return made == call ? status : CL_SUCCESS;
    });
    if (const auto waking = detail::context_of(open()).state().waking; waking.valid()) waking.wait(), --builds;
    return builds;
  }

  detail::DeviceRecord record{current_device().record().id, current_device().info()};
};

void pose_as_nvidia() {
  shim().state(CL_DEVICE_EXTENSIONS, "cl_nv_device_attribute_query");
  shim().state(0x4000, cl_uint{9});
  shim().state(0x4001, cl_uint{0});
  shim().state(CL_DEVICE_LOCAL_MEM_SIZE, cl_ulong{224 << 10});  // which leaves no more of it to probe for
}

detail::Target stated() { return detail::stated_target(current_device().record().id); }

}  // namespace

TEST_CASE("a device takes the self-test once") {
  const NewDriver driver;
  CHECK(driver.builds_to_open() >= 1);
  CHECK(driver.builds_to_open() == 0);
  CHECK_FALSE(detail::fails_self_test(driver.record));
}

TEST_CASE("a device that answers wrongly is refused, with the reason") {
  const NewDriver driver;
  CHECK_THROWS_AS(driver.builds_to_open("clEnqueueNDRangeKernel", Shim::swallow), DeviceError);
  CHECK(contains(message_of<DeviceError>([&] { driver.open(); }), "fails Kiln's self-test: it does not compute"));
  CHECK(detail::fails_self_test(driver.record));
}

TEST_CASE("only a GPU must keep a negated value across a barrier") {
  NewDriver driver;
  const auto is_asked_as = [&](DeviceKind kind) {
    std::string text;
    shim().inspect_launch = [&](cl_kernel kernel, size_t) {
      const auto program = detail::query<cl_program>(clGetKernelInfo, kernel, CL_KERNEL_PROGRAM);
      text = detail::query_text(clGetProgramInfo, program, CL_PROGRAM_SOURCE);
      return CL_SUCCESS;
    };
    driver.record.info.kind = kind;
    detail::take_self_test(driver.record);
    shim().inspect_launch = nullptr;
    return contains(text, "negated");
  };
  CHECK_FALSE(is_asked_as(DeviceKind::cpu));
  CHECK_FALSE(detail::fails_self_test(driver.record));
  CHECK(is_asked_as(DeviceKind::integrated_gpu));
  if (detail::fails_self_test(driver.record)) {  // as Intel's runtime for CPUs does
    CHECK(contains(driver.record.info.platform, "Intel"));
    CHECK(contains(message_of<DeviceError>([&] { driver.open(); }), "it gives a work-item another's value"));
  }
}

TEST_CASE("a self-test that cannot run is tried again") {
  const NewDriver driver;
  CHECK_THROWS_AS(driver.builds_to_open("clEnqueueNDRangeKernel", CL_OUT_OF_RESOURCES), DeviceError);
  CHECK_THROWS_AS(driver.builds_to_open("clBuildProgram", CL_BUILD_PROGRAM_FAILURE), DeviceError);
  {
    const Interception interception([](std::string_view) { return CL_OUT_OF_RESOURCES; });
    CHECK_FALSE(detail::fails_self_test(driver.record));
  }
  CHECK(driver.builds_to_open() >= 1);
}

TEST_CASE("a path whose probe does not build gives way to the portable one, and a passing error is forgotten") {
  const NewDriver driver;
  REQUIRE_FALSE(detail::fails_self_test(driver.record));
  pose_as_nvidia();
  shim().state(CL_PROGRAM_BUILD_LOG, "no such instruction");
  const int probes = driver.builds_to_open("clBuildProgram", CL_OUT_OF_RESOURCES);
  CHECK(probes >= 1);
  CHECK(driver.builds_to_open("clBuildProgram", CL_BUILD_PROGRAM_FAILURE) == probes);
  CHECK(driver.builds_to_open() == 0);

  const DeviceScope scope(driver.open());
  CHECK(detail::current_context().target().ptx == 0);
  CHECK_FALSE(detail::current_context().target().wgmma);
  const Array x = array({1.0F, 2.0F, 3.0F, 4.0F}, {2, 2});
  CHECK(matmul(x, x).to_vector<float>() == std::vector<float>{7, 10, 15, 22});
}

TEST_CASE("f16 is converted by the device only if that passed its probe") {
  const NewDriver sound, unsound;
  CHECK(detail::context_of(sound.open("shapes=gpu,ptx=0")).target().half_builtins);
  REQUIRE_FALSE(detail::fails_self_test(unsound.record));
  const Interception interception(
      [](std::string_view call) { return call == "clEnqueueNDRangeKernel" ? Shim::swallow : CL_SUCCESS; });
  CHECK_FALSE(detail::context_of(unsound.open("shapes=gpu,ptx=0")).target().half_builtins);
}

TEST_CASE("the limits that kiln tune stored hold from the next opening, until they are forgotten") {
  const ScratchCache scratch;
  const NewDriver driver;
  REQUIRE(detail::store_tuned_shapes(driver.record.info, "lanes=2,team=64"));
  const Device tuned = driver.open("team=32");
  CHECK(detail::context_of(tuned).target().map_lanes == 2);
  CHECK(detail::context_of(tuned).target().row_team == 32);
  REQUIRE(detail::forget_tuning(tuned));
  CHECK(detail::context_of(driver.open()).target().map_lanes == 16);
}

TEST_CASE("an Arc's engines are counted in cores, and its arguments as OpenCL asks") {
  const NewDriver driver;
  shim().state(CL_PLATFORM_NAME, "Intel(R) OpenCL Graphics");
  shim().state(CL_DEVICE_TYPE, cl_device_type{CL_DEVICE_TYPE_GPU});
  shim().state(CL_DEVICE_EXTENSIONS, "cl_intel_device_attribute_query");
  shim().state(CL_DEVICE_MAX_COMPUTE_UNITS, cl_uint{512});
  shim().state(0x4254, cl_uint{16});
  shim().state(CL_DEVICE_MAX_PARAMETER_SIZE, size_t{2048});
  CHECK(stated().compute_units == 32);
  CHECK(stated().sum_registers == 32);
  CHECK(stated().argument_bytes / stated().bytes_of_argument(4) == 255);
}

TEST_CASE("fma is used only where the driver states it") {
  const NewDriver driver;
  shim().state(CL_PLATFORM_NAME, "rusticl");
  shim().state(CL_DEVICE_SINGLE_FP_CONFIG, cl_device_fp_config{CL_FP_INF_NAN});
  CHECK_FALSE(stated().fma);
  shim().state(CL_DEVICE_SINGLE_FP_CONFIG, cl_device_fp_config{CL_FP_FMA});
  CHECK(stated().fma);
}
