// Kiln inside an OpenCL program, and on two devices.
#include <array>
#include <kiln/opencl.hpp>
#include <runtime/opencl/driver.hpp>

#include "../../support/catch.hpp"

using namespace kiln;
using detail::create, detail::Owned;
using test::contains, test::message_of;

namespace {

using Floats = std::vector<float>;

/// The program around Kiln, with a context and a queue of its own.
struct Host {
  Owned<cl_mem> buffer(Floats values, cl_mem_flags flags = CL_MEM_READ_WRITE) const {
    return create("", clCreateBuffer, own.context.get(), flags | CL_MEM_COPY_HOST_PTR, 4 * values.size(),
                  values.data());
  }

  Floats read(cl_mem memory, size_t count) const {
    Floats values(count);
    REQUIRE(clEnqueueReadBuffer(queue, memory, CL_TRUE, 0, 4 * count, values.data(), 0, nullptr, nullptr) == 0);
    return values;
  }

  void fill(cl_mem memory, size_t count, float value) const {
    REQUIRE(clEnqueueFillBuffer(queue, memory, &value, 4, 0, 4 * count, 0, nullptr, nullptr) == 0);
  }

  detail::Queue own = detail::open_queue(opencl::handles().device);
  cl_command_queue queue = own.commands.get();
  Device device = opencl::adopt(queue);
  DeviceScope scope{device};
};

}  // namespace

TEST_CASE("the compile callback may adopt only a queue that is open") {
  const Host host;
  const detail::Queue other = detail::open_queue(host.own.device);
  bool same = false;
  std::string refusal;
  on_compile([&](const Compilation&) {
    same = opencl::adopt(host.queue) == host.device;
    refusal = message_of<Error>([&] { opencl::adopt(other.commands.get()); });
  });
  eval(arange(4, f32) * 2);
  on_compile(nullptr);
  CHECK(same);
  CHECK(contains(refusal, "not open yet"));
}

TEST_CASE("an adopted queue is one device, which outlives the caller's references") {
  const Device listed = current_device();
  const Device device = [&] {
    const Host host;
    CHECK(opencl::adopt(host.queue) == host.device);
    CHECK(opencl::handles().context == host.own.context.get());
    CHECK(opencl::handles().queue == host.queue);
    return host.device;
  }();
  CHECK(device != listed);
  CHECK(device.info().index == listed.info().index);
  CHECK(opencl::adopt(opencl::handles(listed).queue) == listed);
  const DeviceScope scope(device);
  CHECK((array({1.F, 2.F}) + 1).to_vector<float>() == Floats{2, 3});
}

TEST_CASE("a wrapped buffer is read in the order of the queue, and neither copied nor written") {
  const Host host;
  const auto memory = host.buffer({0, 0, 0, 0, 9});
  const int64_t before = stats().bytes_in_use;
  Array x = opencl::wrap(memory.get(), {2, 2}, f32);
  CHECK(stats().bytes_in_use == before);
  const opencl::Memory same(x);
  CHECK(same.get() == memory.get());

  host.fill(memory.get(), 4, 5);
  x = opencl::wrap(memory.get(), {2, 2}, f32);  // a sole owner, whose buffer Kiln would overwrite if it were its own
  x += 1;
  Array y = opencl::wrap(memory.get(), {4}, f32);
  y.at(1) = 0;
  const Array unchanged = opencl::detach(opencl::wrap(memory.get(), {4}, f32) * 1);
  eval(x, y);
  const int64_t launches = stats().launches;
  opencl::detach(x);
  CHECK(stats().launches == launches);
  CHECK(host.read(memory.get(), 5) == Floats{5, 5, 5, 5, 9});

  host.fill(memory.get(), 4, -1);
  CHECK(x.to_vector<float>() == Floats{6, 6, 6, 6});
  CHECK(y.to_vector<float>() == Floats{5, 0, 5, 5});
  CHECK(unchanged.to_vector<float>() == Floats{5, 5, 5, 5});
}

TEST_CASE("a wrapped buffer may be released, hidden from the host, or the host's own memory") {
  const Host host;
  const Array released = opencl::wrap(host.buffer({1, 2, 3}, CL_MEM_READ_ONLY).get(), {3}, f32);
  CHECK((released + 1).to_vector<float>() == Floats{2, 3, 4});
  const Array hidden = opencl::wrap(host.buffer({1, 2, 3}, CL_MEM_HOST_NO_ACCESS).get(), {3}, f32);
  CHECK(hidden(range(1, _)).to_vector<float>() == Floats{2, 3});

  alignas(128) static std::array<float, 32> values{7, 8};
  const auto over = [&](float* start) {
    return create("", clCreateBuffer, host.own.context.get(), cl_mem_flags{CL_MEM_USE_HOST_PTR}, size_t{8}, start);
  };
  CHECK((opencl::wrap(over(values.data()).get(), {2}, f32) + 1).to_vector<float>() == Floats{8, 9});
  CHECK(contains(message_of<DeviceError>([&] { opencl::wrap(over(&values[1]).get(), {2}, f32); }), "not aligned"));
}

