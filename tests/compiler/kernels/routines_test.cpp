// The routines in both code shapes, on whatever device is in use, against host loops.
#include <algorithm>
#include <cmath>
#include <compiler/base/error.hpp>
#include <compiler/base/format.hpp>
#include <compiler/kernels/cumulative.hpp>
#include <compiler/kernels/report.hpp>
#include <compiler/kernels/scatter.hpp>
#include <compiler/kernels/sort.hpp>
#include <limits>
#include <numeric>
#include <random>
#include <runtime/device/context.hpp>

#include "../../support/catch.hpp"
#include "../../support/runtime.hpp"

using namespace kiln;
using namespace kiln::detail;

namespace {

constexpr Target gpu{.gpu = true, .compute_units = 16, .max_group_size = 64, .local_bytes = 16 << 10};
constexpr Target cpu{.gpu = false, .compute_units = 4};

struct Input {
  template <class T>
  Input(const std::vector<T>& values, const Shape& shape, DType dtype = dtype_of<T>)
      : type{shape, dtype}, buffer(kiln::test::upload(current_context(), values)) {}

  ArrayType type;
  BufferRef buffer;
};

template <class T>
std::vector<T> run(const Routine& routine, const Target& target, const std::vector<Input>& inputs, const Shape& shape) {
  Context& context = current_context();
  std::vector<ArrayType> types;
  types.reserve(inputs.size());
  for (const Input& input : inputs) types.push_back(input.type);
  const RoutinePlan plan = routine.plan(types, {{shape, dtype_of<T>}}, target);

  std::vector<T> values(static_cast<size_t>(shape.elements()));
  const BufferRef result =
      routine.updates_first_input() ? inputs[0].buffer : context.allocate(shape.elements() * size_of(dtype_of<T>));
  std::vector<BufferRef> scratch;
  scratch.reserve(plan.scratch_bytes.size());
  for (const int64_t bytes : plan.scratch_bytes) scratch.push_back(context.allocate(bytes));

  std::vector<IndexReport> reported(2);
  const BufferRef reports = kiln::test::upload(context, reported);

  const auto memory = [](const BufferRef& buffer) {
    return Argument{reinterpret_cast<uintptr_t>(buffer->handle), sizeof(void*)};
  };
  for (const RoutineLaunch& launch : plan.launches) {
    std::vector<Argument> arguments;
    for (const auto [kind, value, size] : launch.arguments) {
      using Of = RoutineArgument::Kind;
      switch (kind) {
        case Of::input: arguments.push_back(memory(inputs[value].buffer)); break;
        case Of::result: arguments.push_back(memory(result)); break;
        case Of::scratch: arguments.push_back(memory(scratch[value])); break;
        case Of::reports: arguments.push_back(memory(reports)); break;
        case Of::scalar: FAIL("none of these routines takes a scalar"); break;
        case Of::check: arguments.push_back({1, 8}); break;
        case Of::size: arguments.push_back({static_cast<uint64_t>(size), 8}); break;
        case Of::number: arguments.push_back({static_cast<uint64_t>(value), 8}); break;
      }
    }
    context.launch(*context.kernels({&launch.source, 1})[0], arguments, launch.groups, 0);
  }
  context.download(*result, 0, std::as_writable_bytes(std::span(values)));
  context.download(*reports, 0, std::as_writable_bytes(std::span(reported)));
  if (reported[1].claimed != 0) throw ShapeError(std::to_string(reported[1].index));
  return values;
}

/// Whole numbers in [low, high), so that float sums are exact in any order.
template <class T>
std::vector<T> draw(const Shape& shape, int64_t low, int64_t high) {
  std::mt19937_64 engine(static_cast<uint64_t>(shape.elements()) + static_cast<uint64_t>(high));
  std::vector<T> values(static_cast<size_t>(shape.elements()));
  for (T& value : values) value = static_cast<T>(low + static_cast<int64_t>(engine() % (high - low)));
  return values;
}

/// Catch would print whole vectors, and a NaN differs from itself.
template <class T>
int64_t first_difference(const std::vector<T>& a, const std::vector<T>& b) {
  const auto place = std::ranges::mismatch(a, b, [](T x, T y) { return x == y || (x != x && y != y); }).in1;
  return place == a.end() ? -1 : place - a.begin();
}

struct Scattering {
  int64_t outer, n, m, inner, index_outer, index_inner;
};

/// NaN wins.
template <class T>
T extreme(bool largest, T a, T b) {
  return a != a || (largest ? a > b : a < b) ? a : b;
}

template <class T>
T folded(ScatterMode mode, T place, T update) {
  switch (mode) {
    case ScatterMode::assign: return update;
    case ScatterMode::add: return static_cast<T>(place + update);
    case ScatterMode::multiply: return static_cast<T>(place * update);
    default: return extreme(mode == ScatterMode::maximum, place, update);
  }
}

template <class T>
void check_scatter(ScatterMode mode, const Target& target, const Scattering& job) {
  const auto [outer, n, m, inner, index_outer, index_inner] = job;
  const Shape base_shape{outer, n, inner}, index_shape{index_outer, m, index_inner}, update_shape{outer, m, inner};
  INFO(fmt::format("gpu {}: {} {} {}", target.gpu, base_shape, index_shape, update_shape));
  const auto base = draw<T>(base_shape, 0, 9), updates = draw<T>(update_shape, -9, 10);
  const auto indices = draw<int64_t>(index_shape, -n, n);
  std::vector<T> expected = base;
  for (int64_t k = 0; k < std::ssize(updates); ++k) {
    const int64_t c = k % inner, j = k / inner % m, o = k / inner / m;
    const int64_t index = indices[(o % index_outer * m + j) * index_inner + c % index_inner];
    T& place = expected[(o * n + (index + n) % n) * inner + c];
    place = folded(mode, place, updates[k]);
  }
  const std::vector<Input> inputs{{base, base_shape}, {indices, index_shape}, {updates, update_shape}};
  CHECK(first_difference(run<T>(*scatter_routine({mode}), target, inputs, base_shape), expected) == -1);
  if (mode != ScatterMode::add || !target.gpu) return;
  for (size_t k = 0; k < base.size(); ++k) expected[k] = static_cast<T>(expected[k] - base[k]);
  const auto sums = run<T>(*scatter_routine({mode, true}), target, {inputs[1], inputs[2]}, base_shape);
  CHECK(first_difference(sums, expected) == -1);
}

/// The kernel that writes the result, and how many run.
std::pair<std::string, size_t> method_of(ScatterMode mode, const Scattering& job) {
  const auto [outer, n, m, inner, index_outer, index_inner] = job;
  const ArrayType base{{outer, n, inner}}, indices{{index_outer, m, index_inner}, i64}, updates{{outer, m, inner}};
  const RoutinePlan plan = scatter_routine({mode})->plan({base, indices, updates}, {base}, gpu);
  return {plan.launches.back().source.name, plan.launches.size()};
}

template <class T, class Result = T>
void check_cumulative(Cumulative op, const Target& target, const Shape& shape, const std::vector<T>& values) {
  const int64_t n = shape[1], inner = shape[2];
  for (const bool reverse : {false, true}) {
    INFO(fmt::format("gpu {}: {}, reverse {}", target.gpu, shape, reverse));
    std::vector<Result> expected(values.size());
    for (int64_t line = 0; line < shape[0] * inner; ++line) {
      long double total = op == Cumulative::sum ? 0 : 1;
      for (int64_t j = 0; j < n; ++j) {
        const int64_t k = (line / inner * n + (reverse ? n - 1 - j : j)) * inner + line % inner;
        const long double term = values[k];
        total = op == Cumulative::sum       ? total + term
                : op == Cumulative::product ? total * term
                                            : extreme(op == Cumulative::maximum, j == 0 ? term : total, term);
        expected[k] = static_cast<Result>(total);
      }
    }
    const auto found = run<Result>(*cumulative_routine(op, reverse), target, {{values, shape}}, shape);
    CHECK(first_difference(found, expected) == -1);
  }
}

template <class T>
bool before(T a, T b) {
  return a < b || (a == a && b != b);
}

template <class T>
void check_argsort(const Target& target, const Shape& shape, const std::vector<T>& values,
                   const std::vector<int64_t>& firsts = {}) {
  for (const Order order : {Order::ascending, Order::descending}) {
    INFO(fmt::format("gpu {}: {}, descending {}", target.gpu, shape, order == Order::descending));
    std::vector<int64_t> expected(values.size());
    for (int64_t first = 0; first < shape.elements(); first += shape[1]) {
      const auto row = std::span(expected).subspan(first, shape[1]);
      std::iota(row.begin(), row.end(), 0);
      std::ranges::stable_sort(row, [&](int64_t a, int64_t b) {
        return order == Order::ascending ? before(values[first + a], values[first + b])
                                         : before(values[first + b], values[first + a]);
      });
    }
    CHECK(first_difference(run<int64_t>(*argsort_routine(order), target, {{values, shape}}, shape), expected) == -1);
    for (const int64_t k : firsts) {
      INFO(k);
      std::vector<int64_t> first;
      for (int64_t j = 0; j < shape[0] * k; ++j) first.push_back(expected[j / k * shape[1] + j % k]);
      const auto found = run<int64_t>(*argsort_routine(order), target, {{values, shape}}, {shape[0], k});
      CHECK(first_difference(found, first) == -1);
    }
  }
}

/// Adds `terms[p]` to place p of `base`, which is the start of `size` places.
template <class T>
std::vector<T> sums_of(size_t size, std::vector<T> base, const std::vector<std::vector<T>>& terms) {
  std::vector<int32_t> indices(5000, 0);
  std::vector<T> updates(indices.size(), T{-0.0});
  for (size_t place = 0; place < terms.size(); ++place) {
    for (size_t k = 0; k < terms[place].size(); ++k) {
      indices[k * 999 + place] = static_cast<int32_t>(place);
      updates[k * 999 + place] = terms[place][k];
    }
  }
  base.resize(size);
  const Shape shape{1, size, 1}, list{1, indices.size(), 1};
  auto sums =
      run<T>(*scatter_routine({ScatterMode::add}), gpu, {{base, shape}, {indices, list}, {updates, list}}, shape);
  sums.resize(terms.size());
  return sums;
}

template <class T>
void check_exact_sums(size_t size) {
  using Limits = std::numeric_limits<T>;
  const T most = Limits::max(), least = Limits::min(), tiny = Limits::epsilon(), inf = Limits::infinity();
  CHECK(sums_of<T>(size, {0, 1, 2, 0}, {{1, tiny / 64, -1}, {-3, 0.5}, {}, {-1, tiny}}) ==
        std::vector<T>{tiny / 64, -1.5, 2, tiny - 1});
  CHECK(sums_of<T>(size, {0, 0, 0}, {{most, most, -most}, {least, 3 * least}, {-most, -most}}) ==
        std::vector<T>{most, 4 * least, -inf});
  const auto odd =
      sums_of<T>(size, {1, 1, 1, 1, 1}, {{inf, 1}, {-inf, -inf}, {inf, -inf}, {2, Limits::quiet_NaN()}, {2}});
  CHECK(first_difference(odd, {inf, -inf, Limits::quiet_NaN(), Limits::quiet_NaN(), 3}) == -1);
  std::vector<bool> signs;
  for (const T zero : sums_of<T>(size, std::vector<T>(4, -0.0), {{-0.0}, {}, {0}, {1, -1}}))
    signs.push_back(std::signbit(zero));
  CHECK(signs == std::vector{true, true, false, false});
}

constexpr float infinity = std::numeric_limits<float>::infinity(), nan_value = std::numeric_limits<float>::quiet_NaN();

}  // namespace

