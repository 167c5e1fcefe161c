// io_y0 = product(io_x0, io_x1)
__attribute__((always_inline)) void consume(int i, float16 result, int k, int room, uint2 io_reciprocal, int io_run,
    global float* restrict io_y0) {
  const int row = quotient_of(i, io_reciprocal);
  const int column = i - row * io_run + k;
  const float16 v0 = result;
  store_global_float16(v0, io_y0 + column, room);
}
kernel __attribute__((reqd_work_group_size(1, 1, 1), vec_type_hint(float16)))
void matmul_dots_16x1x32_f32(uint2 io_reciprocal, global float* restrict io_y0, global const float* restrict io_x0,
    global const float* restrict io_x1, int io_run, int m, int n, int k, int a_line_stride0, int store_run) {
  int job = (int)get_group_id(0);
#define store_some(i, k, v, n) consume(i, convert_float16(v), k, n, io_reciprocal, io_run, io_y0)
  typedef int index;
  global const float* const a = io_x0;
#define load_a(i) ((float)((a[i])))
#define unpack_a(v) ((v))
  global const float* const b = io_x1;
#define load_b(i) ((float)((b[i])))
#define unpack_b(v) ((v))

  enum { ROWS = 16, COLUMNS = 1, DEPTH = 32, THREADS = 1 };
  typedef float Sum;
  typedef struct { index at, y, x; } Place;
#define MULTIPLY_ADD(x, y, z) fma(x, y, z)
#define JOIN(p, q) ((Place){(p).at + (q).at, (p).y + (q).y, (p).x + (q).x})
#define BELOW(i, d) (sizeof(index) == 4 ? (uint)(i) < (uint)(d) : (ulong)(i) < (ulong)(d))
#define FIXED_QUOTIENT(i, d) (index)(sizeof(index) == 4 ? (uint)(i) / (uint)d : (ulong)(i) / d)
#define REMAINDER(i, d) ((i) - FIXED_QUOTIENT(i, d) * d)
#define QUOTIENT(i, d) (index)(sizeof(index) == 4 ? (mul_hi((uint)(i), (uint)d##_reciprocal) + (uint)(i)) >> (32 - clz((uint)d - 1)) : (ulong)(i) / (ulong)d)

  // Work-groups go down bands of 8 rows of tiles, so those that run together share operands in the cache.
  const index tile_rows = (m - 1) / ROWS + 1, tile_columns = (n - 1) / COLUMNS + 1;
  const index tile = job % (tile_rows * tile_columns);
  const index layer = job / (tile_rows * tile_columns);
  const index band = tile / tile_columns / 8 * 8, band_rows = min(tile_rows - band, (index)8);
  const index first_row = (band + (tile - band * tile_columns) % band_rows) * ROWS;
  const index first_column = (tile - band * tile_columns) / band_rows * COLUMNS;
  const index batch = layer, first_term = 0, end_term = k, first_result = 0;

  const index a_first = 0;
#define A_LINE(i) ((Place){a_first + (i) * a_line_stride0, 0, 0})
#define A_TERM(t) ((Place){(t), 0, 0})
#define A_HAS(p) (true)
#define A_AT(p) ((p).at)
#define A_LOAD(at) (Sum)load_a(at)
#define A_VALUE(p) (A_HAS(p) ? A_LOAD(A_AT(p)) : 0)
  const index b_first = 0;
#define B_LINE(i) ((Place){b_first, 0, 0})
#define B_TERM(t) ((Place){(t), 0, 0})
#define B_HAS(p) (true)
#define B_AT(p) ((p).at)
#define B_LOAD(at) (Sum)load_b(at)
#define B_VALUE(p) (B_HAS(p) ? B_LOAD(B_AT(p)) : 0)
  const index c_first = first_result;
#define C_LINE(i) ((Place){c_first + (i), 0, 0})
#define C_TERM(t) ((Place){0, 0, 0})
#define C_HAS(p) (true)
#define C_AT(p) ((p).at)
  enum { LANES = 16 };
#define STORE_SOME(at, k, sums, room) store_some(at, k, convert_float16(sums), room)
#define SOME_SUMS(p, n) load_private_float16(p, n)
#define A_OWN(l) (first_row + (l))
#define A_OF(l, t) A_VALUE(JOIN(A_LINE(A_OWN(l)), A_TERM(t)))
#define B_OWN(l) (first_column)
#define B_OF(l, t) B_VALUE(JOIN(B_LINE(B_OWN(l)), B_TERM(t)))
  enum { STREAMS = 4 };
  typedef float16 Vector;
  typedef float4 Quarter;
#define LINE_OF(s) min(turn + (s) * turns, lines - 1)
#define A_VECTOR(at) convert_float16(unpack_a((*(global unaligned_float16*)(a + (at)))))
#define A_RUN(l, t) A_VECTOR((long)A_LINE(A_OWN(l)).at + (t))
#define B_VECTOR(at) convert_float16(unpack_b((*(global unaligned_float16*)(b + (at)))))
#define B_RUN(l, t) B_VECTOR((long)B_LINE(B_OWN(l)).at + (t))

  const int lines = (int)(COLUMNS == 1 ? min(m - first_row, (index)ROWS) : min(n - first_column, (index)COLUMNS));
  Sum sums[ROWS * COLUMNS];
  const int turns = (lines + STREAMS - 1) / STREAMS;
  for (int turn = 0; turn < turns; ++turn) {
    Vector partial[STREAMS];
#pragma unroll
    for (int s = 0; s < STREAMS; ++s) partial[s] = 0;
    index term = first_term;
    for (; term + 16 <= end_term; term += 16) {
#pragma unroll
      for (int s = 0; s < STREAMS; ++s) partial[s] = MULTIPLY_ADD(A_RUN(LINE_OF(s), term), B_RUN(LINE_OF(s), term), partial[s]);
    }
#pragma unroll
    for (int s = 0; s < STREAMS; ++s) {
      const Quarter four = (partial[s].lo.lo + partial[s].hi.lo) + (partial[s].lo.hi + partial[s].hi.hi);
      Sum total = (four.x + four.z) + (four.y + four.w);
      for (index t = term; t < end_term; ++t) total = MULTIPLY_ADD(A_OF(LINE_OF(s), t), B_OF(LINE_OF(s), t), total);
      sums[LINE_OF(s)] = total;
    }
  }
  for (index line = 0, left = store_run - (COLUMNS == 1 ? first_row : first_column) % store_run; line < lines;) {
    const index room = min(min(lines - line, left), (index)LANES);
    STORE_SOME(C_AT(JOIN(C_LINE(A_OWN(line)), C_TERM(B_OWN(line)))), 0, SOME_SUMS(sums + line, room), room);
    line += room, left = left > room ? left - room : store_run;
  }
}
#undef store_some
#undef load_a
#undef unpack_a
#undef load_b
#undef unpack_b
#undef MULTIPLY_ADD
#undef JOIN
#undef BELOW
#undef FIXED_QUOTIENT
#undef REMAINDER
#undef QUOTIENT
#undef A_LINE
#undef A_TERM
#undef A_HAS
#undef A_AT
#undef A_LOAD
#undef A_VALUE
#undef B_LINE
#undef B_TERM
#undef B_HAS
#undef B_AT
#undef B_LOAD
#undef B_VALUE
#undef C_LINE
#undef C_TERM
#undef C_HAS
#undef C_AT
#undef STORE_SOME
#undef SOME_SUMS
#undef A_OWN
#undef A_OF
#undef B_OWN
#undef B_OF
#undef LINE_OF
#undef A_VECTOR
#undef A_RUN
#undef B_VECTOR
#undef B_RUN
