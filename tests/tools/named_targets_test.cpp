// Each family of kernels in the code shapes of real GPUs, behind a driver that refuses what theirs would.
#include <kiln/kiln.hpp>
#include <map>
#include <runtime/opencl/discovery.hpp>
#include <runtime/settings/narrowing.hpp>
#include <tools/families.hpp>

#include "../support/catch.hpp"
#include "../support/devices.hpp"
#include "../support/driver_shim.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

struct Limits {
  size_t group;  // of a kernel, which may be less than the device's
  cl_ulong local_kib;
  cl_uint arguments;
  bool f64;
};

const std::map<std::string_view, Limits> limits_of{
    {"radeon_vii", {256, 64, 128, true}}, {"radeon_6800", {256, 64, 128, true}}, {"iris_xe", {512, 64, 255, false}},
    {"arc_a770", {1024, 64, 255, false}}, {"apple_m1", {256, 32, 255, false}},   {"mali_g610", {256, 32, 128, false}}};

cl_int verdict(const Limits& limits, cl_kernel kernel, size_t group) {
  using detail::query;
  cl_device_id device = current_device().record().id;
  const auto program = query<cl_program>(clGetKernelInfo, kernel, CL_KERNEL_PROGRAM);
  const bool needs_f64 = contains(detail::query_text(clGetProgramInfo, program, CL_PROGRAM_SOURCE), "double");
  if (group > limits.group) return CL_INVALID_WORK_GROUP_SIZE;
  if (query<cl_uint>(clGetKernelInfo, kernel, CL_KERNEL_NUM_ARGS) > limits.arguments) return CL_INVALID_KERNEL_ARGS;
  if (needs_f64 && !limits.f64) return CL_INVALID_OPERATION;
  const auto local = query<cl_ulong>(clGetKernelWorkGroupInfo, kernel, device, CL_KERNEL_LOCAL_MEM_SIZE);
  return local > limits.local_kib << 10 ? CL_OUT_OF_RESOURCES : CL_SUCCESS;
}

/// Until the end of the scope.
struct Enforced {
  explicit Enforced(const Limits& limits) {
    shim().state(CL_DEVICE_MAX_COMPUTE_UNITS, cl_uint{1024});  // so that a target's own count holds
    shim().state(CL_DEVICE_MAX_PARAMETER_SIZE, size_t{4096});
    shim().state(CL_KERNEL_WORK_GROUP_SIZE, limits.group);
    shim().inspect_launch = [limits](cl_kernel kernel, size_t group) { return verdict(limits, kernel, group); };
  }
  Enforced(const Enforced&) = delete;
  Enforced& operator=(const Enforced&) = delete;
  ~Enforced() {
    shim().stated.clear();
    shim().inspect_launch = nullptr;
  }
};

const tool::Family& family_named(std::string_view name) {
  return *std::ranges::find(tool::kernel_families(), name, &tool::Family::name);
}

std::string mistake_in(std::string_view family) { return tool::first_mistake(family_named(family)); }

}  // namespace

TEST_CASE("each named target gets right answers from kernels within its limits") {
  if (current_device().is_gpu()) return skip("a GPU cannot pose as a larger one");
  for (const detail::NamedTarget& target : detail::named_targets) {
    const Enforced enforced(limits_of.at(target.name));
    const DeviceScope scope(narrowed_device(std::string(target.name)));
    for (const tool::Family& family : tool::kernel_families()) {
      CAPTURE(target.name, family.name);
      if (!family.needs_f64 || current_device().features().f64) CHECK(tool::first_mistake(family).empty());
    }
  }
}

TEST_CASE("the families are large enough for chains and for selection") {
  for (const char* target : {"", "radeon_vii", "iris_xe"}) {
    CAPTURE(target);
    const DeviceScope scope(narrowed_device(target));
    for (const tool::Trial& trial : family_named("chains").trials()) CHECK(contains(explain({trial.result}), "chain_"));
    CHECK(contains(explain({family_named("sorts").trials().back().result}), "select_"));
  }
}

TEST_CASE("a kernel that the driver allows smaller work-groups is planned again, once") {
  if (current_device().is_gpu()) return skip("NVIDIA's driver runs larger work-groups than it states");
  const Enforced enforced({32, 64, 255, true});
  const DeviceScope scope(narrowed_device("shapes=gpu,local=64K,arguments=1024"));
  const auto plans_to_sort = [] {
    reset_stats();
    const Array x = array(std::vector<int>(3000, 1));
    CHECK(sort(x)(-1).item<int>() == 1);
    return stats().plans;
  };
  CHECK(plans_to_sort() == 2);
  CHECK(plans_to_sort() == 0);
}

TEST_CASE("without fma, functions and products are right") {
  const DeviceScope scope(narrowed_device("fma=0"));
  for (const char* name : {"functions", "products", "loops"}) CHECK(mistake_in(name).empty());
}

TEST_CASE("within the limits that kiln tune may set, maps and rows are right") {
  const DeviceScope scope(narrowed_device("shapes=gpu,units=1,lanes=2,team=32"));
  for (const char* name : {"f16", "rows", "reductions"}) CHECK(mistake_in(name).empty());
}
