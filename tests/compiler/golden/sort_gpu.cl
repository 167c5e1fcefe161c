// sorted runs of (key, position)
#define ITEM ulong
#define KEY(item) ((item) >> 32)
#define POSITION(item) (long)(uint)(item)
#define LESS(a, b) ((a) < (b))
#define INPUT uint
#define KEY_OF(x) ((((x) & 0x7fffffffUL) > 0x7f800000UL ? 0xffffffffUL : (x) > 0x80000000UL ? 0x80000000UL - ((x) & 0x7fffffffUL) : (x) | 0x80000000UL) ^ (ulong)parameter)
#define POSITION_OF(x, j) (j)
#define MAKE_ITEM(key, j) ((ulong)(key) << 32 | (j))
#define PUT(line, j, item) do { if (kept == 0) items[(line) * n + (j)] = (item); \
    else if ((j) < kept) order[(line) * kept + (j)] = POSITION(item); } while (0)
#define TILE 2048
#define GROUP 512

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void sort_bitonic_f32(
    global const INPUT* input, global ITEM* items, global long* order, long kept, long lines, long n, long inner,
    long parameter, long log_run) {
  local ITEM tile[TILE];
  const int run = 1 << log_run;
  const long runs = (n + run - 1) >> log_run, first = (long)get_group_id(0) * TILE;
  for (int t = get_local_id(0); t < TILE; t += GROUP) {
    const long slot = (first + t) >> log_run, line = slot / runs, j = (slot % runs << log_run) + (t & (run - 1));
    ITEM item = (ITEM)(ULONG_MAX);
    if (line < lines && j < n) {
      const INPUT x = input[(line / inner * n + j) * inner + line % inner];
      item = MAKE_ITEM(KEY_OF(x), POSITION_OF(x, j));
    }
    tile[t] = item;
  }
  for (int size = 2; size <= run; size *= 2) {
    for (int gap = size / 2; gap > 0; gap /= 2) {
      barrier(CLK_LOCAL_MEM_FENCE);
      for (int pair = get_local_id(0); pair < TILE / 2; pair += GROUP) {
        const int low = 2 * pair - (pair & (gap - 1)), high = low ^ (2 * gap == size ? size - 1 : gap);
        const ITEM a = tile[low], b = tile[high];
        if (LESS(b, a)) {
          tile[low] = b;
          tile[high] = a;
        }
      }
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int t = get_local_id(0); t < TILE; t += GROUP) {
    const long slot = (first + t) >> log_run, line = slot / runs, j = (slot % runs << log_run) + (t & (run - 1));
    if (line < lines && j < n) PUT(line, j, tile[t]);
  }
}

#undef ITEM
#undef KEY
#undef POSITION
#undef LESS
#undef INPUT
#undef KEY_OF
#undef POSITION_OF
#undef MAKE_ITEM
#undef PUT
#undef TILE
#undef GROUP

// pairs of sorted runs, merged
#define ITEM ulong
#define KEY(item) ((item) >> 32)
#define POSITION(item) (long)(uint)(item)
#define LESS(a, b) ((a) < (b))
#define PUT(line, j, item) do { if (kept == 0) items[(line) * n + (j)] = (item); \
    else if ((j) < kept) order[(line) * kept + (j)] = POSITION(item); } while (0)
#define PIECE 8
#define FOR_EACH_TASK(t) for (long t = get_global_id(0); t < tasks; t += get_global_size(0))
#define GROUP 128

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void sort_merge(long tasks,
    global const ITEM* restrict from, global ITEM* items, global long* order, long kept, long n, long run) {
  const long pieces = (n + PIECE - 1) / PIECE;
  FOR_EACH_TASK(task) {
    const long line = task / pieces, begin = task % pieces * PIECE, skipped = begin % (2 * run);
    const long left = begin - skipped, right = min(left + run, n), end = min(right + run, n);
    global const ITEM* source = from + line * n;
    long i = left + max(skipped - (end - right), 0L), high = min(begin, right);
    while (i < high) {
      const long middle = (i + high) / 2;
      if (LESS(source[middle], source[right + begin - middle - 1])) i = middle + 1;
      else high = middle;
    }
    long j = right + begin - i;
    for (long k = begin; k < min(begin + PIECE, n); ++k) {
      const ITEM a = i < right ? source[i] : (ITEM)(ULONG_MAX), b = j < end ? source[j] : (ITEM)(ULONG_MAX);
      const bool from_left = LESS(a, b);
      PUT(line, k, from_left ? a : b);
      i += from_left;
      j += !from_left;
    }
  }
}

#undef ITEM
#undef KEY
#undef POSITION
#undef LESS
#undef PUT
#undef PIECE
#undef FOR_EACH_TASK
#undef GROUP
