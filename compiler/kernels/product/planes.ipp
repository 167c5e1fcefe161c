// A work-item takes a tile of pixels in one plane. It copies what they meet of a source's plane, with the padding, so
// that each tap reads whole vectors. Under a stride, the copy of a row is dealt into as many phases:
//
//   source     a b c d e f g           phase 0   0 b d f     taps 0 and 2
//   padded   0 a b c d e f g 0         phase 1   a c e g     tap 1
//
// The gradient of a strided convolution's input spreads its source out instead, with gaps. A gradient has no terms in
// the gaps or the padding, where a zero would make a NaN of an infinity, so it also notes what is present.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <string>

#include "../../base/format.hpp"
#include "../../base/hardware.hpp"
#include "../../form/cpu_vectors.hpp"
#include "planes.hpp"
#include "window.hpp"

namespace kiln::detail {
namespace planes {

using namespace sliding;

inline constexpr int64_t tile_rows = 32, tile_columns = 64, most_copied = 1 << 15;

inline constexpr std::string_view frame_text = R"(
const index top = band * ROWS, left = block * COLUMNS;
const int height = (int)min(rows - top, (index)ROWS), width = (int)min(columns - left, (index)COLUMNS);
const int lines = (height - 1) * Y_UP + Y_REACH + 1, places = (width + LANES - 1) / LANES * LANES + X_REACH / X_UP;
const index y_first = top * Y_UP + Y_START, x_first = left * X_UP + X_START;
Sum copy[LINES][X_UP][PITCH], present[X_UP][PITCH];
for (int phase = 0; phase < X_UP; ++phase) {
  for (int q = 0; q < places; ++q) present[phase][q] = MEETS(X, x_first + q * X_UP + phase, source_columns);
  for (int line = 0; line < lines; ++line) {
    for (int q = 0; q < places; q += LANES) PRIVATE(copy[line][phase] + q) = 0;
  }
}
)";

inline constexpr std::string_view copy_text = R"(
for (int phase = 0; phase < X_UP; ++phase) {
  int begin = 0, end = places;
  while (begin < end && !present[phase][begin]) ++begin;
  while (begin < end && !present[phase][end - 1]) --end;
  const int count = (end - begin + X_DOWN - 1) / X_DOWN;
  const index x = (x_first + begin * X_UP + phase) / X_DOWN;
  for (int line = 0; line < lines; ++line) {
    if (!MEETS(Y, y_first + line, source_rows)) continue;
    const index at = source_at + (y_first + line) / Y_DOWN * source_y + x * source_x;
    for (int k = 0; k < count; k += LANES)
      COPY(SOURCE(at + k * X_UP * source_x, count - k), copy[line][phase] + begin + k * X_DOWN, count - k);
  }
}
)";

inline constexpr std::string_view pixels_text = R"(
<digits>
<frame>
const index group = QUOTIENT(plane, group_planes);
Vector totals[ROWS][COLUMNS / LANES];
for (index channel = 0; channel < DEPTH; ++channel) {
  const index source_at = image * source_image + (group * DEPTH + channel) * source_channel;
  const index taps_at = group * taps_group + (plane - group * group_planes) * taps_result + channel * taps_source;
  <copy>
  Sum taps[Y_TAPS * X_TAPS];
  for (int t = 0; t < Y_TAPS * X_TAPS; ++t) taps[t] = (Sum)load_b(taps_at + t / X_TAPS * taps_y + t % X_TAPS * taps_x);
  for (int j = 0; j < height; ++j) {
    for (int i = 0; i < width; i += LANES) {
      Vector sum = channel == 0 ? 0 : totals[j][i / LANES];
      for (int ty = 0; ty < Y_TAPS; ++ty) {
        if (GAPS && !MEETS(Y, y_first + LINE(j, ty), source_rows)) continue;
        for (int tx = 0; tx < X_TAPS; ++tx) {
          const Vector more = MULTIPLY_ADD(UNDER(copy[LINE(j, ty)], i, tx), (Vector)taps[ty * X_TAPS + tx], sum);
          sum = !GAPS ? more : UNDER(present, i, tx) != 0 ? more : sum;
        }
      }
      totals[j][i / LANES] = sum;
    }
  }
}
for (int j = 0; j < height; ++j) {
  const index at = ((image * plane_count + plane) * rows + top + j) * columns + left;
  for (int i = 0; i < width; i += LANES) {
    const int room = min(width - i, (int)LANES);
    STORE_SOME(at, i, SOME((Sum*)totals[j] + i, room), room);
  }
}
)";

