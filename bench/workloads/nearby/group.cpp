// One-line workloads a step away from the tuned ones: other dtypes, axes, layouts and shapes.
#include "../elementwise.hpp"
#include "../groups.hpp"
#include "checks.hpp"

namespace bench {
namespace {

using namespace kiln;

// ---- The programs

/// The gradients of the sum of the squares of `f`.
Arrays grads(const Arrays& at, const std::function<Array(const Arrays&)>& f) {
  return value_and_grad([&](const Arrays& v) { return sum(square(astype(f(v), f32))); }, at).grads;
}

Arrays chain_f64(const Arrays& v) { return {exp(v[0]) * v[1] + v[0]}; }
Arrays softmax_middle(const Arrays& v) { return {softmax(v[0], 1)}; }
Arrays argmax_rows(const Arrays& v) { return {argmax(v[0], -1)}; }
Arrays sum_of_3(const Arrays& v) { return {sqrt(sum(v[0] * v[0], -1))}; }
Arrays mean_and_var(const Arrays& v) { return {mean(v[0]), var(v[0])}; }
Arrays permute_4d(const Arrays& v) { return {transpose(v[0], {3, 1, 0, 2}) * 2}; }
Arrays gather_rows(const Arrays& v) { return {take(v[0], v[1], 0) * 2}; }
Arrays sort_rows(const Arrays& v) { return {sort(v[0])}; }
Arrays gemm_mlp(const Arrays& v) { return {nn::gelu(matmul(v[0], transpose(v[1])) + v[2])}; }
Arrays gemm_transposed(const Arrays& v) { return {matmul(v[0], transpose(v[1]))}; }
Arrays gemm(const Arrays& v) { return {matmul(v[0], v[1])}; }
Arrays conv_3x3(const Arrays& v) { return {conv2d(v[0], v[1], {.padding = 1})}; }
Arrays conv_depthwise(const Arrays& v) { return {conv2d(v[0], v[1], {.padding = 1, .groups = v[0].shape()[1]})}; }

Arrays rms_norm_grad(const Arrays& v) {
  return grads(v, [](const Arrays& a) {
    const Array wide = astype(a[0], f32);
    return astype(wide * rsqrt(mean(wide * wide, -1, keepdims) + 1e-6), a[0].dtype()) * a[1];
  });
}

Arrays batch_norm_nchw(const Arrays& v) {
  const Axes axes{0, 2, 3};
  return {maximum((v[0] - mean(v[0], axes, keepdims)) * rsqrt(var(v[0], axes, keepdims) + 1e-5), 0)};
}

Arrays max_pool_grad(const Arrays& v) {
  return grads(v, [](const Arrays& a) { return max_pool2d(a[0], 3, {.stride = 2, .padding = 1}); });
}

Arrays cross_entropy_grad(const Arrays& v) {
  return value_and_grad([&](const Arrays& a) { return nn::cross_entropy(a[0], v[1]); }, {v[0]}).grads;
}

// ---- Their inputs and their timing

/// Uniform in [-1, 1), or indices along an axis of the first input.
struct Operand {
  Shape defined, smoke;
  DType dtype = f32;
  int axis = 0;
};

struct Row {
  const char* name;
  Arrays (*program)(const Arrays& inputs);
  void (*check)(const Arrays& inputs, const Arrays& results);
  std::vector<Operand> inputs;
  bool product = false;  // each element of the result sums over one slice of the second input
};

void run(const Bench& bench, const Row& row) {
  Arrays inputs;
  for (const Operand& input : row.inputs) {
    const Shape& shape = bench.options().smoke ? input.smoke : input.defined;
    inputs.push_back(is_float(input.dtype) ? random::uniform(shape, -1, 1, input.dtype)
                                           : random::integers(shape, 0, inputs[0].shape()[input.axis], input.dtype));
  }
  eval(inputs);
  set_matmul_precision(Precision::tf32);
  const int64_t products = row.product ? row.program(inputs)[0].size() * (inputs[1].size() / inputs[1].shape()[0]) : 0;
  bench.record(bench.measure({
      .build = [&] { return row.program(inputs); },
      .check = [&](const Arrays& results) { row.check(inputs, results); },
      .inputs = inputs,
      .flops = 2 * static_cast<double>(products),
      .calls = 10,
  }));
}

std::vector<Row> rows() {
  constexpr int64_t n = 1 << 26;
  const Operand flat_f64{{n / 2}, {999}, f64}, square_f64{{4096, 4096}, {67, 67}, f64};
  return {
      {"gelu_bf16", gelu, nearby::check_gelu, {{{n}, {999}, bf16}}},
      {"chain_f64", chain_f64, nearby::check_chain, {flat_f64, flat_f64}},
      {"softmax_middle", softmax_middle, nearby::check_softmax_middle, {{{64, 256, 4096}, {3, 8, 20}}}},
      {"rms_norm_grad_bf16",
       rms_norm_grad,
       nearby::check_rms_norm_grad,
       {{{16384, 4096}, {24, 64}, bf16}, {{4096}, {64}, bf16}}},
      {"batch_norm_nchw", batch_norm_nchw, nearby::check_batch_norm, {{{64, 256, 56, 56}, {3, 4, 6, 6}}}},
      {"argmax_rows", argmax_rows, nearby::check_argmax_rows, {{{65536, 1024}, {24, 64}}}},
      {"sum_of_3", sum_of_3, nearby::check_sum_of_3, {{{n / 4, 3}, {333, 3}}}},
      {"mean_and_var", mean_and_var, nearby::check_mean_and_var, {{{n}, {999}}}},
      {"permute_4d", permute_4d, nearby::check_permute_4d, {{{64, 64, 128, 128}, {3, 4, 5, 6}}}},
      {"gather_rows", gather_rows, nearby::check_gather_rows, {{{100000, 256}, {24, 64}}, {{262144}, {50}, i32, 0}}},
      {"max_pool_grad", max_pool_grad, nearby::check_max_pool_grad, {{{64, 64, 112, 112}, {3, 4, 6, 6}}}},
      {"sort_rows", sort_rows, nearby::check_sort_rows, {{{16384, 1024}, {24, 64}}}},
      {"cross_entropy_grad",
       cross_entropy_grad,
       nearby::check_cross_entropy_grad,
       {{{4096, 50257}, {24, 64}}, {{4096}, {24}, i32, 1}}},
      {"gemm_bf16_mlp",
       gemm_mlp,
       nearby::check_gemm_mlp,
       {{{8192, 768}, {24, 64}, bf16}, {{3072, 768}, {40, 64}, bf16}, {{3072}, {40}, bf16}},
       true},
      {"gemm_bf16_16_rows",
       gemm_transposed,
       nearby::check_gemm_transposed,
       {{{16, 4096}, {16, 64}, bf16}, {{14336, 4096}, {40, 64}, bf16}},
       true},
      {"gemm_f64", gemm, nearby::check_gemm, {square_f64, square_f64}, true},
      {"conv_3x3_f16",
       conv_3x3,
       nearby::check_conv,
       {{{64, 128, 28, 28}, {3, 4, 6, 6}, f16}, {{128, 128, 3, 3}, {4, 4, 3, 3}, f16}},
       true},
      {"conv_depthwise",
       conv_depthwise,
       nearby::check_conv,
       {{{64, 144, 56, 56}, {3, 4, 6, 6}}, {{144, 1, 3, 3}, {4, 1, 3, 3}}},
       true},
  };
}

}  // namespace

Group nearby_group() {
  Group group{"nearby", {}};
  for (const Row& row : rows()) {
    group.workloads.push_back({row.name, Suits::gpu, [row](const Bench& bench) { run(bench, row); }});
  }
  return group;
}

}  // namespace bench
