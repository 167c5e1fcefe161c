// which tiles of a chain its masks leave out, and which they leave whole
kernel __attribute__((reqd_work_group_size(512, 1, 1)))
void survey_masks(global uchar* restrict y0, int rows, int columns, int tiles, int row_tiles, int repeats, int s0,
    int start, int s1, float s2) {
  int group = (int)get_group_id(0);
  local ulong4 scratch[64];
  enum { ROWS = 64, COLUMNS = 64, WIDTH = 1, THREADS = 512 };
  const int first_column = group % tiles * COLUMNS, first_row = group / tiles % row_tiles * ROWS;
  const int batch = group / tiles / row_tiles * repeats;
  int state = 0;
  for (int turn = 0; turn < ROWS / WIDTH * COLUMNS / THREADS; ++turn) {
    const int place = turn * THREADS + (int)get_local_id(0);
    const int column = min(first_column + place % COLUMNS, columns - 1);
    const int row = min(first_row + place / COLUMNS * WIDTH, rows - 1);
    const int v1 = (int)(start + row);
    const int v3 = as_int(as_uint(v1) + as_uint(s1));
    const int v4 = (int)(start + column);
    const int v5 = as_int(as_uint(v3) - as_uint(v4));
    const int v6 = s0 <= v5;
    const int v33 = !v6;
    const int v30 = fabs(s2) == (float)INFINITY;
    const int v31 = copysign((float)1, s2) < (float)0;
    const int v32 = v30 & v31;
    const int v34 = v33 & v32;
    state |= v34 ? (int)0 : (int)1;
    state |= v6 ? (int)0 : (int)2;
  }
  const int found = bitwise_or_i32x1_of_512_apart_1(state, (local int*)scratch);
  if (get_local_id(0) == 0) y0[group] = (uchar)found;
}

