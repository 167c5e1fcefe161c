// io_y0 = product(io_x0, io_x1)
__attribute__((always_inline)) void consume(int i, float result, global float* restrict io_y0) {
  const float v0 = result;
  io_y0[i] = v0;
}
__attribute__((always_inline)) void consume_vector(int i, float result, global float* restrict io_y0) {
  const float v0 = result;
  io_y0[i] = v0;
}
kernel __attribute__((reqd_work_group_size(32, 1, 1)))
void matmul_direct_4x4x8_f32(global float* restrict io_y0, global const float* restrict io_x0,
    global const float* restrict io_x1, int m, int n, int k, int a_line_stride0, int b_term_stride0,
    int c_line_stride0) {
  int job = (int)get_group_id(0);
  local uint4 memory[10] __attribute__((aligned(128)));
#define store(i, v) consume(i, convert_float(v), io_y0)
#define store_vector(i, v) consume_vector(i, convert_float(v), io_y0)
  typedef int index;
  global const float* const a = io_x0;
#define load_a(i) ((float)((a[i])))
  global const float* const b = io_x1;
#define load_b(i) ((float)((b[i])))

  enum { ROWS = 4, COLUMNS = 4, DEPTH = 8, THREADS = 32 };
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
  const index b_first = 0;
#define B_LINE(i) ((Place){b_first + (i), 0, 0})
#define B_TERM(t) ((Place){(t) * b_term_stride0, 0, 0})
#define B_HAS(p) (true)
#define B_AT(p) ((p).at)
#define B_LOAD(at) (Sum)load_b(at)
  const index c_first = first_result;
#define C_LINE(i) ((Place){c_first + (i) * c_line_stride0, 0, 0})
#define C_TERM(t) ((Place){(t), 0, 0})
#define C_HAS(p) (true)
#define C_AT(p) ((p).at)
  enum { UNIT_ROWS = 1, UNIT_COLUMNS = 1, SLICES = 2 };
  const int thread = (int)(get_local_id(0) % THREADS);  // the range is worth knowing
  const int slice = thread / 16, unit = thread % 16;

  enum { A_LINE_WIDTH = 1, A_LINE_RUNS = 1, A_LINE_STEP = 1 };
  enum { A_TERM_WIDTH = 4, A_TERM_RUNS = 1, A_TERM_STEP = 4 };
#define A_COUNT m
#define A_FIRST_LINE first_row
#define A_READ(at) convert_float4(*(global const float4*)(a + (at)))
  typedef float4 A_Run;
  const int a_own_line = unit / 4 * 1, a_own_term = slice * 4;

  Place a_lines[A_LINE_RUNS];
#pragma unroll
  for (int l = 0; l < A_LINE_RUNS; ++l) {
    const index wanted = A_FIRST_LINE + a_own_line + l * A_LINE_STEP;
    const index line = wanted < A_COUNT ? wanted : wanted & (((index)1 << (8 * sizeof(index) - 1 - clz(A_COUNT))) - 1);
    a_lines[l] = A_LINE(line);
  }
#define a_held a_turns[turn]
#define A_HELD(l, t) ((Sum*)&a_turns[turn][l / A_LINE_WIDTH][t / A_TERM_WIDTH])[(l % A_LINE_WIDTH + t % A_TERM_WIDTH)]

  enum { B_LINE_WIDTH = 1, B_LINE_RUNS = 1, B_LINE_STEP = 1 };
  enum { B_TERM_WIDTH = 1, B_TERM_RUNS = 4, B_TERM_STEP = 1 };
#define B_COUNT n
#define B_FIRST_LINE first_column
#define B_READ(at) convert_float(*(global const float*)(b + (at)))
  typedef float B_Run;
  const int b_own_line = unit % 4 * 1, b_own_term = slice * 4;

  Place b_lines[B_LINE_RUNS];
#pragma unroll
  for (int l = 0; l < B_LINE_RUNS; ++l) {
    const index wanted = B_FIRST_LINE + b_own_line + l * B_LINE_STEP;
    const index line = wanted < B_COUNT ? wanted : wanted & (((index)1 << (8 * sizeof(index) - 1 - clz(B_COUNT))) - 1);
    b_lines[l] = B_LINE(line);
  }
#define b_held b_turns[turn]
#define B_HELD(l, t) ((Sum*)&b_turns[turn][l / B_LINE_WIDTH][t / B_TERM_WIDTH])[(l % B_LINE_WIDTH + t % B_TERM_WIDTH)]
  enum { TURNS = 1 };

  Sum sums[UNIT_ROWS][UNIT_COLUMNS] = {{0}};
  for (index start = first_term; start < end_term; start += TURNS * DEPTH) {
    A_Run a_turns[TURNS][A_LINE_RUNS][A_TERM_RUNS];
    B_Run b_turns[TURNS][B_LINE_RUNS][B_TERM_RUNS];
#pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
      const index fetched_term = start + turn * DEPTH;
      #pragma unroll
      for (int t = 0; t < A_TERM_RUNS; ++t) {
        const index term = fetched_term + a_own_term + t * A_TERM_STEP;
        const Place across = A_TERM(term);
      #pragma unroll
        for (int l = 0; l < A_LINE_RUNS; ++l) {
          const Place place = JOIN(a_lines[l], across);
          const bool present = (term < end_term) & A_HAS(place);
          a_held[l][t] = 0;
          if (present) a_held[l][t] = A_READ(A_AT(place));
        }
      }
      #pragma unroll
      for (int t = 0; t < B_TERM_RUNS; ++t) {
        const index term = fetched_term + b_own_term + t * B_TERM_STEP;
        const Place across = B_TERM(term);
      #pragma unroll
        for (int l = 0; l < B_LINE_RUNS; ++l) {
          const Place place = JOIN(b_lines[l], across);
          const bool present = (term < end_term) & B_HAS(place);
          b_held[l][t] = 0;
          if (present) b_held[l][t] = B_READ(B_AT(place));
        }
      }
    }
#pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
      if (TURNS > 1 && start + turn * DEPTH + slice >= end_term) break;
#pragma unroll
      for (int t = 0; t < DEPTH / SLICES; ++t) {
#pragma unroll
        for (int r = 0; r < UNIT_ROWS; ++r) {
#pragma unroll
          for (int c = 0; c < UNIT_COLUMNS; ++c) sums[r][c] = MULTIPLY_ADD(A_HELD(r, t), B_HELD(c, t), sums[r][c]);
        }
      }
    }
  }

  enum { STORE_WIDTH = 1 };
  typedef float Sums;