inline constexpr std::string_view taps_text = R"(
<task>
Vector totals[Y_TAPS * X_TAPS];
for (int t = 0; t < Y_TAPS * X_TAPS; ++t) totals[t] = 0;
for (index tile = part * part_tiles; tile < min((part + 1) * part_tiles, tiles); ++tile) {
  <digits>
  <frame>
  const index source_at = image * source_image + (QUOTIENT(plane, group_planes) * DEPTH + channel) * source_channel;
  <copy>
  Vector pixels[ROWS][COLUMNS / LANES];
  for (int j = 0; j < height; ++j) {
    const index at = image * pixels_image + plane * pixels_channel + (top + j) * pixels_y + left * pixels_x;
    for (int i = 0; i < width; i += LANES) pixels[j][i / LANES] = PIXELS(at + i * pixels_x, width - i);
  }
  for (int ty = 0; ty < Y_TAPS; ++ty) {
    Vector sums[X_TAPS];
    for (int tx = 0; tx < X_TAPS; ++tx) sums[tx] = 0;
    for (int i = 0; i < width; i += LANES) {
      for (int j = 0; j < height; ++j) {
        if (!MEETS(Y, y_first + LINE(j, ty), source_rows)) continue;
        for (int tx = 0; tx < X_TAPS; ++tx) {
          const Vector more = MULTIPLY_ADD(UNDER(copy[LINE(j, ty)], i, tx), pixels[j][i / LANES], sums[tx]);
          sums[tx] = UNDER(present, i, tx) != 0 && LANE_NUMBERS < (Sum)(width - i) ? more : sums[tx];
        }
      }
    }
    for (int tx = 0; tx < X_TAPS; ++tx) totals[ty * X_TAPS + tx] += sums[tx];
  }
}
#pragma unroll 1
for (int t = 0; t < Y_TAPS * X_TAPS; ++t) {
  Sum total = 0;
  for (int lane = 0; lane < LANES; ++lane) total += ((Sum*)(totals + t))[lane];
  STORE(part * part_results + (plane * DEPTH + channel) * (Y_TAPS * X_TAPS) + t, total);
}
)";

/// How a product is shared out.
struct Sharing {
  explicit Sharing(const Product& product)
      : by_taps(product.spec.form == ProductSpec::Form::weight_grad),
        shape(by_taps ? product.b.shape : product.result),
        depth(product.a.shape[1] / product.spec.groups),
        group_planes(shape[1] / product.spec.groups),
        bands(ceil_div(shape[2], tile_rows)),
        blocks(ceil_div(shape[3], tile_columns)),
        y(axis_of(product, 0, 1)),
        x(axis_of(product, 1, 1)) {
    y.taps = y.window, x.taps = x.window;
  }

  Size tiles() const { return shape[0] * bands * blocks; }  // of one plane
  int64_t lines() const { return (tile_rows - 1) * y.up + std::abs(y.reach()) + 1; }
  int64_t pitch() const { return tile_columns + ceil_div(std::abs(x.reach()) / x.up, 16) * 16; }

  bool by_taps;
  Sizes shape;               // of the planes: the result, or the output's gradient
  Size depth, group_planes;  // the channels that a group has in the source, and in the planes
  Size bands, blocks;        // the tiles along y and x
  Axis y, x;
};

