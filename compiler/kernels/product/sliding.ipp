// A work-item holds a unit of pixels in a few channels, and a window's taps for them. It reads each row of the source
// that the unit meets once, in aligned runs, and takes it through all the taps that pair it with a pixel.
//
//   source   [. . . x|x x x x|x . . .]     three runs of four
//   unit             [p p p p]             under three taps
//
// All forms share that loop. A convolution and its input's gradient sum into the pixels. The weights' gradient reads
// the pixels and sums into the taps, over many units, and the work-group then adds up its taps. It has one block of
// channels, or several ABREAST if they are neighbours in memory.
#pragma once

#include <algorithm>
#include <array>
#include <string>

#include "../../base/format.hpp"
#include "../../base/hardware.hpp"
#include "../../graph/layout.hpp"
#include "places.hpp"
#include "sliding.hpp"
#include "window.hpp"

namespace kiln::detail {
namespace sliding {

inline constexpr std::string_view origin_text = R"(
const index y_first = top * Y_UP + Y_START + y_turn * Y_STEP, x_first = left * X_UP + X_START + x_turn * X_STEP;
)";

// Loads go to the nearest run that exists, so none waits for a condition.
inline constexpr std::string_view row_text = R"({
  <row>
  const index y = Y_SOURCE(y_first) + r;
  const index row_at = source_at + clamp(y, (index)0, source_rows - 1) * source_y;
  Sum row[X_SPAN];
  bool present[X_SPAN];
#pragma unroll
  for (int s = 0; s < X_SPAN; s += RUN) {
    const index x = X_SOURCE(x_first) + s;
    const Run run = *(global const Run*)(a + row_at + clamp(x, (index)0, source_columns - RUN) * source_x);
    const Stored* const a = (const Stored*)&run;  // for load_a
#pragma unroll
    for (int k = 0; k < RUN; ++k) {
      present[s + k] = BELOW(y, source_rows) & BELOW(x, source_columns) & Y_MEETS(y_first) & X_MEETS(x_first);
      row[s + k] = present[s + k] ? (Sum)load_a(k) : 0;
    }
  }
#pragma unroll
  for (int j = 0; j < Y_UNIT; ++j) {
    const int dy = r * Y_DOWN - j * Y_UP - Y_SHIFT, ty = dy / Y_STEP;
    if (dy % Y_STEP != 0 || ty < 0 || ty >= Y_TAPS) continue;
#pragma unroll
    for (int pair = 0; pair < X_TAPS * X_UNIT; ++pair) {
      const int tx = pair / X_UNIT, i = pair % X_UNIT, dx = i * X_UP + tx * X_STEP + X_SHIFT, s = dx / X_DOWN;
      if (dx % X_DOWN != 0) continue;
#pragma unroll
      for (int c = 0; c < CHANNELS; ++c) {
        <term>
      }
    }
  }
}
)";

inline constexpr std::string_view pixels_text = R"(
if (get_global_id(0) >= units) return;
const index unit = get_global_id(0);
<digits>
const index top = unit_y * Y_UNIT, left = unit_x * X_UNIT;
const index group = QUOTIENT(block, group_blocks), in_group = (block - group * group_blocks) * CHANNELS;
Sum pixels[CHANNELS][Y_UNIT][X_UNIT] = {{{0}}};
#pragma unroll 1
for (index channel = 0; channel < DEPTH; ++channel) {
  const index source_at = image * source_image + (group * DEPTH + channel) * source_channel;
  const index taps_at = group * taps_group + in_group * taps_result + channel * taps_source;
#pragma unroll 1
  for (index turn = 0; turn < Y_TURNS * X_TURNS; ++turn) {
    const index y_turn = turn / X_TURNS, x_turn = turn % X_TURNS;
    Sum taps[CHANNELS][Y_TAPS][X_TAPS];
#pragma unroll
    for (int t = 0; t < CHANNELS * Y_TAPS * X_TAPS; ++t) {
      const int c = t / (Y_TAPS * X_TAPS), ty = t / X_TAPS % Y_TAPS, tx = t % X_TAPS;
      taps[c][ty][tx] = (Sum)load_b(taps_at + c * taps_result + (y_turn + ty) * taps_y + (x_turn + tx) * taps_x);
    }
    <slide>
  }
}
const index first = image * result_image + block * CHANNELS * result_channel + top * result_y + left * result_x;
#pragma unroll
for (int t = 0; t < CHANNELS * Y_UNIT * X_UNIT; t += STORE_WIDTH) {
  const int c = t / (Y_UNIT * X_UNIT), j = t / X_UNIT % Y_UNIT, i = t % X_UNIT;
  if ((top + j < rows) & (left + i < columns))
    STORE(first + c * result_channel + j * result_y + i * result_x, SUMS(pixels[c][j], i));
}
)";