#define STORE(at, sums) store(at, convert_float(sums))
  enum { PASS_ROWS = 4, SPILL_PITCH = 5 };
#define IN_PASS(row) true
#define SPILLED(s, row, column) spilled[((s) * PASS_ROWS + (row) - pass) * SPILL_PITCH + (column)]

  local Sum* const spilled = (local Sum*)memory;
  enum { ROW_THREADS = COLUMNS / STORE_WIDTH < THREADS ? COLUMNS / STORE_WIDTH : THREADS };
#pragma unroll 1
  for (int pass = 0; pass < ROWS; pass += PASS_ROWS) {
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll
    for (int r = 0; r < UNIT_ROWS; ++r) {
    #pragma unroll
      for (int c = 0; c < UNIT_COLUMNS; ++c) {
        if (IN_PASS(a_own_line + r)) SPILLED(slice, a_own_line + r, b_own_line + c) = sums[r][c];
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll 1
    for (int left = 0; left < COLUMNS; left += ROW_THREADS * STORE_WIDTH) {
      const int column = left + thread % ROW_THREADS * STORE_WIDTH;
      const int rows = first_column + column < n ? (int)min(m - first_row - pass, (index)PASS_ROWS) : 0;
      const Place result_column = C_TERM(first_column + column);
      #pragma unroll 1
      for (int row = thread / ROW_THREADS; row < rows; row += THREADS / ROW_THREADS) {
        Sums total = *(local Sums*)&SPILLED(0, pass + row, column);
        for (int s = 1; s < SLICES; ++s) total += *(local Sums*)&SPILLED(s, pass + row, column);
        const Place result_row = C_LINE(first_row + pass + row), place = JOIN(result_row, result_column);
        if (C_HAS(place)) STORE(C_AT(place), total);
      }
    }
  }
}
#undef store
#undef store_vector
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
#undef B_LINE
#undef B_TERM
#undef B_HAS
#undef B_AT
#undef B_LOAD
#undef C_LINE
#undef C_TERM
#undef C_HAS
#undef C_AT
#undef A_COUNT
#undef A_FIRST_LINE
#undef A_READ
#undef a_held
#undef A_HELD
#undef B_COUNT
#undef B_FIRST_LINE
#undef B_READ
#undef b_held
#undef B_HELD
#undef STORE
#undef IN_PASS
#undef SPILLED
