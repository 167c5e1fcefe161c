// sorted runs of (key, position)
#define ITEM ulong
#define LAST (ITEM)(ULONG_MAX)
#define KEY(item) ((item) >> 32)
#define POSITION(item) (long)(uint)(item)
#define LESS(a, b) ((a) < (b))
#define INPUT uint
#define KEY_OF(x) ((((x) & 0x7fffffffU) > 0x7f800000U ? 0xffffffffU : (x) > 0x80000000U ? 0x80000000U - ((x) & 0x7fffffffU) : (x) | 0x80000000U) ^ (ulong)parameter)
#define POSITION_OF(x, j) (j)
#define MAKE_ITEM(key, j) ((ulong)(key) << 32 | (j))
#define PUT(line, j, item) do { if (kept == 0) items[(line) * n + (j)] = (item); \
    else if ((j) < kept) order[(line) * kept + (j)] = POSITION(item); } while (0)
#define ITEMS 17
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

// Of the runs from `left` and from `right` of the tile, the items whose places in the merge start at `begin`.
void merge(ITEM* own, local const ITEM* tile, int left, int right, int end, int begin) {
  int i = max(left, begin - (end - right));
  for (int high = min(begin, right); i < high;) {
    const int middle = (i + high) >> 1;
    if (LESS(tile[middle], tile[right + begin - middle - 1])) i = middle + 1;
    else high = middle;
  }
  int j = right + begin - i;
  ITEM a = i < right ? tile[i] : LAST, b = j < end ? tile[j] : LAST;
  EACH(k, ITEMS) {
    const bool from_left = LESS(a, b);
    own[k] = from_left ? a : b;
    const int next = from_left ? ++i : ++j;
    const ITEM item = next < (from_left ? right : end) ? tile[next] : LAST;
    a = from_left ? item : a;
    b = from_left ? b : item;
  }
}
#define ORDER(i, j) if (LESS(own[j], own[i])) { const ITEM x = own[i]; own[i] = own[j]; own[j] = x; }
#define NETWORK \
    ORDER(0, 1) ORDER(2, 3) ORDER(4, 5) ORDER(6, 7) ORDER(8, 9) ORDER(10, 11) ORDER(12, 13) ORDER(14, 15)\
    ORDER(0, 2) ORDER(1, 3) ORDER(4, 6) ORDER(5, 7) ORDER(8, 10) ORDER(9, 11) ORDER(12, 14) ORDER(13, 15)\
    ORDER(1, 2) ORDER(5, 6) ORDER(9, 10) ORDER(13, 14)\
    ORDER(0, 4) ORDER(1, 5) ORDER(2, 6) ORDER(3, 7) ORDER(8, 12) ORDER(9, 13) ORDER(10, 14) ORDER(11, 15)\
    ORDER(2, 4) ORDER(3, 5) ORDER(10, 12) ORDER(11, 13)\
    ORDER(1, 2) ORDER(3, 4) ORDER(5, 6) ORDER(9, 10) ORDER(11, 12) ORDER(13, 14)\
    ORDER(0, 8) ORDER(1, 9) ORDER(2, 10) ORDER(3, 11) ORDER(4, 12) ORDER(5, 13) ORDER(6, 14) ORDER(7, 15)\
    ORDER(4, 8) ORDER(5, 9) ORDER(6, 10) ORDER(7, 11)\
    ORDER(2, 4) ORDER(3, 5) ORDER(6, 8) ORDER(7, 9) ORDER(10, 12) ORDER(11, 13)\
    ORDER(1, 2) ORDER(3, 4) ORDER(5, 6) ORDER(7, 8) ORDER(9, 10) ORDER(11, 12) ORDER(13, 14)\
    ORDER(0, 16)\
    ORDER(8, 16)\
    ORDER(4, 8) ORDER(5, 9) ORDER(6, 10) ORDER(7, 11) ORDER(12, 16)\
    ORDER(2, 4) ORDER(3, 5) ORDER(6, 8) ORDER(7, 9) ORDER(10, 12) ORDER(11, 13) ORDER(14, 16)\
    ORDER(1, 2) ORDER(3, 4) ORDER(5, 6) ORDER(7, 8) ORDER(9, 10) ORDER(11, 12) ORDER(13, 14) ORDER(15, 16)
