// v3 = exp(x0 - max(x0))
// y0 = v3 / sum(v3)
kernel __attribute__((reqd_work_group_size(128, 1, 1)))
void row_max_exp_sum_div_f32(global const float* restrict x0, global float* restrict y0, int tasks, int length,
    int stride) {
  int group = (int)get_group_id(0);
  local ulong4 scratch[16];
  const int me = (int)get_local_id(0), member = me % 128;
  float4 kept0[2];
  float4 total1 = ((float4)((float)-INFINITY));
#pragma unroll
  for (int slot = 0; slot < 2; ++slot) {
    const int j = member * 4 + slot * 512;
    const int at = group * stride + j;
    const float4 v0 = *(global const float4*)(x0 + at);
    total1 = max_or_nan4(total1, v0);
    kept0[slot] = v0;
  }
  const float2 halves = max_or_nan2(total1.lo, total1.hi);
  const float halves1 = max_or_nan(halves.lo, halves.hi);
  const float v1 = maximum_f32x1_of_128_apart_1(halves1, (local float*)scratch);
  float4 kept3[2];
  float4 total4 = ((float4)((float)0));
#pragma unroll
  for (int slot = 0; slot < 2; ++slot) {
    const int j = member * 4 + slot * 512;
    const float4 v2 = kept0[slot] - ((float4)(v1));
    const float4 v3 = exp(v2);
    total4 = total4 + v3;
    kept3[slot] = v3;
  }
  const float2 halves2 = total4.lo + total4.hi;
  const float halves3 = halves2.lo + halves2.hi;
  const float v4 = add_f32x1_of_128_apart_1(halves3, (local float*)scratch);
#pragma unroll
  for (int slot = 0; slot < 2; ++slot) {
    const int j = member * 4 + slot * 512;
    const float4 v5 = kept3[slot] / ((float4)(v4));
    const int at1 = group * stride + j;
    *(global float4*)(y0 + at1) = v5;
  }
}
