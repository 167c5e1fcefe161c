// The loop that the staged GPU kernels share: tiles flow through a ring of stages in local memory.
//
//   global memory --fetch--> registers --deposit--> stage (step + AHEAD) ... stage (step) --multiply--> sums
//                 \---------- cp.async ----------/
//
// A fetch starts before a step's arithmetic and its deposit comes after, so the one hides the other, at one barrier a
// step. A kernel brings its arithmetic, and where in a stage an element belongs.
#pragma once

#include <numeric>
#include <optional>

#include "../../base/format.hpp"
#include "epilogue.hpp"
#include "fetch.hpp"

namespace kiln::detail::product_text {

inline constexpr std::string_view pipeline_text = R"(
#pragma unroll 1
for (int filling = 0; filling < AHEAD; ++filling) {
  const index fetched_term = first_term + filling * DEPTH;
  <fetch>
  <deposit>
}
int stage = 0, filling = AHEAD;
#pragma unroll 1
for (index fetched_term = first_term + AHEAD * DEPTH; fetched_term < end_term + AHEAD * DEPTH; fetched_term += DEPTH) {
  <await>
  barrier(CLK_LOCAL_MEM_FENCE);
  <step>
  <deposit>
  stage = stage == STAGES - 1 ? 0 : stage + 1;
  filling = filling == STAGES - 1 ? 0 : filling + 1;
}
)";

inline constexpr std::string_view deposit_text = R"(
#pragma unroll
for (int t = 0; t < $_TERM_RUNS; ++t) {
#pragma unroll
  for (int l = 0; l < $_LINE_RUNS; ++l) {
    <put>
  }
}
)";

inline constexpr std::string_view put_run_text = "*(local $_Run*)$_SLOT(l, t, 0) = @_held[l][t];";

inline constexpr std::string_view put_across_text = R"(
#pragma unroll
for (int w = 0; w < $_TERM_WIDTH; ++w) *$_SLOT(l, t, w) = ((Element*)&@_held[l][t])[w];
)";

inline constexpr std::string_view copy_text = R"(
asm volatile("{{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.{}.shared.global [%0], [%1], {}, p; }}"
             :: "r"(SHARED($_SLOT(l, t, 0))), "l"((ulong)({} + $_AT(place))), "r"((int){}) : "memory");
)";

/// How one operand lies in a stage.
struct StageTile {
  bool along_terms;      // whether neighbouring terms are adjacent there, or else neighbouring lines
  int elements;          // that it takes
  std::string position;  // of the element (line, term)
};

/// Each term's lines side by side, `pitch` elements from the next term's.
inline StageTile by_terms(const Writer& out, int pitch) {
  return {false, out.tiling.depth * pitch, formatted("(term) * {} + (line)", pitch)};
}

struct Pipeline {
  std::array<std::optional<StageTile>, 2> stage_tiles;  // none for an operand that the kernel fetches by itself
  Element element;
  bool asynchronous;         // cp.async exists
  int stages;                // in the ring
  int ahead;                 // steps from a tile's fetch to its use
  std::string_view await{};  // what else a step waits for, before its barrier
  std::string step{};        // the arithmetic on A_TILE(stage, line, term) and B_TILE, with a <fetch> in it

  int stage_size() const { return stage_tiles[0]->elements + (stage_tiles[1] ? stage_tiles[1]->elements : 0); }
  int64_t bytes(const Writer& out) const { return int64_t{stages} * stage_size() * out.tiling.element_bytes; }
};

/// Deals out a tile, in runs of up to `limit` elements, so that neighbouring work-items read neighbouring runs.
inline Fetch share_tile(const Writer& out, const Factor& factor, const StageTile& stage_tile, int limit) {
  const bool along_terms = runs_along_terms(factor.matrix);
  const int threads = out.tiling.threads, depth = out.tiling.depth;
  const int fast = along_terms ? depth : factor.lines, slow = along_terms ? factor.lines : depth;
  const int width = factor.widest_run(along_terms, std::gcd(std::gcd(fast, fast * slow / threads), limit));
  // Where a tile is turned on its way, a warp takes 8 by 4 runs, which then meet different banks.
  int lanes = std::gcd(fast / width, along_terms == stage_tile.along_terms ? 32 : 8);
  while (slow % (threads / lanes) != 0) lanes *= 2;
  const int rest = threads / lanes;
  const Spread along{width, fast / width / lanes, lanes * width, formatted("thread % {} * {}", lanes, width)};
  const Spread across{1, slow / rest, rest, formatted("thread / {}", lanes)};
  return along_terms ? Fetch{across, along} : Fetch{along, across};
}

