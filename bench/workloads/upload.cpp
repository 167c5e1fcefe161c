// 256 MB from plain host memory to the device, by Kiln and by one bare clEnqueueWriteBuffer.
#include "../harness/bare_device.hpp"
#include "../harness/check.hpp"
#include "../harness/timing.hpp"
#include "groups.hpp"

namespace bench {
namespace {

constexpr int uploads = 3;

void record_bare(const Bench& bench, const std::vector<float>& values) {
  const BareDevice device(kiln::current_device().name());
  const Owned<cl_mem> buffer = device.buffer(values.size(), 0);
  const size_t bytes = values.size() * sizeof(float);
  const auto call = [&] {
    require_success(
        clEnqueueWriteBuffer(device.queue(), buffer.get(), CL_TRUE, 0, bytes, values.data(), 0, nullptr, nullptr),
        "clEnqueueWriteBuffer");
  };
  const auto wait = [&] { device.finish(); };
  call();
  check_close("upload", {device.read(buffer.get(), values.size() - 1)}, {values.back()}, 0);
  const double microseconds = time_calls(call, wait, uploads).microseconds;
  bench.record({.by = "bare OpenCL", .microseconds = microseconds, .bytes = static_cast<int64_t>(bytes)});
}

void upload(const Bench& bench) {
  const auto value_at = [](int64_t position) { return static_cast<float>(position % 1'000'003); };
  std::vector<float> values(static_cast<size_t>(bench.size(1 << 26, 1 << 16)));
  for (size_t i = 0; i < values.size(); ++i) values[i] = value_at(static_cast<int64_t>(i));

  const auto reference = [&](Reader&, int64_t position) { return value_at(position); };
  Figure figure = bench.measure({
      .build = [&] { return Arrays{kiln::array(values)}; },
      .check = [&](const Arrays& results) { check_sample(results[0], {}, reference, 0); },
      .calls = uploads,
  });
  figure.bytes = static_cast<int64_t>(values.size() * sizeof(float));
  bench.record(figure);
  if (!bench.options().once) record_bare(bench, values);
}

}  // namespace

Group upload_group() { return {"upload", {{"upload_256mb", Suits::any, upload}}}; }

}  // namespace bench
