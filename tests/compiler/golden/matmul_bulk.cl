// io_y0 = product(io_x0, io_x1)
__attribute__((always_inline)) void consume(int i, float result, global ushort* restrict io_y0) {
  const float v0 = result;
  io_y0[i] = convert_ushort(cvt_f16(v0));
}
__attribute__((always_inline)) void consume_vector(int i, float8 result, global ushort* restrict io_y0) {
  const ushort8 bits0 = pack_f16x8(result);
  *(global ushort8*)(io_y0 + i) = bits0;
}
kernel __attribute__((reqd_work_group_size(640, 1, 1)))
void matmul_bulk_128x128x32_f16(global ushort* restrict io_y0, global const ushort* restrict io_x0,
    global const ushort* restrict io_x1, int m, int n, int k, int a_line_stride0, int b_term_stride0,
    int c_line_stride0, int jobs, int a_pitch1, int b_pitch1) {
  local uint4 memory[12501] __attribute__((aligned(128)));
#define store(i, v) consume(i, convert_float(v), io_y0)
#define store_vector(i, v) consume_vector(i, convert_float8(v), io_y0)
  typedef int index;
  global const ushort* const a = io_x0;
#define load_a(i) ((float)((cvt_f32(convert_uint(a[i])))))
  global const ushort* const b = io_x1;
#define load_b(i) ((float)((cvt_f32(convert_uint(b[i])))))

  enum { ROWS = 128, COLUMNS = 128, DEPTH = 64, THREADS = 640 };
  typedef float Sum;
  typedef struct { index at, y, x; } Place;
#define MULTIPLY_ADD(x, y, z) fma(x, y, z)
#define JOIN(p, q) ((Place){(p).at + (q).at, (p).y + (q).y, (p).x + (q).x})
#define BELOW(i, d) (sizeof(index) == 4 ? (uint)(i) < (uint)(d) : (ulong)(i) < (ulong)(d))
#define FIXED_QUOTIENT(i, d) (index)(sizeof(index) == 4 ? (uint)(i) / (uint)d : (ulong)(i) / d)
#define REMAINDER(i, d) ((i) - FIXED_QUOTIENT(i, d) * d)
#define QUOTIENT(i, d) (index)(sizeof(index) == 4 ? (mul_hi((uint)(i), (uint)d##_reciprocal) + (uint)(i)) >> (32 - clz((uint)d - 1)) : (ulong)(i) / (ulong)d)
#define SHARED(p) (uint)(size_t)(p)

#define A_LINE(i) ((Place){a_first + (i) * a_line_stride0, 0, 0})
#define A_TERM(t) ((Place){(t), 0, 0})
#define A_HAS(p) (true)
#define A_AT(p) ((p).at)
#define A_LOAD(at) (Sum)load_a(at)
#define B_LINE(i) ((Place){b_first + (i), 0, 0})
#define B_TERM(t) ((Place){(t) * b_term_stride0, 0, 0})
#define B_HAS(p) (true)
#define B_AT(p) ((p).at)
#define B_LOAD(at) (Sum)load_b(at)
#define C_LINE(i) ((Place){c_first + (i) * c_line_stride0, 0, 0})
#define C_TERM(t) ((Place){(t), 0, 0})
#define C_HAS(p) (true)
#define C_AT(p) ((p).at)
  enum { UNIT_ROWS = 128, UNIT_COLUMNS = 128, SLICES = 1 };
  const int thread = (int)(get_local_id(0) % THREADS);  // the range is worth knowing
  enum { STAGES = 5, STAGE_SIZE = 16384, MULTIPLIERS = 128 };
  enum { MOST_GROUPS = 132, DRAINED = 1, FILLED = 2 };
  enum { MANY_REGISTERS = 160, FEW_REGISTERS = 80 };
  enum { BURSTS = 1, BURST_TERMS = 64 };
#define BLOCK_START(t) (burst * BURST_TERMS + t * BLOCK_TERMS)
#define DESCRIPTOR(p) upsample(1u << 30 | 1024 >> 4, 8192 >> 4 << 16 | (SHARED(p) >> 4 & 0x3fff))
#define WGMMA(d, c, t) asm volatile( \
  "//sm_90a wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {" \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, " \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, %65, %64, 1, 1, 1, 1, 0;" \
  : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7]), \
    "+f"(d[8]), "+f"(d[9]), "+f"(d[10]), "+f"(d[11]), "+f"(d[12]), "+f"(d[13]), "+f"(d[14]), "+f"(d[15]), \
    "+f"(d[16]), "+f"(d[17]), "+f"(d[18]), "+f"(d[19]), "+f"(d[20]), "+f"(d[21]), "+f"(d[22]), "+f"(d[23]), \
    "+f"(d[24]), "+f"(d[25]), "+f"(d[26]), "+f"(d[27]), "+f"(d[28]), "+f"(d[29]), "+f"(d[30]), "+f"(d[31]), \
    "+f"(d[32]), "+f"(d[33]), "+f"(d[34]), "+f"(d[35]), "+f"(d[36]), "+f"(d[37]), "+f"(d[38]), "+f"(d[39]), \
    "+f"(d[40]), "+f"(d[41]), "+f"(d[42]), "+f"(d[43]), "+f"(d[44]), "+f"(d[45]), "+f"(d[46]), "+f"(d[47]), \
    "+f"(d[48]), "+f"(d[49]), "+f"(d[50]), "+f"(d[51]), "+f"(d[52]), "+f"(d[53]), "+f"(d[54]), "+f"(d[55]), \
    "+f"(d[56]), "+f"(d[57]), "+f"(d[58]), "+f"(d[59]), "+f"(d[60]), "+f"(d[61]), "+f"(d[62]), "+f"(d[63]) \
  : "l"(DESCRIPTOR(A_TILE(stage, unit_row, BLOCK_START(t)))), \
    "l"(DESCRIPTOR(B_TILE(stage, unit_column + 64 * c, BLOCK_START(t)))) : "memory")