TEST_CASE("a scatter assigns the last update for a place, or adds them all") {
  const Target target = GENERATE(gpu, cpu);
  for (const Scattering& job : std::vector<Scattering>{{1, 1, 1, 1, 1, 1},
                                                       {3, 7, 20, 70, 1, 1},
                                                       {3, 7, 33, 5, 3, 5},
                                                       {2, 65, 2500, 3, 1, 1},
                                                       {2, 5, 1500, 36, 1, 1},
                                                       {2, 2, 9000, 2, 2, 1},
                                                       {2, 3, 700, 3, 1, 3},
                                                       {1, 1, 140000, 1, 1, 1},
                                                       {1, 9000, 30001, 1, 1, 1},
                                                       {2, 20000, 3001, 2, 1, 1},
                                                       {1, 9000, 300, 2, 1, 1}}) {
    check_scatter<float>(ScatterMode::assign, target, job);
    check_scatter<float>(ScatterMode::add, target, job);
  }
  check_scatter<int8_t>(ScatterMode::add, target, {1, 2, 5000, 1, 1, 1});
}

TEST_CASE("each of a GPU's methods scatters the shapes that it is for") {
  const auto [job, kernel, launches] = GENERATE(table<Scattering, std::string, size_t>({
      {{2, 3000, 500, 3, 2, 3}, "scatter_add_tiles_f32", 1},
      {{300, 5, 9, 1, 300, 1}, "scatter_add_marks_f32", 1},
      {{70, 5, 9, 3, 1, 1}, "scatter_add_marks_f32", 1},  // in layers
      {{1, 30, 40, 3000, 1, 1}, "scatter_add_marks_f32", 1},
      {{2, 400000, 200, 3, 2, 3}, "scatter_add_marks_f32", 1},  // in place
      {{2, 400000, 300, 3, 2, 3}, "scatter_add_tiles_f32", 1},  // hashed
      {{300, 5, 90, 1, 1, 1}, "scatter_add_tiles_f32", 1},
      {{70, 15, 700, 3, 1, 1}, "scatter_add_copies_f32", 1},
      {{1, 15, 70, 2001, 1, 2001}, "scatter_add_copies_f32", 1},
      {{1, 40, 30000, 2, 1, 1}, "scatter_add_parts_f32", 2},
      {{1, 30000, 30000, 1, 1, 1}, "scatter_add_finish_f32", 4},
      {{2, 600000, 30000, 2, 2, 2}, "scatter_add_buckets_f32", 5},
      {{1, 70, 600, 3000, 1, 1}, "scatter_add_runs_f32", 4},
      {{1, 70, 600, 301, 1, 1}, "scatter_add_runs_f32", 4},
      {{70, 3000, 700, 1, 1, 1}, "scatter_add_runs_f32", 3},
      {{1, 9000, 1000, 300, 1, 1}, "scatter_add_runs_f32", 3},
  }));
  const auto [last, count] = method_of(ScatterMode::add, job);
  CHECK(last == kernel);
  CHECK(count == launches);
  check_scatter<float>(ScatterMode::add, gpu, job);
  if (job.inner <= 3 || job.inner == 3000) check_scatter<float>(ScatterMode::assign, gpu, job);
}

