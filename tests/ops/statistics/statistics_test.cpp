// Quantiles, the reductions that leave NaN out, histograms, covariances and sets, against plain loops on the host.
#include <map>
#include <numeric>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/host.hpp"
#include "../../support/slopes.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using Reals = std::vector<Real>;

constexpr Real gone = not_a_number;

Array numbers(const Reals& values, DType dtype = f32) { return upload({{std::ssize(values)}, dtype, values}); }

std::string error(const Array& found, const Reals& expected, double ulps = 0) {
  Host values = download(found);
  for (Real& value : values.values) value += 0;  // either zero will do
  if (values.values.size() != expected.size()) return fmt::format("the shape is {}", found.shape());
  return difference(values, {found.shape(), found.dtype(), expected}, ulps);
}

std::string complaint(const Array& spoilt) {
  return message_of<ShapeError>([&] { spoilt.to_vector<double>(); });
}

Reals without_nans(Reals row) {
  std::erase_if(row, [](Real value) { return std::isnan(value); });
  return row;
}

Real quantile_of(Reals row, Real q) {
  if (row.empty() || without_nans(row).size() < row.size()) return gone;
  std::ranges::sort(row);
  const Real place = q * (row.size() - 1), low = row[static_cast<size_t>(place)];
  return low + (row[static_cast<size_t>(std::ceil(place))] - low) * (place - std::floor(place));
}

Real mean_of(const Reals& row) { return std::accumulate(row.begin(), row.end(), Real{0}) / row.size(); }

Real covariance_of(const Reals& a, const Reals& b, Real correction) {
  Real total = 0;
  for (size_t k = 0; k < a.size(); ++k) total += (a[k] - mean_of(a)) * (b[k] - mean_of(b));
  return a.size() > correction ? total / (a.size() - correction) : gone;
}

/// Of [3, 4, 5], and strided. Along axes 0 and 2, one row has no NaN, one has two, one has one number, and one none.
struct Gappy {
  Gappy() {
    for_each_place(values.shape, [&](const Place& at) {
      if (at[1] == 3 || (at[1] == 2 && at[0] + at[2] > 0) || (at[1] == 1 && at[0] + at[2] == 1)) values[at] = gone;
    });
    x = transpose(upload(host::transpose(values, {2, 1, 0})));
  }

  Reals each_row(const std::function<Real(const Reals&)>& fold) const {
    return host::reduce(values, {0, 2}, f32, fold).values;
  }
  Reals of_numbers(const std::function<Real(const Reals&)>& fold) const {
    return each_row([&](const Reals& row) { return fold(without_nans(row)); });
  }

  Host values = tidy({3, 4, 5}, f32);
  Array x;
};

Array with_holes(const Array& x) { return x + where(x > 3, array(NAN, f64), 0); }

void check_gradients(const std::map<std::string, Mapping>& functions) {
  if (!current_device().features().f64) return skip("the device has no f64");
  const Array x = array({0.3, -1.2, 2.5, 0.9, 1.7, -0.4, 0.1, 3.1, -2.2, 1.1}, {2, 5});
  for (const auto& [name, function] : functions) {
    INFO(name);
    CHECK(gradient_error(function, x) < 1e-7);
  }
}

}  // namespace

TEST_CASE("quantiles lie between the two nearest elements") {
  const Gappy data;
  const Reals q{0, 0.3125, 0.5, 0.96875, 1};
  Reals strict, lenient;
  for (const Real each : q) {
    const auto fold = [&](const Reals& row) { return quantile_of(row, each); };
    std::ranges::copy(data.each_row(fold), std::back_inserter(strict));
    std::ranges::copy(data.of_numbers(fold), std::back_inserter(lenient));
  }
  CHECK(error(quantile(data.x, numbers(q), {0, 2}), strict) == "");
  CHECK(error(nanquantile(data.x, numbers(q), {0, 2}), lenient) == "");
  CHECK(error(nanmedian(data.x, {0, 2}), {lenient.begin() + 8, lenient.begin() + 12}) == "");
  CHECK(quantile(data.x, numbers(q), {0, 2}, keepdims).shape() == Shape{5, 1, 4, 1});
  CHECK(median(data.x, keepdims).shape() == Shape{1, 1, 1});
  CHECK(median(astype(data.x, f16), 1).dtype() == f16);
  CHECK(median(zeros({0, 3}), 1).shape() == Shape{0});
  CHECK(error(median(zeros({0, 2}, i32), 0), {gone, gone}) == "");
}