#define GROUP 256
kernel __attribute__((reqd_work_group_size(256, 1, 1)))
void sort_runs_f32(
    global const INPUT* input, global ITEM* items, global long* order, long kept, long lines, long n, long inner,
    long parameter, long runs, long team_size) {
  local ITEM tiles[GROUP * ITEMS];
  const int team = team_size, me = get_local_id(0), lane = me % team;
  local ITEM* tile = tiles + (me - lane) * ITEMS;
  const long slot = get_group_id(0) * (GROUP / team) + me / team, line = slot / runs;
  const long first = slot % runs * team * ITEMS;
  const int count = me < GROUP / team * team && line < lines ? min(n - first, (long)team * ITEMS) : 0;
  ITEM own[ITEMS];
  if (count > 0) {
    input += (line / inner * n + first) * inner + line % inner;
    INPUT held[ITEMS];
    EACH(k, ITEMS) held[k] = input[min(k * team + lane, count - 1) * inner];
    EACH(k, ITEMS) {
      const int j = k * team + lane;
      own[k] = j < count ? MAKE_ITEM(KEY_OF(held[k]), POSITION_OF(held[k], first + j)) : LAST;
    }
    NETWORK
    EACH(k, ITEMS) tile[lane * ITEMS + k] = own[k];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int half_team = 1; half_team < team; half_team *= 2) {
    const int left = lane & -2 * half_team, right = min(left + half_team, team), end = min(right + half_team, team);
    if (count > 0) merge(own, tile, left * ITEMS, right * ITEMS, end * ITEMS, lane * ITEMS);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (count > 0) EACH(k, ITEMS) tile[lane * ITEMS + k] = own[k];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  for (int j = lane; j < count; j += team) PUT(line, first + j, tile[j]);
}
#undef ITEM
#undef LAST
#undef KEY
#undef POSITION
#undef LESS
#undef INPUT
#undef KEY_OF
#undef POSITION_OF
#undef MAKE_ITEM
#undef PUT
#undef ITEMS
#undef EACH
#undef ORDER
#undef NETWORK
#undef GROUP

// pairs of sorted runs, merged
#define ITEM ulong
#define LAST (ITEM)(ULONG_MAX)
#define KEY(item) ((item) >> 32)
#define POSITION(item) (long)(uint)(item)
#define LESS(a, b) ((a) < (b))
#define PUT(line, j, item) do { if (kept == 0) items[(line) * n + (j)] = (item); \
    else if ((j) < kept) order[(line) * kept + (j)] = POSITION(item); } while (0)
#define ITEMS 17
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

// Of the runs from `left` and from `right` of the tile, the items whose places in the merge start at `begin`.
void merge(ITEM* own, local const ITEM* tile, int left, int right, int end, int begin) {
  int i = max(left, begin - (end - right));
  for (int high = min(begin, right); i < high;) {
    const int middle = (i + high) >> 1;
    if (LESS(tile[middle], tile[right + begin - middle - 1])) i = middle + 1;
    else high = middle;
  }
  int j = right + begin - i;
  ITEM a = i < right ? tile[i] : LAST, b = j < end ? tile[j] : LAST;
  EACH(k, ITEMS) {
    const bool from_left = LESS(a, b);
    own[k] = from_left ? a : b;
    const int next = from_left ? ++i : ++j;
    const ITEM item = next < (from_left ? right : end) ? tile[next] : LAST;
    a = from_left ? item : a;
    b = from_left ? b : item;
  }
}
#define PROBES 32
#define PROBED(e, k) (low[e] + (high[e] - low[e]) * (k) / PROBES)
#define GROUP 256
kernel __attribute__((reqd_work_group_size(256, 1, 1)))
void sort_merge(
    global const ITEM* restrict from, global ITEM* items, global long* order, long kept, long n, long run) {
  local ITEM tile[GROUP * ITEMS];
  local long low[2], high[2];
  local uint votes[2];
  const int me = get_local_id(0);
  const long pieces = (n - 1) / (GROUP * ITEMS) + 1, line = get_group_id(0) / pieces;
  const long begin = get_group_id(0) % pieces * (GROUP * ITEMS);
  const long left = begin - begin % (2 * run), right = min(left + run, n), end = min(right + run, n);
  const int count = min(n - begin, (long)GROUP * ITEMS);
  from += line * n;
  if (me == 0) EACH(e, 2) {
    low[e] = max(left, begin + e * count - (end - right));
    high[e] = min(begin + e * count, right);
    votes[e] = 0;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (long span = run; span > 0; span /= PROBES) {
    for (int probe = me; probe < 2 * PROBES; probe += GROUP) {
      const int e = probe / PROBES;
      const long at = PROBED(e, probe % PROBES);
      if (at < high[e] && LESS(from[at], from[right + begin + e * count - at - 1])) atomic_inc(votes + e);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int e = me; e < 2; e += GROUP) {
      const long above = PROBED(e, votes[e]);
      if (votes[e] > 0) low[e] = PROBED(e, votes[e] - 1) + 1;
      high[e] = above;
      votes[e] = 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  const int lefts = low[1] - low[0];
  ITEM own[ITEMS];
  EACH(k, ITEMS) {
    const int j = min(k * GROUP + me, count - 1);
    own[k] = from[j + (j < lefts ? low[0] : right + begin - low[1])];
  }
  EACH(k, ITEMS) tile[k * GROUP + me] = own[k];
  barrier(CLK_LOCAL_MEM_FENCE);
  merge(own, tile, 0, lefts, count, min(me * ITEMS, count));
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH(k, ITEMS) tile[me * ITEMS + k] = own[k];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int j = me; j < count; j += GROUP) PUT(line, begin + j, tile[j]);
}
#undef ITEM
#undef LAST
#undef KEY
#undef POSITION
#undef LESS
#undef PUT
#undef ITEMS
#undef EACH
#undef PROBES
#undef PROBED
#undef GROUP