// Half of the updates go to one place, and a quarter to the next two buckets.
TEST_CASE("a crowded bucket is gathered in parts") {
  const int64_t n = 2200000, m = 70000;
  auto indices = draw<int64_t>({m}, 0, n);
  const auto updates = draw<float>({m}, -9, 10);
  std::vector<float> sums(n), greatest(n);
  for (int64_t j = 0; j < m; ++j) {
    indices[j] = j % 2 == 0 ? 777 : j % 4 == 1 ? 2048 + indices[j] % 4000 : indices[j];
    sums[indices[j]] += updates[j];
    greatest[indices[j]] = std::max(greatest[indices[j]], updates[j]);
  }
  const Shape shape{1, n, 1}, list{1, m, 1};
  const auto scattered = [&](ScatterMode mode) {
    return run<float>(*scatter_routine({mode}), gpu, {{std::vector<float>(n), shape}, {indices, list}, {updates, list}},
                      shape);
  };
  CHECK(first_difference(scattered(ScatterMode::add), sums) == -1);
  CHECK(first_difference(scattered(ScatterMode::maximum), greatest) == -1);
}

TEST_CASE("a GPU adds a few updates in their order") {
  const Shape shape{1, 2, 1}, list{1, 3, 1};
  const std::vector<Input> inputs{
      {std::vector<float>(2), shape}, {std::vector<int64_t>(3), list}, {std::vector<float>{1e20F, -1e20F, 1}, list}};
  CHECK(run<float>(*scatter_routine({ScatterMode::add}), gpu, inputs, shape) == std::vector<float>{1, 0});
}

