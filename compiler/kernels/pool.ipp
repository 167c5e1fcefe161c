// A work-item has a unit of ROWS by COLUMNS results, and its neighbour the next unit along x. Units of a gradient start
// at multiples of the stride, so the compiler knows which windows cover each of their pixels, and where.
//
//   pixels    | 0  1  2  3 |         a unit, under windows of 3 with a stride of 2 and a padding of 1
//   windows  [   0   ]   [   2   ]
//                  [   1   ]
#pragma once

#include <algorithm>
#include <array>
#include <string>

#include "../base/format.hpp"
#include "../base/source_text.hpp"
#include "../graph/layout.hpp"
#include "pool.hpp"
#include "routine_source.hpp"

namespace kiln::detail {
namespace pool_kernels {

// Loads go to the nearest element that exists, so none waits for a condition.
inline constexpr std::string_view head = R"((
    global const IN* restrict source, global OUT* restrict result, WINNERS_PARAMETER
    long planes, long source_height, long source_width, long result_height, long result_width) {
  const INDEX source_rows = source_height, source_columns = source_width, rows = result_height, columns = result_width;
  const unsigned INDEX across = (columns + COLUMNS - 1) / COLUMNS, down = (rows + ROWS - 1) / ROWS;
  const unsigned INDEX unit = get_global_id(0), strip = unit / across;
  const INDEX plane = strip / down, top = (strip - plane * down) * ROWS, left = (unit - strip * across) * COLUMNS;
  if (plane >= (INDEX)planes) return;
#define HAS(y, x) (((unsigned INDEX)(y) < source_rows) & ((unsigned INDEX)(x) < source_columns))
#define NEAREST(i, size) clamp((INDEX)(i), (INDEX)0, size - 1)
#define SOURCE_AT(y, x) ((plane * source_rows + NEAREST(y, source_rows)) * source_columns + NEAREST(x, source_columns))
#define RESULT_AT(y, x) ((plane * rows + (y)) * columns + (x))
)";

inline constexpr std::string_view tail = R"(
#undef HAS
#undef NEAREST
#undef SOURCE_AT
#undef RESULT_AT
})";

// A window is folded row by row, so that the compiler finds the rows that two of them share. It is read backwards, so
// the first of equal maxima is met last.
inline constexpr std::string_view maxima = R"(
  VALUE largest[ROWS];
  int winner[ROWS];
#pragma unroll
  for (int j = 0; j < ROWS; ++j) {
    largest[j] = -INFINITY, winner[j] = Y_WINDOW * X_WINDOW;
#pragma unroll
    for (int ty = Y_WINDOW - 1; ty >= 0; --ty) {
      const INDEX y = top * Y_STRIDE + (j * Y_STRIDE + ty * Y_DILATION - Y_PADDING);
      VALUE in_row = -INFINITY;
      int place = -1;
#pragma unroll
      for (int tx = X_WINDOW - 1; tx >= 0; --tx) {
        const INDEX x = left * X_STRIDE + (tx * X_DILATION - X_PADDING);
        const VALUE value = IN_LOAD(source, SOURCE_AT(y, x));
        if (HAS(0, x) & WINS(value, in_row)) in_row = value, place = tx;
      }
      if (HAS(y, 0) & (place >= 0) & WINS(in_row, largest[j])) largest[j] = in_row, winner[j] = ty * X_WINDOW + place;
    }
  }
#pragma unroll
  for (int j = 0; j < ROWS; ++j) {
    if (top + j >= rows) break;
    OUT_STORE(result, RESULT_AT(top + j, left), largest[j]);
#if WINNERS
    winners[RESULT_AT(top + j, left)] = winner[j];
#endif
  })";

// Where the total overflows, that of shrunk terms stands in.
inline constexpr std::string_view means = R"(
  VALUE mean[ROWS];
