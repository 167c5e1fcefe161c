// The ways in which a CPU's kernels fill their vectors, against the host.
#include <cmath>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/host.hpp"
#include "operands.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

/// Its bits must be those of the same steps, each in a kernel of its own.
void check_as_unfused(const std::function<Arrays()>& program) {
  const Arrays fused = program();
  eval(fused);
  const Unfused unfused;
  const Arrays plain = program();
  for (size_t k = 0; k < fused.size(); ++k) CHECK(difference(fused[k], download(plain[k])) == "");
}

}  // namespace

TEST_CASE("lanes that lie apart are read up to the very ends of their array", "[oclgrind]") {
  const DeviceScope scope(narrowed_device(cpu_shapes));
  const int64_t step = GENERATE(-1, 3, 7);
  for (const int64_t count : {32, 37}) {
    const Host x = counted({(count - 1) * std::abs(step) + 1}, i16);
    const Host expected = tabulated({count}, i16, [&](const Place& place) {
      return x.values[(step < 0 ? place[0] - count + 1 : place[0]) * step] + 1;
    });
    CHECK(difference(on_device(x)(range(_, _, step)) + 1, expected) == "");
  }
}

TEST_CASE("a last vector of bytes or halves moves its own elements alone, however many", "[oclgrind]") {
  const DeviceScope scope(narrowed_device(cpu_shapes));
  const DType dtype = GENERATE(u8, i16);
  for (int64_t count = 17; count < 32; ++count) {
    const Host x = counted({count}, dtype), before = counted({40}, dtype);
    Array y = on_device(before);
    y.at(range(0, count)) = on_device(x) + 1;
    const Host expected =
        tabulated({40}, dtype, [&](const Place& place) { return place[0] < count ? x[place] + 1 : before[place]; });
    CHECK(difference(y, expected) == "");
  }
}

TEST_CASE("a stencil's vectors overlap at the ends of rows, however those are aligned", "[oclgrind]") {
  const DeviceScope scope(narrowed_device(cpu_shapes));
  for (const int64_t columns : {131, 2051}) {  // a work-group's share of the longer ends within a vector of its row
    const Host x = counted({7, columns + 2}, i32);
    const Array u = on_device(x);
    const auto inner = range(1, -1);
    const Host expected = tabulated({5, columns}, i32, [&](const Place& p) {
      return x[{p[0], p[1] + 1}] + x[{p[0] + 2, p[1] + 1}] - x[{p[0] + 1, p[1]}] + x[{p[0] + 1, p[1] + 2}];
    });
    CHECK(difference(u(range(_, -2), inner) + u(range(2, _), inner) - u(inner, range(_, -2)) + u(inner, range(2, _)),
                     expected) == "");
  }
}

TEST_CASE("a gather's lanes are one load only if every one of them counts up") {
  const DeviceScope scope(narrowed_device(cpu_shapes));
  const Host table = counted({70}, f32);
  Host places = tabulated({64}, i32, [](const Place& place) { return place[0] + 6; });
  std::swap(places.values[18], places.values[21]);
  const Host expected =
      tabulated({64}, f32, [&](const Place& place) { return table.values[static_cast<size_t>(places[place])]; });
  CHECK(difference(take(on_device(table), on_device(places), 0), expected) == "");
}

TEST_CASE("blocks that lie by columns are turned, whole or ragged") {
  const DeviceScope scope(narrowed_device(cpu_shapes));
  const DType dtype = GENERATE(f16, i64);
  const Host x = counted({77, 141}, dtype), turned = host::transpose(x, {1, 0}), y = counted(turned.shape, dtype);
  const Host expected = tabulated(y.shape, dtype, [&](const Place& place) { return turned[place] + y[place]; });
  CHECK(difference(transpose(on_device(x), {1, 0}) + on_device(y), expected) == "");
}