TEST_CASE("a scatter finds extremes and products") {
  const Target target = GENERATE(gpu, cpu);
  for (const Scattering& job : {Scattering{3, 7, 20, 70, 1, 1}, Scattering{2, 2, 9000, 2, 2, 1}}) {
    check_scatter<float>(ScatterMode::maximum, target, job);
    check_scatter<int8_t>(ScatterMode::minimum, target, job);
  }
  const Shape places{1, 4, 1}, five{1, 5, 1};
  const std::vector<Input> odd{{std::vector<float>{1, nan_value, -infinity, -3}, places},
                               {std::vector<int64_t>{0, 0, 1, 2, 3}, five},
                               {std::vector<float>{-nan_value, infinity, 5, -infinity, -2}, five}};
  CHECK(first_difference(run<float>(*scatter_routine({ScatterMode::maximum}), target, odd, places),
                         {nan_value, nan_value, -infinity, -2}) == -1);
  check_scatter<int16_t>(ScatterMode::multiply, target, {3, 7, 20, 70, 1, 1});

  // The product overflows only where its value does.
  std::vector<float> factors(5001, -1);
  factors[3] = factors[4] = 0x1p120F;
  factors[2000] = factors[4999] = 0x1p-110F;
  const Shape list{1, factors.size(), 1};
  const std::vector<Input> inputs{
      {std::vector<float>{3}, {1, 1, 1}}, {std::vector<int64_t>(factors.size()), list}, {factors, list}};
  CHECK(run<float>(*scatter_routine({ScatterMode::multiply}), target, inputs, {1, 1, 1})[0] == -0x3p20F);
}

