// A plan that serves a family of sizes gives the bits that a plan for those very sizes gives.
// KILN_TEST_SEEDS=FIRST-LAST chooses the programs.
#include <cmath>
#include <compiler/kernels/product/tiles.hpp>
#include <functional>
#include <kiln/kiln.hpp>
#include <map>
#include <ops/core/bytes.hpp>
#include <random>
#include <runtime/eval/evaluation.hpp>
#include <tuple>

#include "../../compiler/random/census.hpp"
#include "../../support/catch.hpp"
#include "../../support/devices.hpp"

using namespace kiln;

namespace {

/// Until the end of the scope, no plan is known.
class NoPlans {
 public:
  NoPlans() { swap(); }
  NoPlans(const NoPlans&) = delete;
  NoPlans& operator=(const NoPlans&) = delete;
  ~NoPlans() { swap(); }

 private:
  void swap() { std::swap(plans_, detail::Evaluator::only().plans); }
  detail::PlanCache plans_;
};

struct Numbers {
  int64_t rows, columns, offset;
};

/// Floats of many magnitudes, so that another order of additions shows.
Array numbers(const Shape& shape) {
  std::mt19937 engine(7);
  std::vector<float> values(static_cast<size_t>(shape.elements()));
  for (float& value : values)
    value = std::ldexp(static_cast<float>(engine() % 2001) / 1000 - 1, -static_cast<int>(engine() % 8));
  return array(values, shape);
}

std::vector<std::byte> bits_of(const Array& x) {
  std::vector<std::byte> bits(static_cast<size_t>(x.size()) * size_of(x.dtype()));
  detail::to_bytes(x, bits);
  return bits;
}

/// Each takes a matrix to another of its shape.
using Move = std::function<Array(Array, const Numbers&)>;

Array shifted(Array x, const Numbers& n) {
  const int64_t by = std::min(n.offset, n.rows), count = (n.rows - by + 1) / 2;
  x.at(range(0, count)) += 2 * x(range(by, by + count));  // the same rows, overlapping ones, or others
  return x;
}

Array through_scan(const Array& x, const Numbers& n) {
  const auto step = [](const Arrays& carry, const Arrays& row) {
    const Array next = tanh(carry[0] + row[0]);
    return ScanResult{{next}, {next}};
  };
  return x + sum(scan(step, {zeros({5})}, {numbers({n.rows, 5})}).outputs[0], 1, keepdims);
}

const std::vector<Move> moves{
    [](const Array& x, const Numbers&) { return softmax(x); },
    [](const Array& x, const Numbers&) { return x - sum(x, 0, keepdims) / 8; },
    [](const Array& x, const Numbers&) { return x + sum(x * x, 1, keepdims) / 8; },
    [](const Array& x, const Numbers&) { return x - sum(x) / 64; },
    [](const Array& x, const Numbers& n) {
      return tanh(matmul(x, numbers({n.columns, n.columns})));
    },
    [](const Array& x, const Numbers& n) {
      return x + sum(matmul(transpose(x), numbers({n.rows, 12})), 1);
    },
    [](const Array& x, const Numbers& n) {
      return x * transpose(numbers({n.columns, n.rows}));
    },
    [](const Array& x, const Numbers& n) {
      return x + numbers({n.rows + 9, 80 + n.columns})(range(1, n.rows + 1), range(n.offset, n.offset + n.columns));
    },
    shifted,
    [](Array x, const Numbers& n) {
      x.at(_, range(n.offset, _)) *= 3;
      x.at(range(0, 1)) = x(range(-1, _));
      return x;
    },
    [](const Array& x, const Numbers& n) {
      return concat({x(_, range(n.offset, _)), -x(_, range(0, n.offset))}, 1);
    },
    [](const Array& x, const Numbers&) { return cumsum(x, 1) / 8; },
    [](const Array& x, const Numbers&) { return sort(x, 0); },
    [](const Array& x, const Numbers& n) { return index_add(x, arange(n.rows) % 2, x); },
    through_scan,
};

/// What the guards are about: no element and one, equal sizes, vectors, teams and tiles.
Numbers draw(std::mt19937& engine, const Numbers& last) {
  constexpr std::array edges{0, 1, 2, 4, 8, 12, 16, 32, 64, 128, 256};
  const auto size = [&](int64_t before) -> int64_t {
    if (engine() % 4 > 0) return before + static_cast<int64_t>(engine() % 3);
    return std::max<int64_t>(edges[engine() % edges.size()] - static_cast<int64_t>(engine() % 2), 0);
  };
  const int64_t rows = size(last.rows);
  return {rows, engine() % 8 == 0 ? rows : size(last.columns), static_cast<int64_t>(engine() % 9)};
}

/// Gives the number of graphs that an earlier plan served.
int check_family(unsigned seed, int turns) {
  std::mt19937 engine(seed);
  const std::array chosen{size_t{4} * seed % moves.size(), size_t{engine() % moves.size()}};
  const auto run = [&](const Numbers& n) {
    Array x = numbers({n.rows, n.columns});
    for (const size_t move : chosen) x = moves[move](std::move(x), n);
    return bits_of(x);
  };
  int reused = 0;
  Numbers n{5, 9, 1};
  for (int turn = 0; turn < turns; ++turn, n = draw(engine, n)) {
    CAPTURE(seed, chosen[0], chosen[1], n.rows, n.columns, n.offset);
    const int64_t plans = stats().plans;
    const std::vector<std::byte> bits = run(n);
    if (stats().plans > plans || bits.empty()) continue;
    ++reused;
    const NoPlans fresh;
    REQUIRE((bits == run(n)));
  }
  return reused;
}

}  // namespace

