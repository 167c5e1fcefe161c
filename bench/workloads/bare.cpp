// The yardsticks: the fastest plain copy, and the cheapest launch, straight on the driver.
#include <algorithm>
#include <limits>

#include "../harness/bare_copy.hpp"
#include "../harness/bare_device.hpp"
#include "../harness/check.hpp"
#include "../harness/timing.hpp"
#include "groups.hpp"

namespace bench {
namespace {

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
  const BareDevice device(kiln::current_device().name());
  const int64_t length = bench.stream_length();
  double fastest = std::numeric_limits<double>::infinity();
  for (const CopyShape shape : copy_shapes(kiln::current_device().is_gpu())) {
    fastest = std::min(fastest, time_copy(device, shape, static_cast<size_t>(length), 20));
  }
  bench.record({.by = "bare OpenCL", .microseconds = fastest, .bytes = 8 * length});
}

void launch(const Bench& bench) {
  const BareDevice device(kiln::current_device().name());
  bench.record({.by = "bare OpenCL", .microseconds = time_copy(device, least_copy, least_copy.group, 500)});
}

}  // namespace

Group bare_group() { return {"bare", {{"copy", Suits::any, copy}, {"launch", Suits::any, launch}}}; }

}  // namespace bench
