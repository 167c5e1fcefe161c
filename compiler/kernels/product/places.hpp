// Writes what every product kernel starts with: its types, its share of the work, and its geometry as macros.
//
//   A_LINE(i), A_TERM(t)  what a line and a term each add to the Place of an element; a kernel computes each once
//   JOIN(line, term)      the Place of that element
//   A_HAS(p), A_AT(p)     whether it lies within the borders, and its position in the array
//   A_LOAD(at)            its value; on a CPU, A_VALUE(p) is that or zero
//
// The same for B, and for the result C, whose lines and terms are rows and columns.
#pragma once

#include <algorithm>
#include <bit>

#include "../../base/format.hpp"
#include "../../form/cpu_vectors.hpp"
#include "writer.hpp"

namespace kiln::detail::product_text {

inline constexpr std::string_view share_text = R"(
// Work-groups go down bands of 8 rows of tiles, so those that run together share operands in the cache.
const index tile_rows = (m - 1) / ROWS + 1, tile_columns = (n - 1) / COLUMNS + 1;
const index tile = job % (tile_rows * tile_columns);
const index layer = job / (tile_rows * tile_columns);
const index band = tile / tile_columns / 8 * 8, band_rows = min(tile_rows - band, (index)8);
const index first_row = (band + (tile - band * tile_columns) % band_rows) * ROWS;
const index first_column = (tile - band * tile_columns) / band_rows * COLUMNS;
)";

inline constexpr std::string_view whole_text =
    R"(const index batch = layer, first_term = 0, end_term = k, first_result = 0;
)";

inline constexpr std::string_view band_text = R"(const index batch = layer, first_result = 0;
const index in_image = first_column % (image_rows * row_columns);
const index top = in_image / row_columns, bottom = (in_image + COLUMNS - 1) / row_columns;
const index first_tap = bottom < image_rows ? b_y_origin + top * row_step - b_y_extent + 1 : 0;
const index end_tap = b_y_origin + min(bottom, image_rows - 1) * row_step + 1;
const index first_term = clamp(first_tap, (index)0, window_rows) * tap_terms;
const index end_term = clamp(end_tap, (index)0, window_rows) * tap_terms;
)";

inline constexpr std::string_view part_text = R"(const index batch = layer % batches, part = layer / batches;
const index first_term = min(part * part_terms, k), end_term = min(first_term + part_terms, k);
const index first_result = part * part_results;
)";

/// The three coordinates of a Place, as sums.
struct PlaceText {
  std::array<std::string, 3> sums;

  void add(size_t coordinate, std::string_view value, std::string_view factor = "1") {
    if (factor == "0") return;
    std::string& sum = sums[coordinate];
    sum +=
        formatted("{}{}{}{}", sum.empty() ? "" : " + ", value, factor == "1" ? "" : " * ", factor == "1" ? "" : factor);
  }

  std::string sum(size_t coordinate) const { return sums[coordinate].empty() ? "0" : sums[coordinate]; }
  std::string text() const { return formatted("((Place){{{}, {}, {}}})", sum(0), sum(1), sum(2)); }
};

/// The multiplier with which QUOTIENT divides by `size`, as the bits of an int.
inline int64_t reciprocal(int64_t size, int64_t /*unused*/) {
  return size < 1 || size > INT32_MAX ? 0 : static_cast<int32_t>(division_multiplier(static_cast<uint64_t>(size)));
}

/// Adds to `place` what the digits of `number` contribute.
inline void add_digits(Writer& out, PlaceText& place, const Digits& digits, const std::string& name,
                       std::string number) {
  for (size_t i = digits.size(); i-- > 0;) {
    const Digit& digit = digits[i];
    std::string value = number;
    if (i > 0 && digit.fixed) {
      value = formatted("REMAINDER({}, {})", number, digit.size);
      number = formatted("FIXED_QUOTIENT({}, {})", number, digit.size);
    } else if (i > 0) {
      const std::string size = out.size(formatted("{}_size{}", name, i), digit.size);
      out.size(size + "_reciprocal", formula_of(reciprocal, digit.size));
      const std::string quotient = formatted("QUOTIENT({}, {})", number, size);
      value = formatted("({} - {} * {})", number, quotient, size);
      number = quotient;
    }
    // The weights' gradient takes its steps from pixel to pixel as arguments, so layers of any stride share a kernel.
    const bool steps = out.product.spec.form == ProductSpec::Form::weight_grad && !digit.fixed &&
                       digit.moves != std::array<int64_t, 2>{};
    const bool literal = digit.stride == 0 || (!steps && digit.stride == 1 && i + 1 == digits.size());
    place.add(
        0, value,
        literal ? std::to_string(int64_t{digit.stride}) : out.size(formatted("{}_stride{}", name, i), digit.stride));
    for (const size_t side : {0, 1}) {
      const int64_t move = digit.moves[side];
      place.add(1 + side, value,
                steps && move != 0 ? out.size(formatted("{}_step{}", name, i), move) : std::to_string(move));
    }
  }
}