TEST_CASE("short rows, few columns and transposes are folded across a vector") {
  const DeviceScope scope(narrowed_device(cpu_shapes));
  const Host x = counted({1003, 3}, i32);
  const Array stored = on_device(x);
  CHECK(difference(sum(stored, {1}, keepdims), host::sum(x, {1})) == "");
  CHECK(difference(sum(stored, {0}, keepdims), host::sum(x, {0})) == "");
  const Host wide = counted({45, 201}, i32);
  CHECK(difference(sum(transpose(on_device(wide), {1, 0}), {1}), host::reshape(host::sum(wide, {0}), {201})) == "");
}

TEST_CASE("an array that a fold would take from a cache line for each lane is turned first") {
  const DeviceScope scope(narrowed_device(cpu_shapes));
  const Host x = counted({520, 256}, i32), y = counted({256, 520}, i32);
  const Host both = tabulated(y.shape, i32, [&](const Place& place) { return x[{place[1], place[0]}] + y[place]; });
  const Array total = sum(transpose(on_device(x), {1, 0}) + on_device(y), {1}, keepdims);
  if (!current_device().is_gpu()) CHECK(contains(explain({total}), "a fold needs it in its own order"));
  CHECK(difference(total, host::sum(both, {1})) == "");
}

TEST_CASE("so is one that a product's consumers would") {
  const DeviceScope scope(narrowed_device(cpu_shapes));
  const Host a = counted({1024, 24}, f32), b = counted({24, 40}, f32), c = counted({40, 1024}, f32);
  const Host product = host::matmul(a, b);
  const Array result = matmul(on_device(a), on_device(b)) - transpose(on_device(c), {1, 0});
  if (!current_device().is_gpu()) CHECK(contains(explain({result}), "a product needs it in its own order"));
  const auto expected = [&](const Place& place) { return product[place] - c[{place[1], place[0]}]; };
  CHECK(difference(result, tabulated(product.shape, f32, expected)) == "");
}

TEST_CASE("a thin product gives its consumers vectors, which end with its rows", "[oclgrind]") {
  const DeviceScope scope(narrowed_device(cpu_shapes));
  const auto [rows, columns] = GENERATE(std::pair(2, 531), std::pair(531, 1));
  const Host a = counted({rows, 40}, f32), b = counted({40, columns}, f32), c = counted({rows, columns}, f32);
  const Host product = host::matmul(a, b);
  const auto expected = [&](const Place& place) { return product[place] - c[place]; };
  CHECK(difference(matmul(on_device(a), on_device(b)) - on_device(c), tabulated(c.shape, f32, expected)) == "");
}

TEST_CASE("columns give their later passes what follows from their totals, be they short or long") {
  const DeviceScope scope(narrowed_device(cpu_shapes));
  const int64_t length = GENERATE(6, 70);
  const Host x = counted({length, 45}, i32), totals = host::sum(x, {0});
  const Host expected = tabulated(x.shape, i64, [&](const Place& p) { return x[p] - 3 * totals[{0, p[1]}]; });
  const Array stored = on_device(x);
  CHECK(difference(stored - 3 * sum(stored, {0}, keepdims), expected) == "");
}

TEST_CASE("a long sum keeps each run's terms, and those of a last part of one") {
  const DeviceScope scope(narrowed_device(cpu_shapes));
  Host x = counted({2083, 21}, f32);
  std::fill_n(x.values.begin(), 21, 0x1p23);  // the totals stay exact
  CHECK(difference(sum(on_device(x), {0}, keepdims), host::sum(x, {0})) == "");
  const Host rows = host::transpose(x, {1, 0});
  CHECK(difference(sum(on_device(rows), {1}, keepdims), host::sum(rows, {1})) == "");
}

TEST_CASE("a scan's long code goes in stretches too") {
  const DeviceScope scope(narrowed_device(cpu_shapes));
  const Array start = on_device(counted({4096}, f32));
  const auto step = [](const Array& x) { return exp(exp(x * -0.01) * 0.25) + x * 0.5; };
  const auto body = [&](const Arrays& carry, const Arrays&) { return ScanResult{{step(carry[0])}, {}}; };
  const Array scanned = scan(body, {start}, {}, {.length = 12}).carry[0];
  Array stepped = start;
  for (int k = 0; k < 12; ++k) stepped = step(stepped), eval(stepped);
  CHECK(difference(scanned, download(stepped)) == "");
}