TEST_CASE("memory that is handed out is dense, and stays as it is") {
  const Host host;
  Array x = array(Floats{1, 2, 3, 4}, {2, 2}) + 1;
  const opencl::Memory memory(x);
  const int64_t launches = stats().launches;
  const opencl::Memory again(x);
  CHECK(again.get() == memory.get());
  CHECK(stats().launches == launches);

  const opencl::Memory turned(transpose(x)), row(x(1)), none(zeros({0, 3}));
  x += 1;
  eval(x);
  eval(array(Floats{0, 0, 0, 0}));  // would take the buffer, if it were back in the pool
  CHECK(host.read(memory.get(), 4) == Floats{2, 3, 4, 5});
  CHECK(host.read(turned.get(), 4) == Floats{2, 4, 3, 5});
  CHECK(host.read(row.get(), 2) == Floats{4, 5});
  CHECK(none.get() == nullptr);
}

TEST_CASE("queues and buffers that cannot work are refused") {
  const Device listed = current_device();
  const Host host;
  const auto memory = host.buffer({1, 2, 3});
  const auto refusal = [](cl_mem given, Device device) {
    return message_of<DeviceError>([&] { opencl::wrap(given, {3}, f32, device); });
  };
  CHECK(contains(refusal(nullptr, host.device), "is null"));
  CHECK(contains(refusal(memory.get(), listed), "another cl_context"));
  CHECK(contains(refusal(host.buffer({1, 2, 3}, CL_MEM_WRITE_ONLY).get(), host.device), "CL_MEM_WRITE_ONLY"));
  CHECK(message_of<ShapeError>([&] {
          opencl::wrap(memory.get(), {2, 2}, f32);
        }) == "opencl::wrap: the shape [2, 2] has 4 elements, but the cl_mem's 12 bytes hold 3 of f32.");
  CHECK_THROWS_AS(opencl::wrap(memory.get(), {-1}, f32), ShapeError);
  CHECK(opencl::wrap(nullptr, {0, 3}, f32).shape() == Shape{0, 3});

  CHECK_THROWS_AS(opencl::adopt(nullptr), DeviceError);
  const Owned<cl_command_queue> unordered(
      clCreateCommandQueue(host.own.context.get(), host.own.device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, nullptr));
  if (unordered) CHECK(contains(message_of<DeviceError>([&] { opencl::adopt(unordered.get()); }), "out of order"));
}

TEST_CASE("spans are copied both ways") {
  std::array<int, 4> values{1, 2, 3, 4};
  const Array x = array(std::span(values), {2, 2});
  copy_to(x(1), std::span(values).first(2));
  CHECK(values == std::array{3, 4, 3, 4});
  std::array<double, 4> wide{};
  copy_to(x, std::span(wide));
  CHECK(wide == std::array{1., 2., 3., 4.});
  CHECK(message_of<ShapeError>([&] { copy_to(x, std::span(wide).first(3)); }) ==
        "copy_to: the shape [2, 2] has 4 elements, but the span has 3.");
}

TEST_CASE("arrays move between devices only when they are told to, and so do their gradients") {
  const Device here = current_device(), there = detail::open_narrowed(here, "f64=0");
  const Array x = array(Floats{1, 2}), moved = to_device(x + 1, there);
  CHECK(device_of(x) == here);
  CHECK(device_of(moved + 1) == there);
  CHECK(contains(message_of<DeviceError>([&] { x + moved; }), "to_device()"));
  CHECK((x + to_device(moved, here)).to_vector<float>() == Floats{3, 5});
  CHECK(device_of(to_device(zeros({0}), there)) == there);
  CHECK(to_device(2.5, there).item<float>() == 2.5F);
  if (here.features().f64) CHECK_THROWS_AS(to_device(array({1.0}), there), TypeError);

  const Array a = x + 1, b = moved + 1;
  eval(a, b);
  CHECK(b.to_vector<float>() == Floats{3, 4});

  const auto [value, grads] = value_and_grad(
      [&](const Arrays& w) {
        const Array far = to_device(w[0] + 1, there);
        return sum(to_device(far * far, here) + w[0]);
      },
      {x});
  CHECK(value.item<float>() == 16);
  CHECK(device_of(grads[0]) == here);
  CHECK(grads[0].to_vector<float>() == Floats{5, 7});
}
