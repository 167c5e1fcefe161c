#include <cmath>
#include <kiln/kiln.hpp>
#include <random>
#include <vector>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/slopes.hpp"

using namespace kiln;
using namespace kiln::test;
using sparse::Csr;

namespace {

/// Unordered, with repeated places, an empty row and a long one. The values are whole, so every sum is exact.
struct Triples {
  Triples(int height, int width, int count) : m(height), n(width), dense(m * n) {
    std::mt19937 engine(3);
    for (int k = 0; k < count; ++k) {
      rows.push_back(k % 3 == 0 ? m - 1 : 1 + static_cast<int>(engine() % (m - 1)));
      columns.push_back(static_cast<int>(engine() % n));
      values.push_back(static_cast<int>(engine() % 9) - 4);
      dense[rows[k] * n + columns[k]] += values[k];
    }
  }

  Csr matrix(DType dtype) const { return {array(rows), array(columns), array(values, dtype), {m, n}}; }

  int m, n;
  std::vector<int> rows, columns, values, dense;
};

std::vector<int> counted(int count) {
  std::vector<int> values;
  for (int k = 0; k < count; ++k) values.push_back(k * k % 7 - 2);
  return values;
}

std::vector<int> host_product(const std::vector<int>& a, const std::vector<int>& b, int inner, int columns) {
  const int rows = static_cast<int>(a.size()) / inner;
  std::vector<int> result(rows * columns);
  for (int k = 0; k < rows * columns; ++k) {
    for (int j = 0; j < inner; ++j) result[k] += a[k / columns * inner + j] * b[j * columns + k % columns];
  }
  return result;
}

}  // namespace

TEST_CASE("triples become compressed rows") {
  const Csr a(array({2, 0, 2, 0}), array({3, 1, 0, 1}), array({1, 2, 3, 4}), {3, 4});
  CHECK(a.row_starts().to_vector<int>() == std::vector{0, 2, 2, 4});
  CHECK(a.rows().to_vector<int>() == std::vector{0, 0, 2, 2});
  CHECK(a.columns().to_vector<int>() == std::vector{1, 1, 0, 3});
  CHECK(a.values().to_vector<int>() == std::vector{2, 4, 3, 1});
  CHECK(a.to_dense().to_vector<int>() == std::vector{0, 6, 0, 0, 0, 0, 0, 0, 3, 0, 0, 1});
  CHECK(a.transposed().values().to_vector<int>() == std::vector{3, 2, 4, 1});
  CHECK(a.transposed().transposed().values().to_vector<int>() == std::vector{2, 4, 3, 1});
}

TEST_CASE("products equal the dense ones", "[oclgrind]") {
  const Triples t(9, 7, 200);
  const Device device = GENERATE(current_device(), narrowed_device(gpu_shapes));
  const DeviceScope scope(device);
  const Csr a = t.matrix(f32);
  for (const int k : {1, 3, 40}) {
    const std::vector<int> x = counted(t.n * k);
    CHECK(matmul(a, array(x, {t.n, k}, f32)).to_vector<int>() == host_product(t.dense, x, t.n, k));
  }
}

TEST_CASE("vectors, batches, either side, and other dtypes") {
  const Triples t(9, 7, 200);
  const std::vector<int> x = counted(7), rows = counted(2 * 9), batch = counted(2 * 7 * 3);
  const Array column = matmul(t.matrix(i16), array(x, i8));
  CHECK((column.shape() == Shape{9} && column.dtype() == i16));
  CHECK(column.to_vector<int>() == host_product(t.dense, x, 7, 1));

  const Csr a = t.matrix(f32);
  CHECK(matmul(array(rows, {2, 9}, f32), a).to_vector<int>() == host_product(rows, t.dense, 9, 7));
  const Array both = matmul(a, array(batch, {2, 7, 3}, f32));
  REQUIRE(both.shape() == Shape{2, 9, 3});
  CHECK(both(1).to_vector<int>() == host_product(t.dense, {batch.begin() + 21, batch.end()}, 7, 3));
}

TEST_CASE("no entries, and NaN only where an entry meets it") {
  const Csr none(zeros({0}, i32), zeros({0}, i32), zeros({0}), {2, 3});
  CHECK(matmul(none, ones({3})).to_vector<float>() == std::vector{0.0F, 0.0F});
  CHECK(none.row_starts().to_vector<int>() == std::vector{0, 0, 0});
  const Csr a(array({0, 1}), array({0, 1}), array({2.0F, 3.0F}), {2, 2});
  CHECK(matmul(a, zeros({2, 0})).shape() == Shape{2, 0});
  const auto y = matmul(a, array({1.0F, NAN})).to_vector<float>();
  CHECK((y[0] == 2 && std::isnan(y[1])));
}

TEST_CASE("bad triples and shapes") {
  const Array two = array({0, 1}), values = array({2.0F, 3.0F});
  const auto refusal = [](auto call) { return message_of<ShapeError>(call); };
  const Csr outside(two, array({0, -1}), values, {2, 2});
  CHECK(contains(refusal([&] { matmul(outside, values).to_vector<float>(); }), "in its columns: index -1"));
  CHECK(contains(refusal([&] { Csr(two, two, zeros({3}), {2, 2}); }), "not [2], [2] and [3]"));
  CHECK(contains(refusal([&] { Csr(two, two, values, {2}); }), "two sizes"));
  CHECK(contains(refusal([&] { outside.with_values(zeros({3})); }), "2 entries"));
  CHECK(contains(refusal([&] { matmul(outside, zeros({3, 2})); }), "the inner sizes 2 and 3 differ"));
  CHECK(contains(message_of<TypeError>([&] { Csr(values, two, values, {2, 2}); }), "must be integers"));
}

TEST_CASE("gradients reach the values and the dense operand, and nest") {
  if (!current_device().features().f64) return skip("the device has no f64");
  const Triples t(5, 4, 12);
  const Array rows = array(t.rows), columns = array(t.columns);
  const Mapping f = [&](const Array& x) { return matmul(Csr(rows, columns, x, {5, 4}), reshape(square(x), {4, 3})); };
  const Array at = array(counted(12), f64);
  CHECK(gradient_error(f, at) < 1e-6);
  CHECK(gradient_error([&](const Array& x) { return weighted_gradient(f, x); }, at) < 1e-6);
}