TEST_CASE("quantiles are right at the ends of the range, with no f64") {
  const DeviceScope scope(narrowed_device(least_gpu));
  const auto of = [](const Reals& values, double q) { return quantile(numbers(values), q); };
  CHECK(error(of({-0x1p127, 0x1.8p127}, 0.5), {0x1p125}) == "");
  CHECK(error(of({0x1p127, 0x1.8p127}, 0.5), {0x1.4p127}) == "");
  CHECK(error(of({infinite, infinite}, 0.3), {infinite}) == "");
  CHECK(error(of({-infinite, 1}, 0.9), {-infinite}) == "");
  CHECK(error(of({-infinite, infinite}, 0.5), {gone}) == "");
  CHECK(error(of({-infinite, 2, infinite}, 0.5), {2}) == "");
  CHECK(error(of({0, 0x1p120}, 0x1p-110), {1024}) == "");
  CHECK(error(of({-0x1p60, 0}, 1 - 0x1p-40), {-0x1p20}) == "");
  Reals eleven(11, infinite);
  eleven[0] = eleven[1] = 7;
  CHECK(error(of(eleven, 0.1), {7}) == "");
  eleven[0] = eleven[1] = eleven[2] = -infinite, eleven[3] = 7;
  CHECK(error(of(eleven, 0.3), {7}) == "");
  CHECK(error(median(numbers({-0x1p62 - 1.0L, 0x1p62 + 4.0L}, i64)), {1.5}) == "");
}

TEST_CASE("a quantile has its exact place among more than 2^24 elements", "[large]") {
  const DeviceScope scope(narrowed_device("f64=0"));
  constexpr int64_t size = (1 << 25) + 4;
  for (const double q : {0.75, 0.9999}) {
    const Real place = static_cast<Real>(static_cast<float>(q)) * (size - 1);
    const auto whole = static_cast<int64_t>(place);
    CHECK(error(quantile(arange(size) - whole, array(q, f32)), {place - whole}, 2) == "");
  }
  const Array x = astype(arange(size) - size / 4 * 3, f32);
  CHECK(error(nanquantile(pad(x, 1, NAN), 0.75), {-0.75}) == "");
}

TEST_CASE("the nan reductions leave NaN out") {
  const Gappy data;
  const Axes axes{0, 2};
  const auto extreme = [](bool largest) {
    return [=](const Reals& row) { return row.empty() ? gone : row[host::place_of_extreme(row, largest)]; };
  };
  const auto total = [](const Reals& row) { return std::accumulate(row.begin(), row.end(), Real{0}); };
  const auto product = [](const Reals& row) {
    return std::accumulate(row.begin(), row.end(), Real{1}, std::multiplies()) + 0;
  };
  const auto variance = [](const Reals& row) { return covariance_of(row, row, 1); };
  const auto spread = [](const Reals& row) { return std::sqrt(covariance_of(row, row, 0)); };
  CHECK(error(nansum(data.x, axes), data.of_numbers(total)) == "");
  CHECK(error(nanprod(data.x, axes), data.of_numbers(product), 8) == "");
  CHECK(error(nanmean(data.x, axes), data.of_numbers(mean_of), 3) == "");
  CHECK(error(nanmin(data.x, axes), data.of_numbers(extreme(false))) == "");
  CHECK(error(nanmax(data.x, axes), data.of_numbers(extreme(true))) == "");
  CHECK(error(nanvar(data.x, axes, Dims::drop, 1), data.of_numbers(variance), 8) == "");
  CHECK(error(nanstd(data.x, axes), data.of_numbers(spread), 8) == "");
  CHECK(error(nanargmin(numbers({gone, infinite, infinite})), {1}) == "");
  CHECK(error(nanargmax(numbers({1, gone, 3, 3})), {2}) == "");
  CHECK(error(nansum(zeros({0})), {0}) == "");
  CHECK(error(nanmean(zeros({0})), {gone}) == "");
  CHECK(nansum(arange(3)).dtype() == i64);
  CHECK(nanstd(astype(data.x, bf16), keepdims).dtype() == bf16);

  // Middle values that would overflow, and a mean that no f32 holds.
  const auto in_one_row = [](const Reals& values) {
    Host padded{{3, 4, 5}, f32, Reals(60, gone)};
    std::ranges::copy(values, padded.values.begin());
    return transpose(upload(host::transpose(padded, {2, 1, 0})));
  };
  CHECK(error(nanmean(in_one_row({0x1p127, 0x1.8p127}), axes), {0x1.4p127, gone, gone, gone}) == "");
  CHECK(error(nanstd(in_one_row({-0x1p127, 0x1p127}), axes), {0x1p127, gone, gone, gone}, 4) == "");
  CHECK(error(nanstd(in_one_row({0x1p24, 0x1p24 + 2}), axes), {1, gone, gone, gone}, 4) == "");
}