inline constexpr std::string_view taps_text = R"(
enum { SUMS = CHANNELS * Y_TAPS * X_TAPS, LANES = THREADS < 32 ? THREADS : 32 };
const int thread = get_local_id(0);
<task>
const index block = min(rank * ABREAST + thread % ABREAST, blocks - 1), end_unit = min((part + 1) * part_units, units);
const index y_turn = turn / X_TURNS, x_turn = turn % X_TURNS, group = QUOTIENT(block, group_blocks);
Sum taps[CHANNELS][Y_TAPS][X_TAPS] = {{{0}}};
#pragma unroll 1
for (index unit = part * part_units + thread / ABREAST; unit < end_unit; unit += THREADS / ABREAST) {
  <digits>
  const index top = unit_y * Y_UNIT, left = unit_x * X_UNIT;
  const index source_at = image * source_image + (group * DEPTH + channel) * source_channel;
  Sum pixels[CHANNELS][Y_UNIT][X_UNIT];
#pragma unroll
  for (int t = 0; t < CHANNELS * Y_UNIT * X_UNIT; t += PIXEL_RUN) {
    const int c = t / (Y_UNIT * X_UNIT), j = t / X_UNIT % Y_UNIT, i = t % X_UNIT;
    const index plane_at = image * pixels_image + (block * CHANNELS + c) * pixels_channel;
    const index row_at = plane_at + min(top + j, rows - 1) * pixels_y;
    const PixelRun run = *(global const PixelRun*)(b + row_at + min(left + i, columns - PIXEL_RUN) * pixels_x);
    const StoredPixel* const b = (const StoredPixel*)&run;  // for load_b
#pragma unroll
    for (int k = 0; k < PIXEL_RUN; ++k) pixels[c][j][i + k] = (Sum)load_b(k);
  }
  <slide>
}
#pragma unroll 1
for (int first = 0; first < THREADS; first += LANES) {
  if (BELOW(thread - first, LANES)) {
#pragma unroll
    for (int t = 0; t < SUMS; ++t) {
      const Sum own = taps[t / (Y_TAPS * X_TAPS)][t / X_TAPS % Y_TAPS][t % X_TAPS];
      totals[t][thread - first] = first == 0 ? own : totals[t][thread - first] + own;
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}
for (int i = thread; i < SUMS * min(blocks - rank * ABREAST, (index)ABREAST); i += THREADS) {
  const int t = i % SUMS, beside = i / SUMS;
  Sum total = 0;
  for (int lane = 0; lane < LANES; lane += ABREAST) total += totals[t][lane + beside];
  const index filter = ((rank * ABREAST + beside) * CHANNELS + t / (Y_TAPS * X_TAPS)) * DEPTH + channel;
  const index y = y_turn + t / X_TAPS % Y_TAPS, x = x_turn + t % X_TAPS;
  STORE(part * part_results + (filter * (Y_TAPS * Y_TURNS) + y) * (X_TAPS * X_TURNS) + x, total);
}
)";

/// The unit that is nearest to `wanted` pixels, and has whole strides.
inline int64_t unit_near(const Axis& axis, int64_t wanted) {
  if (axis.up * axis.down > 4 || (axis.down > 1 && axis.taps < axis.window)) return 1;
  return std::max<int64_t>(wanted / axis.down, 1) * axis.down;
}

/// The widest aligned run along x, up to `limit`, that every row of the array consists of.
inline int run_along_x(const ProductOperand& array, int64_t limit, Size work) {
  if (array.strides[3] != 1) return 1;
  Size run = gcd_of(gcd_of(array.shape[3], limit & -limit), lesser(array.alignment, 16) / size_of(array.stored));
  for (const int axis : {0, 1, 2}) run = gcd_of(run, array.strides[axis]);
  return safe_width(run, work, slight_work);
}

/// How a product is shared out.
struct Slide {
  Slide(const Product& product, const Target& target) : product(product) {
    const ProductSpec& spec = product.spec;
    const bool by_taps = spec.form == Form::weight_grad;
    planes = by_taps ? product.b : ProductOperand{product.result, result_strides(product), product.dtype, 64};
    depth = product.a.shape[1] / spec.groups;
    group_channels = planes.shape[1] / spec.groups;
    threads = std::min(target.max_group_size, 128);

    const int64_t most_taps = size_of(product.dtype) > 4 || hardware::sum_registers(target) < 64 ? 25 : 49;
    x = axis_of(product, 1, std::min<int64_t>(most_taps, 32));
    y = axis_of(product, 0, most_taps / x.taps);
    work = work_of(planes.shape.elements(), depth * y.window * x.window);
    channels =
        static_cast<int>(gcd_of(group_channels, power_below(std::min<int64_t>(most_taps / (y.taps * x.taps), 4))));
    // Rows that cannot be stored in vectors are better shared by neighbouring work-items, if few taps share a load.
    by_channels = lies_last(product.a) || lies_last(planes);
    const bool tall = !by_taps && !by_channels && x.taps <= 3 && channels == 1 && run_along_x(planes, 2, work) == 1;
    x.unit = unit_near(x, tall ? 1 : 4);
    y.unit = unit_near(y, planes.shape[2] == 1 ? 1 : tall ? 8 : channels > 2 ? 2 : 4);
    if (x.taps == x.window && x.in_phase()) x.run = run_along_x(product.a, x.unit * x.up / x.down, work);
    down = ceil_div(planes.shape[2], y.unit);
    across = ceil_div(planes.shape[3], x.unit);
    blocks = planes.shape[1] / channels;
    if (by_taps && by_channels) abreast = power_below(lesser(blocks, std::min(threads, hardware::warp)));
  }

  int64_t turns() const { return y.window / y.taps * (x.window / x.taps); }
  Size units() const { return planes.shape[0] * down * across; }  // of one block
  Size ranks() const { return ceil_div(blocks, abreast); }

  const Product& product;
  ProductOperand planes;       // that the units are of: the result, or the output's gradient
  Size depth, group_channels;  // the channels that a group has in the source, and in the planes
  Axis y{}, x{};
  int channels, threads;      // of a unit, and of a work-group
  Size blocks, down, across;  // the units along the channels, y and x
  Size work;
  int64_t abreast = 1;  // the blocks of a work-group, in the weights' gradient
  bool by_channels;     // neighbouring work-items take neighbouring channels, as they lie in memory
};

inline void write_axis(product_text::Writer& out, char letter, const Axis& axis) {
  const auto name = [&](std::string_view rest) { return formatted("{}_{}", letter, rest); };
  out.constants({{name("UNIT"), axis.unit},
                 {name("TAPS"), axis.taps},
                 {name("TURNS"), axis.window / axis.taps},
                 {name("SPAN"), axis.span()}});
  out.constants({{name("UP"), axis.up},
                 {name("DOWN"), axis.down},
                 {name("STEP"), axis.step},
                 {name("START"), axis.start()},
                 {name("SHIFT"), axis.origin - axis.start()}});
  out.define(name("SOURCE(i)"), formatted("((i) / {})", axis.down));
  out.define(name("MEETS(i)"), axis.in_phase() ? "true" : formatted("((i) % {} == 0)", axis.down));
}

/// The statements that take each row of the source through `term`. A loop over the rows is too long for some compilers
/// to unroll, since most of it falls away only afterwards.
inline std::string rows_of(const Slide& slide, std::string_view term) {
  const std::string row = filled(row_text, "term", term);
  std::string text(origin_text);
  for (int64_t r = 0; r < slide.y.span(); ++r) text += filled(row, "row", formatted("const int r = {};", r));
  return text;
}

inline void write_pixel_sums(product_text::Writer& out, const Slide& slide) {
  const Product& product = slide.product;
  const Sizes &filters = product.b.shape, &strides = product.b.strides;
  const bool back = product.spec.form == Form::input_grad;
  out.size("taps_group", filters[0] / product.spec.groups * strides[0]);
  out.size("taps_result", strides[back ? 1 : 0]);
  out.size("taps_source", strides[back ? 0 : 1]);
  write_size(out, "taps_x", strides[3]);
  strides[2] == filters[3] ? out.constants({{"taps_y", slide.x.window}}) : void(out.size("taps_y", strides[2]));
  write_strides(out, "result", slide.planes.strides);

  const int width = run_along_x(slide.planes, slide.x.unit, slide.work);
  product_text::write_store(out, width);
  std::string lanes;
  for (int k = 0; k < width; ++k) lanes += formatted("{}row[i + {}]", k == 0 ? "" : ", ", k);
  out.define("SUMS(row, i)", formatted("(Sums)({})", lanes));

  const Count block{"block", slide.blocks}, y{"unit_y", slide.down}, x{"unit_x", slide.across};
  const std::string digits = slide.by_channels ? digits_of(out, "unit", {block, x, y}, "image")
                                               : digits_of(out, "unit", {x, y, block}, "image");
  const Size units = slide.units() * slide.blocks;
  out.size("units", units);
  out.kernel.groups = ceil_div(units, slide.threads);
  out.kernel.form.bound_to_launch = true;
  // The zeros that a convolution itself is padded with are terms like any other.
  const std::string term = formatted("{}pixels[c][j][i] = MULTIPLY_ADD(row[s], taps[c][ty][tx], pixels[c][j][i]);",
                                     back ? "if (present[s]) " : "");
  out.write(filled(filled(pixels_text, "digits", digits), "slide", rows_of(slide, term)));
}

inline void write_tap_sums(product_text::Writer& out, const Slide& slide) {
  const Product& product = slide.product;
  out.kernel.form.group = "task";
  out.local_array(std::string(product_text::sum_type(product.dtype)), "totals",
                  {slide.channels * slide.y.taps * slide.x.taps, std::min(slide.threads, hardware::warp) + 1});
  const int run = run_along_x(slide.planes, slide.x.unit, slide.work);
  const std::string_view stored = row_of(product.b.stored).stored;
  out.write(formatted("typedef {} StoredPixel;\ntypedef {} PixelRun;\n", stored, vector_of(stored, run)));
  out.constants({{"PIXEL_RUN", run}, {"ABREAST", slide.abreast}});
  out.size("blocks", slide.blocks);
  write_strides(out, "pixels", slide.planes.strides);
  product_text::write_store(out, 1);
  out.size("units", slide.units());
  out.size("part_units", ceil_div(slide.units(), product.parts));
  out.size("part_results", product.result.elements());
  out.kernel.groups = product.parts * slide.ranks() * slide.depth * slide.turns();

  const std::string task =
      digits_of(out, "task", {{"turn", slide.turns()}, {"channel", slide.depth}, {"rank", slide.ranks()}}, "part");
  const std::string digits = digits_of(out, "unit", {{"unit_x", slide.across}, {"unit_y", slide.down}}, "image");
  constexpr std::string_view term = R"(
if (present[s] & (top + j < rows) & (left + i / PIXEL_RUN * PIXEL_RUN < columns))
  taps[c][ty][tx] = MULTIPLY_ADD(row[s], pixels[c][j][i], taps[c][ty][tx]);
)";
  out.write(filled(filled(filled(taps_text, "task", task), "digits", digits), "slide", rows_of(slide, term)));
}

}  // namespace sliding

