// What jumps, such as argmax or the gradient of a maximum, is only applied to inputs. Those are the same in f64, so it
// jumps in the same places there.
#include "kinds.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "draft.hpp"

namespace bench::sweep {
namespace {

using namespace kiln;

int64_t root_of(int64_t number) { return static_cast<int64_t>(std::sqrt(static_cast<double>(number))); }

Shape any_shape(Draft& d) { return d.dice.shape(d.elements, d.dice.one_of({1, 2, 2, 2, 3, 3, 3, 4, 4, 5})); }

Value any_operand(Draft& d, DType dtype) { return d.operand(any_shape(d), dtype); }

/// At least one.
std::vector<int> some_axes(Dice& dice, int rank) {
  std::vector<int> axes = dice.order(rank);
  axes.resize(dice.percent(50) ? 1 : dice.between(1, rank));
  std::ranges::sort(axes);
  return axes;
}

int64_t length_of(const Shape& shape, const std::vector<int>& axes) {
  int64_t length = 1;
  for (const int axis : axes) length *= shape[axis];
  return length;
}

// ---- Maps

Value rearranged(Draft& d, Value x) {
  const int axis = d.dice.axis(x.shape.size());
  if (d.dice.percent(40)) {
    x = d.apply(SWEEP_FORM(concat({x, y}, p.axis)), {x, d.operand(x.shape, x.dtype)}, {.axis = axis});
    x.shape[axis] *= 2;
  } else if (d.dice.percent(30)) {
    x = d.apply(SWEEP_FORM(pad(x, 1)), {x});
    for (int k = 0; k < x.shape.size(); ++k) x.shape[k] += 2;
  } else if (x.dtype != boolean) {
    x = d.apply(SWEEP_FORM(roll(x, 1, p.axis) + roll(x, -1, p.axis) - x), {x}, {.axis = axis});
  }
  return x;
}

void map(Draft& d) {
  Value x = any_operand(d, d.any_dtype());
  if (!is_complex(x.dtype) && d.dice.percent(15)) {
    const bool integers = is_integer(x.dtype);
    x = d.cast(x, d.any_float());
    if (integers) x = d.apply(SWEEP_FORM(x / 255), {x});
  }
  if (d.dice.percent(20)) x = rearranged(d, x);
  x = d.elementwise(x, 1, 4);
  if (d.dice.percent(15)) d.output(d.elementwise(x, 1, 2));
  d.output(is_float(x.dtype) && d.dice.percent(15) ? d.cast(x, d.any_float()) : x);
  d.program.same_bits = true;
  d.program.strays = 1e-3;
}

// ---- Reductions

/// Far more terms than elements, as in an n-body problem or a search for neighbours.
void all_pairs(Draft& d) {
  const DType dtype = d.any_float();
  const int64_t features = d.dice.one_of({2, 3, 3, 8, 16});
  const Shape pairs = d.dice.shape(d.elements / features, 2);
  const Value x = d.input({.shape = {pairs[0], 1, features}, .dtype = dtype});
  const Value y = d.input({.shape = {1, pairs[1], features}, .dtype = dtype});
  const Value distances = d.apply(SWEEP_FORM(sum(square(x - y), -1)), {x, y});
  d.output(d.apply_one_of({SWEEP_FORM(sqrt(x)), SWEEP_FORM(min(x, 1)), SWEEP_FORM(mean(exp(-x), 1))}, {distances}));
  d.program.arithmetic = {.flops = 3 * static_cast<double>(pairs.elements() * features), .dtype = dtype};
}

void along_one_axis(Draft& d, const Value& x) {
  const int axis = d.dice.percent(50) ? x.shape.size() - 1 : d.dice.axis(x.shape.size());
  const Parameters p{.axis = axis, .n = std::min<int64_t>(d.dice.one_of({2, 5, 50}), x.shape[axis])};
  d.output(d.apply_one_of({SWEEP_FORM(argmax(x, p.axis)), SWEEP_FORM(argmin(x, p.axis)), SWEEP_FORM(cumsum(x, p.axis)),
                           SWEEP_FORM(topk(x, p.n, p.axis).indices)},
                          {x}, p));
}

void reduction(Draft& d) {
  d.program.strays = 1e-3;
  if (d.dice.percent(8)) return all_pairs(d);
  Value x = any_operand(d, d.any_dtype());
  if ((is_float(x.dtype) || is_integer(x.dtype)) && d.dice.percent(20)) return along_one_axis(d, x);

  const Parameters p{.axes = some_axes(d.dice, x.shape.size())};
  x = d.elementwise(x, 0, 2);
  if (x.dtype == f16 && length_of(x.shape, p.axes) > 4096) x = d.cast(x, f32);  // a sum would overflow
  const auto fold = [&](std::initializer_list<Form> forms) { d.output(d.apply_one_of(forms, {x}, p)); };
  const Form total = SWEEP_FORM(sum(x, p.axes)), average = SWEEP_FORM(mean(x, p.axes));
  const Form largest = SWEEP_FORM(max(x, p.axes)), least = SWEEP_FORM(min(x, p.axes));
  const Form spread = SWEEP_FORM(var(x, p.axes));
  if (x.dtype == boolean) {
    fold({total, total, SWEEP_FORM(any(x, p.axes)), SWEEP_FORM(all(x, p.axes))});
  } else if (is_complex(x.dtype)) {
    fold({total, SWEEP_FORM(sum(abs(x), p.axes))});
  } else if (is_integer(x.dtype)) {
    fold({total, total, largest, SWEEP_FORM(count_nonzero(x > 9, p.axes))});
  } else if (d.dice.percent(25)) {
    fold({average, least});
    fold({spread, spread, largest});
  } else {
    fold({total, total, total, average, largest, spread, SWEEP_FORM(norm(x, p.axes)), SWEEP_FORM(logsumexp(x, p.axes)),
          SWEEP_FORM(max(abs(sum(x, p.axes))))});
  }
}

// ---- Normalisations

/// Over any axes, and in f32 where the dtype has 16 bits.
Value normalised_by_hand(Draft& d, const Value& x) {
  const Parameters p{.axes = some_axes(d.dice, x.shape.size())};
  const Value wide = d.cast(x, x.dtype == f64 ? f64 : f32);
  return d.cast(d.apply_one_of({SWEEP_FORM((x - mean(x, p.axes, keepdims)) * rsqrt(var(x, p.axes, keepdims) + 1e-5)),
                                SWEEP_FORM(x * rsqrt(mean(x * x, p.axes, keepdims) + 1e-5)),
                                SWEEP_FORM(x / (norm(x, p.axes, keepdims) + 1e-3))},
                               {wide}, p),
                x.dtype);
}

Value normalised(Draft& d) {
  const DType dtype = d.any_float();
  const int64_t method = d.dice.between(0, 9);
  const int rank = method == 0 ? 2 : method == 1 ? 4 : d.dice.one_of({2, 2, 3});  // of a layer's input
  const Shape shape = method < 5 ? d.dice.shape(d.elements, rank) : any_shape(d);
  const auto weights = [&](int64_t count) { return d.input({.shape = {count}, .dtype = dtype}); };
  Value x = d.operand(shape, dtype);
  if (d.dice.percent(25)) {
    // The gradient of a broadcast f16 would be a sum of terms that underflow. And a plain sum would give both operands
    // one gradient, whose bytes would count twice.
    x = d.apply(SWEEP_FORM(x + y * 0.5), {x, dtype == f16 ? d.operand(shape, dtype) : d.companion(x, dtype)});
  }
  d.program.strays = 1e-2;

  const Parameters row{.n = shape[-1]};
  switch (method) {
    case 0:
      return d.apply(SWEEP_FORM(nn::cross_entropy(x, y)), {x, d.input({{shape[0]}, i32, Fill::indices, shape[1]})});
    case 1:
      return d.apply(SWEEP_FORM(nn::group_norm(x, p.groups, {.weight = y, .bias = z})),
                     {x, weights(shape[1]), weights(shape[1])}, {.groups = std::gcd(shape[1], 8)});
    case 2:
    case 3:
      return d.apply(SWEEP_FORM(nn::layer_norm(x, {p.n}, {.weight = y, .bias = z})),
                     {x, weights(row.n), weights(row.n)}, row);
    case 4: return d.apply(SWEEP_FORM(nn::rms_norm(x, {p.n}, y, 1e-5)), {x, weights(row.n)}, row);
    case 5:
    case 6: {
      const Parameters p{.axis = d.dice.percent(50) ? -1 : d.dice.axis(shape.size())};
      return d.apply_one_of({SWEEP_FORM(softmax(x, p.axis)), SWEEP_FORM(log_softmax(x, p.axis))}, {x}, p);
    }
    default: return normalised_by_hand(d, x);
  }
}

void normalisation(Draft& d) { d.output(normalised(d)); }
void gradient(Draft& d) { d.output_or_gradient(normalised(d), 100); }

// ---- Gathers and scatters

/// An array with an axis that is indexed, and the slices that the indices name.
struct Indexing {
  Shape table, slices;
  int axis;
  DType dtype, index_dtype;
  bool each_element;  // has an index of its own, not each slice

