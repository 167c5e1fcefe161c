// An integer that is written into an array which cannot hold it spoils that array, and does not wrap.
#include "../../support/catch.hpp"
#include "../../support/devices.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using Integers = std::vector<int64_t>;

std::string complaint(const Array& array) {
  return message_of<TypeError>([&] { array.to_vector<double>(); });
}

Array assigned(Array target, const Array& value) {
  target.at(_) = value;
  return target;
}

}  // namespace

TEST_CASE("an integer that does not fit spoils the array that it is written into") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const Array counts = array({1, 2}), places = array({0, 1}), big = array(Integers{7, 6'000'000'000});
  Array sum = counts;
  sum += big;
  const Array written = assigned(counts, big);
  for (int read = 0; read < 2; ++read) CHECK(contains(complaint(written), "assignment: i32 cannot hold 6000000000"));
  CHECK(contains(complaint(sum * 2), "assignment: i32 cannot hold 6000000002"));
  CHECK(contains(complaint(scatter(counts, places, big)), "scatter: i32 cannot hold 6000000000"));
  CHECK(contains(complaint(index_add(counts, places, big)), "index_add: i32 cannot hold 6000000000"));
  CHECK(contains(complaint(assigned(zeros({2}, u64), -counts)), "u64 cannot hold -"));
  CHECK(contains(complaint(assigned(big, array(std::vector<uint64_t>{0, UINT64_MAX}))),
                 "i64 cannot hold 18446744073709551615"));
  CHECK(contains(message_of<TypeError>([&] { assigned(zeros({2}, u8), full({2}, 256, i32)); }), "u8 cannot hold 256"));
  CHECK(assigned(counts, astype(big, i32)).to_vector<int64_t>() == Integers{7, 1'705'032'704});
}

TEST_CASE("integers that fit are written as they are") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  CHECK(assigned(zeros({3}, i8), array({-128, 0, 127})).to_vector<int64_t>() == Integers{-128, 0, 127});

  Array bytes = array({200, 3}, u8);
  bytes.at(bytes > 100) -= array({5})(0);
  CHECK(bytes.to_vector<int64_t>() == Integers{195, 3});
  CHECK(scatter_add(bytes, array({0, 1}), array({-95, 252})).to_vector<int64_t>() == Integers{100, 255});

  const auto count = [](const Arrays& carry, const Arrays& step) {
    Array total = carry[0];
    total += sum(step[0]);
    return ScanResult{.carry = {total}, .outputs = {}};
  };
  CHECK(scan(count, {zeros({}, i32)}, {array({1, 2, 3, 4}, {2, 2})}).carry[0].item<int>() == 10);
}
