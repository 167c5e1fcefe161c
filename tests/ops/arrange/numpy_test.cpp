// The functions that are composed from the primitives, against host loops and finite differences.
#include <map>
#include <numeric>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/host.hpp"
#include "../../support/slopes.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using Ints = std::vector<int64_t>;
using Floats = std::vector<float>;

Ints ints(const Array& x) { return x.to_vector<int64_t>(); }
Floats floats(const Array& x) { return x.to_vector<float>(); }

/// `x` with element from(k) of `axis` at each place k of `size`.
Host along(const Host& x, int axis, int64_t size, const std::function<int64_t(int64_t)>& from) {
  Shape shape = x.shape;
  shape[axis] = size;
  return tabulated(shape, x.dtype, [&](Place at) { return at[axis] = from(at[axis]), x[at]; });
}

/// The share of the elements that equal `value`.
double share_of(const Ints& values, int64_t value) {
  return static_cast<double>(std::ranges::count(values, value)) / static_cast<double>(values.size());
}

}  // namespace

TEST_CASE("arrays that follow a rule") {
  CHECK(ints(arange(3, 9, 2)) == Ints{3, 5, 7});
  CHECK(ints(arange(3, -4, -3)) == Ints{3, 0, -3});
  CHECK(ints(arange(INT64_MIN, INT64_MAX, INT64_MAX, i64)) == Ints{INT64_MIN, -1, INT64_MAX - 1});
  CHECK(arange(3, 3).shape() == Shape{0});
  CHECK(arange(1, 4, u8).dtype() == u8);
  CHECK(floats(arange(0, 1, 0.25)) == Floats{0, 0.25, 0.5, 0.75});

  const Floats line = floats(linspace(-0.1, 0.7, 1001));
  CHECK((line.front() == -0.1F && line.back() == 0.7F));
  for (size_t k = 0; k < line.size(); k += 37)
    CHECK(std::abs(line[k] - (-0.1 + 0.0008 * static_cast<double>(k))) < 1e-7);
  CHECK(floats(linspace(2, 3, 1)) == Floats{2});
  CHECK(floats(linspace(-3e38, 3e38, 2)) == Floats{-3e38F, 3e38F});

  CHECK(ints(eye(2, 3, 1)) == Ints{0, 1, 0, 0, 0, 1});
  CHECK(ints(eye(2)) == Ints{1, 0, 0, 1});

  const auto [x, y] = meshgrid(array({1, 2, 3}), array({7, 8}));
  CHECK(x.shape() == Shape{2, 3});
  CHECK(ints(x * 10 + y) == Ints{17, 27, 37, 18, 28, 38});
  CHECK(meshgrid({arange(2), arange(3), arange(4)}, Indexing::ij)[2].shape() == Shape{2, 3, 4});

  CHECK(difference(full_like(x, 5), {{2, 3}, i32, {5, 5, 5, 5, 5, 5}}) == "");
  CHECK(zeros_like(x, f16).dtype() == f16);
}

TEST_CASE("elements move as in NumPy") {
  const Host h = tidy({2, 3, 5}, i32);
  const Array x = upload(h);

  CHECK(squeeze(zeros({1, 3, 1})).shape() == Shape{3});
  CHECK(squeeze(zeros({1, 3, 1}), -1).shape() == Shape{1, 3});
  CHECK(expand_dims(x, -1).shape() == Shape{2, 3, 5, 1});
  CHECK(difference(moveaxis(x, 0, -1), host::transpose(h, {1, 2, 0})) == "");
  CHECK(moveaxis(x, {0, 1}, {-1, 0}).shape() == Shape{3, 5, 2});
  CHECK(difference(flip(x, 1), along(h, 1, 3, [](int64_t k) { return 2 - k; })) == "");
  CHECK(difference(stack(unstack(x, 1), 1), h) == "");
  for (const int shift : {2, -1, 11, 5}) {
    CHECK(difference(roll(x, shift, -1), along(h, 2, 5, [&](int64_t k) { return (k - shift + 15) % 5; })) == "");
  }
  CHECK(ints(roll(array({1, 2, 3, 4}, {2, 2}), 1)) == Ints{4, 1, 2, 3});

  const Host tiled = along(along(h, 2, 10, [](int64_t k) { return k % 5; }), 1, 9, [](int64_t k) { return k % 3; });
  CHECK(difference(tile(x, {3, 2}), tiled) == "");
  CHECK(tile(x, {2, 1, 0, 1}).shape() == Shape{2, 2, 0, 5});
  CHECK(difference(repeat(x, 2, 1), along(h, 1, 6, [](int64_t k) { return k / 2; })) == "");
  CHECK(difference(repeat(x, array({2, 0, 1}), 1), along(h, 1, 3, [](int64_t k) { return k < 2 ? 0 : 2; })) == "");
  CHECK(repeat(x, 2).shape() == Shape{60});

  CHECK(difference(tril(x, 1), tabulated(h.shape, i32, [&](Place at) { return at[2] <= at[1] + 1 ? h[at] : 0; })) ==
        "");
  CHECK(difference(triu(x), tabulated(h.shape, i32, [&](Place at) { return at[2] >= at[1] ? h[at] : 0; })) == "");
  CHECK(tril(ones({2, 2}, boolean)).dtype() == boolean);
  CHECK(difference(diagonal(x, 3), tabulated({2, 2}, i32, [&](Place at) {
                     return h[{at[0], at[1], at[1] + 3}];
                   })) == "");
  CHECK(diagonal(x, -7).shape() == Shape{2, 0});
}