#define SUM(i) sums[i / (UNIT_ROWS / 2)][i % (UNIT_ROWS / 2)]
  typedef ushort Element;

  enum { ACROSS = COLUMNS / UNIT_COLUMNS, BLOCKS = UNIT_COLUMNS / 64, BLOCK_TERMS = 32 / sizeof(Element) };
  local Element* const stages = (local Element*)((local char*)memory + (-SHARED(memory) & 1023));
  const int lane = thread % 32, warp = thread / 32 % 4;
  const int unit_row = thread / 128 / ACROSS * UNIT_ROWS, unit_column = thread / 128 % ACROSS * UNIT_COLUMNS;
#define OWN_COLUMN(l) (unit_column + (l) / 2 * 64 + warp * 16 + (l) % 2 * 8 + lane / 4)

  enum { STORE_WIDTH = 8 };
  typedef float8 Sums;
#define STORE(at, sums) store_vector(at, convert_float8(sums))
  enum { PASS_ROWS = 128, SPILL_PITCH = 136 };
#define IN_PASS(row) true
#define SPILLED(s, row, column) spilled[((s) * PASS_ROWS + (row) - pass) * SPILL_PITCH + (column)]
  typedef ushort Spilled;

#define EACH_JOB _Pragma("unroll 1") for (index job = get_group_id(0); job < jobs; job += MOST_GROUPS)
#define FULL(s) (mbarriers + 16 * (s))
#define EMPTY(s) (FULL(s) + 8)
#define NEXT_STAGE if (++stage == STAGES) stage = 0, parity ^= 1
#define RELEASE if (used >= 0 && lane == 0) mbarrier_arrive(EMPTY(used))
#define HAND_OVER(how, at) asm volatile("barrier." how " %0, %1;" :: "n"(at), "n"(THREADS - 32) : "memory")
#define A_TILE(s, line, term) (stages + (s) * STAGE_SIZE + 0 + (line) * DEPTH + ((term) ^ ((line) & 7) * 8))
#define B_TILE(s, line, term) (stages + (s) * STAGE_SIZE + 8192 + ((line) >> 6) * 64 * DEPTH + (term) * 64 + (((line) & 63) ^ ((term) & 7) * 8))

  asm volatile("//maxnreg 96");
  local char* const drafts = (local char*)(stages + STAGES * STAGE_SIZE);
  local Spilled* const spilled = (local Spilled*)(drafts + 256);
  const uint mbarriers = SHARED(spilled + PASS_ROWS * SPILL_PITCH);
  if (thread < STAGES) mbarrier_start(FULL(thread), 1), mbarrier_start(EMPTY(thread), MULTIPLIERS / 32);
  barrier(CLK_LOCAL_MEM_FENCE);
  const int first_of_warp = product_from_lane(thread / 32, 0) * 32;  // the assembler then knows that its lanes agree
  int stage = 0, parity = 0;
  if (first_of_warp < MULTIPLIERS) {
    asm volatile("//sm_90a setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(MANY_REGISTERS) : "memory");
    EACH_JOB {
      // Work-groups go down bands of 8 rows of tiles, so those that run together share operands in the cache.
      const index tile_rows = (m - 1) / ROWS + 1, tile_columns = (n - 1) / COLUMNS + 1;
      const index tile = job % (tile_rows * tile_columns);
      const index layer = job / (tile_rows * tile_columns);
      const index band = tile / tile_columns / 8 * 8, band_rows = min(tile_rows - band, (index)8);
      const index first_row = (band + (tile - band * tile_columns) % band_rows) * ROWS;
      const index first_column = (tile - band * tile_columns) / band_rows * COLUMNS;
      const index batch = layer, first_term = 0, end_term = k, first_result = 0;
      const index a_first = 0;
      const index b_first = 0;
      const index c_first = first_result;
      float sums[BLOCKS][UNIT_ROWS / 2];
      #pragma unroll
      for (int i = 0; i < BLOCKS * UNIT_ROWS / 2; ++i) SUM(i) = 0;
      #pragma unroll
      for (int i = 0; i < BLOCKS * UNIT_ROWS / 2; ++i) asm volatile("" : "+f"(SUM(i)) :: "memory");
      int used = -1;
    #pragma unroll 1
      for (index term = first_term; term < end_term; term += DEPTH) {
        mbarrier_await(FULL(stage), parity);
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
          }
          if (burst == BURSTS - 1) {
          }
          asm volatile("//sm_90a wgmma.wait_group.sync.aligned 1;" ::: "memory");
          if (burst == 0) RELEASE;
        }
        used = stage;
        NEXT_STAGE;
      }
      asm volatile("//sm_90a wgmma.wait_group.sync.aligned 0;" ::: "memory");
      #pragma unroll
      for (int i = 0; i < BLOCKS * UNIT_ROWS / 2; ++i) asm volatile("" : "+f"(SUM(i)) :: "memory");
      RELEASE;
    #pragma unroll
      for (int pass = 0; pass < ROWS; pass += PASS_ROWS) {
        HAND_OVER("sync", DRAINED);
        const uint own = SHARED(&SPILLED(0, pass + lane / 16 * 8 + lane % 8, unit_column + warp * 16 + (lane & 8)));
        #pragma unroll
        for (int i = 0; i < BLOCKS * ROWS / 2; i += 8) {
          const int row = i % (ROWS / 2) * 2, column = i / (ROWS / 2) * 64;
          uint pairs[4];
        #pragma unroll
          for (int q = 0; q < 4; ++q) {
            asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pairs[q]) : "f"(SUM((i + 2 * q))), "f"(SUM((i + 2 * q + 1))));
          }
          if (IN_PASS(row)) asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
              :: "r"(own + 2 * ((row - pass) * SPILL_PITCH + column)),
                 "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3]) : "memory");
        }
        HAND_OVER("arrive", FILLED);
      }
    }
  } else {
    asm volatile("//sm_90a setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(FEW_REGISTERS) : "memory");
    if (first_of_warp == THREADS - 32) {
      ulong a_map;
      asm volatile("{ .global .align 128 .b8 maps[%1]; cvta.global.u64 %0, maps; }" : "=l"(a_map) : "n"(256 * MOST_GROUPS));
      a_map += 256 * get_group_id(0);
      const ulong b_map = a_map + 128;
      const uint a_draft = SHARED(drafts), b_draft = a_draft + 128;
      MAP_START(a_draft, a, 2, sizeof(Element));
      MAP_SWIZZLE(a_draft);
      MAP_AXIS(a_draft, 0, k, 64);
      MAP_AXIS(a_draft, 1, m, 128);
      MAP_STRIDE(a_draft, 0, (ulong)a_pitch1 * sizeof(Element));
      MAP_FINISH(a_draft, a_map);
      MAP_START(b_draft, b, 2, sizeof(Element));
      MAP_SWIZZLE(b_draft);
      MAP_AXIS(b_draft, 0, n, 64);
      MAP_AXIS(b_draft, 1, k, 64);
      MAP_STRIDE(b_draft, 0, (ulong)b_pitch1 * sizeof(Element));
      MAP_FINISH(b_draft, b_map);
      if (lane == 0) EACH_JOB {
        // Work-groups go down bands of 8 rows of tiles, so those that run together share operands in the cache.
        const index tile_rows = (m - 1) / ROWS + 1, tile_columns = (n - 1) / COLUMNS + 1;
        const index tile = job % (tile_rows * tile_columns);
        const index layer = job / (tile_rows * tile_columns);
        const index band = tile / tile_columns / 8 * 8, band_rows = min(tile_rows - band, (index)8);
        const index first_row = (band + (tile - band * tile_columns) % band_rows) * ROWS;
        const index first_column = (tile - band * tile_columns) / band_rows * COLUMNS;
        const index batch = layer, first_term = 0, end_term = k, first_result = 0;
        const index a_first = 0;
        const index b_first = 0;
        const index c_first = first_result;
      #pragma unroll 1
        for (index term = first_term; term < end_term; term += DEPTH) {
          mbarrier_await(EMPTY(stage), parity ^ 1);
          mbarrier_expect(FULL(stage), STAGE_SIZE * sizeof(Element));
          #pragma unroll
          for (int line = 0; line < 128; line += 128) {
            asm volatile("//sm_90a cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
                         "[%0], [%1, {%3, %4}], [%2];"
                         :: "r"(SHARED(A_TILE(stage, line, 0))), "l"(a_map), "r"(FULL(stage)), "r"((int)(term)), "r"((int)(first_row + line)) : "memory");
          }
          #pragma unroll
          for (int line = 0; line < 128; line += 64) {
            asm volatile("//sm_90a cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
                         "[%0], [%1, {%3, %4}], [%2];"
                         :: "r"(SHARED(B_TILE(stage, line, 0))), "l"(b_map), "r"(FULL(stage)), "r"((int)(first_column + line)), "r"((int)(term)) : "memory");
          }
          NEXT_STAGE;
        }
      }
    } else {
      const int finisher = thread - MULTIPLIERS;
      enum { FINISHERS = THREADS - 32 - MULTIPLIERS, ROW_THREADS = COLUMNS / STORE_WIDTH < 32 ? COLUMNS / STORE_WIDTH : 32 };
      EACH_JOB {
        // Work-groups go down bands of 8 rows of tiles, so those that run together share operands in the cache.
        const index tile_rows = (m - 1) / ROWS + 1, tile_columns = (n - 1) / COLUMNS + 1;
        const index tile = job % (tile_rows * tile_columns);
        const index layer = job / (tile_rows * tile_columns);
        const index band = tile / tile_columns / 8 * 8, band_rows = min(tile_rows - band, (index)8);
        const index first_row = (band + (tile - band * tile_columns) % band_rows) * ROWS;
        const index first_column = (tile - band * tile_columns) / band_rows * COLUMNS;
        const index batch = layer, first_term = 0, end_term = k, first_result = 0;
        const index a_first = 0;
        const index b_first = 0;
        const index c_first = first_result;
      #pragma unroll 1
        for (int pass = 0; pass < ROWS; pass += PASS_ROWS) {
          HAND_OVER("arrive", DRAINED);
          HAND_OVER("sync", FILLED);
          #pragma unroll 1
          for (int left = 0; left < COLUMNS; left += ROW_THREADS * STORE_WIDTH) {
            const int column = left + finisher % ROW_THREADS * STORE_WIDTH;
            const int rows = first_column + column < n ? (int)min(m - first_row - pass, (index)PASS_ROWS) : 0;
            const Place result_column = C_TERM(first_column + column);
            #pragma unroll 4
            for (int row = finisher / ROW_THREADS; row < rows; row += FINISHERS / ROW_THREADS) {
              Sums total = product_from_f16x8(*(local ushort8*)&SPILLED(0, pass + row, column));
              const Place result_row = C_LINE(first_row + pass + row), place = JOIN(result_row, result_column);
              if (C_HAS(place)) STORE(C_AT(place), total);
            }
          }
        }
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
#undef STORE
#undef IN_PASS
#undef SPILLED
#undef EACH_JOB
#undef FULL
#undef EMPTY
#undef NEXT_STAGE
#undef RELEASE
#undef HAND_OVER
#undef A_TILE
#undef B_TILE