#pragma unroll
  for (int j = 0; j < ROWS; ++j) {
    VALUE total = 0, shrunk = 0;
#pragma unroll
    for (int ty = 0; ty < Y_WINDOW; ++ty) {
      const INDEX y = top * Y_STRIDE + (j * Y_STRIDE + ty * Y_DILATION - Y_PADDING);
      VALUE in_row = 0, shrunk_in_row = 0;
#pragma unroll
      for (int tx = 0; tx < X_WINDOW; ++tx) {
        const INDEX x = left * X_STRIDE + (tx * X_DILATION - X_PADDING);
        const VALUE value = IN_LOAD(source, SOURCE_AT(y, x));
        if (HAS(0, x)) in_row += value, shrunk_in_row += value * 0x1p-8f;
      }
      if (HAS(y, 0)) total += in_row, shrunk += shrunk_in_row;
    }
    const bool fits = isfinite(total);
    mean[j] = (fits ? total : shrunk) / AREA(top + j, left, source_rows, source_columns) * (fits ? 1 : 0x1p8f);
  }
#pragma unroll
  for (int j = 0; j < ROWS; ++j) {
    if (top + j < rows) OUT_STORE(result, RESULT_AT(top + j, left), mean[j]);
  })";

inline constexpr std::string_view gradient = R"(
  VALUE sums[ROWS][COLUMNS] = {{0}};
#pragma unroll
  for (int wy = Y_FIRST; wy <= (ROWS - 1 + Y_PADDING) / Y_STRIDE; ++wy) {
#pragma unroll
    for (int wx = X_FIRST; wx <= (COLUMNS - 1 + X_PADDING) / X_STRIDE; ++wx) {
      const INDEX y = top / Y_STRIDE + wy, x = left / X_STRIDE + wx;
      VALUE share = IN_LOAD(source, SOURCE_AT(y, x));
#if WINNERS
      const int winner = winners[SOURCE_AT(y, x)];
#else
      share /= AREA(y, x, rows, columns);
#endif
      share = HAS(y, x) ? share : 0;
#pragma unroll
      for (int pixel = 0; pixel < ROWS * COLUMNS; ++pixel) {
        const int j = pixel / COLUMNS, i = pixel % COLUMNS;
        const int dy = j + Y_PADDING - wy * Y_STRIDE, dx = i + X_PADDING - wx * X_STRIDE;
        if (!COVERS(dy, Y_WINDOW, Y_DILATION) || !COVERS(dx, X_WINDOW, X_DILATION)) continue;
#if WINNERS
        if (winner == dy / Y_DILATION * X_WINDOW + dx / X_DILATION)
#endif
          sums[j][i] += share;
      }
    }
  }
#pragma unroll
  for (int j = 0; j < ROWS; ++j) {
#pragma unroll
    for (int i = 0; i < COLUMNS; i += RUN) {
      if ((top + j < rows) & (left + i < columns)) STORE_RUN(result + RESULT_AT(top + j, left + i), sums[j], i);
    }
  })";

/// Defines STORE_RUN(p, values, i), which stores `run` of the values from the i-th on, as one aligned vector.
inline void define_run_store(RoutineSource& source, DType dtype, int run) {
  std::string lanes;
  for (int k = 0; k < run; ++k) lanes += formatted("{}values[i + {}]", k == 0 ? "" : ", ", k);
  const std::string values = formatted("({})({})", vector_of(row_of(dtype).computed, run), lanes);
  std::string store = formatted("*(global {}*)(p) = {}", vector_of(row_of(dtype).stored, run), values);
  if (run == 1) {
    store = "OUT_STORE(p, 0, values[i])";
  } else if (dtype == f16) {
    store = formatted("vstorea_half{}_rte({}, 0, (global half*)(p))", run, values);
  } else if (dtype == bf16) {
    store = formatted(
        "do {{ ushort bits[RUN]; for (int k = 0; k < RUN; ++k) OUT_STORE(bits, k, values[i + k]); "
        "*(global ushort{0}*)(p) = vload{0}(0, bits); }} while (false)",
        run);
  }
  source.define("RUN", run).define("STORE_RUN(p, values, i)", store);
}

class Pool final : public Routine {
 public:
  Pool(PoolStep step, const PoolAxis& y, const PoolAxis& x) : step_(step), y_(y), x_(x) {}

  std::string key() const override {
    std::string key(name());
    for (const PoolAxis& axis : {y_, x_})
      key += formatted(" {},{},{},{}", axis.window, axis.stride, axis.padding, axis.dilation);
    return key;
  }

