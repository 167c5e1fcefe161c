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
