// next0 = (carry0 * s0) + x1_now
kernel __attribute__((reqd_work_group_size(1, 1, 1), vec_type_hint(float16)))
void scan_mul_add_f32(global const float* restrict x0, global const float* restrict x1, long stride,
    global float* restrict y0, int length, int rows, float s0) {
  int group = (int)get_group_id(0);
  const int row = group * 1 + (int)get_local_id(0);
  if (row >= rows) return;
  private float carry0[64] __attribute__((aligned(64)));
  private float next0[64] __attribute__((aligned(64)));
  for (int line = 0; line < 1; ++line) {
    for (int i = 0; i < 64; i += 16) {
      const int at = row * 64 + i;
      const float16 v0 = (*(global unaligned_float16*)(x0 + at));
      *(private unaligned_float16*)(carry0 + i) = v0;
    }
  }
  int step = 0;
  do {
    const int now = step;
    global const float* const x1_now = x1 + now * stride;
    for (int line = 0; line < 1; ++line) {
      for (int i = 0; i < 64; i += 16) {
        const float16 v0 = (*(private unaligned_float16*)(carry0 + i));
        const float16 v2 = v0 * ((float16)(s0));
        const int at1 = row * 64 + i;
        const float16 v3 = (*(global unaligned_float16*)(x1_now + at1));
        const float16 v4 = v2 + v3;
        *(private unaligned_float16*)(next0 + i) = v4;
      }
    }
    for (int line = 0; line < 1; ++line) {
      for (int i = 0; i < 64; i += 16) {
        const float16 v0 = (*(private unaligned_float16*)(next0 + i));
        *(private unaligned_float16*)(carry0 + i) = v0;
      }
    }
  } while (++step < length);
  for (int line = 0; line < 1; ++line) {
    for (int i = 0; i < 64; i += 16) {
      const float16 v0 = (*(private unaligned_float16*)(carry0 + i));
      const int at2 = row * 64 + i;
      *(global unaligned_float16*)(y0 + at2) = v0;
    }
  }
}
