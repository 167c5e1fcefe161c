// Reductions, normalisations and losses whose results fit, although a middle value would not.
#include <numeric>
#include <ops/reduce/line_runs.hpp>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/host.hpp"
#include "../../support/slopes.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using Reals = std::vector<Real>;

Array numbers(const Reals& values, DType dtype = f32) { return upload({{std::ssize(values)}, dtype, values}); }

Array row(const Reals& values) { return reshape(numbers(values), {1, -1}); }

Array slope(const Mapping& f, const Array& x) {
  return value_and_grad([&](const Arrays& at) { return sum(f(at[0])); }, {x}).grads[0];
}

std::string error(const Array& found, const Reals& expected, double ulps = 8) {
  Host values = download(found);
  for (Real& value : values.values) value += 0;  // either zero will do
  return difference(values, {found.shape(), found.dtype(), expected}, ulps);
}

}  // namespace

TEST_CASE("a product is right whatever its partial products are") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  Reals counting(200), cancelling(200, 0x1p100);
  std::iota(counting.begin(), counting.end(), 0);
  std::fill(cancelling.begin() + 100, cancelling.end(), 0x1p-100);
  cancelling[7] *= -3;
  CHECK(error(prod(numbers(counting)), {0}, 0) == "");
  CHECK(error(prod(numbers(cancelling)), {-3}, 0) == "");

  const auto product = [](const Array& x) { return prod(x); };
  CHECK(error(prod(numbers({0x1p-149, 0x1p127, 3})), {0x3p-22}, 0) == "");
  CHECK(error(prod(numbers({1e30, -1e30, 1})), {-infinite}) == "");
  CHECK(error(prod(numbers({infinite, 0, 1})), {not_a_number}) == "");
  CHECK(error(slope(product, numbers({0x1p-100, 0x1p-100, 0x1p90})), {0x1p-10, 0x1p-10, 0}) == "");
  CHECK(error(slope(product, numbers({0, 0x1p100, 0x1p20})), {0x1p120, 0, 0}) == "");
  CHECK(error(slope(product, numbers({-infinite, 2, 3})), {6, -infinite, -infinite}) == "");
}

TEST_CASE("a norm and its gradient are right at both ends of the range") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  for (const Real unit : {1e19L, 1e-25L, 6e37L, 0x1p-126L, 1.0L}) {
    INFO(unit);
    const Array x = numbers({3 * unit, -4 * unit});
    CHECK(error(norm(x), {5 * unit}) == "");
    CHECK(error(slope([](const Array& a) { return norm(a); }, x), {0.6, -0.8}) == "");
    CHECK(error(norm(x, {}, Dims::drop, 3), {std::cbrt(Real{91}) * unit}, 32) == "");
    CHECK(error(norm(x, {}, Dims::drop, -2), {2.4 * unit}, 32) == "");
  }
  CHECK(error(norm(numbers({infinite, 1})), {infinite}) == "");
  CHECK(error(norm(numbers({not_a_number, 1e30})), {not_a_number}) == "");
}

TEST_CASE("long rows keep their range, in no more launches than a sum") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const auto launches = [](const Array& result) {
    reset_stats();
    eval(result);
    return stats().launches;
  };
  for (const Real value : {0x1p118L, 0x1p-126L}) {
    const Array x = numbers(Reals(1 << 18, value));
    const int64_t of_sum = launches(sum(x));
    const Array length = norm(x), average = mean(x);
    CHECK(launches(length) == of_sum);
    CHECK(launches(average) == of_sum);
    CHECK(error(length, {512 * value}) == "");
    CHECK(error(average, {value}) == "");
  }
}

TEST_CASE("means and spreads are right at both ends of the range") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const auto variance = [](const Array& x) { return var(x); };
  const auto deviation = [](const Array& x) { return kiln::std(x); };
  const auto normalised = [](const Array& x) { return nn::layer_norm(x, {4}); };
  const Real root3 = std::sqrt(Real{3});
  for (const Real unit : {0x1.8p127L, 1e20L, 1e-25L}) {
    INFO(unit);
    const Array x = numbers({unit, unit, unit, -unit});
    CHECK(error(mean(x), {unit / 2}) == "");
    CHECK(error(deviation(x), {unit * root3 / 2}) == "");
    CHECK(error(slope(deviation, x), {root3 / 12, root3 / 12, root3 / 12, -root3 / 4}) == "");
    const Real step = unit / 2 / std::sqrt(0.75 * unit * unit + 1e-5L);
    CHECK(error(normalised(x), {step, step, step, -3 * step}) == "");
  }
  CHECK(error(var(numbers({0x1p65, 0, 0, 0})), {0x3p126}) == "");
  CHECK(error(slope(variance, numbers({0x1p127, 0, 0, 0})), {0x3p124, -0x1p124, -0x1p124, -0x1p124}) == "");
  // The mean of these is no f32.
  CHECK(error(var(numbers({0x1p24, 0x1p24 + 2, 0x1p24, 0x1p24 + 2})), {1}) == "");
  CHECK(error(normalised(numbers(Reals(4, 3e38))), Reals(4, 0)) == "");
  CHECK(error(avg_pool2d(reshape(numbers(Reals(4, 3e38)), {2, 2}), 2), {3e38}) == "");
  CHECK(error(nn::mse_loss(numbers({0x1p64, 0, 0, 0}), zeros({4})), {0x1p126}) == "");

  nn::RunningStats running{zeros({1}), zeros({1})};
  CHECK(error(nn::batch_norm(reshape(numbers({0x1p64, -0x1p64}), {2, 1}), running, true, {}, 0.125), {1, -1}) == "");
  CHECK(error(running.var, {0x1p126}) == "");
}

