// io_y0 = product(io_x0, io_x1)
__attribute__((always_inline)) void consume(int i, float result, global float* restrict io_y0) {
  const float v0 = result;
  io_y0[i] = v0;
}
__attribute__((always_inline)) void consume_vector(int i, float4 result, global float* restrict io_y0) {
  const float4 v0 = result;
  *(global float4*)(io_y0 + i) = v0;
}
kernel __attribute__((reqd_work_group_size(128, 1, 1)))
void conv_staged_32x64x16_f32(global float* restrict io_y0, global const float* restrict io_x0,
    global const float* restrict io_x1, int m, int n, int k, int a_line_stride0, int b_offset, int b_line_size2,
    int b_line_size2_reciprocal, int b_line_size1, int b_line_size1_reciprocal, int b_line_stride1,
    int b_line_stride0, int b_term_stride1, int b_term_stride0, int b_y_extent, int b_y_origin, int b_x_extent,
    int b_x_origin, int c_line_stride0, int c_term_size1, int c_term_size1_reciprocal, int c_term_stride0) {
  int job = (int)get_group_id(0);
  local uint4 memory[832] __attribute__((aligned(128)));
#define store(i, v) consume(i, convert_float(v), io_y0)
#define store_vector(i, v) consume_vector(i, convert_float4(v), io_y0)
  typedef int index;
  global const float* const a = io_x0;
#define load_a(i) ((float)((a[i])))
  global const float* const b = io_x1;
#define load_b(i) ((float)((b[i])))

  enum { ROWS = 32, COLUMNS = 64, DEPTH = 16, THREADS = 128 };
  typedef float Sum;
  typedef struct { index at, y, x; } Place;
#define MULTIPLY_ADD(x, y, z) fma(x, y, z)
#define JOIN(p, q) ((Place){(p).at + (q).at, (p).y + (q).y, (p).x + (q).x})
#define BELOW(i, d) (sizeof(index) == 4 ? (uint)(i) < (uint)(d) : (ulong)(i) < (ulong)(d))
#define FIXED_QUOTIENT(i, d) (index)(sizeof(index) == 4 ? (uint)(i) / (uint)d : (ulong)(i) / d)
#define REMAINDER(i, d) ((i) - FIXED_QUOTIENT(i, d) * d)
#define QUOTIENT(i, d) (index)(sizeof(index) == 4 ? (mul_hi((uint)(i), (uint)d##_reciprocal) + (uint)(i)) >> (32 - clz((uint)d - 1)) : (ulong)(i) / (ulong)d)
#define BITS_BELOW(i) ((1u << clamp((index)(i), (index)0, (index)16)) - 1)
#define OUTSIDE(i, d) (BITS_BELOW(-(i)) | (0xffff ^ BITS_BELOW((d) - (i))))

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
#define A_LOAD(at) (Sum)load_b(at)
  const index b_first = b_offset;
#define B_LINE(i) ((Place){b_first + ((i) - QUOTIENT((i), b_line_size2) * b_line_size2) + (QUOTIENT((i), b_line_size2) - QUOTIENT(QUOTIENT((i), b_line_size2), b_line_size1) * b_line_size1) * b_line_stride1 + QUOTIENT(QUOTIENT((i), b_line_size2), b_line_size1) * b_line_stride0, (OUTSIDE((QUOTIENT((i), b_line_size2) - QUOTIENT(QUOTIENT((i), b_line_size2), b_line_size1) * b_line_size1) + b_y_origin - 0, b_y_extent) << 0) + (OUTSIDE(((i) - QUOTIENT((i), b_line_size2) * b_line_size2) + b_x_origin - 0, b_x_extent) << 16), 0})
#define B_TERM(t) ((Place){REMAINDER((t), 3) + REMAINDER(FIXED_QUOTIENT((t), 3), 3) * b_term_stride1 + FIXED_QUOTIENT(FIXED_QUOTIENT((t), 3), 3) * b_term_stride0, 0, (1u << (REMAINDER(FIXED_QUOTIENT((t), 3), 3) + 0)) + (1u << (REMAINDER((t), 3) + 16))})
#define B_HAS(p) (((p).y & (p).x) == 0)
#define B_AT(p) ((p).at)
#define B_LOAD(at) (Sum)load_a(at)
  const index c_first = first_result;
#define C_LINE(i) ((Place){c_first + (i) * c_line_stride0, 0, 0})
#define C_TERM(t) ((Place){((t) - QUOTIENT((t), c_term_size1) * c_term_size1) + QUOTIENT((t), c_term_size1) * c_term_stride0, 0, 0})
#define C_HAS(p) (true)
#define C_AT(p) ((p).at)
  enum { UNIT_ROWS = 4, UNIT_COLUMNS = 4, SLICES = 1 };
  const int thread = (int)(get_local_id(0) % THREADS);  // the range is worth knowing
  typedef float4 Sum4;

  enum { DOWN = ROWS / UNIT_ROWS, ACROSS = COLUMNS / UNIT_COLUMNS, LANES = ACROSS < 8 ? ACROSS : 8 };
  typedef Sum Element;
  local Element* const stages = (local Element*)memory;
  const int slice = thread / (DOWN * ACROSS), unit = thread % (DOWN * ACROSS);
  const int unit_row = unit / LANES % DOWN * 4, unit_column = (unit / (LANES * DOWN) * LANES + unit % LANES) * 4;
  Sum4 sums[UNIT_ROWS][UNIT_COLUMNS / 4];
#pragma unroll
  for (int r = 0; r < UNIT_ROWS; ++r) {
#pragma unroll
    for (int c = 0; c < UNIT_COLUMNS / 4; ++c) sums[r][c] = 0;
  }
  enum { STAGES = 2, AHEAD = 1, STAGE_SIZE = 1664 };

  enum { A_LINE_WIDTH = 1, A_LINE_RUNS = 1, A_LINE_STEP = 32 };
  enum { A_TERM_WIDTH = 4, A_TERM_RUNS = 1, A_TERM_STEP = 16 };
#define A_COUNT m
#define A_FIRST_LINE first_row
#define A_READ(at) convert_float4(*(global const float4*)(b + (at)))
  typedef float4 A_Run;
  const int a_own_line = thread / 4, a_own_term = thread % 4 * 4;

  Place a_lines[A_LINE_RUNS];
#pragma unroll
  for (int l = 0; l < A_LINE_RUNS; ++l) {
    const index wanted = A_FIRST_LINE + a_own_line + l * A_LINE_STEP;
    const index line = wanted < A_COUNT ? wanted : wanted & (((index)1 << (8 * sizeof(index) - 1 - clz(A_COUNT))) - 1);
    a_lines[l] = A_LINE(line);
  }
#define A_TILE(s, line, term) (stages + (s) * STAGE_SIZE + 0 + (term) * 36 + (line))
#define A_SLOT(l, t, w) A_TILE(filling, a_own_line + l * A_LINE_STEP, a_own_term + t * A_TERM_STEP + w)
  A_Run a_held[A_LINE_RUNS][A_TERM_RUNS];

  enum { B_LINE_WIDTH = 1, B_LINE_RUNS = 2, B_LINE_STEP = 32 };
  enum { B_TERM_WIDTH = 1, B_TERM_RUNS = 4, B_TERM_STEP = 4 };
#define B_COUNT n
#define B_FIRST_LINE first_column
#define B_READ(at) convert_float(*(global const float*)(a + (at)))
  typedef float B_Run;
  const int b_own_line = thread % 32 * 1, b_own_term = thread / 32;

  Place b_lines[B_LINE_RUNS];
#pragma unroll
  for (int l = 0; l < B_LINE_RUNS; ++l) {
    const index wanted = B_FIRST_LINE + b_own_line + l * B_LINE_STEP;
    const index line = wanted < B_COUNT ? wanted : wanted & (((index)1 << (8 * sizeof(index) - 1 - clz(B_COUNT))) - 1);
    b_lines[l] = B_LINE(line);
  }
#define B_TILE(s, line, term) (stages + (s) * STAGE_SIZE + 576 + (term) * 68 + (line))
#define B_SLOT(l, t, w) B_TILE(filling, b_own_line + l * B_LINE_STEP, b_own_term + t * B_TERM_STEP + w)
  B_Run b_held[B_LINE_RUNS][B_TERM_RUNS];

#pragma unroll 1
  for (int filling = 0; filling < AHEAD; ++filling) {
    const index fetched_term = first_term + filling * DEPTH;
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
    #pragma unroll
    for (int t = 0; t < A_TERM_RUNS; ++t) {
    #pragma unroll
      for (int l = 0; l < A_LINE_RUNS; ++l) {
        #pragma unroll
        for (int w = 0; w < A_TERM_WIDTH; ++w) *A_SLOT(l, t, w) = ((Element*)&a_held[l][t])[w];
      }
    }
    #pragma unroll
    for (int t = 0; t < B_TERM_RUNS; ++t) {
    #pragma unroll
      for (int l = 0; l < B_LINE_RUNS; ++l) {
        *(local B_Run*)B_SLOT(l, t, 0) = b_held[l][t];
      }
    }
  }
  int stage = 0, filling = AHEAD;
#pragma unroll 1
  for (index fetched_term = first_term + AHEAD * DEPTH; fetched_term < end_term + AHEAD * DEPTH; fetched_term += DEPTH) {
    barrier(CLK_LOCAL_MEM_FENCE);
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
    #pragma unroll
    for (int t = 0; t < DEPTH / SLICES; ++t) {
      const int term = slice * (DEPTH / SLICES) + t;
      Sum4 left[UNIT_ROWS / 4], right[UNIT_COLUMNS / 4];
    #pragma unroll
      for (int r = 0; r < UNIT_ROWS / 4; ++r) left[r] = *(local Sum4*)A_TILE(stage, unit_row + r * 4 * DOWN, term);
    #pragma unroll
      for (int c = 0; c < UNIT_COLUMNS / 4; ++c) right[c] = *(local Sum4*)B_TILE(stage, unit_column + c * 4 * ACROSS, term);
    #pragma unroll
      for (int r = 0; r < UNIT_ROWS; ++r) {
    #pragma unroll
        for (int c = 0; c < UNIT_COLUMNS / 4; ++c) {
          sums[r][c] = MULTIPLY_ADD((Sum4)(((Sum*)&left[r / 4])[r % 4]), right[c], sums[r][c]);
        }
      }
    }
    #pragma unroll
    for (int t = 0; t < A_TERM_RUNS; ++t) {
    #pragma unroll
      for (int l = 0; l < A_LINE_RUNS; ++l) {
        #pragma unroll
        for (int w = 0; w < A_TERM_WIDTH; ++w) *A_SLOT(l, t, w) = ((Element*)&a_held[l][t])[w];
      }
    }
    #pragma unroll
    for (int t = 0; t < B_TERM_RUNS; ++t) {
    #pragma unroll
      for (int l = 0; l < B_LINE_RUNS; ++l) {
        *(local B_Run*)B_SLOT(l, t, 0) = b_held[l][t];
      }
    }
    stage = stage == STAGES - 1 ? 0 : stage + 1;
    filling = filling == STAGES - 1 ? 0 : filling + 1;
  }

  enum { STORE_WIDTH = 4 };
  typedef float4 Sums;
#define STORE(at, sums) store_vector(at, convert_float4(sums))
  enum { PASS_ROWS = 32, SPILL_PITCH = 64 };
#define IN_PASS(row) true
#define SPILLED(s, row, column) spilled[((s) * PASS_ROWS + (row) - pass) * SPILL_PITCH + (column)]

  local Sum* const spilled = (local Sum*)memory;
  enum { ROW_THREADS = COLUMNS / STORE_WIDTH < THREADS ? COLUMNS / STORE_WIDTH : THREADS };
#pragma unroll 1
  for (int pass = 0; pass < ROWS; pass += PASS_ROWS) {
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll
    for (int r = 0; r < UNIT_ROWS; ++r) {
      const int row = unit_row + r / 4 * 4 * DOWN + r % 4;
    #pragma unroll
      for (int c = 0; c < UNIT_COLUMNS / 4; ++c) {
        if (IN_PASS(row)) *(local Sum4*)&SPILLED(slice, row, unit_column + c * 4 * ACROSS) = sums[r][c];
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
#undef BITS_BELOW
#undef OUTSIDE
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
#undef A_TILE
#undef A_SLOT
#undef B_COUNT
#undef B_FIRST_LINE
#undef B_READ
#undef B_TILE
#undef B_SLOT
#undef STORE
#undef IN_PASS
#undef SPILLED