  int64_t bins() const { return table[axis]; }
  int64_t count() const { return slices[axis]; }
  Input indices(Fill fill) const { return {each_element ? slices : Shape{count()}, index_dtype, fill, bins()}; }
};

Indexing any_indexing(Draft& d) {
  const DType dtype = d.dice.percent(80) ? d.any_float() : d.dice.one_of({i32, i32, i64, u8, i16});
  Shape table = d.dice.shape(d.elements, d.dice.one_of({1, 2, 2, 2, 3})), slices = table;
  const int axis = d.dice.percent(60) ? 0 : d.dice.axis(table.size());
  Shape& smaller = d.dice.percent(50) ? table : slices;
  if (d.dice.percent(70)) smaller[axis] = d.dice.size(2, smaller[axis]);
  return {table, slices, axis, dtype, d.dice.one_of({i32, i64}), table.size() > 1 && d.dice.percent(25)};
}

void gather(Draft& d) {
  const Indexing at = any_indexing(d);
  const Value table = d.operand(at.table, at.dtype), indices = d.input(at.indices(Fill::indices));
  const double missed = std::pow(1 - 1 / static_cast<double>(at.bins()), static_cast<double>(at.count()));
  d.touch(table, 1 - missed);
  Value taken = d.apply(at.each_element ? SWEEP_FORM(take_along_axis(x, y, p.axis)) : SWEEP_FORM(take(x, y, p.axis)),
                        {table, indices}, {.axis = at.axis});
  taken.shape = at.slices;
  if (d.dice.percent(40)) return d.output_or_gradient(taken, 50);

  taken = d.elementwise(taken, 1, 2);
  d.program.strays = 1e-3;
  d.program.same_bits = !is_float(at.dtype) || d.dice.percent(70);
  d.output(d.program.same_bits ? taken : d.apply(SWEEP_FORM(mean(x, -1)), {taken}));
}

void scatter(Draft& d) {
  const Indexing at = any_indexing(d);
  const Value indices =
      d.input(at.indices(d.dice.one_of({Fill::indices, Fill::indices, Fill::sorted_indices, Fill::skewed_indices})));
  if (at.table.size() == 1 && d.dice.percent(30)) {
    return d.output(d.apply(SWEEP_FORM(bincount(x, p.n)), {indices}, {.n = at.bins()}));
  }
  const Value base = d.dice.percent(50) ? d.input({at.table, at.dtype})
                                        : d.apply(SWEEP_FORM(zeros(p.shape, p.dtype)), {indices},
                                                  {.shape = at.table, .dtype = at.dtype});
  Value updates = d.operand(at.slices, at.dtype);
  if (d.dice.percent(30)) updates = d.apply(SWEEP_FORM(x * y), {updates, d.companion(updates, at.dtype)});
  const Form add = SWEEP_FORM(scatter_add(x, y, z, p.axis));
  const Form form = at.each_element ? d.dice.one_of({add, add, SWEEP_FORM(scatter_max(x, y, z, p.axis))})
                                    : SWEEP_FORM(index_add(x, y, z, p.axis));
  d.output(d.apply(form, {base, indices, updates}, {.axis = at.axis}));
}

// ---- Products

void count_product(Draft& d, DType dtype, double multiplications) {
  d.program.arithmetic = {2 * multiplications, dtype, true, dtype == f32 && d.dice.percent(35)};
}

void attention(Draft& d) {
  const DType dtype = d.any_float();
  const int64_t features = d.dice.one_of({16, 32, 64, 64, 80, 128});
  const int64_t length = d.dice.size(root_of(d.elements) / 16 + 1, root_of(d.elements));
  const int64_t heads = d.dice.size_near(d.elements / length / std::max(length, features));
  const Shape shape{heads, length, features};
  const Value scores = d.apply(SWEEP_FORM(matmul(x, matrix_transpose(y))),
                               {d.operand(shape, dtype), d.operand(shape, dtype, features / 16)});
  const Value mixed = d.apply(SWEEP_FORM(matmul(softmax(x), y)), {scores, d.operand(shape, dtype)});
  count_product(d, dtype, 2 * static_cast<double>(shape.elements() * length));
  d.program.strays = 1e-3;
  d.output_or_gradient(mixed, 25);
}

void product(Draft& d) {
  if (d.dice.percent(10)) return attention(d);
  const DType dtype = d.dice.percent(95) ? d.any_float() : i32;
  const int64_t batch = d.dice.percent(25) ? d.dice.size(2, root_of(d.elements)) : 1, each = d.elements / batch;

  // The two longer sides span the largest matrix, and each of the three takes any part.
  const int64_t middle = d.dice.size(root_of(each) / (d.dice.percent(70) ? 4 : 64), root_of(each));
  const int64_t limit = std::min<int64_t>(middle, 4096), shortest = d.dice.percent(60) ? limit / 4 : 1;
  const std::array sides{d.dice.size_near(each / middle), middle, d.dice.size(shortest, limit)};
  const std::vector<int> parts = d.dice.order(3);
  const int64_t m = sides[parts[0]], n = sides[parts[1]], k = sides[parts[2]];
  const auto matrices = [&](int64_t rows, int64_t columns) {
    return batch > 1 ? Shape{batch, rows, columns} : Shape{rows, columns};
  };

  const bool bare = d.dice.percent(35);
  Value x = d.operand(matrices(m, k), dtype);
  if (!bare && d.dice.percent(35)) x = d.elementwise(x, 1, 1);
  const Value w = d.dice.percent(35) ? d.permuted({.shape = {k, n}, .dtype = dtype, .n = k}, {1, 0})
                                     : d.operand(matrices(k, n), dtype, k);
  Value y = d.apply(SWEEP_FORM(matmul(x, y)), {x, w});
  y.shape = matrices(m, n);
  count_product(d, dtype, static_cast<double>(batch * m * n * k));
  if (bare) return d.output_or_gradient(y, 40);

  y = d.elementwise(y, 1, 2);
  if (is_float(dtype) && d.dice.percent(20)) {
    y = d.apply_one_of({SWEEP_FORM(max(x, -1)), SWEEP_FORM(logsumexp(x, -1)), SWEEP_FORM(softmax(x))}, {y});
  }
  d.output(y);
}

// ---- Convolutions and pools

/// How a window moves along one side of an image.
struct Passage {
  Passage(int64_t side, const Parameters& p)
      : places((side + 2 * p.padding - (p.n - 1) * p.dilation - 1) / p.stride + 1) {
    std::vector<bool> seen(side);
    for (int64_t tap = 0; tap < places * p.n; ++tap) {
      const int64_t at = tap / p.n * p.stride + tap % p.n * p.dilation - p.padding;
      if (at < 0 || at >= side) continue;
      seen[at] = true;
      ++taps;
    }
    touched = static_cast<double>(std::count(seen.begin(), seen.end(), true)) / static_cast<double>(side);
  }