TEST_CASE("padding, also wider than the array") {
  const Array x = array({1, 2, 3});
  CHECK(ints(pad(x, {1, 2}, 9)) == Ints{9, 1, 2, 3, 9, 9});
  CHECK(ints(pad(x, {5, 1}, PadMode::edge)) == Ints{1, 1, 1, 1, 1, 1, 2, 3, 3});
  CHECK(ints(pad(x, {5, 1}, PadMode::reflect)) == Ints{2, 1, 2, 3, 2, 1, 2, 3, 2});
  CHECK(ints(pad(x, {5, 1}, PadMode::symmetric)) == Ints{2, 3, 3, 2, 1, 1, 2, 3, 3});
  CHECK(ints(pad(x, {5, 1}, PadMode::wrap)) == Ints{2, 3, 1, 2, 3, 1, 2, 3, 1});
  CHECK(ints(pad(reshape(x, {1, 3}), {{1, 0}, {0, 1}})) == Ints{0, 0, 0, 0, 1, 2, 3, 0});
  CHECK(pad(zeros({2, 3}), 2).shape() == Shape{6, 7});
  CHECK(pad(zeros({2, 3}), {1, 2}).shape() == Shape{5, 6});
  CHECK(ints(pad(zeros({0}, i32), 1, 4)) == Ints{4, 4});
  CHECK(pad(ones({1}, boolean), 1).dtype() == boolean);
}

TEST_CASE("spreads and norms") {
  Host h = tidy({4, 9}, f32);
  for (Real& value : h.values) value += 4096;  // the mean of squares would lose every digit
  const auto spread = [&](Real correction, Real power) {
    return host::reduce(h, {1}, f32, [=](const std::vector<Real>& row) {
      const Real centre = std::accumulate(row.begin(), row.end(), Real{0}) / 9;
      Real squares = 0;
      for (const Real value : row) squares += (value - centre) * (value - centre);
      return std::pow(squares / (9 - correction), power);
    });
  };
  CHECK(difference(var(upload(h), 1, keepdims), spread(0, 1), 4) == "");
  CHECK(difference(kiln::std(upload(h), -1, keepdims, 1), spread(1, 0.5), 4) == "");
  CHECK(std::isnan(var(zeros({0})).item<float>()));

  const Array v = array({3, 0, -4});
  CHECK(norm(v).item<float>() == 5);
  for (const auto& [order, expected] : {std::pair{0.0, 2.0}, {1, 7}, {3, std::cbrt(91)}, {-1, 0}, {INFINITY, 4}}) {
    CHECK(std::abs(norm(v, {}, Dims::drop, order).item<double>() - expected) < 1e-5);
  }
  CHECK(ints(count_nonzero(v)) == Ints{2});
}

TEST_CASE("running totals and differences") {
  const Array x = array({1, 2, 3, 4, 5, 6}, {2, 3});
  CHECK(difference(cumsum(x), {{6}, i64, {1, 3, 6, 10, 15, 21}}) == "");
  CHECK(difference(cumsum(x, 0), {{2, 3}, i64, {1, 2, 3, 5, 7, 9}}) == "");
  CHECK(ints(cumprod(x, -1)) == Ints{1, 2, 6, 4, 20, 120});
  CHECK(cumsum(zeros({2, 0}, u8), 1).dtype() == u64);
  CHECK(ints(diff(x * x, 2)) == Ints{2, 2});
  CHECK(diff(x, 5, 0).shape() == Shape{0, 3});
}

