// next0 = (carry0 * s0) + x1_now
kernel __attribute__((reqd_work_group_size(64, 1, 1)))
void scan_mul_add_f32(global const float* restrict x0, global const float* restrict x1, long stride,
    global float* restrict y0, int length, int rows, float s0) {
  int group = (int)get_group_id(0);
  const int row = group * 64 + (int)get_local_id(0);
  if (row >= rows) return;
  private float carry0[8] __attribute__((aligned(32)));
  private float next0[8] __attribute__((aligned(32)));
#pragma unroll
  for (int line = 0; line < 1; ++line) {
#pragma unroll
    for (int i = 0; i < 1; i += 1) {
      const float v0 = x0[row];
      carry0[0] = v0;
    }
  }
  int step = 0;
  do {
    const int now = step;
    global const float* const x1_now = x1 + now * stride;
#pragma unroll
    for (int line = 0; line < 1; ++line) {
#pragma unroll
      for (int i = 0; i < 1; i += 1) {
        const float v0 = carry0[0];
        const float v3 = x1_now[row];
        const float v2 = v0 * s0;
        const float v4 = v2 + v3;
        next0[0] = v4;
      }
    }
#pragma unroll
    for (int line = 0; line < 1; ++line) {
#pragma unroll
      for (int i = 0; i < 1; i += 1) {
        const float v0 = next0[0];
        carry0[0] = v0;
      }
    }
  } while (++step < length);
#pragma unroll
  for (int line = 0; line < 1; ++line) {
#pragma unroll
    for (int i = 0; i < 1; i += 1) {
      const float v0 = carry0[0];
      y0[row] = v0;
    }
  }
}
