// t0 = product(carry0, x2)
// next0 = tanh(((t0[...] + t0[...]) + (t0[...] + t0[...])) + x1_now)
kernel __attribute__((reqd_work_group_size(32, 1, 1)))
void scan_add_tanh_f32(global const float* restrict x0, global const float* restrict x1, long stride,
    global const float* restrict x2, global float* restrict y0, int length) {
  int group = (int)get_group_id(0);
  local float t0[64] __attribute__((aligned(32)));
  local float pair3[32] __attribute__((aligned(32)));
  local float pair2[32] __attribute__((aligned(32)));
  const int row = group, me = (int)get_local_id(0);
  float4 held7[4];
  {
    const int part = me / 4, first = part * 4, column = me % 4 * 4;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const int k_0 = min(first + j, 15);
      const int at = k_0 * 16 + column;
      held7[j] = *(global const float4*)(x2 + at);
    }
  }
  {
    const int i = me;
    if (i < 16) {
      const int at1 = row * 16 + i;
      const float v0 = x0[at1];
      pair2[i] = v0;
    }
  }
  {
    const int time = 0;
    const float ahead3[] = {x1[time * stride + row * 16 + min(me + 0, 15)]};
    if (me < 16) pair3[0 * 16 + me + 0] = ahead3[0];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  int step = 0;
  do {
    const int now = step;
    const int even = (int)step & 1, odd = 1 - even;
    local float* const x1_now = pair3 + even * 16;
    local float* const carry0 = pair2 + even * 16;
    local float* const next0 = pair2 + odd * 16;
    const int soon = min(step + 1, length - 1);
    const float ahead3[] = {x1[soon * stride + row * 16 + min(me + 0, 15)]};
    if (me < 16) {
      const int part = me / 4, first = part * 4, column = me % 4 * 4;
      float4 sum = (float4)0;
#pragma unroll
      for (int j = 0; j < 4; j += 4) {
        const int term = first + j;
        const float4 f_0 = *(local const float4*)(carry0 + term);
        sum = fma((float4)(f_0.s0), held7[j + 0], sum);
        sum = fma((float4)(f_0.s1), held7[j + 1], sum);
        sum = fma((float4)(f_0.s2), held7[j + 2], sum);
        sum = fma((float4)(f_0.s3), held7[j + 3], sum);
      }
      const float4 v0 = sum;
      const int at2 = part * 16 + column;
      *(local float4*)(t0 + at2) = v0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    {
      const int i = me;
      if (i < 16) {
        const float v0 = t0[i];
        const float v1 = (t0 + 16)[i];
        const float v3 = (t0 + 32)[i];
        const float v4 = (t0 + 48)[i];
        const float v7 = x1_now[i];
        const float v2 = v0 + v1;
        const float v5 = v3 + v4;
        const float v6 = v2 + v5;
        const float v8 = v6 + v7;
        const float v9 = tanh(v8);
        next0[i] = v9;
      }
    }
    if (me < 16) pair3[odd * 16 + me + 0] = ahead3[0];
    barrier(CLK_LOCAL_MEM_FENCE);
  } while (++step < length);
  local float* const last0 = pair2 + (length & 1) * 16;
  {
    const int i = me;
    if (i < 16) {
      const float v0 = last0[i];
      const int at3 = row * 16 + i;
      y0[at3] = v0;
    }
  }
}