TEST_CASE("a scatter reports an index out of range, and writes nothing for it") {
  const Target target = GENERATE(gpu, cpu);
  const int64_t m = GENERATE(2, 100, 3001), wrong = GENERATE(int64_t{4}, int64_t{-5}, INT64_MIN, INT64_MAX);
  std::vector<int64_t> indices(m, 1);
  indices[1] = wrong;
  const std::vector<Input> inputs{
      {std::vector<float>(4), {1, 4, 1}}, {indices, {1, m, 1}}, {std::vector<float>(m, 1), {1, m, 1}}};
  const auto scatter = [&] { run<float>(*scatter_routine({ScatterMode::add}), target, inputs, {1, 4, 1}); };
  CHECK(kiln::test::message_of<ShapeError>(scatter) == std::to_string(wrong));
  std::vector<float> base(4);
  current_context().download(*inputs[0].buffer, 0, std::as_writable_bytes(std::span(base)));
  CHECK(base == std::vector<float>{0, static_cast<float>(m - 1), 0, 0});
}

TEST_CASE("many small updates to one place do not stall") {
  const Target target = GENERATE(gpu, cpu);
  const int64_t m = GENERATE(100000, 1200000);
  const std::vector<Input> inputs{{std::vector<float>{0x1p24F}, {1, 1, 1}},
                                  {std::vector<int64_t>(m), {1, m, 1}},
                                  {std::vector<float>(m, 1), {1, m, 1}}};
  CHECK(run<float>(*scatter_routine({ScatterMode::add}), target, inputs, {1, 1, 1})[0] == 0x1p24F + m);
}

TEST_CASE("a GPU's sums by index are exact, whatever else is added elsewhere") {
  const size_t size = GENERATE(5, 50000);
  check_exact_sums<float>(size);
  if (current_context().target().f64) check_exact_sums<double>(size);
}

