// io_y0 = product(io_x0, io_x1)
__attribute__((always_inline)) void consume(int i, float result, global ushort* restrict io_y0) {
  const float v0 = result;
  io_y0[i] = convert_ushort(cvt_f16(v0));
}
__attribute__((always_inline)) void consume_vector(int i, float4 result, global ushort* restrict io_y0) {
  const ushort4 bits0 = pack_f16x4(result);
  *(global ushort4*)(io_y0 + i) = bits0;
}
kernel __attribute__((reqd_work_group_size(128, 1, 1)))
void matmul_wgmma_64x64x32_f16(global ushort* restrict io_y0, global const ushort* restrict io_x0,
    global const ushort* restrict io_x1, int m, int n, int k, int a_line_stride0, int b_term_stride0,
    int c_line_stride0) {
  int job = (int)get_group_id(0);
  local uint4 memory[4160] __attribute__((aligned(128)));
#define store(i, v) consume(i, convert_float(v), io_y0)
#define store_vector(i, v) consume_vector(i, convert_float4(v), io_y0)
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
  enum { UNIT_ROWS = 64, UNIT_COLUMNS = 64, SLICES = 1 };
  const int thread = (int)(get_local_id(0) % THREADS);  // the range is worth knowing
  enum { BURSTS = 1, BURST_TERMS = 64 };
#define BLOCK_START(t) (burst * BURST_TERMS + t * BLOCK_TERMS)
#define DESCRIPTOR(p) upsample(1u << 30 | 1024 >> 4, 8192 >> 4 << 16 | (SHARED(p) >> 4 & 0x3fff))
#define WGMMA(d, c, t) asm volatile( \
  "//sm_90a wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {" \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, %33, %32, 1, 1, 1, 1, 0;" \
  : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7]), \
    "+f"(d[8]), "+f"(d[9]), "+f"(d[10]), "+f"(d[11]), "+f"(d[12]), "+f"(d[13]), "+f"(d[14]), "+f"(d[15]), \
    "+f"(d[16]), "+f"(d[17]), "+f"(d[18]), "+f"(d[19]), "+f"(d[20]), "+f"(d[21]), "+f"(d[22]), "+f"(d[23]), \
    "+f"(d[24]), "+f"(d[25]), "+f"(d[26]), "+f"(d[27]), "+f"(d[28]), "+f"(d[29]), "+f"(d[30]), "+f"(d[31]) \
  : "l"(DESCRIPTOR(A_TILE(stage, unit_row, BLOCK_START(t)))), \
    "l"(DESCRIPTOR(B_TILE(stage, unit_column + 64 * c, BLOCK_START(t)))) : "memory")
#define SUM(i) sums[i / (UNIT_ROWS / 2)][i % (UNIT_ROWS / 2)]
  typedef ushort Element;

  enum { ACROSS = COLUMNS / UNIT_COLUMNS, BLOCKS = UNIT_COLUMNS / 64, BLOCK_TERMS = 32 / sizeof(Element) };
  local Element* const stages = (local Element*)((local char*)memory + (-SHARED(memory) & 1023));
  const int lane = thread % 32, warp = thread / 32 % 4;
  const int unit_row = thread / 128 / ACROSS * UNIT_ROWS, unit_column = thread / 128 % ACROSS * UNIT_COLUMNS;
#define OWN_COLUMN(l) (unit_column + (l) / 2 * 64 + warp * 16 + (l) % 2 * 8 + lane / 4)

  float sums[BLOCKS][UNIT_ROWS / 2];
#pragma unroll
  for (int i = 0; i < BLOCKS * UNIT_ROWS / 2; ++i) SUM(i) = 0;
#pragma unroll
  for (int i = 0; i < BLOCKS * UNIT_ROWS / 2; ++i) asm volatile("" : "+f"(SUM(i)) :: "memory");
  enum { STAGES = 4, AHEAD = 2, STAGE_SIZE = 8192 };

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
#define A_TILE(s, line, term) (stages + (s) * STAGE_SIZE + 0 + (line) * DEPTH + ((term) ^ ((line) & 7) * 8))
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
#define B_TILE(s, line, term) (stages + (s) * STAGE_SIZE + 4096 + ((line) >> 6) * 64 * DEPTH + (term) * 64 + (((line) & 63) ^ ((term) & 7) * 8))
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
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll
    for (int burst = 0; burst < BURSTS; ++burst) {
      asm volatile("//sm_90a wgmma.fence.sync.aligned;" ::: "memory");
    #pragma unroll
      for (int t = 0; t < BURST_TERMS / BLOCK_TERMS; ++t) {
    #pragma unroll
        for (int c = 0; c < BLOCKS; ++c) WGMMA(sums[c], c, t);
      }
      asm volatile("//sm_90a wgmma.commit_group.sync.aligned;" ::: "memory");
      if (burst == 0) {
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
      if (burst == BURSTS - 1) {
      }
      asm volatile("//sm_90a wgmma.wait_group.sync.aligned 1;" ::: "memory");
    }
    stage = stage == STAGES - 1 ? 0 : stage + 1;
    filling = filling == STAGES - 1 ? 0 : filling + 1;
  }
  asm volatile("cp.async.wait_all;" ::: "memory");
  asm volatile("//sm_90a wgmma.wait_group.sync.aligned 0;" ::: "memory");

#pragma unroll
  for (int i = 0; i < BLOCKS * UNIT_ROWS / 2; ++i) asm volatile("" : "+f"(SUM(i)) :: "memory");

  enum { STORE_WIDTH = 4 };
  typedef float4 Sums;
#define STORE(at, sums) store_vector(at, convert_float4(sums))
  enum { PASS_ROWS = 64, SPILL_PITCH = 68 };
#define IN_PASS(row) true
#define SPILLED(s, row, column) spilled[((s) * PASS_ROWS + (row) - pass) * SPILL_PITCH + (column)]

  local Sum* const spilled = (local Sum*)memory;
  enum { ROW_THREADS = COLUMNS / STORE_WIDTH < THREADS ? COLUMNS / STORE_WIDTH : THREADS };
#pragma unroll 1
  for (int pass = 0; pass < ROWS; pass += PASS_ROWS) {
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll
    for (int l = 0; l < 2 * BLOCKS; ++l) {
      local Sum* const own = &SPILLED(0, unit_row + lane % 4 * 2, OWN_COLUMN(l));
    #pragma unroll
      for (int r = 0; r < UNIT_ROWS; r += 8) {
        if (!IN_PASS(unit_row + r)) continue;
        own[r * SPILL_PITCH] = sums[l / 2][r / 2 + l % 2 * 2];
        own[(r + 1) * SPILL_PITCH] = sums[l / 2][r / 2 + l % 2 * 2 + 1];
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll 1
    for (int left = 0; left < COLUMNS; left += ROW_THREADS * STORE_WIDTH) {
      const int column = left + thread % ROW_THREADS * STORE_WIDTH;
      const int rows = first_column + column < n ? (int)min(m - first_row - pass, (index)PASS_ROWS) : 0;
      const Place result_column = C_TERM(first_column + column);
      #pragma unroll 4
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
#undef BLOCK_START
#undef DESCRIPTOR
#undef WGMMA
#undef SUM
#undef OWN_COLUMN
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
