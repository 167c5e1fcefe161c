// The yardsticks: the fastest plain copy, and the cheapest launch, straight on the driver.
#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "../harness/bare_device.hpp"
#include "../harness/check.hpp"
#include "../harness/timing.hpp"
#include "groups.hpp"

namespace bench {
namespace {

struct CopyShape {
  size_t width;  // floats in a load
  size_t loads;  // by each work-item, one after another
  size_t group;
};

std::string copy_source(CopyShape shape) {
  return fmt::format(R"(
    kernel void run(global const {0}* restrict from, global {0}* restrict to) {{
      const size_t first = get_global_id(0) * {1};
      for (int i = 0; i < {1}; ++i) to[first + i] = from[first + i];
    }})",
                     shape.width == 1 ? "float" : fmt::format("float{}", shape.width), shape.loads);
}

double time_copy(const BareDevice& device, CopyShape shape, size_t length, int calls) {
  const Owned<cl_mem> from = device.buffer(length, 1), to = device.buffer(length, 0);
  const Owned<cl_kernel> kernel = device.kernel(copy_source(shape), from.get(), to.get());
  const auto call = [&] { device.launch(kernel.get(), length / shape.width / shape.loads, shape.group); };
  const auto wait = [&] { device.finish(); };
  call();
  check_close("copy", {device.read(to.get(), 0), device.read(to.get(), length - 1)}, {1, 1}, 0);
  return time_calls(call, wait, calls).microseconds;
}

void copy(const Bench& bench) {
  const std::vector<CopyShape> for_gpu{{2, 1, 256}, {4, 1, 128}, {4, 1, 256}};
  const std::vector<CopyShape> for_cpu{{1, 1, 256}, {16, 1, 256}, {16, 1024, 1}};
  const BareDevice device(kiln::current_device().name());
  const int64_t length = bench.stream_length();
  double fastest = std::numeric_limits<double>::infinity();
  for (const CopyShape shape : kiln::current_device().is_gpu() ? for_gpu : for_cpu) {
    fastest = std::min(fastest, time_copy(device, shape, static_cast<size_t>(length), 20));
  }
  bench.record({.by = "bare OpenCL", .microseconds = fastest, .bytes = 8 * length});
}

void launch(const Bench& bench) {
  const BareDevice device(kiln::current_device().name());
  bench.record({.by = "bare OpenCL", .microseconds = time_copy(device, {1, 1, 64}, 64, 500)});
}

}  // namespace

Group bare_group() { return {"bare", {{"copy", Suits::any, copy}, {"launch", Suits::any, launch}}}; }

}  // namespace bench