TEST_CASE("a tile's sums follow updates that grow, up to infinities") {
  const int64_t m = GENERATE(2000, 60000);  // in rounds, and in parts too
  std::vector<int64_t> indices(m);
  std::vector<float> updates(m);
  for (int64_t j = 0; j < m; ++j) {
    indices[j] = j % 4;
    updates[j] = std::ldexp(j % 3 == 0 ? -1.1F : 1.3F, static_cast<int>(j * 150 / m) - 70);
  }
  updates[1] = updates[2] = -infinity;
  updates[m - 4] = updates[m - 3] = infinity;
  double exact = 0;
  for (int64_t j = 3; j < m; j += 4) exact += updates[j];
  const Shape shape{1, 4, 1}, list{1, m, 1};
  const auto sums = run<float>(*scatter_routine({ScatterMode::add}), gpu,
                               {{std::vector<float>(4), shape}, {indices, list}, {updates, list}}, shape);
  CHECK(first_difference(sums, {infinity, nan_value, -infinity, static_cast<float>(exact)}) == -1);
}

// Three places go by tiles, where the order matters only to bits far below these sums' last.
TEST_CASE("a GPU's sums by index are the same in any order, and within an ulp") {
  const int64_t n = GENERATE(3, 5000, 500000), spread = GENERATE(8, 100), m = 40000;
  auto indices = draw<int32_t>({m}, 0, n);
  auto updates = draw<float>({m}, -9999999, 9999999);
  std::ranges::sort(indices);
  std::vector<double> exact(n);
  for (int64_t j = 0; j < m; ++j)
    exact[indices[j]] += updates[j] = std::ldexp(updates[j], -static_cast<int>(j * 7 % spread));
  const auto sums = [&] {
    const Shape shape{1, n, 1}, list{1, m, 1};
    return run<float>(*scatter_routine({ScatterMode::add}), gpu,
                      {{std::vector<float>(n), shape}, {indices, list}, {updates, list}}, shape);
  };
  const std::vector<float> sorted = sums();
  const auto near = [](float sum, double truth) { return std::abs(sum - truth) <= 0x1p-23 * std::abs(truth); };
  CHECK(std::ranges::equal(sorted, exact, near));
  std::ranges::shuffle(indices, std::mt19937_64(1));
  std::ranges::shuffle(updates, std::mt19937_64(1));
  CHECK(first_difference(sums(), sorted) == -1);
}

TEST_CASE("running sums agree with a loop") {
  const Target target = GENERATE(gpu, cpu);
  for (const Shape& shape : std::vector<Shape>{{1, 1, 1},
                                               {37, 10, 1},
                                               {5, 300, 3},
                                               {1, 70001, 1},
                                               {2, 9000, 2},
                                               {2, 40, 300},
                                               {1, 3000, 17},
                                               {9, 30, 7},
                                               {2, 3, 5000},
                                               {2000, 12, 1},  // in vectors, as the next
                                               {90, 300, 1},
                                               {50, 2052, 1},
                                               {2, 30004, 1}}) {
    check_cumulative(Cumulative::sum, target, shape, draw<float>(shape, -9, 10));
    check_cumulative<int8_t, int64_t>(Cumulative::sum, target, shape, draw<int8_t>(shape, -128, 128));
  }
}

TEST_CASE("a running sum does not stall, and keeps infinities and NaNs") {
  const Target target = GENERATE(gpu, cpu);
  std::vector<float> values(70000, 1);
  values.front() = values.back() = 0x1p25F;
  check_cumulative(Cumulative::sum, target, {1, values.size(), 1}, values);
  values[30000] = infinity;
  values[60000] = -infinity;
  check_cumulative(Cumulative::sum, target, {1, values.size(), 1}, values);
}

TEST_CASE("a running product overflows only where its value does") {
  const Target target = GENERATE(gpu, cpu);
  std::vector<float> values(70000, -1);
  values[3] = 0x1p-120F;
  values[40000] = values[40001] = 0x1p120F;
  values[69000] = 0x1p-120F;
  check_cumulative(Cumulative::product, target, {1, values.size(), 1}, values);
  check_cumulative(Cumulative::product, target, {3, 20, 1}, draw<float>({3, 20}, -2, 3));
}

