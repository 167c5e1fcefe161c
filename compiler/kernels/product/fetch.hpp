// How the work-items of a GPU kernel share the reading of an operand's tile.
//
// A tile is read in runs of up to 16 bytes, which lie the way the operand does in memory. Each work-item takes a small
// grid of runs, the same at every step, so it works out the Places of its lines once, and those of its terms once a
// step.
//
//            terms ->
//   lines   [ 0 ][ 1 ][ 0 ][ 1 ]      four work-items, with runs along the terms
//     |     [ 2 ][ 3 ][ 2 ][ 3 ]
//     v     [ 0 ][ 1 ][ 0 ][ 1 ]
//           [ 2 ][ 3 ][ 2 ][ 3 ]
//
// A term past the last is zero. A line past the last repeats an earlier one, and its results are dropped; not always
// the same one, since copies from one address take turns. A thin matmul's copies leave it zero instead.
#pragma once

#include <algorithm>

#include "../../base/format.hpp"
#include "places.hpp"

namespace kiln::detail::product_text {

inline constexpr std::string_view lines_text = R"(
Place @_lines[$_LINE_RUNS];
#pragma unroll
for (int l = 0; l < $_LINE_RUNS; ++l) {
  const index wanted = $_FIRST_LINE + @_own_line + l * $_LINE_STEP;
  const index line = wanted < $_COUNT ? wanted : wanted & (((index)1 << (8 * sizeof(index) - 1 - clz($_COUNT))) - 1);
  @_lines[l] = $_LINE(line);
}
)";

inline constexpr std::string_view fetch_text = R"(
#pragma unroll
for (int t = 0; t < $_TERM_RUNS; ++t) {
  const index term = <first> + @_own_term + t * $_TERM_STEP;
  const Place across = <across>;
#pragma unroll
  for (int l = 0; l < $_LINE_RUNS; ++l) {
    const Place place = JOIN(@_lines[l], across);
    const bool present = (term < end_term) & $_HAS(place);
    <take>
  }
}
)";

inline constexpr std::string_view hold_text = "@_held[l][t] = 0;\nif (present) @_held[l][t] = $_READ($_AT(place));";

/// The same for one float. NVIDIA's compiler would put a branch, or the whole address, under the condition.
inline constexpr std::string_view hold_float_text = R"(
asm volatile("{{ .reg .pred p; setp.ne.b32 p, %2, 0; mov.b32 %0, 0; @p " {} ".f32 %0, [%1]; }}"
             : "=&f"(@_held[l][t]) : "l"((ulong)({} + $_AT(place))), "r"((int)present));
)";

/// One work-item's grid of runs along one axis of a tile.
struct Spread {
  int width = 1;  // of a run
  int runs = 1;
  int step = 1;     // from one run to the next
  std::string own;  // where the first lies
};

struct Fetch {
  Spread line, term;
  int width() const { return line.width * term.width; }
};

/// What an operand's elements are on the chip.
struct Element {
  std::string_view type;
  std::string convert{};  // the function that makes one of a Sum, if they differ
  int packed = 1;         // or else one of the type holds so many, as memory does
};

/// The floats that `bits`, a vector of `width` of the product's halves, stand for. For f16 it takes PTX.
inline std::string widened(Writer& out, int width, std::string_view bits) {
  const std::string floats = vector_of("float", width);
  if (out.product.dtype == bf16)
    return formatted("as_{}(convert_{}({}) << 16)", floats, vector_of("uint", width), bits);
  out.helper(formatted(R"({0} product_from_f16x{2}({1} bits) {{
  {0} values;
#pragma unroll
  for (int w = 0; w < {2}; ++w) asm("cvt.f32.f16 %0, %1;" : "=f"(((float*)&values)[w]) : "h"(((ushort*)&bits)[w]));
  return values;
}}
)",
                       floats, vector_of("ushort", width), width));
  return formatted("product_from_f16x{}({})", width, bits);
}

/// An expression for the run of `width` elements from `at`.
inline std::string read_run(Writer& out, const Factor& factor, int width, const Element& element) {
  const DType stored = factor.array.stored;
  const std::string run = vector_of(element.type, width / element.packed);
  if (element.packed > 1) return formatted("*(global const {}*)({} + (at))", run, factor.hole);
  if (stored == out.product.dtype) {
    const std::string whole =
        formatted("*(global const {}*)({} + (at))", vector_of(row_of(stored).stored, width), factor.hole);
    if (!is_half(stored) || element.type == row_of(stored).stored) return formatted("convert_{}({})", run, whole);
    if (width > 1 && (stored == bf16 || out.target.ptx > 0)) return widened(out, width, whole);
  }
  std::string list;
  for (int w = 0; w < width; ++w) list += formatted("{}{}($_LOAD((at) + {}))", w == 0 ? "" : ", ", element.convert, w);
  return formatted("({})({})", run, factor.own(list));
}

/// Where a step's terms start, and the Place of one `term`.
struct FetchedTerms {
  std::string_view first = "fetched_term", across = "$_TERM(term)";
};

/// The statements that `take` each of a step's runs.
inline std::string each_run(std::string_view take, const FetchedTerms& terms = {}) {
  return filled(replaced(replaced(fetch_text, "<first>", terms.first), "<across>", terms.across), "take", take);
}

/// Those that read them into @_held.
inline std::string fetch_and_hold(Writer& out, const Factor& factor, const Fetch& fetch,
                                  const FetchedTerms& terms = {}) {
  const bool floats =
      out.target.ptx > 0 && fetch.width() == 1 && out.product.dtype == f32 && factor.array.stored == f32;
  return each_run(floats ? formatted(hold_float_text, out.read_only_load(), factor.hole) : std::string(hold_text),
                  terms);
}

/// Writes the constants of a fetch, and works out the Places of its lines.
inline void write_fetch(Writer& out, const Factor& factor, const Fetch& fetch, const Element& element) {
  out.note(factor.own("@_runs"), formatted("{} lines by {} terms", fetch.line.width, fetch.term.width));
  out.write("\n");
  for (const auto& [axis, spread] : {std::pair{"$_LINE", &fetch.line}, std::pair{"$_TERM", &fetch.term}}) {
    const std::string name = factor.own(axis);
    out.constants({{name + "_WIDTH", spread->width}, {name + "_RUNS", spread->runs}, {name + "_STEP", spread->step}});
  }
  out.define(factor.own("$_COUNT"), factor.count);
  out.define(factor.own("$_FIRST_LINE"), factor.letter == 'a' ? "first_row" : "first_column");
  out.define(factor.own("$_READ(at)"), read_run(out, factor, fetch.width(), element));
  out.write(
      factor.own(formatted("typedef {} $_Run;\nconst int @_own_line = {}, @_own_term = {};",
                           vector_of(element.type, fetch.width() / element.packed), fetch.line.own, fetch.term.own)));
  out.write(factor.own(lines_text));
}

}  // namespace kiln::detail::product_text
