// which tiles of a chain its masks leave out, and which they leave whole
kernel __attribute__((reqd_work_group_size(1, 1, 1), vec_type_hint(float16)))
void survey_masks(global uchar* restrict y0, int rows, int columns, int tiles, int row_tiles, int repeats, int s0,
    int start, int s1, float s2) {
  int group = (int)get_group_id(0);
  enum { ROWS = 64, COLUMNS = 32, WIDTH = 16, THREADS = 1 };
  const int first_column = group % tiles * COLUMNS, first_row = group / tiles % row_tiles * ROWS;
  const int batch = group / tiles / row_tiles * repeats;
  int16 state = 0;
  for (int turn = 0; turn < ROWS / WIDTH * COLUMNS / THREADS; ++turn) {
    const int place = turn * THREADS + (int)get_local_id(0);
    const int column = min(first_column + place % COLUMNS, columns - 1);
    const int row = min(first_row + place / COLUMNS * WIDTH, rows - 1);
    const int16 lanes = (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const int16 v1 = start + row + (lanes < rows - row ? lanes : (int16)0);
    const int16 v3 = as_int16(as_uint16(v1) + as_uint16(((int16)(s1))));
    const int16 v4 = (int16)(start + column);
    const int16 v5 = as_int16(as_uint16(v3) - as_uint16(v4));
    const int16 v6 = ((int16)(s0)) <= v5;
    const int16 v33 = !v6;
    const int16 v30 = fabs(((float16)(s2))) == (float16)INFINITY;
    const int16 v31 = copysign((float16)1, ((float16)(s2))) < (float16)0;
    const int16 v32 = v30 & v31;
    const int16 v34 = v33 & v32;
    state |= v34 ? (int16)0 : (int16)1;
    state |= v6 ? (int16)0 : (int16)2;
  }
  const int8 halves = state.lo | state.hi;
  const int4 halves1 = halves.lo | halves.hi;
  const int2 halves2 = halves1.lo | halves1.hi;
  const int halves3 = halves2.lo | halves2.hi;
  const int found = halves3;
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
  long offset, offset1, offset2, offset3;
  int rows, columns, row_tiles, batches, tiles, mask_period, repeats, stride, start, stride1;
  float s0;
  int s1, s2;
  float s3;
  int stride2;
} PackedValues;
kernel __attribute__((reqd_work_group_size(1, 1, 1), vec_type_hint(float16)))
void chain_portable_64x32_less_equal_where_max_exp_bf16(global const uchar* restrict x0,
    global const ushort* restrict x1, global const ushort* restrict x2, global const ushort* restrict x3,
    global float* restrict y0, global float* restrict y1, global ushort* restrict y2, PackedValues pack) {
  long offset = pack.offset, offset1 = pack.offset1, offset2 = pack.offset2, offset3 = pack.offset3;
  int rows = pack.rows, columns = pack.columns, row_tiles = pack.row_tiles, batches = pack.batches;
  int tiles = pack.tiles, mask_period = pack.mask_period, repeats = pack.repeats, stride = pack.stride;
  int start = pack.start, stride1 = pack.stride1;
  float s0 = pack.s0;
  int s1 = pack.s1, s2 = pack.s2;
  float s3 = pack.s3;
  int stride2 = pack.stride2;
  int group = (int)get_group_id(0);
  local float16 of_rows0_turned[64][4];
  local float of_columns0_tile[32][64] __attribute__((aligned(64)));
  local float of_columns1_tile[32][64] __attribute__((aligned(64)));
  enum { ROWS = 64, COLUMNS = 32, THREADS = 1, TEAM = 1, OWN_ROWS = 4, WIDTH = 16 };
  enum { OWN_COLUMNS = COLUMNS / TEAM, BAND = 1 };
  typedef int index;
  typedef float16 Rows;
  const int thread = (int)get_local_id(0) & (THREADS - 1), member = thread % TEAM;
  const index first_batch = group / (BAND * row_tiles) * BAND, band = min(batches - first_batch, (index)BAND);
  const index job = group - first_batch * row_tiles, batch = first_batch + job % band;
  const index row_tile = row_tiles - 1 - (job % 2 == 0 ? job / 2 : row_tiles - 1 - job / 2), first_row = row_tile * ROWS;
  global const uchar* const states = x0 + (batch % mask_period / repeats * row_tiles + row_tile) * tiles;
  const int at = batch * stride;
  global const ushort* const of_rows0 = (x1 + offset) + (int)(start + at);
  const int at1 = batch * stride;
  global const ushort* const of_columns0 = (x2 + offset1) + (int)(start + at1);
  const int at2 = batch * stride;
  global const ushort* const of_columns1 = (x3 + offset2) + (int)(start + at2);
#define VECTOR(r) (thread / TEAM * OWN_ROWS + (r))
#define ROW(r) (VECTOR(r) * WIDTH)
#define FIRST_COLUMN member
#define COLUMN_GAP(c) ((c) * TEAM)
#define COLUMN(c) (FIRST_COLUMN + COLUMN_GAP(c))
#define FEATURE(f) (((f) / 4 * TEAM + member) * 4 + (f) % 4)
#define MULTIPLY_ADD(a, b, c) fma(a, b, c)
#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < (n); ++i)
  enum { STRIP = 4 };
  for (int place = thread; place < ROWS * 64; place += THREADS) {
    const int own = place % ROWS, term = place / ROWS;
    const index line = min(first_row + (first_row + own < rows ? own : own / WIDTH * WIDTH), rows - 1);
    ((local float*)of_rows0_turned[term])[own] = term < 64 ? as_float(convert_uint(of_rows0[line * stride1 + term * 1]) << 16) : 0.0f;
  }
  float16 total0[1][OWN_ROWS];
  float16 total1[1][OWN_ROWS];
  float16 total2[64][OWN_ROWS];
  Rows shift[OWN_ROWS];
  index tile = 0;
  while (tile < tiles - 1 && !(states[tile] & 1)) ++tile;
  for (int f = 0; f < 1; ++f) EACH(r, OWN_ROWS) total0[f][r] = ((float16)((float)-INFINITY));
  for (int f = 0; f < 1; ++f) EACH(r, OWN_ROWS) total1[f][r] = ((float16)((float)0));
  for (int f = 0; f < 64; ++f) EACH(r, OWN_ROWS) total2[f][r] = ((float16)((float)0));
  EACH(r, OWN_ROWS) shift[r] = -FLT_MAX;
#pragma unroll 1
  do {
    const index first_column = tile * COLUMNS;
    const bool whole = first_column + COLUMNS <= columns && !(states[tile] & 2);
    index next_tile = tile + 1;
    while (next_tile < tiles && !(states[next_tile] & 1)) ++next_tile;
    Rows source0[OWN_COLUMNS][OWN_ROWS];
    for (int turn = 0; turn * THREADS < COLUMNS * 4; ++turn) {
      const int place = turn * THREADS + thread, own = place / 4, term = place % 4 * 16;
      if (COLUMNS * 4 % THREADS != 0 && place >= COLUMNS * 4) break;
      const index line = first_column + own;
      ((local float16*)of_columns0_tile[own])[term / 16] = line < columns && term < 64 ? as_float16(convert_uint16(vload16(0, of_columns0 + line * stride1 + term * 1)) << 16) : (float16)0;
    }
    for (int turn = 0; turn * THREADS < COLUMNS * 4; ++turn) {
      const int place = turn * THREADS + thread, own = place / 4, term = place % 4 * 16;
      if (COLUMNS * 4 % THREADS != 0 && place >= COLUMNS * 4) break;
      const index line = first_column + own;
      ((local float16*)of_columns1_tile[own])[term / 16] = line < columns && term < 64 ? as_float16(convert_uint16(vload16(0, of_columns1 + line * stride1 + term * 1)) << 16) : (float16)0;
    }
    for (int block = 0; block < 32; block += 4) EACH(strip, OWN_ROWS / STRIP) {
      Rows sums[4][STRIP];
      EACH(c, 4) EACH(r, STRIP) sums[c][r] = 0;
#pragma unroll 1
      for (int first = 0; first < 64; first += 4) {
        EACH(t, 4) EACH(c, 4) EACH(r, STRIP) sums[c][r] = MULTIPLY_ADD(of_rows0_turned[first + t][VECTOR(strip * STRIP + r)], (Rows)of_columns0_tile[COLUMN(block + c)][first + t], sums[c][r]);
      }
      EACH(c, 4) EACH(r, STRIP) source0[block + c][strip * STRIP + r] = sums[c][r];
    }
    index own_column = first_column + FIRST_COLUMN;
    const index columns_left = columns - own_column;
    Rows exponent[OWN_COLUMNS][OWN_ROWS];
    Rows greatest[OWN_ROWS];
    EACH(r, OWN_ROWS) greatest[r] = -INFINITY;
    if (whole) {
      for (int c = 0; c < OWN_COLUMNS; ++c) {
        const index column = own_column + COLUMN_GAP(c);
        EACH(r, OWN_ROWS) {
          const index row = min(first_row + ROW(r), rows - 1);
          const float16 v7 = source0[c][r];
          const float16 v9 = v7 * ((float16)(s0));
          greatest[r] = greatest[r] > v9 || greatest[r] != greatest[r] ? greatest[r] : v9;
          exponent[c][r] = v9;
        }
      }
    }
    else {
      for (int c = 0; c < OWN_COLUMNS; ++c) {
        const bool inside = COLUMN_GAP(c) < columns_left;
        const index column = own_column + COLUMN_GAP(c);
        EACH(r, OWN_ROWS) {
          const index row = min(first_row + ROW(r), rows - 1);
          const float16 v7 = source0[c][r];
          const int16 lanes = (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
          const int16 v1 = start + row + (lanes < rows - row ? lanes : (int16)0);
          const int16 v3 = as_int16(as_uint16(v1) + as_uint16(((int16)(s2))));
          const int16 v4 = (int16)(start + column);
          const int16 v5 = as_int16(as_uint16(v3) - as_uint16(v4));
          const int16 v6 = ((int16)(s1)) <= v5;
          const float16 v9 = v7 * ((float16)(s0));
          const float16 v11 = v6 ? v9 : ((float16)(s3));
          const float16 kept0 = inside ? v11 : ((float16)((float)-INFINITY));
          greatest[r] = greatest[r] > kept0 || greatest[r] != greatest[r] ? greatest[r] : kept0;
          exponent[c][r] = kept0;
        }
      }
    }
    EACH(r, OWN_ROWS) total0[0][r] = total0[0][r] > greatest[r] || total0[0][r] != total0[0][r] ? total0[0][r] : greatest[r];
    EACH(r, OWN_ROWS) {
      if (any(total0[0][r] > shift[r] + 5.0f)) {
        const Rows moved = fmin(fmax(shift[r], total0[0][r]), (Rows)FLT_MAX), gap = shift[r] - moved, shrink = kiln_exp_f32x16(gap);
        shift[r] = moved;
        for (int f = 0; f < 1; ++f) total1[f][r] *= shrink;
        for (int f = 0; f < 64; ++f) total2[f][r] *= shrink;
      }
    }
    float16 term1[1][OWN_ROWS];
    EACH(r, OWN_ROWS) term1[0][r] = ((float16)((float)0));
    float16 term2[OWN_COLUMNS][OWN_ROWS];
    if (whole) {
      for (int c = 0; c < OWN_COLUMNS; ++c) {
        const index column = own_column + COLUMN_GAP(c);
        EACH(r, OWN_ROWS) {
          const index row = min(first_row + ROW(r), rows - 1);
          const float16 v28 = exponent[c][r] - shift[r];
          const float16 v29 = kiln_exp_f32x16(v28);
          term1[0][r] = term1[0][r] + v29;
          term2[c][r] = v29;
        }
      }
    }
    else {
      for (int c = 0; c < OWN_COLUMNS; ++c) {
        const bool inside = COLUMN_GAP(c) < columns_left;
        const index column = own_column + COLUMN_GAP(c);
        EACH(r, OWN_ROWS) {
          const index row = min(first_row + ROW(r), rows - 1);
          const float16 v15 = exponent[c][r] - shift[r];
          const float16 v16 = kiln_exp_f32x16(v15);
          term1[0][r] = term1[0][r] + v16;
          term2[c][r] = v16;
        }
      }
    }
    EACH(r, OWN_ROWS) total1[0][r] = total1[0][r] + term1[0][r];
    for (int block = 0; block < 64; block += 4) EACH(strip, OWN_ROWS / STRIP) {
      Rows sums[4][STRIP];
      EACH(c, 4) EACH(r, STRIP) sums[c][r] = 0;
#pragma unroll 1
      for (int first = 0; first < 32; first += 4) {
        EACH(t, 4) EACH(c, 4) EACH(r, STRIP) sums[c][r] = MULTIPLY_ADD(term2[first + t][VECTOR(strip * STRIP + r)], (Rows)of_columns1_tile[first + t][FEATURE(block + c)], sums[c][r]);
      }
      EACH(c, 4) EACH(r, STRIP) total2[block + c][strip * STRIP + r] += sums[c][r];
    }
    tile = next_tile;
  } while (tile < tiles);
  EACH(r, OWN_ROWS) {
    const index row = min(first_row + ROW(r), rows - 1);
    const float16 v12 = total0[0][r];
    const float16 v17 = total1[0][r];
    if (first_row + ROW(r) < rows && member == 0) {
      const int at3 = batch * stride2 + row;
      store_global_float16(v12, y0 + at3, rows - row);
    }
    const float16 v18 = shift[r] - v12;
    const float16 v19 = kiln_exp_f32x16(v18);
    const float16 v20 = v17 * v19;
    if (first_row + ROW(r) < rows && member == 0) {
      const int at4 = batch * stride2 + row;
      store_global_float16(v20, y1 + at4, rows - row);
    }
    const float16 v23 = shift[r] - v12;
    const float16 v24 = kiln_exp_f32x16(v23);
    const float16 v25 = v24 / v20;
    if (first_row + ROW(r) < rows) {
      for (int f = 0; f < 64; ++f) if (FEATURE(f) < 64) {
        const index feature = FEATURE(f);
        const float16 finished = (float16)(total2[f | 0][r]) * v25;
        const int at5 = feature + batch * stride + row * stride1;
        store_apart_global_ushort16(convert_ushort16(bf16_bits_f32x16(finished)), (y2 + offset3) + at5, stride1, rows - row);
      }
    }
  }
}
#undef VECTOR
#undef ROW
#undef FIRST_COLUMN
#undef COLUMN_GAP
#undef COLUMN
#undef FEATURE
#undef MULTIPLY_ADD
#undef EACH