KILN_INLINE bool slides(const Product& product, const Target& target) {
  const ProductSpec& spec = product.spec;
  if (!target.gpu || spec.form == sliding::Form::matmul || spec.tiles != 0) return false;
  // With 16 by 16 channels in a group, an H200's tensor cores draw level.
  const bool tensor_cores = target.has_mma() && (is_half(product.dtype) || spec.precision == Precision::tf32);
  const int most_pairs = spec.groups == 1 ? 16 : tensor_cores ? 128 : 256;
  const Sizes& filters = filters_of(product);
  if (filters[0] / spec.groups * filters[1] > most_pairs) return false;
  // A work-item adds all the terms of its pixels. Where those are long and few, a tile shares them out.
  return spec.form == sliding::Form::weight_grad ||
         product.a.shape[1] / spec.groups * filters[2] * filters[3] <= deepest_whole ||
         product.result.elements() >= hardware::filling(target);
}

KILN_INLINE int64_t sliding_parts(const Product& product, const Target& target) {
  if (product.spec.form != sliding::Form::weight_grad) return 1;
  const sliding::Slide slide(product, target);
  const Size tasks = slide.ranks() * slide.depth * slide.turns();
  const Size wanted = 4 * hardware::filling(target) / slide.threads / tasks;
  return power_below(lesser(wanted, slide.units() * slide.abreast / (2 * slide.threads)));
}