TEST_CASE("closeness") {
  const Array x = array<float>({1, 1, INFINITY, INFINITY, 1, NAN});
  const Array y = array<float>({1.000001F, 1.001F, INFINITY, -INFINITY, INFINITY, NAN});
  CHECK(ints(isclose(x, y)) == Ints{1, 0, 1, 0, 0, 0});
  CHECK(ints(isclose(x, y, {.rtol = 0.01, .equal_nan = true})) == Ints{1, 1, 1, 0, 0, 1});
  CHECK(ints(isclose(array({INT32_MAX - 1, INT32_MIN, INT32_MAX}), INT32_MAX, {.rtol = 0})) == Ints{0, 0, 1});
  CHECK(allclose(x(range(0, 2)), 1));
  CHECK_FALSE(allclose(x, y));
  CHECK(array_equal(x(0), x(1)));
  CHECK_FALSE(array_equal(ones({2}), ones({1, 2})));
}

TEST_CASE("sorting is stable along any axis") {
  const Host h = tidy({3, 70, 2}, f32);
  const Order order = GENERATE(Order::ascending, Order::descending);
  const Host positions = tabulated(h.shape, i64, [&](Place at) {
    Ints row(70);
    std::iota(row.begin(), row.end(), 0);
    std::ranges::stable_sort(row, {}, [&](int64_t k) {
      return h[{at[0], k, at[2]}] * (order == Order::ascending ? 1 : -1);
    });
    return row[at[1]];
  });
  const Host sorted = tabulated(h.shape, f32, [&](Place at) { return h[{at[0], int64_t(positions[at]), at[2]}]; });
  CHECK(difference(argsort(upload(h), 1, order), positions) == "");
  CHECK(difference(sort(upload(h), -2, order), sorted) == "");
  const auto [values, indices] = topk(upload(h), 4, 1, order);
  CHECK(difference(values, along(sorted, 1, 4, std::identity())) == "");
  CHECK(difference(indices, along(positions, 1, 4, std::identity())) == "");
  CHECK(sort(zeros({2, 0})).shape() == Shape{2, 0});
}

TEST_CASE("topk and index_add of many elements, within a small GPU's limits and as sizes change") {
  const DeviceScope scope(narrowed_device(least_gpu));
  for (const int64_t n : {3000, 3001, 20000}) {
    const Array steps = arange(n), bins = steps % 7 - 3;
    const auto [values, indices] = topk(astype(steps % 100, bf16)(_, newaxis), 3, 0);
    CHECK(floats(values) == Floats{99, 99, 99});
    CHECK(ints(indices) == Ints{99, 199, 299});
    Floats halves(7);
    for (int64_t j = 0; j < n; ++j) halves[(j + 4) % 7] += 0.5F;
    CHECK(floats(index_add(zeros({7}, f16), bins, full({n}, 0.5, f16))) == floats(astype(array(halves), f16)));
    CHECK(floats(index_add(zeros({7}, i32), bins, 1) * 0.5) == halves);
    CHECK(floats(index_add(zeros({100000}), bins + 3, 0.5)(range(0, 1))) == Floats{halves[4]});
    CHECK(floats(index_add(zeros({100000, 32}), bins + 3, 0.5)(0, range(31, 32))) == Floats{halves[4]});
  }
  CHECK(topk(zeros({2, 300}), 0).indices.shape() == Shape{2, 0});
  CHECK(topk(zeros({0, 300}), 5).values.shape() == Shape{0, 5});
}

TEST_CASE("searching") {
  const Array sorted = array<float>({1, 2, 2, 5});
  CHECK(ints(searchsorted(sorted, array({2, 0, 9, 3}, {2, 2}))) == Ints{1, 0, 4, 3});
  CHECK(ints(searchsorted(sorted, 2, Side::right)) == Ints{3});
  CHECK(ints(searchsorted(reshape(sorted, {2, 2}), full({2, 1}, 2))) == Ints{1, 0});
  CHECK(ints(searchsorted(zeros({0}), 1)) == Ints{0});

  const Arrays found = nonzero(array({0, 7, 0, 8, 0, 9}, {2, 3}));
  CHECK((ints(found[0]) == Ints{0, 1, 1} && ints(found[1]) == Ints{1, 0, 2}));
  CHECK(nonzero(zeros({2, 0}))[1].size() == 0);
}

