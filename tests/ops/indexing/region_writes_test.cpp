// Writes in place give what plain loops give. KILN_TEST_SEEDS=FIRST-LAST chooses the random ones.
#include "../../compiler/random/census.hpp"
#include "../../compiler/random/writes.hpp"
#include "../../support/catch.hpp"
#include "../../support/devices.hpp"

using namespace kiln;
using namespace kiln::test;

TEST_CASE("random chains of writes") {
  const auto [first, end] = chosen_seeds().value_or(std::pair{1U, current_device().is_gpu() ? 101U : 5U});
  for (unsigned seed = first; seed < end; ++seed) {
    INFO("seed " << seed);
    const DeviceScope scope(narrowed_device(seed % 2 == 0 ? gpu_shapes : as_it_is));
    const RandomWrites writes(seed, [](const auto& numbers, const Shape& shape) { return array(numbers, shape); });
    eval(writes.results);
    for (size_t k = 0; k < writes.results.size(); ++k)
      CHECK(writes.results[k].to_vector<uint32_t>() == writes.expected[k]);
  }
}

TEST_CASE("a plan that writes in place is not taken for a write that reads elsewhere") {
  for (const int from : {8, 0}) {
    Array a = array({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
    reset_stats();
    a.at(range(0, 4)) = flip(a(range(from, from + 4)), 0);
    CHECK(a.to_vector<int>() == std::vector{from + 3, from + 2, from + 1, from, 4, 5, 6, 7, 8, 9, 10, 11});
    CHECK(stats().launches == (from == 0 ? 2 : 1));
  }
}

TEST_CASE("a sweep with an eval in each turn is a launch for each, and keeps what has a name") {
  Array x = array(std::vector(64, 1), {16, 4});
  Arrays pivots;
  reset_stats();
  for (int i = 1; i < 16; ++i) {
    x.at(i) += pivots.emplace_back(x(i - 1) * 2);
    eval(x);
  }
  CHECK(stats().launches == 15);
  CHECK(stats().copies == 0);
  CHECK(x.to_vector<int>().back() == 65535);
  CHECK(pivots[3].to_vector<int>() == std::vector(4, 30));
}

TEST_CASE("a copy is counted") {
  std::vector<int> values(1 << 23, 1);  // a GPU's kernel carries a small base over by itself
  const Array before = array(values);
  reset_stats();
  values[0] += 5;
  CHECK((index_add(before, array({0}), array({5})).to_vector<int>() == values));
  CHECK(stats().copies == 1);
}

TEST_CASE("a probe that was put aside is evaluated, so that its array is still written in place") {
  constexpr int64_t rows = 256, row_bytes = 4 * 4096;
  Array x = array(std::vector(rows * 4096, 1), {rows, 4096});
  const Array row = x(3), column = x(range(0, 200))(_, 0) * 2;
  const int64_t before = stats().bytes_in_use;
  reset_stats();
  x.at(3) += 4;
  eval(x);
  CHECK(stats().peak_bytes <= before + 2 * row_bytes);
  CHECK(stats().copies == 0);
  CHECK(row.to_vector<int>() == std::vector(4096, 1));
  CHECK(x(3).to_vector<int>() == std::vector(4096, 5));
  CHECK(column.to_vector<int>() == std::vector(200, 2));
}

TEST_CASE("a scatter that computes its updates reads what they were computed from") {
  const DeviceScope scope(narrowed_device(gpu_shapes));
  const Array rows = array({2, 0, 2}), values = array({1, 2, 3, 4, 5, 6});
  const auto pairs = [](const Array& x) { return reshape(x, {-1, 2}); };
  reset_stats();
  const Array sums = index_add(zeros({3}, i32), rows, take(values, 5 - rows, 0) * values(range(3, 6)));
  CHECK(sums.to_vector<int>() == std::vector{30, 0, 40});
  CHECK(stats().launches == 1);

  Array x = array({1, 2, 3, 4, 5, 6});  // is overwritten by the scatter itself
  x = index_add(pairs(x), rows, flip(pairs(x), 0) * 10);
  CHECK(x.to_vector<int>() == std::vector{31, 42, 3, 4, 65, 86});

  Array y = array({1, 2, 3});  // and this by a write that the scatter follows
  const Array tenfold = flip(y, 0) * 10;
  y.at(1) = 7;
  CHECK(index_add(y * 2, rows, tenfold).to_vector<int>() == std::vector{22, 14, 46});
}

TEST_CASE("negative indices of 32 bits change a few places of a base where it lies") {
  const DeviceScope scope(narrowed_device(gpu_shapes));
  const Array base = array({1, 2, 3, 4, 5, 6, 7, 8, 9}), places = array({-1, -9}, i32);
  CHECK(scatter(base, places, array({90, 10})).to_vector<int>() == std::vector{10, 2, 3, 4, 5, 6, 7, 8, 90});
}

TEST_CASE("a bad index in an update is reported though a later update overwrites it") {
  const DeviceScope scope(narrowed_device(gpu_shapes));
  const Array base = array({1, 2, 3, 4, 5, 6, 7, 8, 9}), table = array({10, 20, 30});
  CHECK_THROWS_AS(scatter(base, array({1, 1}), take(table, array({7, 1}), 0)).to_vector<int>(), Error);
}

TEST_CASE("a gather from a map of views needs no table") {
  const DeviceScope scope(narrowed_device(gpu_shapes));
  const Array x = array({1, 2, 3, 4, 5, 6}, {2, 3}), scale = array({10, 100, 1000}), rows = array({2, 0});
  reset_stats();
  const Array taken = take(transpose(flip(x, 1) * scale + 7, {1, 0}), rows, 0);
  CHECK(taken.to_vector<int>() == std::vector{1007, 4007, 37, 67});
  CHECK(stats().launches == 1);
}