inline void write_axis(product_text::Writer& out, char letter, const Axis& axis) {
  const auto name = [&](std::string_view rest) { return formatted("{}_{}", letter, rest); };
  const int64_t lowest = std::min<int64_t>(axis.reach(), 0);
  out.constants({{name("TAPS"), axis.taps},
                 {name("UP"), axis.up},
                 {name("DOWN"), axis.down},
                 {name("START"), axis.origin + lowest},
                 {name("REACH"), std::abs(axis.reach())}});
  out.define(name("OFFSET(tap)"), formatted("((tap) * {} + {})", axis.step, -lowest));
}

/// Defines `macro`(at, room), the elements of an operand that lie `step` apart along x.
inline void define_reading(product_text::Writer& out, std::string_view macro, char letter, const ProductOperand& array,
                           std::string_view stride, int64_t step) {
  const int lanes = out.kernel.load_width;
  CpuVectors vectors(out, row_of(array.stored).stored, lanes, "global");
  const std::string from = formatted("{} + (at)", letter);
  const std::string stored = array.strides[3] != 1 || step > CpuVectors::near_stride
                                 ? vectors.load_apart(from, formatted("{} * {}", step, stride), "room")
                             : step > 1 ? vectors.load_near(from, static_cast<int>(step), "room")
                                        : vectors.load(from, "room");
  out.define(formatted("{}(at, room)", macro),
             formatted("convert_{}(unpack_{}({}))", vector_of(product_text::sum_type(out.product.dtype), lanes), letter,
                       stored));
}

inline void write_prelude(product_text::Writer& out, const Sharing& sharing, int lanes) {
  const std::string_view sum = product_text::sum_type(out.product.dtype);
  CpuVectors own(out, sum, lanes, "private");
  product_text::write_arithmetic(out);
  out.write(formatted("typedef {} Vector;\n", vector_of(sum, lanes)));
  out.constants({{"LANES", lanes},
                 {"ROWS", tile_rows},
                 {"COLUMNS", tile_columns},
                 {"LINES", sharing.lines()},
                 {"PITCH", sharing.pitch()}});
  write_axis(out, 'Y', sharing.y);
  write_axis(out, 'X', sharing.x);
  out.define("MEETS(AXIS, i, size)", "((i) >= 0 && (i) % AXIS##_DOWN == 0 && (i) / AXIS##_DOWN < (size))");
  out.define("LINE(j, ty)", "((j) * Y_UP + Y_OFFSET(ty))");
  out.define("PRIVATE(p)", own.at("p"));
  out.define("UNDER(line, i, tx)", "(PRIVATE(line[X_OFFSET(tx) % X_UP] + (i) + X_OFFSET(tx) / X_UP))");
  out.define("COPY(v, p, room)",
             sharing.x.down == 1 ? own.store("v", "p", "room") : own.store_apart("v", "p", "X_DOWN", "room"));
  if (!sharing.by_taps) out.define("SOME(p, room)", own.load("p", "room"));
  out.kernel.load_width = lanes;
  define_reading(out, "SOURCE", 'a', out.product.a, "source_x", sharing.x.up);
  write_size(out, "DEPTH", sharing.depth);
  write_divisor(out, "group_planes", sharing.group_planes);
  write_strides(out, "source", out.product.a.strides);
  out.size("source_rows", out.product.a.shape[2]);
  out.size("source_columns", out.product.a.shape[3]);
  out.size("rows", sharing.shape[2]);
  out.size("columns", sharing.shape[3]);
}