TEST_CASE("a plan that is used again gives the bits of a fresh one") {
  const auto [first, end] = test::chosen_seeds().value_or(std::pair{1U, 4U});
  for (const char* shapes : {test::as_it_is, test::gpu_shapes}) {
    CAPTURE(shapes);
    const DeviceScope scope(test::narrowed_device(shapes));
    int reused = 0;
    for (unsigned seed = first; seed < end; ++seed) reused += check_family(seed, 24);
    CHECK(reused >= static_cast<int>(end - first));
  }
}

TEST_CASE("tiles that take their terms in one order give the same bits, so a family may keep any of them") {
  const DeviceScope scope(test::narrowed_device(current_device().is_gpu() ? test::as_it_is : test::gpu_shapes));
  const Array a = numbers({70, 300}), b = numbers({300, 90});
  for (const auto& [dtype, precision] : {std::pair{f32, Precision::f32},
                                         {f32, Precision::tf32},
                                         {f32, Precision::tf32x3},
                                         {f16, Precision::f32},
                                         {bf16, Precision::f32}}) {
    const Array x = astype(a, dtype), y = astype(b, dtype);
    std::map<std::tuple<detail::TileKernel, int, int>, std::vector<std::byte>> first_of;
    for (const uint16_t number : detail::candidate_tiles(dtype, precision, detail::current_context().target())) {
      const detail::Tile& tile = detail::forced_tile(number);
      if ((tile.slices > 1 && !current_device().is_gpu()) ||
          on_tensor_cores(tile) == (dtype == f32 && precision == Precision::f32))
        continue;
      CAPTURE(name_of(tile), dtype, precision);
      eval(x, y);
      const test::ForcedProducts forced(name_of(tile), precision);
      const std::vector<std::byte> bits = bits_of(matmul(x, y));
      CHECK((bits ==
             first_of.try_emplace({tile.kernel, tile.slices, tile.slices > 1 ? tile.depth : 0}, bits).first->second));
    }
  }
}

TEST_CASE("a user's integer is never taken for a size") {
  const CustomKernel keep{.name = "keep", .outputs = {"y"}, .integers = {"k"}, .body = "y[0] = k;"};
  for (const int64_t k : {INT64_MIN, INT64_MIN + 12345, INT64_MAX})
    CHECK(keep({}, {.outputs = {{{1}, i64}}, .integers = {k}})[0].item<int64_t>() == k);
}

TEST_CASE("a family goes past 32 bits", "[large]") {
  const auto total = [](int64_t n) { return sum(arange(n, i64) & 3).item<int64_t>(); };
  constexpr int64_t narrow = detail::max_narrow_size, wide = int64_t{1} << 31;
  for (const int64_t n : {narrow - 8, narrow - 4, narrow, narrow + 4, wide - 4, wide + 4}) CHECK(total(n) == n / 4 * 6);
}
