// Memory, copies and launches on one device.
#include <future>
#include <kiln/kiln.hpp>
#include <numeric>
#include <runtime/device/context_state.hpp>
#include <runtime/host/text.hpp>
#include <runtime/settings/narrowing.hpp>

#include "../../support/catch.hpp"
#include "../../support/runtime.hpp"

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::test;

TEST_CASE("data of any size comes back as it was sent") {
  Context& context = current_context();
  for (const size_t count : {size_t{0}, size_t{1}, size_t{100'000}, 5 * Staging::chunk_bytes / 4 + 3}) {
    std::vector<int> values(count);
    std::iota(values.begin(), values.end(), 7);
    const BufferRef buffer = upload(context, values), twin = context.allocate(buffer->bytes);
    context.copy(*buffer, *twin, buffer->bytes);
    CHECK((download(context, twin) == values));
  }
  int third = 0;
  context.download(*upload(context, {1, 2, 3}), 8, std::as_writable_bytes(std::span(&third, 1)));
  CHECK(third == 3);
}

TEST_CASE("the path of a discrete device copies in pieces on several threads") {
  Context& context = current_context();
  Staging staging(context.state().queue, false);
  std::vector<int> values(9 * Staging::chunk_bytes / 4 + 5), back(values.size() - 1);
  std::iota(values.begin(), values.end(), 0);
  const BufferRef buffer = context.allocate(std::ssize(values) * 4);
  staging.write(memory_of(*buffer), std::as_bytes(std::span(values)));
  staging.read(memory_of(*buffer), 4, std::as_writable_bytes(std::span(back)));
  CHECK(std::equal(back.begin(), back.end(), values.begin() + 1));
}

TEST_CASE("the copy into a GPU's staging memory takes any length, from any address") {
  std::array<std::byte, 80> from{};
  for (size_t k = 0; k < from.size(); ++k) from[k] = static_cast<std::byte>(k + 1);
  for (const size_t bytes : {0, 1, 16, 31, 77}) {
    alignas(16) std::array<std::byte, 80> to{}, expected{};
    std::copy_n(from.begin() + 3, bytes, expected.begin());
    copy_uncached(to.data(), from.data() + 3, bytes);
    CHECK((to == expected));
  }
}

TEST_CASE("an upload neither waits for the queue nor keeps the caller's memory") {
  Context& context = fresh_context();
  const Queue& queue = context.state().queue;
  const auto gate = create("clCreateUserEvent", clCreateUserEvent, queue.context.get());
  cl_event closed = gate.get();
  REQUIRE(clEnqueueBarrierWithWaitList(queue.commands.get(), 1, &closed, nullptr) == CL_SUCCESS);
  std::vector<BufferRef> batches;
  for (int i = 0; i < 40; ++i) batches.push_back(upload(context, std::vector<int>(100'000, i)));
  clSetUserEventStatus(closed, CL_COMPLETE);
  for (int i = 0; i < 40; ++i) CHECK((download(context, batches[i]) == std::vector<int>(100'000, i)));
}

TEST_CASE("size classes waste under 1% of a big buffer") {
  std::mt19937_64 random(1);
  for (int i = 0; i < 1000; ++i) {
    const auto bytes = static_cast<int64_t>(random() >> (24 + i % 40));
    REQUIRE(size_class(bytes) >= std::max<int64_t>(bytes, 1));
    REQUIRE(size_class(bytes) % 256 == 0);
    if (bytes >= 1 << 20) REQUIRE(size_class(bytes) - bytes < bytes / 100);
  }
}

TEST_CASE("a released buffer is reused, and counted only while it is held") {
  Context& context = current_context();
  reset_stats();
  const int64_t before = stats().bytes_in_use;
  const void* handle = context.allocate(5000)->handle;
  CHECK(stats().bytes_in_use == before);
  CHECK(stats().peak_bytes == before + 5000);
  CHECK(context.allocate(4990)->handle == handle);
}

TEST_CASE("running out of memory names the sizes, and loses nothing") {
  Context& context = fresh_context();
  set_memory_limit(4 << 20);
  const BufferRef kept = upload(context, std::vector<int>(1 << 18, 5));
  context.allocate(2 << 20);
  CHECK_NOTHROW(context.allocate(3 << 20));  // the spare one makes way
  const std::string message = message_of<OutOfMemory>([&] { context.allocate(5 << 20); });
  set_memory_limit(std::nullopt);
  for (const char* part : {"allocate 5 MiB", "1 MiB are in use", "limit is 4 MiB (KILN_MEMORY_LIMIT)", "Try"}) {
    CHECK(contains(message, part));
  }
  CHECK(contains(message_of<OutOfMemory>([&] { context.allocate(INT64_MAX); }), "largest single allocation"));
  CHECK(download(context, kept).back() == 5);
}

TEST_CASE("kernels of one name are built together, once each") {
  Context& context = fresh_context();
  reset_stats();
  CHECK(apply(context, {adder(1), adder(10), adder(1)}) == 12);
  CHECK(apply(context, {adder(10)}) == 10);
  CHECK(stats().compiles == 2);
  CHECK(stats().launches == 4);
}

TEST_CASE("a long run of launches that nobody waits for all arrive, and an empty one is none") {
  Context& context = current_context();
  const auto kernel = context.kernels(std::vector{adder(1)})[0];
  const BufferRef count = upload(context, {0});
  for (int i = 0; i < 20'000; ++i) context.launch(*kernel, std::vector{argument(count)}, i % 2, 8);
  CHECK(download(context, count)[0] == 10'000);
}

TEST_CASE("a failed build shows the log and the source of the one kernel at fault") {
  KernelSource broken = adder(2);
  broken.text = "kernel void add(global int* x) { x[0] = no_such_thing; }";
  const std::string message = message_of<DeviceError>([&] { apply(current_context(), {broken, adder(77)}); });
  CHECK(contains(message, "error"));
  CHECK(contains(message, broken.text));
  CHECK_FALSE(contains(message, "amount = 77"));
}

TEST_CASE("PTX is retargeted to sm_90a") {
  CHECK(retarget_to_sm_90a(".target sm_90, x\n//sm_90a a;\n// b\n") == ".target sm_90a, x\n         a;\n// b\n");
  CHECK(retarget_to_sm_90a(".target sm_90\n.entry a(x)\n{\n}\n.entry b(y)\n{\n//maxnreg 96\n}\n") ==
        ".target sm_90a\n.entry a(x)\n{\n}\n.entry b(y) .maxnreg 96\n{\n//maxnreg 96\n}\n");
  CHECK_THROWS_AS(retarget_to_sm_90a(".target sm_80"), DeviceError);
}

TEST_CASE("a device is chosen by index, kind or part of its name") {
  const Device best = find_device("");
  for (const Device device : devices()) {
    CHECK(best.info().kind <= device.info().kind);
    CHECK(find_device(std::to_string(device.info().index)) == device);
  }
  CHECK(find_device(best.name().substr(0, 6)) == best);
  if (best.is_gpu()) CHECK(find_device("GPU") == best);
  const std::string message = message_of<DeviceError>([] { set_device("no such thing"); });
  CHECK(contains(message, "no such thing"));
  CHECK(contains(message, best.name()));
}

TEST_CASE("a target is narrowed, and never widened") {
  const Target narrow = narrowed({}, "shapes=cpu, f64=0,group=100,local=16K,arguments=1M,ptx=90");
  CHECK(narrow == Target{.gpu = false, .f64 = false, .max_group_size = 64, .vector_bytes = 64, .local_bytes = 16384});
  for (const char* nonsense : {"group", "group=0", "group=-1", "shapes=tpu", "colour=1"}) {
    CHECK(contains(message_of<Error>([&] { set_target(nonsense); }), "KILN_TARGET"));
  }
  const DeviceScope scope(open_narrowed(current_device(), "shapes=gpu,group=64"));
  CHECK(current_context().target().gpu);
  CHECK(current_device().features().max_group_size == 64);
}

TEST_CASE("sizes are read as people write them") {
  CHECK(parse_bytes("x", "512M") == 512 << 20);
  CHECK(parse_bytes("x", "1.5 GiB") == 3 << 29);
  CHECK(parse_bytes("x", "0") == 0);
  for (const char* nonsense : {"", "M", "-1", "1,5G", "1.2.3", "12 apples", "99999999T"}) {
    CHECK_THROWS_AS(parse_bytes("x", nonsense), Error);
  }
}

TEST_CASE("threads share one compile, and their launches and copies do not mix", "[threads]") {
  Context& context = fresh_context();
  reset_stats();
  std::vector<std::future<int>> sums;
  sums.reserve(16);
  for (int i = 0; i < 16; ++i) {
    sums.push_back(std::async(std::launch::async, [&, i] {
      int sum = 0;
      for (int round = 0; round < 20; ++round) sum += apply(context, {adder(1), adder(i % 2 == 0 ? 1 : 10)});
      return sum;
    }));
  }
  for (int i = 0; i < 16; ++i) CHECK(sums[i].get() == (i % 2 == 0 ? 40 : 220));
  CHECK(stats().compiles == 2);
}

TEST_CASE("work-groups that claim their numbers do each part of an array once") {
  if (!detail::current_context().target().homes) return test::skip("the device's work-groups claim no numbers");
  for (const int64_t size : {1000, 1 << 19, 3'000'017}) {
    Array x = zeros({size}, i32);
    eval(x);
    for (int turn = 0; turn < 40; ++turn) x += 1, eval(x);
    CHECK(x.to_vector<int32_t>() == std::vector<int32_t>(static_cast<size_t>(size), 40));
  }
}