// v11 = where(less_equal(s1, (position + s2) - position), product(x1[...], x2[...]) * s0, s3)
// v12 = max(v11)
// y0 = v12
// v14 = max(v11)
// v16 = exp(v11 - v14)
// v20 = sum(v16) * exp(v14 - v12)
// y1 = v20
// y2[...] = product(v16, x3[...]) * (exp(v14 - v12) / v20)
typedef struct {
  long offset, offset1, offset2;
  int rows, columns, row_tiles, batches, tiles, mask_period, repeats, stride, start, stride1;
  float s0;
  int s1, s2;
  float s3;
  int stride2;
} PackedValues;
kernel __attribute__((reqd_work_group_size(128, 1, 1)))
void chain_wgmma_64x64_less_equal_where_max_exp_bf16(global const uchar* restrict x0,
    global const ushort* restrict x1, global const ushort* restrict x2, global const ushort* restrict x3,
    global float* restrict y0, global float* restrict y1, global ushort* restrict y2, PackedValues pack) {
  long offset = pack.offset, offset1 = pack.offset1, offset2 = pack.offset2;
  int rows = pack.rows, columns = pack.columns, row_tiles = pack.row_tiles, batches = pack.batches;
  int tiles = pack.tiles, mask_period = pack.mask_period, repeats = pack.repeats, stride = pack.stride;
  int start = pack.start, stride1 = pack.stride1;
  float s0 = pack.s0;
  int s1 = pack.s1, s2 = pack.s2;
  float s3 = pack.s3;
  int stride2 = pack.stride2;
  int group = (int)get_group_id(0);
  local uint4 memory[2624];
  enum { ROWS = 64, COLUMNS = 64, THREADS = 128, TEAM = 4, OWN_ROWS = 2, WIDTH = 1 };
  enum { OWN_COLUMNS = COLUMNS / TEAM, BAND = 16 };
  typedef int index;
  typedef float Rows;
  const int thread = (int)get_local_id(0) & (THREADS - 1), member = thread % TEAM;
  const index first_batch = group / (BAND * row_tiles) * BAND, band = min(batches - first_batch, (index)BAND);
  const index job = group - first_batch * row_tiles, batch = first_batch + job % band;
  const index row_tile = row_tiles - 1 - job / band, first_row = row_tile * ROWS;
  global const uchar* const states = x0 + (batch % mask_period / repeats * row_tiles + row_tile) * tiles;
  const int at = batch * stride;
  global const ushort* const of_rows0 = (x1 + offset) + (int)(start + at);
  const int at1 = batch * stride;
  global const ushort* const of_columns0 = (x2 + offset1) + (int)(start + at1);
  const int at2 = batch * stride;
  global const ushort* const of_columns1 = (x3 + offset2) + (int)(start + at2);
#define ROW(r) (thread / 32 * 16 + thread % 32 / 4 + 8 * (r))
#define FIRST_COLUMN (member * 2)
#define COLUMN_GAP(c) ((c) / 2 * 8 + (c) % 2)
#define FEATURE(f) (FIRST_COLUMN + COLUMN_GAP(f))
#define PIECE(tile, lines, line, piece) ((tile) + (((piece) >> 3) * (lines) + (line)) * 128 + (((piece) ^ (line)) & 7) * 16)
#define DESCRIPTOR(tile, bytes) upsample(1u << 30 | 1024 >> 4, (COLUMNS * 128 >> 4 << 16 | (tile) >> 4) + ((bytes) >> 4))
#define WGMMA(way, d, a, b, adds) asm volatile( \
  "//sm_90a wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {" \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, %32, %33, %34, 1, 1, 0, 0;" \
  : way(d[0][0]), way(d[1][0]), way(d[0][1]), way(d[1][1]), way(d[2][0]), way(d[3][0]), way(d[2][1]), way(d[3][1]), \
    way(d[4][0]), way(d[5][0]), way(d[4][1]), way(d[5][1]), way(d[6][0]), way(d[7][0]), way(d[6][1]), way(d[7][1]), \
    way(d[8][0]), way(d[9][0]), way(d[8][1]), way(d[9][1]), way(d[10][0]), way(d[11][0]), way(d[10][1]), way(d[11][1]), \
    way(d[12][0]), way(d[13][0]), way(d[12][1]), way(d[13][1]), way(d[14][0]), way(d[15][0]), way(d[14][1]), way(d[15][1]) \
  : "l"(a), "l"(b), "n"(adds) : "memory")
#define WGMMA2(way, d, a, b) asm volatile( \
  "//sm_90a wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {" \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, {%32, %33, %34, %35}, %36, 1, 1, 1, 1;" \
  : way(d[0][0]), way(d[1][0]), way(d[0][1]), way(d[1][1]), way(d[2][0]), way(d[3][0]), way(d[2][1]), way(d[3][1]), \
    way(d[4][0]), way(d[5][0]), way(d[4][1]), way(d[5][1]), way(d[6][0]), way(d[7][0]), way(d[6][1]), way(d[7][1]), \
    way(d[8][0]), way(d[9][0]), way(d[8][1]), way(d[9][1]), way(d[10][0]), way(d[11][0]), way(d[10][1]), way(d[11][1]), \
    way(d[12][0]), way(d[13][0]), way(d[12][1]), way(d[13][1]), way(d[14][0]), way(d[15][0]), way(d[14][1]), way(d[15][1]) \
  : "r"(a[0][0]), "r"(a[0][1]), "r"(a[1][0]), "r"(a[1][1]), "l"(b) : "memory")
#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < (n); ++i)
  enum { STAGE_BYTES = 16384 };
  const uint base = ((uint)(size_t)memory + 1023) & ~1023u, of_rows0_tile = base + 0, of_columns0_tile = base + 8192, of_columns1_tile = base + 16384;
  if (thread % 8 < 8) {
    const int piece = thread % 8, own = thread / 8;
    const index left = rows - (first_row + own);
    global const ushort* from = of_rows0 + (first_row + own) * stride1 + 8 * piece * 1;
    EACH(turn, 4) {
      const int down = turn * (THREADS / 8);
      const uint to = PIECE(of_rows0_tile, 64, own + down % 8, piece) + down / 8 * 1024;
      if (THREADS / 8 > 64 && own >= 64) break;
      asm volatile("{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }"
                   :: "r"(to), "l"((ulong)from), "r"((int)(down < left && 8 * piece < 64)) : "memory");
      from += THREADS / 8 * stride1;
    }
  }
  asm volatile("//maxnreg 128");
  uint first_line = thread / 128 * 64;  // a shuffle tells the assembler that a warp agrees on it
  asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(first_line));
  float total0[1][OWN_ROWS];
  float total1[1][OWN_ROWS];
  float total2[16][OWN_ROWS];
  Rows shift[OWN_ROWS];
  index tile = 0;
  while (tile < tiles - 1 && !(states[tile] & 1)) ++tile;
  if (thread % 8 < 8) {
    const int piece = thread % 8, own = thread / 8;
    const index left = columns - (tile * COLUMNS + own);
    global const ushort* from = of_columns0 + (tile * COLUMNS + own) * stride1 + 8 * piece * 1;
    EACH(turn, 4) {
      const int down = turn * (THREADS / 8);
      const uint to = PIECE(of_columns0_tile + (0) * STAGE_BYTES, 64, own + down % 8, piece) + down / 8 * 1024;
      if (THREADS / 8 > 64 && own >= 64) break;
      asm volatile("{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }"
                   :: "r"(to), "l"((ulong)from), "r"((int)(down < left && 8 * piece < 64)) : "memory");
      from += THREADS / 8 * stride1;
    }
  }
  if (thread % 8 < 8) {
    const int piece = thread % 8, own = thread / 8;
    const index left = columns - (tile * COLUMNS + own);
    global const ushort* from = of_columns1 + (tile * COLUMNS + own) * stride1 + 8 * piece * 1;
    EACH(turn, 4) {
      const int down = turn * (THREADS / 8);
      const uint to = PIECE(of_columns1_tile + (0) * STAGE_BYTES, 64, own + down % 8, piece) + down / 8 * 1024;
      if (THREADS / 8 > 64 && own >= 64) break;
      asm volatile("{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }"
                   :: "r"(to), "l"((ulong)from), "r"((int)(down < left && 8 * piece < 64)) : "memory");
      from += THREADS / 8 * stride1;
    }
  }
  EACH(f, 1) EACH(r, OWN_ROWS) total0[f][r] = (float)-INFINITY;
  EACH(f, 1) EACH(r, OWN_ROWS) total1[f][r] = (float)0;
  EACH(f, 16) EACH(r, OWN_ROWS) total2[f][r] = (float)0;
  EACH(r, OWN_ROWS) shift[r] = -FLT_MAX;
  int stage = 0;