KILN_INLINE ProductUnit sliding_unit(const Product& product, const Target& target) {
  using namespace sliding;
  const Slide slide(product, target);
  const Geometry no_geometry;
  const Tiling no_tiling{};
  product_text::Writer out(product, no_geometry, no_tiling, target);
  out.kernel.form.source.name = formatted("{}_sliding", product_text::form_name(product));
  out.kernel.form.source.group_size = slide.threads;
  out.note("unit", formatted("{} x {} x {}", slide.channels, slide.y.unit, slide.x.unit));
  product_text::write_arithmetic(out);
  out.constants({{"THREADS", slide.threads}, {"CHANNELS", slide.channels}, {"RUN", slide.x.run}});
  write_axis(out, 'Y', slide.y);
  write_axis(out, 'X', slide.x);
  const std::string_view stored = row_of(product.a.stored).stored;
  out.write(
      formatted("typedef {} Stored;\ntypedef {} Run;\n", stored, vector_of(stored, static_cast<int>(slide.x.run))));
  write_size(out, "DEPTH", slide.depth);
  write_divisor(out, "group_blocks", slide.group_channels / slide.channels);
  write_strides(out, "source", product.a.strides);
  out.size("source_rows", product.a.shape[2]);
  out.size("source_columns", product.a.shape[3]);
  out.size("rows", slide.planes.shape[2]);
  out.size("columns", slide.planes.shape[3]);
  product.spec.form == ProductSpec::Form::weight_grad ? write_tap_sums(out, slide) : write_pixel_sums(out, slide);
  return std::move(out.kernel);
}

}  // namespace kiln::detail
