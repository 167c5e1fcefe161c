// What each workload of `nearby` should give, worked out on the host. Each throws if `out` is wrong for `in`.
#pragma once

#include "../../harness/bench.hpp"

namespace bench::nearby {

void check_gelu(const Arrays& in, const Arrays& out);
void check_chain(const Arrays& in, const Arrays& out);
void check_softmax_middle(const Arrays& in, const Arrays& out);
void check_rms_norm_grad(const Arrays& in, const Arrays& out);
void check_batch_norm(const Arrays& in, const Arrays& out);
void check_argmax_rows(const Arrays& in, const Arrays& out);
void check_sum_of_3(const Arrays& in, const Arrays& out);
void check_mean_and_var(const Arrays& in, const Arrays& out);
void check_permute_4d(const Arrays& in, const Arrays& out);
void check_gather_rows(const Arrays& in, const Arrays& out);
void check_max_pool_grad(const Arrays& in, const Arrays& out);
void check_sort_rows(const Arrays& in, const Arrays& out);
void check_cross_entropy_grad(const Arrays& in, const Arrays& out);
void check_gemm_mlp(const Arrays& in, const Arrays& out);
void check_gemm_transposed(const Arrays& in, const Arrays& out);
void check_gemm(const Arrays& in, const Arrays& out);
void check_conv(const Arrays& in, const Arrays& out);

}  // namespace bench::nearby