  bool works_on_rows() const override { return true; }

  RoutinePlan plan(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& results,
                   const Target& target) const override {
    const auto& [from, in] = inputs[0];
    const auto& [to, out] = results[0];
    const bool back = step_ >= PoolStep::max_gradient;
    const auto whole_strides = [](const PoolAxis& axis) { return axis.stride == 3 ? 3 : 4; };
    const int rows = back ? whole_strides(y_) : 4, columns = back ? whole_strides(x_) : 1;

    RoutineSource source("pool", formatted("{}(x)", name()), target);
    source.define_element("IN", in).define_element("OUT", out).define_arithmetic(in == f64 ? f64 : f32);
    source.define("INDEX", greater(from.elements(), to.elements()) > max_narrow_size ? "long" : "int");
    source.define("ROWS", rows).define("COLUMNS", columns);
    define_windows(source, back ? to : from, back ? from : to);
    if (back) define_run_store(source, out, safe_width(gcd_of(to[2], columns & -columns), to.elements(), 1 << 20));

    std::vector<RoutineArgument> arguments{input_argument(0), result_argument(0)};
    const bool winners = inputs.size() + results.size() > 2;
    source.define("WINNERS", winners ? 1 : 0);
    source.define("WINNERS_PARAMETER",
                  winners ? formatted("global {}uchar* restrict winners,", back ? "const " : "") : "");
    if (winners) arguments.push_back(back ? input_argument(1) : result_argument(1));
    for (const Size size : {to[0], from[1], from[2], to[1], to[2]}) arguments.push_back(size_argument(size));

    const std::string_view body = back ? gradient : step_ == PoolStep::maxima ? maxima : means;
    const int group_size = std::min(target.max_group_size, 128);
    const Size units = to[0] * ceil_div(to[1], rows) * ceil_div(to[2], columns);
    return {{source.launch_groups(formatted("{}_{}", name(), in), formatted("{}{}{}", head, body, tail),
                                  std::move(arguments), group_size, ceil_div(units, group_size))},
            {}};
  }

 private:
  std::string_view name() const {
    return std::array{"max_pool", "avg_pool", "max_pool_grad", "avg_pool_grad"}[static_cast<size_t>(step_)];
  }

  void define_windows(RoutineSource& source, const Sizes& images, const Sizes& windows) const {
    std::array<std::string, 2> sides;  // of a window, but for what hangs over the padding
    for (const int side : {0, 1}) {
      const PoolAxis& axis = side == 0 ? y_ : x_;
      const auto named = [&](std::string_view rest) { return formatted("{}_{}", side == 0 ? 'Y' : 'X', rest); };
      source.define(named("WINDOW"), axis.window).define(named("STRIDE"), axis.stride);
      source.define(named("PADDING"), axis.padding).define(named("DILATION"), axis.dilation);
      source.define(named("FIRST"), (axis.padding + 1 - axis.span()) / axis.stride);
      const bool hangs_over = (windows[1 + side] - 1) * axis.stride + axis.span() > images[1 + side] + 2 * axis.padding;
      sides[side] =
          hangs_over ? formatted("min(({} - ({}) * {} + {}) / {} + 1, (INDEX){})", side == 0 ? 'h' : 'w',
                                 side == 0 ? 'y' : 'x', axis.stride, 2 * axis.padding - 1, axis.dilation, axis.window)
                     : std::to_string(axis.window);
    }
    source.define("AREA(y, x, h, w)", formatted("(VALUE)({} * {})", sides[0], sides[1]));
    source.define("WINS(a, b)", "(((a) >= (b)) | ((a) != (a)))");
    source.define("COVERS(d, window, dilation)", "((d) >= 0 && (d) % dilation == 0 && (d) / dilation < window)");
  }

  PoolStep step_;
  PoolAxis y_, x_;
};

}  // namespace pool_kernels

KILN_INLINE std::shared_ptr<const Routine> pool_routine(PoolStep step, const PoolAxis& y, const PoolAxis& x) {
  return std::make_shared<pool_kernels::Pool>(step, y, x);
}

}  // namespace kiln::detail
