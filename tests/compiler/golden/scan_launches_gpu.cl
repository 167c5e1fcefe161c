// y0 = max(x0)
kernel __attribute__((reqd_work_group_size(256, 1, 1)))
void row_max_f32(global const float* restrict x0, global float* restrict y0, int tasks, int length, int stride) {
  int group = (int)get_group_id(0);
  local ulong4 scratch[32];
  const int me = (int)get_local_id(0), member = me % 64;
  const int task = group * 4 + me / 64;
  const bool real = task < tasks;
  const int own = real ? task : 0;
  float total1 = (float)-INFINITY;
  for (int j = member; j < length; j += 64) {
    const int at = own * stride + j;
    const float v0 = x0[at];
    total1 = total1 > v0 || total1 != total1 ? total1 : v0;
  }
  const float v1 = maximum_f32x1_of_64_apart_1(total1, (local float*)scratch);
  if (member == 0 && real) {
    y0[own] = v1;
  }
}

// v5 = x1[...] + (max(x0) * x2[...])
// y0 = v5
// y1 = max(v5)
kernel __attribute__((reqd_work_group_size(256, 1, 1)))
void reduce_max_mul_add_f32(uint2 reciprocal, global const float* restrict x0, global const float* restrict x1,
    long offset, global const float* restrict x2, long offset1, global float* restrict y0, global float* restrict y1,
    int tasks, int period, int length, int stride) {
  int group = (int)get_group_id(0);
  local ulong4 scratch[32];
  const int me = (int)get_local_id(0), member = me / 8;
  const int task = group * 8 + me % 8;
  const bool real = task < tasks;
  const int own = real ? task : 0;
  const int q0 = quotient_of(own, reciprocal);
  const int vector = own - q0 * period;
  const int first_column = vector * 1;
  float total2 = (float)-INFINITY;
  for (int j = member; j < length; j += 32) {
    const int at = j * stride + first_column;
    const float v1 = x0[at];
    total2 = total2 > v1 || total2 != total2 ? total2 : v1;
  }
  const float v2 = maximum_f32x1_of_32_apart_8(total2, (local float*)scratch);
  float total6 = (float)-INFINITY;
  for (int j = member; j < length; j += 32) {
    const int at1 = j * stride + first_column;
    const float v0 = (x1 + offset)[at1];
    const float v3 = (x2 + offset1)[j];
    const float v4 = v2 * v3;
    const float v5 = v0 + v4;
    total6 = total6 > v5 || total6 != total6 ? total6 : v5;
    if (real) {
      y0[at1] = v5;
    }
  }
  const float v6 = maximum_f32x1_of_32_apart_8(total6, (local float*)scratch);
  if (member == 0 && real) {
    y1[first_column] = v6;
  }
}

// v5 = x1[...] + (x2[...] * max(x0))
// y0 = v5
// y1 = max(v5)
kernel __attribute__((reqd_work_group_size(256, 1, 1)))
void row_max_mul_add_f32(global const float* restrict x0, global const float* restrict x1, long offset,
    global const float* restrict x2, long offset1, global float* restrict y0, global float* restrict y1, int tasks,
    int length, int stride) {
  int group = (int)get_group_id(0);
  local ulong4 scratch[32];
  const int me = (int)get_local_id(0), member = me % 64;
  const int task = group * 4 + me / 64;
  const bool real = task < tasks;
  const int own = real ? task : 0;
  float total3 = (float)-INFINITY;
#pragma unroll
  for (int slot = 0; slot < 1; ++slot) {
    const int j = member + slot * 64;
    const int at = own * stride + j;
    const float v2 = x0[at];
    total3 = total3 > v2 || total3 != total3 ? total3 : v2;
  }
  const float v3 = maximum_f32x1_of_64_apart_1(total3, (local float*)scratch);
  float total6 = (float)-INFINITY;
#pragma unroll
  for (int slot = 0; slot < 1; ++slot) {
    const int j = member + slot * 64;
    const int at1 = own * stride + j;
    const float v0 = (x1 + offset)[at1];
    const float v1 = (x2 + offset1)[j];
    const float v4 = v1 * v3;
    const float v5 = v0 + v4;
    total6 = total6 > v5 || total6 != total6 ? total6 : v5;
    if (real) {
      y0[at1] = v5;
    }
  }
  const float v6 = maximum_f32x1_of_64_apart_1(total6, (local float*)scratch);
  if (member == 0 && real) {
    y1[own] = v6;
  }
}

// y0 = x1[...] + (x2[...] * max(x0))
kernel __attribute__((reqd_work_group_size(256, 1, 1)))
void row_max_mul_add_f32(global const float* restrict x0, global const float* restrict x1, long offset,
    global const float* restrict x2, long offset1, global float* restrict y0, int tasks, int length, int stride) {
  int group = (int)get_group_id(0);
  local ulong4 scratch[32];
  const int me = (int)get_local_id(0), member = me % 64;
  const int task = group * 4 + me / 64;
  const bool real = task < tasks;
  const int own = real ? task : 0;
  float total3 = (float)-INFINITY;
#pragma unroll
  for (int slot = 0; slot < 1; ++slot) {
    const int j = member + slot * 64;
    const int at = own * stride + j;
    const float v2 = x0[at];
    total3 = total3 > v2 || total3 != total3 ? total3 : v2;
  }
  const float v3 = maximum_f32x1_of_64_apart_1(total3, (local float*)scratch);
#pragma unroll
  for (int slot = 0; slot < 1; ++slot) {
    const int j = member + slot * 64;
    const int at1 = own * stride + j;
    const float v0 = (x1 + offset)[at1];
    const float v1 = (x2 + offset1)[j];
    const float v4 = v1 * v3;
    const float v5 = v0 + v4;
    if (real) {
      y0[at1] = v5;
    }
  }
}