TEST_CASE("long code passes its values from one stretch to the next") {
  const DeviceScope scope(narrowed_device(cpu_shapes));
  const Array x = on_device(counted({601}, f32));
  check_as_unfused([&]() -> Arrays {
    const Array scaled = x * 0.01, first = exp(scaled);
    return {exp(exp(first * 0.25) * scaled) * first, first};
  });
}

TEST_CASE("a function of f64 has the same bits in a vector and alone") {
  const DeviceScope scope(narrowed_device(cpu_shapes));
  if (!current_device().features().f64) return skip("the device has no f64");
  const Array x = array(std::vector<double>{0.3, 1e-310, 7.7, 1e300, 0, -1, 2.5, 1.1, 0.9, 41}, f64);
  const Host together = download(log(x));
  for (int64_t k = 0; k < x.size(); ++k) CHECK(difference(log(x(k)), {{}, f64, {together.values[k]}}) == "");
}

TEST_CASE("words are divided exactly, next to each multiple and at the ends of their range") {
  const DeviceScope scope(narrowed_device(cpu_shapes));
  const DType dtype = GENERATE(i32, u32);
  const Real high = highest_of(dtype), low = lowest_of(dtype), minus_one = dtype == i32 ? -1 : high - 2;
  const std::vector<Real> edges{low, low + 1, minus_one, 0, 1, 3, 65537, 65535, high - 1, high};
  const auto pairs = [&](const std::function<Real(Real, Real)>& of) {
    return tabulated({100}, dtype, [&](const Place& place) { return of(edges[place[0] / 10], edges[place[0] % 10]); });
  };
  const auto quotient = [](Real a, Real b) { return b == 0 ? 0 : std::floor(a / b) + 0; };
  const Array a = upload(pairs([](Real x, Real) { return x; })), b = upload(pairs([](Real, Real y) { return y; }));
  const Array whole = floor_divide(a, b), rest = a % b;
  eval(whole, rest);
  CHECK(difference(whole, pairs([&](Real x, Real y) { return quotient(x, y) > high ? low : quotient(x, y); })) == "");
  CHECK(difference(rest, pairs([&](Real x, Real y) { return y == 0 ? 0 : x - quotient(x, y) * y; })) == "");
}

TEST_CASE("the consumers of a product with odd rows see no lane beyond a row") {
  const DeviceScope scope(narrowed_device(cpu_shapes));
  const Host a = counted({19, 5}, i32), b = counted({5, 37}, i32), product = host::matmul(a, b);
  // Any other number than a result, less itself, is no index of this table.
  const Array table = on_device(counted({1}, i32)), row = on_device(counted({37}, i32));
  const Array found = take(table, matmul(on_device(a), on_device(b)) - on_device(product), 0) + row;
  CHECK(difference(found, tabulated({19, 37}, i32, [](const Place& place) { return 7 + (place[1] + 1) * 7 % 101; })) ==
        "");
}

TEST_CASE("cores share out the updates of a long sum by index") {
  const DeviceScope scope(narrowed_device(current_device().is_gpu() ? as_it_is : "shapes=cpu,units=2"));
  const DType dtype = GENERATE(f32, f64);
  if (dtype == f64 && !current_device().features().f64) return;
  constexpr int64_t count = 300'001;
  // Without wider totals, each of these would be lost beside the base.
  const double large = dtype == f32 ? 0x1p26 : 0x1p55;
  const Array totals = index_add(full({3}, large, dtype), arange(count, i32) % 2, ones({count}, dtype));
  const Host expected{
      {3}, dtype, {rounded(large + Real{150'001}, dtype), rounded(large + Real{150'000}, dtype), large}};
  CHECK(difference(totals, expected) == "");
}
