// io_y0 = product(io_x0, io_x1)
__attribute__((always_inline)) void consume(int i, float16 result, int k, int room, uint2 io_reciprocal, int io_run,
    global float* restrict io_y0, int io_stride) {
  const int row = quotient_of(i, io_reciprocal);
  const int column = i - row * io_run + k;
  const float16 v0 = result;
  const int at = row * io_stride + column;
  store_global_float16(v0, io_y0 + at, room);
}
kernel __attribute__((reqd_work_group_size(1, 1, 1), vec_type_hint(float16)))
void matmul_panels_64x64x64_f32(uint2 io_reciprocal, global float* restrict io_y0,
    global const float* restrict io_x0, global const float* restrict io_x1, int io_run, int io_stride, int m, int n,
    int k, int a_line_stride0, int b_term_stride0, int c_line_stride0, int store_run) {
  int job = (int)get_group_id(0);
  local float16 a_panel[256];
  local float16 b_panel[256];
  local float16 totals[64][4];
#define store_some(i, k, v, n) consume(i, convert_float16(v), k, n, io_reciprocal, io_run, io_y0, io_stride)
  typedef int index;
  global const float* const a = io_x0;
#define load_a(i) ((float)((a[i])))
  global const float* const b = io_x1;
#define load_b(i) ((float)((b[i])))

  enum { ROWS = 64, COLUMNS = 64, DEPTH = 64, THREADS = 1 };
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
#define B_LINE(i) ((Place){b_first + (i), 0, 0})
#define B_TERM(t) ((Place){(t) * b_term_stride0, 0, 0})
#define B_HAS(p) (true)
#define B_AT(p) ((p).at)
#define B_LOAD(at) (Sum)load_b(at)
#define B_VALUE(p) (B_HAS(p) ? B_LOAD(B_AT(p)) : 0)
  const index c_first = first_result;
#define C_LINE(i) ((Place){c_first + (i) * c_line_stride0, 0, 0})
#define C_TERM(t) ((Place){(t), 0, 0})
#define C_HAS(p) (true)
#define C_AT(p) ((p).at)
  enum { LANES = 16, UNIT_VECTORS = 2, A_STRIP = 8, B_STRIP = 32 };
  typedef float16 Vector;
#define STORE_SOME(at, k, sums, room) store_some(at, k, convert_float16(sums), room)
#define SOME_TOTALS(p, n) load_local_float16(p, n)
#define UNIT_SUM(i) sums[i / UNIT_VECTORS][i % UNIT_VECTORS]
#define UNIT_TOTAL(i) totals[row + i / UNIT_VECTORS][column / LANES + i % UNIT_VECTORS]
#define A_LINES rows
#define A_FIRST_LINE first_row
#define A_PACKED(l, t) ((l) * DEPTH + (t))
#define B_LINES columns
#define B_FIRST_LINE first_column
#define B_PACKED(l, t) ((t) * B_STRIP + (l))
#define B_PIECE (B_STRIP < 8 ? B_STRIP : 8)
#define B_STRIDED true

  const int rows = (int)min(m - first_row, (index)ROWS), columns = (int)min(n - first_column, (index)COLUMNS);
  index step_term = first_term;
  do {
    const int terms = (int)min(end_term - step_term, (index)DEPTH);
    Place term_places[DEPTH];
    for (int t = 0; t < terms; ++t) term_places[t] = A_TERM(step_term + t);
    for (int strip = 0; strip < A_LINES; strip += A_STRIP) {
      local Sum* const packed = (local Sum*)a_panel + strip * DEPTH;
      Place lines[A_STRIP];
      for (int l = 0; l < A_STRIP; ++l) lines[l] = A_LINE(A_FIRST_LINE + min(strip + l, A_LINES - 1));
      for (int l = 0; l < A_STRIP; ++l) {
        const index at = lines[l].at + step_term;
        for (int t = 0; t < terms; ++t) packed[A_PACKED(l, t)] = A_LOAD(at + t);
      }
    }
    for (int t = 0; t < terms; ++t) term_places[t] = B_TERM(step_term + t);
    for (int strip = 0; strip < B_LINES; strip += B_STRIP) {
      local Sum* const packed = (local Sum*)b_panel + strip * DEPTH;
      Place lines[B_STRIP];
      for (int l = 0; l < B_STRIP; ++l) lines[l] = B_LINE(B_FIRST_LINE + min(strip + l, B_LINES - 1));
      if (strip + B_STRIP <= B_LINES) {
        for (int t = 0; t < terms; ++t) {
          const index at = lines[0].at + term_places[t].at;
          Sum run[B_STRIP];
      #pragma unroll
          for (int l = 0; l < B_STRIP; ++l) run[l] = B_LOAD(at + l);
      #pragma unroll
          for (int l = 0; l < B_STRIP; ++l) packed[B_PACKED(l, t)] = run[l];
        }
        continue;
      }
      for (int first = 0; first < B_STRIP; first += B_PIECE) {
        index at[B_PIECE], y[B_PIECE], x[B_PIECE];
        bool adjacent = B_STRIDED;
        for (int l = 0; l < B_PIECE; ++l) {
          at[l] = lines[first + l].at, y[l] = lines[first + l].y, x[l] = lines[first + l].x;
          adjacent &= at[l] == at[0] + l;
        }
        for (int t = 0; t < terms; ++t) {
          const Place term = term_places[t];
          Sum run[B_PIECE];
          if (adjacent) {
            const long start = at[0] + term.at;
      #pragma unroll 1
            for (long l = 0; l < B_PIECE; ++l) run[l] = B_HAS(JOIN(((Place){0, y[l], x[l]}), term)) ? B_LOAD(start + l) : 0;
          } else {
      #pragma unroll 1
            for (long l = 0; l < B_PIECE; ++l) run[l] = B_VALUE(JOIN(((Place){at[l], y[l], x[l]}), term));
          }
      #pragma unroll
          for (int l = 0; l < B_PIECE; ++l) packed[B_PACKED(first + l, t)] = run[l];
        }
      }
    }
    for (int column = 0; column < columns; column += B_STRIP) {
      for (int row = 0; row < rows; row += A_STRIP) {
        local const Sum* const left = (local const Sum*)a_panel + row * DEPTH;
        local const Vector* const right = b_panel + column * DEPTH / LANES;
        Vector sums[A_STRIP][UNIT_VECTORS];
#pragma unroll
        for (int i = 0; i < A_STRIP * UNIT_VECTORS; ++i) UNIT_SUM(i) = step_term == first_term ? 0 : UNIT_TOTAL(i);
        for (long t = 0; t < terms; ++t) {
#pragma unroll
          for (int i = 0; i < A_STRIP * UNIT_VECTORS; ++i) {
            const Vector factor = left[A_PACKED(i / UNIT_VECTORS, t)];
            UNIT_SUM(i) = MULTIPLY_ADD(factor, right[t * UNIT_VECTORS + i % UNIT_VECTORS], UNIT_SUM(i));
          }
        }
#pragma unroll
        for (int i = 0; i < A_STRIP * UNIT_VECTORS; ++i) UNIT_TOTAL(i) = UNIT_SUM(i);
      }
    }
    step_term += DEPTH;
  } while (step_term < end_term);

  for (int row = 0; row < rows; ++row) {
    const Place result_row = C_LINE(first_row + row);
    for (index column = 0, left = store_run - first_column % store_run; column < columns; left = store_run) {
      const Place result_column = C_TERM(first_column + column);
      const index first = C_AT(JOIN(result_row, result_column)), count = min(columns - column, left);
      for (index k = 0; k < count; k += LANES)
        STORE_SOME(first, k, SOME_TOTALS((local Sum*)totals[row] + column + k, count - k), count - k);
      column += count;
    }
  }
}
#undef store_some
#undef load_a
#undef load_b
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
#undef SOME_TOTALS
#undef UNIT_SUM
#undef UNIT_TOTAL
#undef A_LINES
#undef A_FIRST_LINE
#undef A_PACKED
#undef B_LINES
#undef B_FIRST_LINE
#undef B_PACKED
#undef B_PIECE
#undef B_STRIDED