TEST_CASE("a histogram puts each edge and its neighbours in their bins, however fine those are") {
  const auto [low, high] = GENERATE(table<double, double>({{-0.3, 0.7}, {1000, 1002}, {1000, 1000.05}, {-1e30, 3e29}}));
  constexpr int bins = 1000;
  const std::vector edges = histogram(zeros({0}), bins, low, high).edges.to_vector<float>();
  std::vector<float> values;
  for (const float edge : edges)
    values.insert(values.end(), {std::nextafter(edge, -3e38F), edge, std::nextafter(edge, 3e38F)});
  std::vector<int64_t> counts(bins);
  for (const float value : values) {
    if (value >= edges.front() && value <= edges.back())
      ++counts[std::upper_bound(edges.begin(), edges.end() - 1, value) - edges.begin() - 1];
  }
  CHECK(histogram(array(values), bins, low, high).counts.to_vector<int64_t>() == counts);
}

TEST_CASE("counts of many elements are i64 too") {
  const Array counts = bincount(arange(3000001) % 3, 4);
  CHECK(counts.dtype() == i64);
  CHECK(counts.to_vector<int64_t>() == std::vector<int64_t>{1000001, 1000000, 1000000, 0});
}

TEST_CASE("a histogram's counts agree with its edges") {
  const Reals edges = download(histogram(zeros({0}), 10, -0.3, 0.7).edges).values;
  REQUIRE(edges.size() == 11);
  Reals values{gone, infinite, -infinite, std::nextafter(0.7F, 1.0F)};
  for (size_t k = 0; k < edges.size(); ++k) {
    CHECK(std::abs(edges[k] - (-0.3L + k / 10.0L)) < 3e-8);
    values.insert(values.end(), k + 1, edges[k]);
    values.push_back(std::nextafter(static_cast<float>(edges[k]), -1.0F));
  }
  CHECK(error(histogram(numbers(values), 10, -0.3, 0.7).counts, {2, 3, 4, 5, 6, 7, 8, 9, 10, 22}) == "");
  CHECK(error(histogram(numbers({2, 2, 3}), 2, 2, 2).counts, {0, 2}) == "");
  CHECK(error(histogram(numbers({-3e38, -1, 3e38}), 2, -3e38, 3e38).counts, {2, 1}) == "");
  CHECK(error(histogram(zeros({0}), 2, 0, 1).counts, {0, 0}) == "");

  constexpr Real far = 0x1p60;
  const Array stamps = numbers({far - 1, far, far + 63, far + 64, far + 255, far + 256, far + 257}, i64);
  CHECK(error(histogram(stamps, 4, 0x1p60, 0x1p60 + 256).counts, {2, 1, 0, 2}) == "");
  CHECK(error(histogram(stamps, 4, -0x1p66, 0x1p66).counts, {0, 0, 7, 0}) == "");
  // The nearest f32 to the middle edge is 9000000, and to the last 12000001.
  const Array counted = numbers({6000000, 9000000, 9000000, 9000001, 12000000, 12000001, 0}, i64);
  CHECK(error(histogram(counted, 2, 6000000, 12000000.75).counts, {3, 2}) == "");
}

TEST_CASE("bincount counts, or sums weights") {
  const Array indices = transpose(array({3, 0, 3, 1, 3, 0}, {2, 3}));
  CHECK(difference(bincount(indices, 5), {{5}, i64, {2, 1, 0, 3, 0}}) == "");
  CHECK(error(bincount(zeros({0}, i32), 2), {0, 0}) == "");
  CHECK(difference(bincount(indices, 5, 3), {{5}, i64, {6, 3, 0, 9, 0}}) == "");
}

