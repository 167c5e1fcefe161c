// y0 = tanh((x0 * x1) + s0)
kernel __attribute__((reqd_work_group_size(1, 1, 1), vec_type_hint(float16)))
void map_mul_add_tanh_f32(global const float* x0, global const float* x1, global float* y0, int tile_columns,
    int columns, float s0) {
  int group = (int)get_group_id(0);
  const int left = group * tile_columns;
  const int right = min(left + tile_columns, columns);
  for (int column = left; column < right; column += 16) {
    const int room = right - column;
    fetch_early(x0 + column);
    const float16 v0 = load_global_float16(x0 + column, room);
    fetch_early(x1 + column);
    const float16 v1 = load_global_float16(x1 + column, room);
    const float16 v2 = v0 * v1;
    const float16 v4 = v2 + ((float16)(s0));
    const float16 v5 = kiln_tanh_f32x16(v4);
    fetch_early(y0 + column);
    store_global_float16(v5, y0 + column, room);
  }
}