TEST_CASE("lines that are taken in runs keep their digits and their range") {
  const DeviceScope scope(narrowed_device(gpu_shapes));
  constexpr int64_t length = 9984;
  // Each column has its first number in one third, and the others in turns after that.
  const auto columns = [](const std::vector<Reals>& cases) {
    return upload(tabulated({length, std::ssize(cases)}, f32,
                            [&](const Place& at) { return cases[at[1]][at[0] < length / 3 ? 0 : 1 + at[0] % 2]; }));
  };
  constexpr Real big = 0x1p24, most = 0x1.8p127L, tiny = 0x1p-100L, nan = not_a_number;
  const Array x = columns({{big, big, big + 2},  // no f32 is the mean of these, or of a run
                           {most, -most, -most},
                           {0, tiny, tiny},
                           {tiny, 1e30, 1e30},
                           {7, 7, 7},
                           {1, 2, infinite},
                           {nan, 1, 2}});
  REQUIRE(detail::LineRuns::of(x, 0));
  const Real unit = std::sqrt(Real{2}) / 3;  // the deviation of a third of zeros among ones
  const Arrays moments{mean(x, 0), kiln::std(x, 0)};
  eval(moments);
  CHECK(error(moments[0], {big, -most / 3, tiny * 2 / 3, 2e30L / 3, 7, infinite, nan}) == "");
  CHECK(error(moments[1], {2 * unit, 2 * most * unit, tiny * unit, 1e30 * unit, 0, nan, nan}) == "");
  const Array steps = columns({{0, 3, 3}, {5, 2, 2}});
  const Array slopes = slope([](const Array& a) { return kiln::std(a, 0); }, steps);
  CHECK(error(slopes(0), {-2 / (3 * unit * length), 2 / (3 * unit * length)}) == "");

  const Array y = columns({{-infinite, 1000, 1000},
                           {-infinite, -infinite, -infinite},
                           {1e30, 1, infinite},
                           {nan, 1, 2},
                           {0, -1, -2},
                           {-1e30, 1, 1},
                           {5, 5, 5}});
  constexpr int64_t each = length / 3;
  const Real third = std::log(Real{each}), two = third + std::log(Real{2});
  CHECK(error(logsumexp(y, 0),
              {1000 + two, -infinite, infinite, nan, third + std::log(1 + std::exp(-1.0L) + std::exp(-2.0L)), 1 + two,
               5 + std::log(Real{length})}) == "");
  // The others' powers are lost beside the largest's 1, unless they are summed apart.
  const Array peak = upload(tabulated({length, 2}, f32, [](const Place& at) { return at[0] == 5000 ? 0 : -40; }));
  CHECK(error(log_softmax(peak, 0)(5000), Reals(2, -(length - 1) * std::exp(-40.0L))) == "");
}

TEST_CASE("f64 has the same care") {
  if (!current_device().features().f64) return skip("the device has no f64");
  for (const Real unit : {1e300L, 1e-300L}) {
    const Array x = numbers({3 * unit, -4 * unit}, f64);
    CHECK(error(norm(x), {5 * unit}) == "");
    CHECK(error(kiln::std(x), {3.5 * unit}) == "");
  }
  CHECK(error(prod(numbers({0x1p1000, 0x1p1000, 0x1p-1000, 0x3p-1074}, f64)), {0x3p-74}) == "");
}

TEST_CASE("running totals come back from beyond the range") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  constexpr Real most = 0x1p127;
  CHECK(error(cumsum(numbers({most, most, -most, -most, 1})), {most, infinite, most, 0, 1}) == "");
  const auto last = [](const Array& x) { return cumprod(x)(-1); };
  CHECK(error(slope(last, numbers({0x1p-100, 0x1p-100, 0x1p100, 0x1p100})), {0x1p100, 0x1p100, 0x1p-100, 0x1p-100}) ==
        "");
}

