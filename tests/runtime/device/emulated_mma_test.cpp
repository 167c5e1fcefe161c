// The kernels for mma.sync and their probes, on a processor that poses as NVIDIA's GPU and emulates their instructions.
#include <algorithm>
#include <kiln/kiln.hpp>
#include <random>
#include <runtime/device/context_state.hpp>
#include <runtime/opencl/discovery.hpp>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/driver_shim.hpp"
#include "../../support/ptx_emulation.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

/// A driver that Kiln has never met, until the end of the scope. It reads `from` as `to` in each kernel.
class EmulatedNvidia {
 public:
  explicit EmulatedNvidia(cl_uint capability, const std::string& from = "asm", const std::string& to = "asm") {
    static int count = 0;
    info_.driver = fmt::format("emulated {}", ++count);
    shim().state(CL_DEVICE_EXTENSIONS, "cl_nv_device_attribute_query");
    shim().state(0x4000, capability / 10);
    shim().state(0x4001, capability % 10);
    shim().state(CL_DEVICE_LOCAL_MEM_SIZE, cl_ulong{224 << 10});  // which leaves no more of it to probe for
    shim().rewrite = [this, from, to](const std::string& text) {
      const std::lock_guard lock(shim().mutex);  // another thread wakes the compiler
      built += text;
      return with_ptx_emulated(detail::replaced(text, from, to));
    };
  }
  EmulatedNvidia(const EmulatedNvidia&) = delete;
  EmulatedNvidia& operator=(const EmulatedNvidia&) = delete;
  ~EmulatedNvidia() { shim().stated.clear(), shim().rewrite = nullptr; }

  Device open(const std::string& narrowing) const {
    const Device device = detail::open_further(info_, detail::open_queue(id_), "shapes=gpu," + narrowing);
    if (const auto waking = detail::context_of(device).state().waking; waking.valid()) waking.wait();
    return device;
  }

  std::string built;  // all programs, as Kiln wrote them

 private:
  cl_device_id id_ = current_device().record().id;
  DeviceInfo info_ = current_device().info();
};

// So little leaves four tiles to probe, of the six.
constexpr const char* few_tiles = "local=32K";

const detail::Target& target() { return detail::current_context().target(); }

/// A product with a consumer, against the host. Gives the plan's description.
std::string check_product(DType dtype = f16, const char* tile = "mma_64x128x16", int64_t m = 72) {
  constexpr int64_t n = 40, k = 136;
  std::vector<float> a(m * k), b(k * n), expected(m * n, 1);
  std::mt19937 engine(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  for (auto* values : {&a, &b}) std::ranges::generate(*values, [&] { return static_cast<float>(engine() % 5) - 2; });
  for (int64_t i = 0; i < m * n; ++i) {
    for (int64_t t = 0; t < k; ++t) expected[i] += a[i / n * k + t] * b[t * n + i % n];
  }
  const ForcedProducts forced(tile);
  const Array c = matmul(array(a, {m, k}, dtype), array(b, {k, n}, dtype)) + 1;
  std::string plan = explain({c});
  CHECK(c.to_vector<float>() == expected);
  return plan;
}

}  // namespace

TEST_CASE("a V100 passes the probe of its tensor cores once, and multiplies f16 on them") {
  if (current_device().is_gpu()) return skip("the emulation is for a processor");
  EmulatedNvidia driver(70);
  const DeviceScope scope(driver.open(few_tiles));
  REQUIRE(target().has_mma());
  for (const char* layouts : {"row.row", "row.col", "col.row", "col.col"})
    CHECK(contains(driver.built, fmt::format("m8n8k4.{}", layouts)));
  CHECK(contains(check_product(), "mma_64x128x16"));
  CHECK_FALSE(contains(driver.built, "ldmatrix"));

  driver.built.clear();
  CHECK(detail::context_of(driver.open(few_tiles)).target().has_mma());
  CHECK_FALSE(contains(driver.built, "mma.sync"));
}

TEST_CASE("an A100 multiplies in its own shape, and as a T4 after that probe") {
  if (current_device().is_gpu()) return skip("the emulation is for a processor");
  EmulatedNvidia driver(80);
  {
    const DeviceScope scope(driver.open(""));
    REQUIRE(target().ptx == 80);
    CHECK(contains(check_product(), "mma_64x128x16"));
    CHECK(contains(check_product(f16, "mma_64x128x16", 1), "mma_64x128x16"));  // one line of the tile
    CHECK(contains(driver.built, "add.rn.f16x2"));
  }
  driver.built.clear();
  CHECK(detail::context_of(driver.open(fmt::format("ptx=75,{}", few_tiles))).target().has_mma());
  CHECK(contains(driver.built, "m16n8k8"));
  CHECK_FALSE(contains(driver.built, "cp.async"));
}

TEST_CASE("an A100 multiplies f64 on its tensor cores, and copies f32 to the stages of its largest tile") {
  if (current_device().is_gpu() || !current_device().features().f64) return skip("it needs a processor with f64");
  const EmulatedNvidia driver(80);
  const DeviceScope scope(driver.open(""));
  CHECK(contains(check_product(f64, "mma_32x32x32"), "mma_32x32x32"));
  CHECK(contains(check_product(f32, "staged_128x256x32"), "staged_128x256x32"));
}

TEST_CASE("halves in pairs give the bits of halves one by one") {
  if (current_device().is_gpu()) return skip("the emulation is for a processor");
  const auto results = [] {
    const Array x = arange(4099) / 37 - 50, a = astype(x, f16), b = astype(x, bf16);
    eval({a, b});
    return (astype(a * a - (a + 3), f32) + astype(b * b - b, f32)).to_vector<float>();
  };
  const std::vector<float> expected = results();
  EmulatedNvidia driver(80);
  const DeviceScope scope(driver.open("units=1"));
  CHECK(results() == expected);
  CHECK(contains(driver.built, "mul.rn.f16x2"));
  CHECK_FALSE(contains(driver.built, "mul.rn.bf16x2"));  // which takes a capability of 90
}

TEST_CASE("tensor cores that answer wrongly, or do not build, give way to portable tiles") {
  if (current_device().is_gpu()) return skip("the emulation is for a processor");
  const EmulatedNvidia driver(70, "m8n8k4.row.row", GENERATE("m8n8k4.col.row", "unknown"));
  const DeviceScope scope(driver.open(few_tiles));
  CHECK(target().ptx == 70);
  CHECK_FALSE(target().has_mma());
  CHECK_FALSE(contains(check_product(), "mma_"));
}
