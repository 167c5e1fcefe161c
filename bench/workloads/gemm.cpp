// Matrix products.
#include <fmt/format.h>

#include <algorithm>

#include "../harness/check.hpp"
#include "../harness/openblas.hpp"
#include "groups.hpp"

namespace bench {
namespace {

using namespace kiln;

struct Product {
  int64_t batch, m, n, k;
  DType dtype = f32;
  Precision precision = Precision::f32;
};

void multiply(const Bench& bench, Product p, int calls) {
  for (int64_t* size : {&p.batch, &p.m, &p.n, &p.k}) *size = bench.size(*size, std::min<int64_t>(*size, 67));
  const auto matrix = [&](int64_t rows, int64_t columns) {
    return stored(random::normal(p.batch == 1 ? Shape{rows, columns} : Shape{p.batch, rows, columns}, 0, 1, p.dtype));
  };
  const Arrays inputs{matrix(p.m, p.k), matrix(p.k, p.n)};
  const auto reference = [&](Reader& read, int64_t position) {
    const int64_t row = position / p.n, column = position % p.n, batch = row / p.m;
    double total = 0;
    for (int64_t i = 0; i < p.k; ++i) total += read(0, row * p.k + i) * read(1, (batch * p.k + i) * p.n + column);
    return total;
  };
  // The bound for f32 is one that tf32 does not meet.
  const double tolerance = p.dtype == f32 && p.precision == Precision::f32 ? 1e-4 : 1e-2;

  set_matmul_precision(p.precision);
  bench.record(bench.measure({
      .build = [&] { return Arrays{matmul(inputs[0], inputs[1])}; },
      .check = [&](const Arrays& results) { check_sample(results[0], inputs, reference, tolerance); },
      .inputs = inputs,
      .flops = 2 * static_cast<double>(p.batch * p.m * p.n * p.k),
      .calls = calls,
  }));
}

Workload on_gpu(std::string name, Product product, int calls) {
  return {std::move(name), Suits::gpu, [=](const Bench& bench) { multiply(bench, product, calls); }};
}

void gemm_1024_f32(const Bench& bench) {
  multiply(bench, {1, 1024, 1024, 1024}, 10);
  record_openblas(bench, bench.size(1024, 67));
}

}  // namespace

Group gemm_group() {
  Group group{"gemm",
              {
                  {"gemm_1024_f32", Suits::cpu, gemm_1024_f32},
                  on_gpu("gemm_4096_f32", {1, 4096, 4096, 4096}, 10),
                  on_gpu("gemm_4096_tf32", {1, 4096, 4096, 4096, f32, Precision::tf32}, 10),
                  on_gpu("gemm_4096_f16", {1, 4096, 4096, 4096, f16}, 10),
              }};
  const std::vector<Product> off_square{{1, 50, 512, 128},  {1, 2500, 512, 65},    {1, 128, 512, 2500},
                                        {1, 4096, 1, 4096}, {1, 4097, 4095, 1001}, {512, 64, 64, 64}};
  for (const Product& p : off_square) {
    group.workloads.push_back(on_gpu(fmt::format("gemm_{}x{}x{}x{}", p.batch, p.m, p.n, p.k), p, 100));
  }
  return group;
}

}  // namespace bench