TEST_CASE("running extremes agree with a loop, and keep a NaN") {
  const Target target = GENERATE(gpu, cpu);
  for (const Shape& shape : std::vector<Shape>{{1, 70001, 1}, {2, 40, 300}}) {
    auto values = draw<float>(shape, -1000000, -5);
    values[values.size() / 3] = nan_value;
    check_cumulative(Cumulative::maximum, target, shape, values);
    check_cumulative(Cumulative::minimum, target, shape, draw<uint16_t>(shape, 9, 65536));
  }
}

TEST_CASE("argsort is stable in both directions, with NaNs above all numbers") {
  const Target target = GENERATE(gpu, cpu);
  for (const Shape& shape : std::vector<Shape>{{1, 1}, {300, 7}, {3, 49}, {2, 1024}, {3, 2500}, {1, 70001}}) {
    auto values = draw<float>(shape, -500, 500);
    const std::vector<float> odd{nan_value, -0.0F, infinity, -nan_value, 0.0F, -infinity, 1e-44F};
    for (size_t k = 0; k < values.size(); k += 5) values[k] = odd[k % odd.size()];
    check_argsort(target, shape, values);
    check_argsort(target, shape, draw<int64_t>(shape, INT64_MIN / 2, INT64_MAX / 2));
  }
  check_argsort(target, {2, 3000}, draw<int8_t>({2, 3000}, -128, 128));
}

TEST_CASE("the first few are those of the whole order, however many tie") {
  const Target target = GENERATE(gpu, cpu);
  for (const Shape& shape : std::vector<Shape>{{9, 200}, {5, 256}, {3, 2500}, {1, 131072}}) {
    const std::vector<int64_t> firsts{1, 5, 50, shape[1] / 7, shape[1] - 1};
    auto values = draw<float>(shape, -50000, 50000);
    check_argsort(target, shape, values, firsts);
    const std::vector<float> odd{nan_value, -0.0F, infinity, -nan_value, 0.0F, -infinity, 1e-44F};
    for (size_t k = 0; k < values.size(); k += 5) values[k] = odd[k % odd.size()];
    check_argsort(target, shape, values, firsts);
    check_argsort(target, shape, std::vector<float>(values.size(), nan_value), firsts);
  }
  check_argsort(target, {2, 20000}, draw<int64_t>({2, 20000}, INT64_MAX - 99, INT64_MAX), {3, 700});
  check_argsort(target, {2, 20000}, draw<int8_t>({2, 20000}, -128, 128), {3, 700});
}

TEST_CASE("the first few are found along a middle axis") {
  for (const Shape& shape : std::vector<Shape>{{70, 5, 3}, {2, 300, 37}, {1, 9000, 9}}) {
    INFO(fmt::format("{}", shape));
    const int64_t n = shape[1], inner = shape[2], k = 5;
    const auto values = draw<float>(shape, -500, 500);
    std::vector<int64_t> expected(shape[0] * k * inner), order(n);
    for (int64_t line = 0; line < shape[0] * inner; ++line) {
      const int64_t outer = line / inner, column = line % inner;
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, {}, [&](int64_t j) { return values[(outer * n + j) * inner + column]; });
      for (int64_t j = 0; j < k; ++j) expected[(outer * k + j) * inner + column] = order[j];
    }
    const auto found = run<int64_t>(*argsort_routine(Order::ascending), gpu, {{values, shape}}, {shape[0], k, inner});
    CHECK(first_difference(found, expected) == -1);
  }
}

TEST_CASE("searchsorted finds either side of equal values") {
  const std::vector<float> sorted{-infinity, 0, 0, 2, nan_value, 1, 1, 1, 1, 1};
  const std::vector<Input> inputs{{sorted, {2, 5}}, {std::vector<float>{-0.0F, 3, nan_value, 0, 1, 2}, {2, 3}}};
  CHECK(run<int64_t>(*searchsorted_routine(Side::left), cpu, inputs, {2, 3}) == std::vector<int64_t>{1, 4, 4, 0, 0, 5});
  CHECK(run<int64_t>(*searchsorted_routine(Side::right), cpu, inputs, {2, 3}) ==
        std::vector<int64_t>{3, 4, 5, 0, 5, 5});
}