inline std::string pixel_sums(product_text::Writer& out, const Sharing& sharing, int lanes) {
  const Product& product = out.product;
  const Sizes& strides = product.b.strides;
  const bool back = product.spec.form == ProductSpec::Form::input_grad;
  out.constants({{"GAPS", back}});
  out.size("taps_group", product.b.shape[0] / product.spec.groups * strides[0]);
  out.size("taps_result", strides[back ? 1 : 0]);
  out.size("taps_source", strides[back ? 0 : 1]);
  out.size("taps_y", strides[2]);
  out.size("taps_x", strides[3]);
  product_text::write_cut_store(out, lanes, sharing.shape[3]);
  out.kernel.groups = sharing.tiles() * sharing.shape[1];
  // Neighbouring tasks share the cache lines of a source whose channels lie last.
  const Count plane{"plane", sharing.shape[1]}, band{"band", sharing.bands}, block{"block", sharing.blocks};
  return filled(pixels_text, "digits",
                lies_last(product.a) ? digits_of(out, "task", {plane, block, band}, "image")
                                     : digits_of(out, "task", {block, band, plane}, "image"));
}

inline std::string tap_sums(product_text::Writer& out, const Sharing& sharing, int lanes) {
  const Product& product = out.product;
  write_strides(out, "pixels", product.b.strides);
  define_reading(out, "PIXELS", 'b', product.b, "pixels_x", 1);
  out.define("LANE_NUMBERS", formatted("(Vector)({})", listed(lanes, [](int lane) { return lane; })));
  product_text::write_store(out, 1);
  out.size("tiles", sharing.tiles());
  out.size("part_tiles", ceil_div(sharing.tiles(), product.parts));
  out.size("part_results", product.result.elements());
  out.kernel.groups = product.parts * sharing.shape[1] * sharing.depth;
  const std::string task = digits_of(out, "task", {{"channel", sharing.depth}, {"plane", sharing.shape[1]}}, "part");
  const std::string digits = digits_of(out, "tile", {{"block", sharing.blocks}, {"band", sharing.bands}}, "image");
  return filled(filled(taps_text, "task", task), "digits", digits);
}

}  // namespace planes

KILN_INLINE bool goes_by_planes(const Product& product, const Target& target) {
  const ProductSpec& spec = product.spec;
  if (target.gpu || spec.form == ProductSpec::Form::matmul || spec.tiles != 0 || spec.channels_last != 0) return false;
  const planes::Sharing sharing(product);
  // Each plane of a group copies the source anew, where a panel copies it once for each tap.
  const int64_t taps = sharing.y.taps * sharing.x.taps;
  if (sharing.group_planes > std::min<int64_t>(taps / 2, 8) || taps > deepest_whole || sharing.shape[3] < 4 ||
      sharing.lines() * sharing.x.up * sharing.pitch() > planes::most_copied)
    return false;
  // A work-item adds all the terms of its pixels. Where those are long and few, a tile shares them out.
  return sharing.by_taps || sharing.depth * taps <= deepest_whole ||
         sharing.tiles() * sharing.shape[1] >= target.compute_units;
}

KILN_INLINE int64_t planes_parts(const Product& product, const Target& target) {
  const planes::Sharing sharing(product);
  if (!sharing.by_taps) return 1;
  const Size wanted = hardware::groups_a_core * target.compute_units / (sharing.shape[1] * sharing.depth);
  return power_below(lesser(wanted, sharing.tiles() / 16));
}

KILN_INLINE ProductUnit planes_unit(const Product& product, const Target& target) {
  using namespace planes;
  const Sharing sharing(product);
  const Geometry no_geometry;
  const Tiling no_tiling{};
  product_text::Writer out(product, no_geometry, no_tiling, target);
  out.kernel.form.source.name = formatted("{}_planes", product_text::form_name(product));
  out.kernel.form.source.group_size = 1;
  out.kernel.form.group = "task";
  const int lanes = std::clamp(target.vector_bytes / std::max(size_of(product.dtype), 4), 2, 16);
  write_prelude(out, sharing, lanes);
  const std::string text = sharing.by_taps ? tap_sums(out, sharing, lanes) : pixel_sums(out, sharing, lanes);
  out.write(filled(filled(text, "frame", frame_text), "copy", copy_text));
  return std::move(out.kernel);
}

}  // namespace kiln::detail