TEST_CASE("scattering") {
  const Array x = array({1, 1, 1, 1, 1, 1}, {2, 3}), places = array({0, 0, -1, 1}, {2, 2});
  const Array updates = array({10, 20, 30, 40}, {2, 2});
  CHECK(ints(scatter(x, places, updates)) == Ints{20, 1, 1, 1, 40, 30});
  CHECK(ints(scatter_add(x, places, updates)) == Ints{31, 1, 1, 1, 41, 31});
  CHECK(ints(index_add(x, array({1, 1}), array({1, 2, 3}))) == Ints{1, 1, 1, 3, 5, 7});
  CHECK(ints(index_add(x, array({2, 2}), updates, 1)) == Ints{1, 1, 31, 1, 1, 71});
  CHECK_THROWS_AS(ints(scatter(x, places + 3, 0)), ShapeError);
  CHECK(ints(x) == Ints(6, 1));
}

TEST_CASE("discrete random choices") {
  random::seed(1);
  constexpr int draws = 40000;  // so a share is within 0.01, by four standard deviations
  const Ints dice = ints(random::integers({draws}, -2, 4));
  for (int face = -3; face <= 4; ++face)
    CHECK(std::abs(share_of(dice, face) - (face == -3 || face == 4 ? 0 : 1 / 6.0)) < 0.01);

  // By a remainder, the lowest third of this span would be drawn half of the time; by 64 bits alone, every third value.
  const Array wide = random::integers({draws}, INT64_MIN, int64_t{1} << 62, i64);
  CHECK(std::abs(share_of(ints(wide >> 62), -2) - 1 / 3.0) < 0.01);
  for (const int rest : {0, 1}) CHECK(std::abs(share_of(ints(wide % 3), rest) - 1 / 3.0) < 0.01);

  for (const double chance : {0.0, 0.3, 1.0}) {
    const double allowed = chance == 0.3 ? 0.01 : 0;
    CHECK(std::abs(share_of(ints(random::bernoulli({draws}, chance)), 1) - chance) <= allowed);
    CHECK(std::abs(share_of(ints(random::bernoulli({draws}, array(chance, f32))), 1) - chance) <= allowed);
  }

  const Floats chances{0.1F, 0, 0.6F, 0.3F};
  const Ints classes = ints(random::categorical(broadcast_to(log(array(chances)) + 50, {draws, 4})));
  for (int k = 0; k < 4; ++k) CHECK(std::abs(share_of(classes, k) - chances[k]) <= (k == 1 ? 0 : 0.01));

  random::seed(2);
  const Ints order = ints(random::permutation(100));
  CHECK(std::ranges::is_permutation(order, ints(arange(100))));
  CHECK_FALSE(std::ranges::is_sorted(order));
  random::seed(2);
  CHECK(ints(random::permutation(arange(100))) == order);
}

TEST_CASE("running extremes keep the dtype, and the latest of equals gets the gradient") {
  const Array x = array({1.F, 3.F, 3.F, 2.F, NAN, 5.F});
  CHECK(difference(cummax(x), {{6}, f32, {1, 3, 3, 3, not_a_number, not_a_number}}) == "");
  CHECK(floats(value_and_grad([](const Arrays& a) { return sum(cummax(a[0])); }, {x}).grads[0]) ==
        Floats{1, 1, 2, 0, 2, 0});
  CHECK(difference(cummin(transpose(array({4, -2, 3, 7}, {2, 2}, i8)), 1), {{2, 2}, i8, {4, 3, -2, -2}}) == "");
  CHECK(difference(cummax(array({false, true, false})), {{3}, boolean, {0, 1, 1}}) == "");
  CHECK(difference(cummax(zeros({2, 0}, u8), 1), {{2, 0}, u8}) == "");
}

