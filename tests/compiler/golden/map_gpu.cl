// y0 = tanh((x0 * x1) + s0)
kernel __attribute__((reqd_work_group_size(256, 1, 1)))
void map_mul_add_tanh_f32(global const float* x0, global const float* x1, global float* y0, int size, float s0) {
  int group = (int)get_group_id(0);
  const int i = group * 1024 + (int)get_local_id(0) * 4;
  if (i < size) {
    const float4 v0 = *(global const float4*)(x0 + i);
    const float4 v1 = *(global const float4*)(x1 + i);
    const float4 v2 = v0 * v1;
    const float4 v4 = v2 + ((float4)(s0));
    const float4 v5 = tanh(v4);
    *(global float4*)(y0 + i) = v5;
  }
}