  int64_t places;
  double taps = 0;  // that fall on the image, not on its padding
  double touched;
};

/// Square images, with the channels first or last in memory. `widest` is the most channels of any array.
Value images(Draft& d, DType dtype, int64_t channels, int64_t widest) {
  const int64_t pixels = d.elements / widest, longest = std::min<int64_t>(root_of(pixels), 1024);
  const int64_t side = std::max<int64_t>(d.dice.size(std::max<int64_t>(root_of(pixels / 256), 7), longest), 4);
  const Input seen{.shape = {d.dice.size_near(pixels / side / side), channels, side, side}, .dtype = dtype};
  return d.dice.percent(25) ? d.permuted(seen, {0, 2, 3, 1}) : d.input(seen);
}

void pool(Draft& d) {
  const int64_t channels = d.dice.size(3, std::min<int64_t>(root_of(d.elements) / 4, 512));
  const Value x = images(d, d.any_float(), channels, channels);
  const int64_t window = d.dice.between(2, 3);
  const Parameters p{.n = window, .stride = window == 3 && d.dice.percent(30) ? 1 : 2, .padding = window - 2};
  d.touch(x, std::pow(Passage(x.shape[-1], p).touched, 2));
  d.output_or_gradient(d.apply_one_of({SWEEP_FORM(max_pool2d(x, p.n, {.stride = p.stride, .padding = p.padding})),
                                       SWEEP_FORM(avg_pool2d(x, p.n, {.stride = p.stride, .padding = p.padding}))},
                                      {x}, p),
                       40);
}

void convolution(Draft& d) {
  if (d.dice.percent(20)) return pool(d);
  const DType dtype = d.any_float();
  Parameters p{.n = d.dice.one_of({1, 1, 3, 3, 3, 3, 5, 7}), .stride = d.dice.one_of({1, 1, 1, 2})};
  if (p.n == 3 && p.stride == 1 && d.dice.percent(15)) p.dilation = 2;
  p.padding = p.n / 2 * p.dilation;

  const int64_t most = std::min<int64_t>(root_of(d.elements) / 8, p.n > 3 ? 96 : 512);
  int64_t inputs = d.dice.percent(12) ? 3 : d.dice.size(most / 8, most), outputs = d.dice.size(most / 8, most);
  if (p.n > 1 && d.dice.percent(35)) {
    outputs = inputs;
    p.groups = d.dice.percent(60) ? inputs : std::gcd(inputs, d.dice.one_of({2, 4, 32}));
  }
  const Value x = images(d, dtype, inputs, std::max(inputs, outputs));
  inputs /= p.groups;
  const Value w = d.input({.shape = {outputs, inputs, p.n, p.n}, .dtype = dtype, .n = inputs * p.n * p.n});
  const Passage passage(x.shape[-1], p);
  d.touch(x, passage.touched * passage.touched);
  Value y = d.apply(
      SWEEP_FORM(conv2d(x, y, {.stride = p.stride, .padding = p.padding, .dilation = p.dilation, .groups = p.groups})),
      {x, w}, p);
  y.shape = {x.shape[0], outputs, passage.places, passage.places};
  count_product(d, dtype, static_cast<double>(x.shape[0] * outputs * inputs) * passage.taps * passage.taps);
  if (d.dice.percent(50)) return d.output_or_gradient(y, 50);

  y = d.apply(SWEEP_FORM(x + y), {y, d.input({{outputs, 1, 1}, dtype})});
  d.output(d.elementwise(y, 0, 1));
}

struct Kind {
  const char* name;
  void (*draw)(Draft&);
};

constexpr std::array<Kind, 8> kinds{{{"map", map},
                                     {"reduction", reduction},
                                     {"normalisation", normalisation},
                                     {"gradient", gradient},
                                     {"gather", gather},
                                     {"scatter", scatter},
                                     {"product", product},
                                     {"convolution", convolution}}};

}  // namespace

std::vector<std::string> kind_names() {
  std::vector<std::string> names;
  for (const Kind& kind : kinds) names.emplace_back(kind.name);
  return names;
}

std::string kind_of(int number) { return kinds[number % kinds.size()].name; }

Program draw(uint64_t seed, int number, int64_t most_elements) {
  Draft draft(Dice(seed, number), most_elements);
  kinds[number % kinds.size()].draw(draft);
  return draft.program;
}

}  // namespace bench::sweep