/// The least and the most that a term adds to a coordinate.
inline std::pair<int64_t, int64_t> term_reach(const Matrix& matrix, size_t side) {
  int64_t low = 0, high = 0;
  for (const Digit& digit : matrix.term) (digit.moves[side] < 0 ? low : high) += digit.moves[side] * (digit.size - 1);
  return {low, high};
}

/// Whether the terms span so small a window that one instruction can check all four borders. A line's y is then a mask
/// of the window's rows and columns that lie outside, and a term's x has the bits of its own row and column.
inline bool has_masks(const Matrix& matrix) {
  const auto small = [&](size_t side) {
    const auto [low, high] = term_reach(matrix, side);
    return high - low < 16 && matrix.borders[side].pitch == 1;
  };
  const auto known = [](const Digit& digit) { return digit.fixed || digit.moves == std::array<int64_t, 2>{}; };
  return has_borders(matrix) && std::ranges::all_of(matrix.term, known) && small(0) && small(1);
}

inline void write_places(Writer& out, const Matrix& matrix, char letter) {
  const auto name = [&](std::string_view rest) { return formatted("{}_{}", letter, rest); };
  const auto macro = [&](std::string_view rest) { return formatted("{:c}_{}", letter - 'a' + 'A', rest); };
  PlaceText first, line, term;
  add_digits(out, first, matrix.batch, name("batch"), "batch");
  if (letter == 'c') first.add(0, "first_result");
  if (matrix.offset != 0) first.add(0, out.size(name("offset"), matrix.offset));
  out.write_for_tile(formatted("const index {} = {};\n", name("first"), first.sum(0)));
  line.add(0, name("first"));
  add_digits(out, line, matrix.line, name("line"), "(i)");
  add_digits(out, term, matrix.term, name("term"), "(t)");

  const bool masks = has_masks(matrix);
  std::string has = "true", at = "(p).at";
  PlaceText outside{{line.sums[0]}}, bits{{term.sums[0]}};
  for (const size_t side : {0, 1}) {
    const Border& border = matrix.borders[side];
    if (border.extent == 0) continue;
    const std::string axis = side == 0 ? "y" : "x", extent = out.size(name(axis + "_extent"), border.extent);
    line.add(1 + side, out.size(name(axis + "_origin"), border.origin));
    if (masks) {
      const int64_t low = term_reach(matrix, side).first;
      outside.add(1, formatted("(OUTSIDE({} - {}, {}) << {})", line.sum(1 + side), -low, extent, 16 * side));
      bits.add(2, formatted("(1u << ({} + {}))", term.sum(1 + side), 16 * side - low));
      continue;
    }
    has += formatted(" & BELOW((p).{}, {})", axis, extent);
    if (border.pitch == 1) continue;
    has += formatted(" & (REMAINDER((p).{}, {}) == 0)", axis, border.pitch);
    at += formatted(" + FIXED_QUOTIENT((p).{}, {}) * {}", axis, border.pitch,
                    out.size(name(axis + "_stride"), border.stride));
  }
  out.define(macro("LINE(i)"), (masks ? outside : line).text());
  out.define(macro("TERM(t)"), (masks ? bits : term).text());
  out.define(macro("HAS(p)"), masks ? "(((p).y & (p).x) == 0)" : formatted("({})", replaced(has, "true & ", "")));
  out.define(macro("AT(p)"), formatted("({})", at));
}

/// The accumulator's type. Integers are summed unsigned, which wraps.
inline std::string_view sum_type(DType dtype) {
  if (is_float(dtype)) return row_of(dtype).computed;
  return size_of(dtype) == 8 ? "ulong" : "uint";
}