TEST_CASE("scatters by maximum, minimum and product") {
  const Array x = array({2.F, 5.F, -1.F}), places = array({0, -3, 1, 0}), updates = array({2.F, -4.F, 3.F, 2.F});
  CHECK(floats(scatter_min(x, places, flip(updates))) == Floats{2, -4, -1});
  CHECK(floats(scatter_prod(x, places, updates)) == Floats{-32, 15, -1});
  CHECK(floats(scatter_prod(x, zeros({0}, i32), 2)) == floats(x));
  const auto grads = [&](Array (*f)(const Array&, const Array&, const Array&, int), const Array& values) {
    return floats(
        concat(value_and_grad([&](const Arrays& a) { return sum(3 * f(a[0], places, a[1], 0)); }, {x, values}).grads));
  };
  CHECK(grads(scatter_max, updates) == Floats{1, 3, 3, 1, 0, 0, 1});
  CHECK(grads(scatter_max, array({9.F, NAN, 6.F, 0.F})) == Floats{0, 0, 3, 0, 3, 3, 0});
  CHECK(grads(scatter_prod, array({2.F, 0.F, INFINITY, 2.F})) == Floats{0, INFINITY, 3, 0, 24, 15, 0});
  CHECK(contains(message_of<ShapeError>([&] { floats(scatter_min(x, places + 2, updates)); }), "scatter_min"));
}

TEST_CASE("scatter_prod has two derivatives at zeros too", "[large]") {
  if (!current_device().features().f64) return skip("the device has no f64");
  const Mapping products = [](const Array& a) {
    return scatter_prod(a(range(0, 3)), array({0, 0, 1, 1, 2}), a(range(3, _)));
  };
  const Array with_zeros = array({0.5, 0.0, 2.0, 0.0, -1.5, 1.5, 0.0, 0.7});
  CHECK(gradient_error(products, with_zeros) < 1e-7);
  CHECK(gradient_error([&](const Array& a) { return weighted_gradient(products, a); }, with_zeros) < 1e-7);
}

TEST_CASE("the array API standard's names for broadcasting and running totals") {
  const Array x = array({1, 2, 3, 4}, {2, 2});
  CHECK(ints(cumulative_sum(x, -1, {.include_initial = true})) == Ints{0, 1, 3, 0, 3, 7});
  CHECK(ints(cumulative_prod(zeros({0}, i32), {}, {.include_initial = true})) == Ints{1});
  CHECK(message_of<ShapeError>([&] { cumulative_sum(x); }) == "cumulative_sum: [2, 2] is not a vector. Name an axis.");
  CHECK(permute_dims(zeros({2, 3, 4}), {-1, 0, 1}).shape() == Shape{4, 2, 3});
  CHECK(broadcast_shapes({{2, 1}, {0}, {4, 1, 1}}) == Shape{4, 2, 0});
  CHECK(ints(concat(broadcast_arrays({x(0), x(_, range(0, 1))}))) == Ints{1, 2, 1, 2, 1, 1, 3, 3});
  CHECK(contains(message_of<ShapeError>([&] { broadcast_arrays({x, zeros({3})}); }), "broadcast_arrays: cannot"));
}

TEST_CASE("gradients agree with finite differences") {
  if (!current_device().features().f64) return skip("the device has no f64");
  const Array x = array({0.3, -1.2, 0.8, 2.0, -0.5, 1.1}, {2, 3}), places = array({1, 1, 0, 2}, {2, 2});
  const std::map<std::string, Mapping> functions{
      {"roll, flip", [](const Array& a) { return flip(roll(a, 1, 1), 0); }},
      {"tile, repeat",
       [](const Array& a) {
         return repeat(tile(a, {2, 2}), 2, 0);
       }},
      {"pad", [](const Array& a) { return pad(a, 1, a(0, 0)); }},
      {"pad by reflection",
       [](const Array& a) {
         return pad(a, {{0, 0}, {2, 3}}, PadMode::reflect);
       }},
      {"tril, diagonal", [](const Array& a) { return tril(a) + diagonal(a, 1)(_, newaxis); }},
      {"std", [](const Array& a) { return kiln::std(a, 1); }},
      {"norm", [](const Array& a) { return norm(a, 0) + norm(a, 0, Dims::drop, 3); }},
      {"cumsum", [](const Array& a) { return cumsum(a, 1); }},
      {"sort", [](const Array& a) { return sort(a); }},
      {"scatter", [&](const Array& a) { return scatter(a, places, a(_, range(0, 2))); }},
      {"scatter_add", [&](const Array& a) { return scatter_add(a, places, a(_, range(0, 2))); }},
      {"scatter_max", [&](const Array& a) { return scatter_max(a, places, -a(_, range(0, 2))); }},
      {"cummin", [](const Array& a) { return cummin(a, 1); }},
  };
  for (const auto& [name, f] : functions) {
    INFO(name);
    CHECK(gradient_error(f, x) < 1e-7);
  }

  const Mapping products = [](const Array& a) { return cumprod(a, 1); };
  const Array with_zeros = array({0.5, 0.0, 2.0, 0.0, -1.5, 1.5, -2.0, 0.0, 0.7, 3.0}, {2, 5});
  CHECK(gradient_error(products, with_zeros) < 1e-7);
  CHECK(gradient_error([&](const Array& a) { return weighted_gradient(products, a); }, with_zeros) < 1e-7);
  CHECK(floats(weighted_gradient([](const Array& a) { return norm(a); }, zeros({2}, f64))) == Floats{0, 0});
}

