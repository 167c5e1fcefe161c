#include "openblas.hpp"

#include <dlfcn.h>

#include <vector>

#include "check.hpp"
#include "timing.hpp"

namespace bench {
namespace {

constexpr int row_major = 101, not_transposed = 111;
using Sgemm = void (*)(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha, const float* a,
                       int stride_a, const float* b, int stride_b, float beta, float* c, int stride_c);

Sgemm load_sgemm() {
  void* library = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
  return library == nullptr ? nullptr : reinterpret_cast<Sgemm>(dlsym(library, "cblas_sgemm"));
}

}  // namespace

void record_openblas(const Bench& bench, int64_t side) {
  const Sgemm sgemm = bench.options().once || kiln::current_device().is_gpu() ? nullptr : load_sgemm();
  if (sgemm == nullptr) return;
  const auto n = static_cast<int>(side);
  const std::vector<float> a(static_cast<size_t>(side * side), 0.5F), b(a.size(), 4.0F);
  std::vector<float> c(a.size());
  const auto call = [&] {
    sgemm(row_major, not_transposed, not_transposed, n, n, n, 1, a.data(), n, b.data(), n, 0, c.data(), n);
  };
  call();
  check_close("product by OpenBLAS", {c.back()}, {2.0 * n}, 1e-6);
  const auto no_wait = [] {};
  bench.record(
      {.by = "OpenBLAS", .microseconds = time_calls(call, no_wait, 10).microseconds, .flops = 2.0 * n * n * n});
}

}  // namespace bench
