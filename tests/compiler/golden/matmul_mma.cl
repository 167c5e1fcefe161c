// io_y0 = product(io_x0, io_x1)
__attribute__((always_inline)) void consume(int i, float result, global ushort* restrict io_y0) {
  const float v0 = result;
  io_y0[i] = convert_ushort(cvt_f16(v0));
}
__attribute__((always_inline)) void consume_vector(int i, float8 result, global ushort* restrict io_y0) {
  const ushort8 bits0 = pack_f16x8(result);
  *(global ushort8*)(io_y0 + i) = bits0;
}
kernel __attribute__((reqd_work_group_size(128, 1, 1)))
void matmul_mma_64x64x32_f16(global ushort* restrict io_y0, global const ushort* restrict io_x0,
    global const ushort* restrict io_x1, int m, int n, int k, int a_line_stride0, int b_term_stride0,
    int c_line_stride0) {
  int job = (int)get_group_id(0);
  local uint4 memory[3456] __attribute__((aligned(128)));
#define store(i, v) consume(i, convert_float(v), io_y0)
#define store_vector(i, v) consume_vector(i, convert_float8(v), io_y0)
  typedef int index;
  global const ushort* const a = io_x0;
#define load_a(i) ((float)((cvt_f32(convert_uint(a[i])))))
  global const ushort* const b = io_x1;
#define load_b(i) ((float)((cvt_f32(convert_uint(b[i])))))

  enum { ROWS = 64, COLUMNS = 64, DEPTH = 64, THREADS = 128 };
  typedef float Sum;
  typedef struct { index at, y, x; } Place;
#define MULTIPLY_ADD(x, y, z) fma(x, y, z)
#define JOIN(p, q) ((Place){(p).at + (q).at, (p).y + (q).y, (p).x + (q).x})
#define BELOW(i, d) (sizeof(index) == 4 ? (uint)(i) < (uint)(d) : (ulong)(i) < (ulong)(d))
#define FIXED_QUOTIENT(i, d) (index)(sizeof(index) == 4 ? (uint)(i) / (uint)d : (ulong)(i) / d)
#define REMAINDER(i, d) ((i) - FIXED_QUOTIENT(i, d) * d)
#define QUOTIENT(i, d) (index)(sizeof(index) == 4 ? (mul_hi((uint)(i), (uint)d##_reciprocal) + (uint)(i)) >> (32 - clz((uint)d - 1)) : (ulong)(i) / (ulong)d)
#define SHARED(p) (uint)(size_t)(p)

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
#define A_QUARTER(q, line, term) A_TILE(stage, line + (q) % 2 * 8, term + (q) / 2 * QUARTER_TERMS)
#define A_FRAGMENT(f, line, term) \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3]) : "r"(SHARED(A_QUARTER(lane / 8, line + lane % 8, term))) : "memory")
#define B_QUARTER(q, line, term) B_TILE(stage, line + (q) / 2 * 8, term + (q) % 2 * QUARTER_TERMS)
#define B_FRAGMENT(f, line, term) \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3]) : "r"(SHARED(B_QUARTER(lane / 8, line, term + lane % 8))) : "memory")
  enum { UNIT_ROWS = 32, UNIT_COLUMNS = 32, SLICES = 1 };
  const int thread = (int)(get_local_id(0) % THREADS);  // the range is worth knowing
#define MMA(d, x, y) \
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 " \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) \
      : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]))
  typedef ushort Element;
  typedef uint Register;
  typedef float2 Pair;

  enum { DOWN = ROWS / UNIT_ROWS, ACROSS = COLUMNS / UNIT_COLUMNS, QUARTER_TERMS = 4 * sizeof(Register) / sizeof(Element) };
  local Element* const stages = (local Element*)memory;
  const int lane = thread % 32, warp = thread / 32, slice = warp / (DOWN * ACROSS);
  const int unit_row = warp / ACROSS % DOWN * UNIT_ROWS, unit_column = warp % ACROSS * UNIT_COLUMNS;
  Sum sums[UNIT_ROWS / 16][UNIT_COLUMNS / 8][4] = {{{0}}};
  enum { STAGES = 3, AHEAD = 2, STAGE_SIZE = 9216 };

  enum { A_LINE_WIDTH = 1, A_LINE_RUNS = 4, A_LINE_STEP = 16 };
  enum { A_TERM_WIDTH = 8, A_TERM_RUNS = 1, A_TERM_STEP = 64 };
#define A_COUNT m
#define A_FIRST_LINE first_row
#define A_READ(at) convert_ushort8(*(global const ushort8*)(a + (at)))
  typedef ushort8 A_Run;
  const int a_own_line = thread / 8, a_own_term = thread % 8 * 8;

  Place a_lines[A_LINE_RUNS];
#pragma unroll
  for (int l = 0; l < A_LINE_RUNS; ++l) {
    const index wanted = A_FIRST_LINE + a_own_line + l * A_LINE_STEP;
    const index line = wanted < A_COUNT ? wanted : wanted & (((index)1 << (8 * sizeof(index) - 1 - clz(A_COUNT))) - 1);
    a_lines[l] = A_LINE(line);
  }
#define A_TILE(s, line, term) (stages + (s) * STAGE_SIZE + 0 + (line) * 72 + (term))
#define A_SLOT(l, t, w) A_TILE(filling, a_own_line + l * A_LINE_STEP, a_own_term + t * A_TERM_STEP + w)

  enum { B_LINE_WIDTH = 8, B_LINE_RUNS = 1, B_LINE_STEP = 64 };
  enum { B_TERM_WIDTH = 1, B_TERM_RUNS = 4, B_TERM_STEP = 16 };
#define B_COUNT n
#define B_FIRST_LINE first_column
#define B_READ(at) convert_ushort8(*(global const ushort8*)(b + (at)))
  typedef ushort8 B_Run;
  const int b_own_line = thread % 8 * 8, b_own_term = thread / 8;

  Place b_lines[B_LINE_RUNS];
#pragma unroll
  for (int l = 0; l < B_LINE_RUNS; ++l) {
    const index wanted = B_FIRST_LINE + b_own_line + l * B_LINE_STEP;
    const index line = wanted < B_COUNT ? wanted : wanted & (((index)1 << (8 * sizeof(index) - 1 - clz(B_COUNT))) - 1);
    b_lines[l] = B_LINE(line);
  }
#define B_TILE(s, line, term) (stages + (s) * STAGE_SIZE + 4608 + (term) * 72 + (line))
#define B_SLOT(l, t, w) B_TILE(filling, b_own_line + l * B_LINE_STEP, b_own_term + t * B_TERM_STEP + w)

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
        asm volatile("{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }"
                     :: "r"(SHARED(A_SLOT(l, t, 0))), "l"((ulong)(a + A_AT(place))), "r"((int)(present & (l * A_LINE_STEP < A_COUNT - A_FIRST_LINE - a_own_line))) : "memory");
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
        asm volatile("{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }"
                     :: "r"(SHARED(B_SLOT(l, t, 0))), "l"((ulong)(b + B_AT(place))), "r"((int)(present & (l * B_LINE_STEP < B_COUNT - B_FIRST_LINE - b_own_line))) : "memory");
      }
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
  }
  int stage = 0, filling = AHEAD;