/// Declares the types and the macros for sums and positions.
inline void write_arithmetic(Writer& out) {
  out.write(formatted("typedef {} Sum;\n", sum_type(out.product.dtype)));
  out.write("typedef struct { index at, y, x; } Place;\n");
  out.define("MULTIPLY_ADD(x, y, z)",
             is_float(out.product.dtype) && out.target.fma ? "fma(x, y, z)" : "((x) * (y) + (z))");
  out.define("JOIN(p, q)", "((Place){(p).at + (q).at, (p).y + (q).y, (p).x + (q).x})");
  out.define("BELOW(i, d)", "(sizeof(index) == 4 ? (uint)(i) < (uint)(d) : (ulong)(i) < (ulong)(d))");
  out.define("FIXED_QUOTIENT(i, d)", "(index)(sizeof(index) == 4 ? (uint)(i) / (uint)d : (ulong)(i) / d)");
  out.define("REMAINDER(i, d)", "((i) - FIXED_QUOTIENT(i, d) * d)");
  out.define("QUOTIENT(i, d)",
             "(index)(sizeof(index) == 4 ? (mul_hi((uint)(i), (uint)d##_reciprocal) + (uint)(i)) >> "
             "(32 - clz((uint)d - 1)) : (ulong)(i) / (ulong)d)");
}

inline void write_prelude(Writer& out) {
  const Geometry& g = out.geometry;
  const Tile& tile = out.tile;
  out.constants(
      {{"ROWS", tile.rows}, {"COLUMNS", tile.columns}, {"DEPTH", out.tiling.depth}, {"THREADS", out.tiling.threads}});
  write_arithmetic(out);
  if (has_masks(g.a) || has_masks(g.b) || has_masks(g.c)) {
    out.define("BITS_BELOW(i)", "((1u << clamp((index)(i), (index)0, (index)16)) - 1)");
    out.define("OUTSIDE(i, d)", "(BITS_BELOW(-(i)) | (0xffff ^ BITS_BELOW((d) - (i))))");
  }
  if (out.target.ptx > 0) out.define("SHARED(p)", "(uint)(size_t)(p)");
  out.size("m", g.m);
  out.size("n", g.n);
  out.size("k", g.k);
  out.write_for_tile(share_text);
  out.write_for_tile(out.tiling.parts > 1 ? part_text : g.band ? band_text : whole_text);
  if (out.tiling.parts == 1 && g.band) {
    out.size("image_rows", g.band->rows);
    out.size("row_columns", g.band->row_columns);
    out.size("row_step", g.band->row_step);
    out.size("window_rows", g.k / g.band->tap_terms);
    out.size("tap_terms", g.band->tap_terms);
  }
  if (out.tiling.parts > 1) {
    out.size("batches", g.batches);
    out.size("part_terms", ceil_div(ceil_div(g.k, out.tiling.parts), out.tiling.depth) * out.tiling.depth);
    out.size("part_results", out.product.result.elements());
  }
  out.write("\n");
  for (const Factor& factor : out.factors()) {
    write_places(out, factor.matrix, factor.letter);
    out.define(factor.own("$_LOAD(at)"), formatted("(Sum)load_{}(at)", factor.hole));
    if (on_cpu(tile)) out.define(factor.own("$_VALUE(p)"), factor.own("($_HAS(p) ? $_LOAD($_AT(p)) : 0)"));
  }
  write_places(out, g.c, 'c');
}

/// An expression for the `lanes` adjacent elements from `at`, as a Vector.
inline std::string read_vector(Writer& out, const Factor& factor, int lanes) {
  const std::string vector = CpuVectors(out, row_of(factor.array.stored).stored, lanes, "global")
                                 .load(formatted("{} + (at)", factor.hole), {});
  out.kernel.load_width = lanes;
  return formatted("convert_{}(unpack_{}({}))", vector_of(sum_type(out.product.dtype), lanes), factor.hole, vector);
}

/// Defines STORE(at, sums), which hands a vector of `width` sums to the consumers.
inline void write_store(Writer& out, int width) {
  const std::string type = vector_of(row_of(out.product.dtype).computed, width);
  out.kernel.store_width = width;
  out.note("store width", std::to_string(width));
  out.constants({{"STORE_WIDTH", width}});
  out.write(formatted("typedef {} Sums;\n", vector_of(sum_type(out.product.dtype), width)));
  out.define("STORE(at, sums)", formatted("{}(at, convert_{}(sums))", width == 1 ? "store" : "store_vector", type));
}

/// Defines STORE_SOME(at, k, sums, room) in its place, for results that fall into runs of `run`.
inline void write_cut_store(Writer& out, int width, Size run) {
  out.kernel.store_width = width;
  out.kernel.store_run = run;
  out.note("store width", formatted("up to {}", width));
  out.define("STORE_SOME(at, k, sums, room)", formatted("store_some(at, k, convert_{}(sums), room)",
                                                        vector_of(row_of(out.product.dtype).computed, width)));
}

}  // namespace kiln::detail::product_text