#pragma unroll 1
  do {
    const index first_column = tile * COLUMNS;
    const bool whole = first_column + COLUMNS <= columns && !(states[tile] & 2);
    index next_tile = tile + 1;
    while (next_tile < tiles && !(states[next_tile] & 1)) ++next_tile;
    Rows source0[OWN_COLUMNS][OWN_ROWS];
    asm volatile("cp.async.wait_all;" ::: "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    barrier(CLK_LOCAL_MEM_FENCE);
    asm volatile("//sm_90a wgmma.fence.sync.aligned;" ::: "memory");
    WGMMA("=f", source0, DESCRIPTOR(of_rows0_tile + first_line * 128, 0), DESCRIPTOR(of_columns0_tile + (stage) * STAGE_BYTES, 0), 0);
    WGMMA("+f", source0, DESCRIPTOR(of_rows0_tile + first_line * 128, 32), DESCRIPTOR(of_columns0_tile + (stage) * STAGE_BYTES, 32), 1);
    WGMMA("+f", source0, DESCRIPTOR(of_rows0_tile + first_line * 128, 64), DESCRIPTOR(of_columns0_tile + (stage) * STAGE_BYTES, 64), 1);
    WGMMA("+f", source0, DESCRIPTOR(of_rows0_tile + first_line * 128, 96), DESCRIPTOR(of_columns0_tile + (stage) * STAGE_BYTES, 96), 1);
    asm volatile("//sm_90a wgmma.commit_group.sync.aligned;" ::: "memory");
    if (next_tile < tiles) {
      if (thread % 8 < 8) {
        const int piece = thread % 8, own = thread / 8;
        const index left = columns - (next_tile * COLUMNS + own);
        global const ushort* from = of_columns0 + (next_tile * COLUMNS + own) * stride1 + 8 * piece * 1;
        EACH(turn, 4) {
          const int down = turn * (THREADS / 8);
          const uint to = PIECE(of_columns0_tile + (1 - stage) * STAGE_BYTES, 64, own + down % 8, piece) + down / 8 * 1024;
          if (THREADS / 8 > 64 && own >= 64) break;
          asm volatile("{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }"
                       :: "r"(to), "l"((ulong)from), "r"((int)(down < left && 8 * piece < 64)) : "memory");
          from += THREADS / 8 * stride1;
        }
      }
      if (thread % 8 < 8) {
        const int piece = thread % 8, own = thread / 8;
        const index left = columns - (next_tile * COLUMNS + own);
        global const ushort* from = of_columns1 + (next_tile * COLUMNS + own) * stride1 + 8 * piece * 1;
        EACH(turn, 4) {
          const int down = turn * (THREADS / 8);
          const uint to = PIECE(of_columns1_tile + (1 - stage) * STAGE_BYTES, 64, own + down % 8, piece) + down / 8 * 1024;
          if (THREADS / 8 > 64 && own >= 64) break;
          asm volatile("{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }"
                       :: "r"(to), "l"((ulong)from), "r"((int)(down < left && 8 * piece < 64)) : "memory");
          from += THREADS / 8 * stride1;
        }
      }
    }
    asm volatile("//sm_90a wgmma.wait_group.sync.aligned 0;" ::: "memory");
    EACH(c, 16) EACH(r, 2) asm volatile("" : "+f"(source0[c][r]) :: "memory");
    index own_column = first_column + FIRST_COLUMN;
    asm volatile("" : "+r"(own_column));
    const index columns_left = columns - own_column;
    Rows exponent[OWN_COLUMNS][OWN_ROWS];
    Rows greatest[OWN_ROWS];
    EACH(r, OWN_ROWS) greatest[r] = -INFINITY;
    if (whole) {
      EACH(c, OWN_COLUMNS) {
        const index column = own_column + COLUMN_GAP(c);
        EACH(r, OWN_ROWS) {
          const index row = min(first_row + ROW(r), rows - 1);
          const float v7 = source0[c][r];
          const float v9 = v7 * s0;
          greatest[r] = max_or_nan(greatest[r], v9);
          exponent[c][r] = v9;
        }
      }
    }
    else {
      EACH(c, OWN_COLUMNS) {
        const bool inside = COLUMN_GAP(c) < columns_left;
        const index column = own_column + COLUMN_GAP(c);
        EACH(r, OWN_ROWS) {
          const index row = min(first_row + ROW(r), rows - 1);
          const float v7 = source0[c][r];
          const int v1 = (int)(start + row);
          const int v3 = as_int(as_uint(v1) + as_uint(s2));
          const int v4 = (int)(start + column);
          const int v5 = as_int(as_uint(v3) - as_uint(v4));
          const int v6 = s1 <= v5;
          const float v9 = v7 * s0;
          const float v11 = v6 ? v9 : s3;
          const float kept0 = inside ? v11 : (float)-INFINITY;
          greatest[r] = max_or_nan(greatest[r], kept0);
          exponent[c][r] = kept0;
        }
      }
    }
    EACH(r, OWN_ROWS) total0[0][r] = max_or_nan(total0[0][r], greatest[r]);
    EACH(r, OWN_ROWS) {
      if (in_any_lane(total0[0][r] > shift[r] + 5.0f)) {
        const Rows moved = fmin(fmax(shift[r], maximum_f32x1_of_4_apart_1(total0[0][r])), (Rows)FLT_MAX), gap = shift[r] - moved, shrink = rough_exp(gap);
        shift[r] = moved;
        EACH(f, 1) total1[f][r] *= shrink;
        EACH(f, 16) total2[f][r] *= shrink;
      }
    }
    float term1[1][OWN_ROWS];
    EACH(r, OWN_ROWS) term1[0][r] = (float)0;
    float term2[OWN_COLUMNS][OWN_ROWS];
    if (whole) {
      EACH(c, OWN_COLUMNS) {
        const index column = own_column + COLUMN_GAP(c);
        EACH(r, OWN_ROWS) {
          const index row = min(first_row + ROW(r), rows - 1);
          const float v28 = exponent[c][r] - shift[r];
          const float v29 = rough_exp(v28);
          term1[0][r] = term1[0][r] + v29;
          term2[c][r] = v29;
        }
      }
    }
    else {
      EACH(c, OWN_COLUMNS) {
        const bool inside = COLUMN_GAP(c) < columns_left;
        const index column = own_column + COLUMN_GAP(c);
        EACH(r, OWN_ROWS) {
          const index row = min(first_row + ROW(r), rows - 1);
          const float v15 = exponent[c][r] - shift[r];
          const float v16 = rough_exp(v15);
          term1[0][r] = term1[0][r] + v16;
          term2[c][r] = v16;
        }
      }
    }
    EACH(r, OWN_ROWS) total1[0][r] = total1[0][r] + term1[0][r];
    uint packed2[OWN_COLUMNS / 2][2];
    EACH(c, OWN_COLUMNS / 2) EACH(r, 2) {
      asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(packed2[c][r]) : "f"(term2[2 * c + 1][r]), "f"(term2[2 * c][r]));
    }
    EACH(c, 8) EACH(r, 2) asm volatile("" : "+r"(packed2[c][r]) :: "memory");
    EACH(c, 16) EACH(r, 2) asm volatile("" : "+f"(total2[c][r]) :: "memory");
    asm volatile("//sm_90a wgmma.fence.sync.aligned;" ::: "memory");
    EACH(t, COLUMNS / 16) WGMMA2("+f", total2, (packed2 + 2 * t), DESCRIPTOR(of_columns1_tile + (stage) * STAGE_BYTES, t * 16 * 128));
    asm volatile("//sm_90a wgmma.commit_group.sync.aligned;" ::: "memory");
    asm volatile("//sm_90a wgmma.wait_group.sync.aligned 0;" ::: "memory");
    EACH(c, 16) EACH(r, 2) asm volatile("" : "+f"(total2[c][r]) :: "memory");
    tile = next_tile, stage = 1 - stage;
  } while (tile < tiles);
  EACH(r, OWN_ROWS) {
    const index row = min(first_row + ROW(r), rows - 1);
    const float v12 = maximum_f32x1_of_4_apart_1(total0[0][r]);
    const float v17 = add_f32x1_of_4_apart_1(total1[0][r]);
    if (first_row + ROW(r) < rows && member == 0) {
      const int at3 = batch * stride2 + row;
      y0[at3] = v12;
    }
    const float v18 = shift[r] - v12;
    const float v19 = exp(v18);
    const float v20 = v17 * v19;
    if (first_row + ROW(r) < rows && member == 0) {
      const int at4 = batch * stride2 + row;
      y1[at4] = v20;
    }
    const float v23 = shift[r] - v12;
    const float v24 = exp(v23);
    const float v25 = v24 / v20;
    if (first_row + ROW(r) < rows) {
      EACH(f, 16) if (f % 2 == 0 && FEATURE(f) < 64) {
        const index feature = FEATURE(f);
        const float2 finished = (float2)(total2[f | 0][r], total2[f | 1][r]) * v25;
        uint pair;
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(finished.y), "f"(finished.x));
        const int at5 = row * stride1 + batch * stride + feature;
        *(global ushort2*)(y2 + at5) = as_ushort2(pair);
      }
    }
  }
}
#undef ROW
#undef FIRST_COLUMN
#undef COLUMN_GAP
#undef FEATURE
#undef PIECE
#undef DESCRIPTOR
#undef WGMMA
#undef WGMMA2
#undef EACH