/// Overlapping windows come back to an element of the images. To keep it in the first-level cache gains a third where
/// pixels straddle the sectors and have so few uses that fetching is the limit. Elsewhere it loses up to a sixth.
inline bool is_worth_caching(const Writer& out, const Factor& factor) {
  constexpr int few_uses = 32, sector_bytes = 32;
  const Product& product = out.product;
  if (product.spec.form == ProductSpec::Form::matmul || &factor.array != &product.a) return false;
  if (out.tile.rows * out.tile.columns / factor.lines > few_uses) return false;
  return filters_of(product)[2] * filters_of(product)[3] > 1 && lies_last(product.a) &&
         product.a.strides[3] * out.tiling.element_bytes % sector_bytes != 0;
}

/// Defines $_TILE(stage, line, term), the address of an element.
inline void define_stage_tile(Writer& out, const Pipeline& pipeline, const Factor& factor) {
  const bool first = factor.letter == 'a';
  out.define(factor.own("$_TILE(s, line, term)"),
             formatted("(stages + (s) * STAGE_SIZE + {} + {})", first ? 0 : pipeline.stage_tiles[0]->elements,
                       pipeline.stage_tiles[first ? 0 : 1]->position));
}

/// Needs `stages`, a pointer to the first Element of the ring.
inline void write_pipeline(Writer& out, const Pipeline& pipeline) {
  out.constants({{"STAGES", pipeline.stages}, {"AHEAD", pipeline.ahead}, {"STAGE_SIZE", pipeline.stage_size()}});
  std::string fetches, deposits;
  for (const Factor& factor : out.factors()) {
    const bool first = factor.letter == 'a';
    if (!pipeline.stage_tiles[first ? 0 : 1]) continue;
    const StageTile& stage_tile = *pipeline.stage_tiles[first ? 0 : 1];
    const bool turned = runs_along_terms(factor.matrix) != stage_tile.along_terms;
    const bool copied = pipeline.asynchronous && factor.array.stored == out.product.dtype;
    // Neither a run of lines nor a copy can be put across in one piece.
    const bool single = turned && (stage_tile.along_terms || copied);
    const Fetch fetch = share_tile(out, factor, stage_tile, single ? 1 : 16 / out.tiling.element_bytes);
    write_fetch(out, factor, fetch, pipeline.element);
    define_stage_tile(out, pipeline, factor);
    out.define(factor.own("$_SLOT(l, t, w)"),
               factor.own("$_TILE(filling, @_own_line + l * $_LINE_STEP, @_own_term + t * $_TERM_STEP + w)"));
    const int bytes = fetch.width() * out.tiling.element_bytes;
    if (copied && bytes >= 4) {
      // Copies from one address take turns, and a thin matmul's few lines would be repeated many times. Larger
      // tiles have no registers to spare for the test.
      const bool thin = out.product.spec.form == ProductSpec::Form::matmul && factor.lines <= 64;
      const std::string_view wanted =
          thin ? "(present & (l * $_LINE_STEP < $_COUNT - $_FIRST_LINE - @_own_line))" : "present";
      const bool passing = bytes == 16 && !is_worth_caching(out, factor);
      const std::string copy = formatted(copy_text, passing ? "cg" : "ca", bytes, factor.hole, wanted);
      fetches += factor.own(each_run(copy)).substr(1);
      continue;
    }
    out.write(factor.own("$_Run @_held[$_LINE_RUNS][$_TERM_RUNS];\n"));
    fetches += factor.own(fetch_and_hold(out, factor, fetch)).substr(1);
    deposits += factor.own(filled(deposit_text, "put", turned ? put_across_text : put_run_text)).substr(1);
  }
  std::string await;
  if (pipeline.asynchronous) {
    fetches += R"(asm volatile("cp.async.commit_group;" ::: "memory");)";
    await = formatted(R"(asm volatile("cp.async.wait_group {};" ::: "memory");)", pipeline.ahead - 1);
  }
  const std::string loop = filled(filled(pipeline_text, "step", pipeline.step), "await", await.append(pipeline.await));
  out.write(filled(filled(loop, "fetch", fetches), "deposit", deposits));
  if (pipeline.asynchronous) out.write("asm volatile(\"cp.async.wait_all;\" ::: \"memory\");\n");
}

}  // namespace kiln::detail::product_text