TEST_CASE("integers are reduced before they are rounded to f32") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const auto pair = [](Real a, Real b, DType dtype = i64) { return numbers({a, b}, dtype); };
  CHECK(error(var(pair(1700000001, 1700000050)), {600.25}, 0) == "");
  CHECK(error(var(pair(-0x1p63, 0x1p63L - 1)), {0x1p126}) == "");
  CHECK(error(kiln::std(pair(1700000001, 1700000050, i32)), {24.5}) == "");
  CHECK(error(mean(pair(0x1p60L + 1, -0x1p60)), {0.5}, 0) == "");
  CHECK(error(mean(pair(-0x1p63, -0x1p62)), {-0x3p61}, 0) == "");
  CHECK(error(mean(pair(0x1p64L - 1, 0x1p63, u64)), {0x3p62}, 0) == "");
  const Real e = std::exp(Real{1});
  CHECK(error(softmax(pair(1700000001, 1700000002)), {1 / (1 + e), e / (1 + e)}) == "");
}

TEST_CASE("a small result is not lost beside 1") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const Real gap = 17.3F, small = std::exp(-gap);
  const Array x = numbers({0, -gap});
  CHECK(error(log_softmax(x), {-small, -gap}) == "");
  CHECK(error(logsumexp(x), {small}) == "");
  CHECK(error(slope([](const Array& a) { return nn::cross_entropy(a, array(0, i32)); }, x), {-small, small}) == "");
  CHECK(error(slope([](const Array& a) { return softmax(a)(0); }, x), {small, -small}) == "");
  CHECK(error(nn::binary_cross_entropy_with_logits(numbers({gap, -gap}), numbers({1, 0})), {small}) == "");
  CHECK(error(nn::binary_cross_entropy(numbers({small}), numbers({0})), {small}) == "");
  CHECK(error(nn::gelu(numbers({-6, -infinite})), {-3 * std::erfc(6 / std::sqrt(Real{2})), 0}, 128) == "");
}

TEST_CASE("an infinity that plays no part leaves a loss finite") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const Real ln2 = std::log(Real{2});
  const Array masked = row({-infinite, 0, 0});
  const auto soft = [](const Array& x) { return nn::cross_entropy(x, row({0, 0, 1})); };
  CHECK(error(soft(masked), {ln2}) == "");
  CHECK(error(slope(soft, masked), {0, 0.5, -0.5}) == "");
  const nn::ClassLossOptions smoothed{.weight = numbers({0, 1, 1}), .label_smoothing = 0.75};
  CHECK(error(nn::cross_entropy(masked, array({2}), smoothed), {0.75 * ln2}) == "");
  CHECK(error(nn::binary_cross_entropy_with_logits(numbers({infinite, -infinite}), numbers({1, 0})), {0}) == "");

  const auto ignoring = [](const Array& x) { return nn::cross_entropy(reshape(x, {2, 2}), array({-100, 1})); };
  CHECK(error(slope(ignoring, numbers({-infinite, -infinite, 0, 0})), {0, 0, 0.5, -0.5}) == "");
}

TEST_CASE("an element that is not chosen has a gradient of 0, whatever its slope") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const Array x = numbers({0, 4});
  CHECK(error(slope([](const Array& a) { return where(a > 0, 2 * sqrt(a), 0); }, x), {0, 0.5}) == "");
  CHECK(error(slope([](const Array& a) { return log(a)(1); }, x), {0, 0.25}) == "");
  CHECK(error(slope([](const Array& a) { return max(log(a)); }, x), {0, 0.25}) == "");
  CHECK(error(slope([](const Array& a) { return take(log(a), array({1, 1}), 0); }, x), {0, 0.5}) == "");
  // Here nothing is left out, and the product has no value.
  CHECK(error(slope([](const Array& a) { return square(sqrt(a)); }, x), {not_a_number, 1}) == "");
}

TEST_CASE("the derivatives that are written out can be differentiated again") {
  if (!current_device().features().f64) return skip("the device has no f64");
  const Array x = reshape(numbers({0, -1.2, 2.5, 0, 0, 0.9}, f64), {2, 3});
  const Mapping each = [](const Array& a) {
    return nn::layer_norm(a, {3}) + softmax(a) + log_softmax(a) + cumprod(a, 1) +
           norm(a, 1, keepdims) * var(a, 1, keepdims) + prod(a, 1, keepdims);
  };
  CHECK(gradient_error(each, x) < 1e-6);
  CHECK(gradient_error([&](const Array& a) { return weighted_gradient(each, a); }, x) < 1e-6);
}