TEST_CASE("covariances and correlations are those of each pair of rows") {
  Host values = tidy({2, 3, 8}, f32);
  const auto each_pair = [&](const std::function<Real(const Reals&, const Reals&)>& of) {
    const auto row = [&](int64_t batch, int64_t k) {
      const auto first = values.values.begin() + (batch * 3 + k) * 8;
      return Reals(first, first + 8);
    };
    return tabulated({2, 3, 3}, f32, [&](const Place& at) { return of(row(at[0], at[1]), row(at[0], at[2])); });
  };
  const auto covariance = [](const Reals& a, const Reals& b) { return rounded(covariance_of(a, b, 1), f32); };
  const auto correlation = [](const Reals& a, const Reals& b) {
    return covariance_of(a, b, 0) / std::sqrt(covariance_of(a, a, 0) * covariance_of(b, b, 0));
  };
  const auto check = [&] {
    const Array x = transpose(upload(host::transpose(values, {2, 1, 0})));
    CHECK(difference(cov(x), each_pair(covariance), 4) == "");
    CHECK(difference(corrcoef(x), each_pair(correlation), 8) == "");
  };
  check();
  for (int64_t k = 0; k < 8; ++k) {
    values[{0, 0, k}] *= 0x1p120;
    values[{0, 1, k}] *= 0x1p-100;
    values[{0, 2, k}] += 0x1p20;
    values[{1, 1, k}] = 3;
  }
  values[{1, 2, 4}] = gone;
  check();

  CHECK(cov(arange(3)).shape() == Shape{});
  CHECK(corrcoef(ones({3}, f16), ones({2, 3}, f16)).dtype() == f16);
}

TEST_CASE("the unique family gives sorted values, with their places and counts") {
  const Array x = reshape(numbers({3, gone, -0.0, 3, 0, gone, -infinite, 3}), {2, 4});
  const auto [values, indices, inverse, counts] = unique_all(x);
  CHECK(difference(values, {{5}, f32, {-infinite, -0.0, 3, gone, gone}}) == "");
  CHECK(error(indices, {6, 2, 0, 1, 5}) == "");
  CHECK(difference(inverse, {{2, 4}, i64, {2, 3, 1, 2, 1, 4, 0, 2}}) == "");
  CHECK(error(counts, {1, 2, 3, 1, 1}) == "");
  CHECK(error(unique_counts(x).counts, {1, 2, 3, 1, 1}) == "");
  CHECK(unique_values(zeros({2, 0})).shape() == Shape{0});
  CHECK(unique_inverse(zeros({2, 0})).inverse_indices.shape() == Shape{2, 0});
}

TEST_CASE("isin compares exactly") {
  const Array x = transpose(reshape(numbers({1, gone, -0.0, 9, infinite, 2}), {2, 3}));
  CHECK(difference(isin(x, numbers({gone, 9, 0, 2, 9})), {{3, 2}, boolean, {0, 1, 0, 0, 1, 1}}) == "");
  CHECK(error(isin(x, zeros({0})), Reals(6, 0)) == "");
  CHECK(error(isin(numbers({0x1p60, 0x1p60L + 1, 2}, i64), numbers({2.5, 0x1p60})), {1, 0, 0}) == "");
}

TEST_CASE("the statistics are right for long integers, 16-bit weights and no observations", "[large]") {
  CHECK(error(cov(numbers({0x1p60, 0x1p60L + 2}, i64), numbers({5, 1}), 0), {1, -2, -2, 4}) == "");
  CHECK(error(unique_values(numbers({0x1p60L + 1, 0x1p60, 0x1p60L + 1}, i64)), {0x1p60, 0x1p60L + 1}) == "");
  CHECK(error(cov(zeros({1, 0})), {gone}) == "");
  // An f16 sum would stall at 2048.
  CHECK(difference(bincount(zeros({3000}, i32), 2, array(1, f16)), {{2}, f16, {3000, 0}}) == "");
  if (!current_device().features().f64) return skip("the device has no f64");
  const Array stamps = numbers({0x1p60, 0x1p60L + 0x1p30 + 2}, i64);
  CHECK(cov(stamps, numbers({-1, 1}, f64), 0)(0, 1).item<double>() == 0x1p29 + 1);
}

TEST_CASE("a covariance keeps its digits over millions of observations", "[large]") {
  constexpr int64_t size = (1 << 23) + 6;
  const Array signs = astype(arange(size) % 2 * 2 - 1, f32);
  const Real a = 0.7F, b = -1.3F;
  CHECK(error(cov(signs * 0.7F, signs * -1.3F, 0), {a * a, a * b, a * b, b * b}, 1024) == "");
}