TEST_CASE("a mistake names the function and the shapes") {
  const Array x = zeros({2, 3}), whole = zeros({2, 3}, i32);
  const std::vector<std::pair<std::string, std::function<void()>>> mistakes{
      {"arange: the step cannot be 0", [] { arange(0, 5, 0); }},
      {"arange: u8 cannot hold 299", [] { arange(0, 300, u8); }},
      {"clip: u8 cannot hold 300", [] { clip(zeros({2}, u8), 0, 300); }},
      {"arange: cannot go from 0 to inf", [] { arange(0, INFINITY); }},
      {"linspace: the shape [-1] has a negative size", [] { linspace(0, 1, -1); }},
      {"meshgrid: [2, 3] is not a vector", [&] { meshgrid(x, x); }},
      {"squeeze: axis 1 of [2, 3] does not have size 1", [&] { squeeze(x, 1); }},
      {"expand_dims: axis 3 is out of range for [2, 3]", [&] { expand_dims(x, 3); }},
      {"moveaxis: 2 axes of [2, 3] are to move to 1 places",
       [&] {
         moveaxis(x, {0, 1}, 0);
       }},
      {"tile: the count -1 is negative", [&] { tile(x, {-1}); }},
      {"past the limit of 2^56", [&] { repeat(x, INT64_MAX, 0); }},
      {"repeat: a count is negative",
       [&] {
         repeat(x, array({2, -1}), 0);
       }},
      {"pad: cannot add -1 and 0 elements to axis 0 of [2, 3]",
       [&] {
         pad(x, {-1, 0});
       }},
      {"pad: there are widths for 3 axes",
       [&] {
         pad(x, {{1, 1}, {1, 1}, {1, 1}});
       }},
      {"pad: cannot write f32 into an array of i32", [&] { pad(whole, 1, 0.5); }},
      {"pad: axis 0 of [0] has no element", [] { pad(zeros({0}), 1, PadMode::edge); }},
      {"tril: [3] has fewer than two axes", [&] { tril(x(0)); }},
      {"var: axis 2 is out of range for [2, 3]", [&] { var(x, 2); }},
      {"topk: cannot choose 4 elements along axis -1 of [2, 3]", [&] { topk(x, 4); }},
      {"searchsorted: values of [3] do not fit [2, 3]", [&] { searchsorted(x, x(0)); }},
      {"scatter: indices of [3] do not fit [2, 3]", [&] { scatter(x, whole(0), 1); }},
      {"scatter_add: indices must be integers", [&] { scatter_add(x, x, 1); }},
      {"integers: [3, 3) is empty", [] { random::integers({1}, 3, 3); }},
      {"bernoulli: 1.5 is not a probability", [] { random::bernoulli({1}, 1.5); }},
  };
  for (const auto& [expected, mistake] : mistakes) {
    const std::string message = message_of<Error>(mistake);
    INFO(message);
    CHECK(contains(message, expected));
  }
}

TEST_CASE("numbers at the edge of their type are kept, or refused") {
  CHECK(arange(0.0F, 0.3F, 0.1F).size() == 3);
  CHECK_THROWS_AS(arange(UINT64_MAX - 3, UINT64_MAX, u64), TypeError);
  CHECK_THROWS_AS(random::integers({1}, 0, UINT64_MAX, u64), TypeError);
  CHECK_THROWS_AS(random::uniform({1}, -3e38, 3e38), Error);
  CHECK_THROWS_AS(norm(zeros({0}), {}, Dims::drop, -INFINITY), ShapeError);
  CHECK(norm(zeros({0}), {}, Dims::drop, INFINITY).item<float>() == 0);
}

TEST_CASE("a few updates in bf16 add up before they are rounded") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  CHECK(index_add(array({256}, bf16), zeros({8}, i32), 1).item<float>() == 264);
}