#pragma unroll 1
  for (index fetched_term = first_term + AHEAD * DEPTH; fetched_term < end_term + AHEAD * DEPTH; fetched_term += DEPTH) {
    asm volatile("cp.async.wait_group 1;" ::: "memory");
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll
    for (int t = 0; t < DEPTH / SLICES; t += 2 * QUARTER_TERMS) {
      const int term = slice * (DEPTH / SLICES) + t;
      Register left[UNIT_ROWS / 16][4], right[UNIT_COLUMNS / 16][4];
    #pragma unroll
      for (int r = 0; r < UNIT_ROWS / 16; ++r) A_FRAGMENT(left[r], unit_row + 16 * r, term);
    #pragma unroll
      for (int c = 0; c < UNIT_COLUMNS / 16; ++c) B_FRAGMENT(right[c], unit_column + 16 * c, term);
    #pragma unroll
      for (int r = 0; r < UNIT_ROWS / 16; ++r) {
    #pragma unroll
        for (int c = 0; c < UNIT_COLUMNS / 8; ++c) {
          const Register *x = left[r], *y = right[c / 2] + c % 2 * 2;
          MMA(sums[r][c], x, y);
        }
      }
      if (t == 0) {
        #pragma unroll
        for (int t = 0; t < A_TERM_RUNS; ++t) {
          const index term = fetched_term + a_own_term + t * A_TERM_STEP;
          const Place across = A_TERM(term);
        #pragma unroll
          for (int l = 0; l < A_LINE_RUNS; ++l) {
            const Place place = JOIN(a_lines[l], across);
            const bool present = (term < end_term) & A_HAS(place);
            asm volatile("{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }"
                         :: "r"(SHARED(A_SLOT(l, t, 0))), "l"((ulong)(a + A_AT(place))), "r"((int)(present & (l * A_LINE_STEP < A_COUNT - A_FIRST_LINE - a_own_line))) : "memory");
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
            asm volatile("{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }"
                         :: "r"(SHARED(B_SLOT(l, t, 0))), "l"((ulong)(b + B_AT(place))), "r"((int)(present & (l * B_LINE_STEP < B_COUNT - B_FIRST_LINE - b_own_line))) : "memory");
          }
        }
        asm volatile("cp.async.commit_group;" ::: "memory");
      }
    }
    stage = stage == STAGES - 1 ? 0 : stage + 1;
    filling = filling == STAGES - 1 ? 0 : filling + 1;
  }
  asm volatile("cp.async.wait_all;" ::: "memory");

  enum { STORE_WIDTH = 8 };
  typedef float8 Sums;
#define STORE(at, sums) store_vector(at, convert_float8(sums))
  enum { PASS_ROWS = 64, SPILL_PITCH = 72 };
#define IN_PASS(row) true
#define SPILLED(s, row, column) spilled[((s) * PASS_ROWS + (row) - pass) * SPILL_PITCH + (column)]

  local Sum* const spilled = (local Sum*)memory;
  enum { ROW_THREADS = COLUMNS / STORE_WIDTH < THREADS ? COLUMNS / STORE_WIDTH : THREADS };
#pragma unroll 1
  for (int pass = 0; pass < ROWS; pass += PASS_ROWS) {
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll
    for (int r = 0; r < UNIT_ROWS / 8; ++r) {
      const int row = unit_row + 8 * r + lane / 4;
    #pragma unroll
      for (int c = 0; c < UNIT_COLUMNS / 8; ++c) {
        const Pair pair = (Pair)(sums[r / 2][c][r % 2 * 2], sums[r / 2][c][r % 2 * 2 + 1]);
        if (IN_PASS(row)) *(local Pair*)&SPILLED(slice, row, unit_column + 8 * c + lane % 4 * 2) = pair;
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
#undef SHARED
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
#undef A_QUARTER
#undef A_FRAGMENT
#undef B_QUARTER
#undef B_FRAGMENT
#undef MMA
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