TEST_CASE("the statistics with rules of their own have the gradients of finite differences") {
  check_gradients({{"nanquantile", [](const Array& a) { return nanquantile(with_holes(a), sigmoid(a(0)), 1); }},
                   {"nanvar", [](const Array& a) { return nanvar(with_holes(a), 1) + nanmean(with_holes(a), 1); }},
                   {"cov", [](const Array& a) { return cov(a); }}});
}

TEST_CASE("a NaN takes no share of an extreme's gradient, even among infinities") {
  const auto greatest = [](const Arrays& at) { return nanmax(at[0]); };
  const auto slopes = [&](const Array& x) { return value_and_grad(greatest, {x}).grads[0]; };
  CHECK(error(slopes(numbers({gone, -INFINITY, gone})), {0, 1, 0}) == "");
  CHECK(error(slopes(numbers({2, gone, 2})), {0.5, 0, 0.5}) == "");
  CHECK(error(slopes(numbers({gone, gone, gone})), {0, 0, 0}) == "");
}

TEST_CASE("the other statistics have the gradients of finite differences", "[large]") {
  const auto skipping = [](const Array& a) {
    const Array x = with_holes(a);
    return stack({nansum(x, 1), nanprod(x, 1), nanmin(x, 1), nanmax(x, 1), nanstd(x, 1), nanmedian(x, 1)});
  };
  check_gradients({{"nan", skipping},
                   {"median", [](const Array& a) { return median(a, 0); }},
                   {"corrcoef", [](const Array& a) { return corrcoef(a); }},
                   {"unique_values", unique_values},
                   {"histogram", [](const Array& a) { return histogram(a, 3, -2, 3, a).counts; }}});
  const auto middle = [](const Arrays& at) { return nanmedian(at[0]); };
  CHECK(error(value_and_grad(middle, {numbers({gone, gone})}).grads[0], {0, 0}) == "");
}

TEST_CASE("bad arguments of the statistics are named, and those in arrays with no wait") {
  const Array x = numbers({1, 2, 3});
  const int64_t launches = stats().launches;
  const Array negative = bincount(array({0, -1}), 2), beyond = bincount(array({0, 2}), 2);
  const Array outside = quantile(x, numbers({0.5, 1.5})), unknown = quantile(x, numbers({gone, 0}));
  const Array nowhere = nanargmax(numbers({gone, gone}));
  CHECK(stats().launches == launches);
  CHECK(contains(complaint(negative), "bincount: index -1 is out of range for an axis of size 2"));
  CHECK(contains(complaint(beyond), "bincount: index 2 is"));
  CHECK(contains(complaint(outside), "quantile, of a q outside [0, 1]"));
  CHECK(contains(complaint(unknown), "quantile, of a q outside [0, 1]"));
  CHECK(contains(complaint(nowhere), "nanargmax, of nothing but NaN"));

  CHECK(contains(message_of<ShapeError>([&] { quantile(x, 50); }), "quantile: q is 50"));
  CHECK(contains(message_of<ShapeError>([&] { median(x, 1); }), "median:"));
  const Array deep = ones({1, 1, 1, 1, 1, 1, 1, 1});
  CHECK(contains(message_of<ShapeError>([&] { quantile(deep, x, keepdims); }), "quantile: the result for"));
  CHECK(contains(message_of<ShapeError>([&] { nansum(x, 1); }), "nansum:"));
  CHECK(contains(message_of<ShapeError>([&] { nanmin(zeros({0})); }), "nanmin: an axis of [0] has size 0"));
  CHECK(contains(message_of<TypeError>([&] { bincount(x, 4); }), "bincount: indices must be integers"));
  CHECK(contains(message_of<ShapeError>([&] { bincount(arange(2), 4, x); }), "bincount:"));
  CHECK(contains(message_of<ShapeError>([&] { histogram(x, 0, 0, 1); }), "at least 1 bin"));
  CHECK(contains(message_of<Error>([&] { histogram(x, 2, 1, 0); }), "from 1 to 0"));
  CHECK(contains(message_of<TypeError>([&] { histogram(x, 2, 0, 1e300); }), "histogram:"));
  CHECK(contains(message_of<ShapeError>([&] { cov(x, ones({4})); }), "cov: [3] and [4]"));
}
