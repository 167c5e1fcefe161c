#include <cmath>
#include <limits>
#include <random>

#include "../../support/catch.hpp"
#include "../../support/products.hpp"

namespace {

using namespace kiln;
using test::contains;
using test::Known;
using test::message_of;

struct Pool {
  Shape images;
  Size2 window;
  Pool2dOptions options;
  Shape result;
};

struct Pooled {
  std::vector<double> maxima, means, max_gradient, mean_gradient;
};

Pooled by_loops(const Pool& pool, const Known& x, const Known& dy) {
  const auto& [images, window, options, result] = pool;
  const Size2 stride = options.stride.value_or(window);
  Pooled pooled{{}, {}, std::vector<double>(x.values.size()), std::vector<double>(x.values.size())};
  for (int64_t i = 0; i < result.elements(); ++i) {
    const int64_t top = i / result[-1] % result[-2] * stride.height - options.padding.height;
    const int64_t left = i % result[-1] * stride.width - options.padding.width;
    const int64_t bottom = std::min(top + window.height, images[-2] + options.padding.height);
    const int64_t right = std::min(left + window.width, images[-1] + options.padding.width);
    const auto area = static_cast<double>((bottom - top) * (right - left));
    int64_t best = -1;
    double total = 0;
    for (int64_t row = std::max<int64_t>(top, 0); row < std::min(bottom, images[-2]); ++row) {
      for (int64_t column = std::max<int64_t>(left, 0); column < std::min(right, images[-1]); ++column) {
        const int64_t at = (i / (result[-2] * result[-1]) * images[-2] + row) * images[-1] + column;
        if (best < 0 || x.values[at] > x.values[best]) best = at;
        total += x.values[at];
        pooled.mean_gradient[at] += dy.values[i] / area;
      }
    }
    pooled.maxima.push_back(x.values[best]);
    pooled.means.push_back(total / area);
    pooled.max_gradient[best] += dy.values[i];
  }
  return pooled;
}

double distance(const Array& got, const std::vector<double>& exact) {
  const std::vector<double> values = got.to_vector<double>();
  REQUIRE(values.size() == exact.size());
  double total = 0;
  for (size_t i = 0; i < exact.size(); ++i) total += std::abs(values[i] - exact[i]);
  return total / static_cast<double>(exact.size());
}

/// The values are five small integers, so most windows have equal maxima.
void check(const Pool& pool, uint32_t seed) {
  test::RandomProducts random(seed, 0);
  const Known x = random.operand(pool.images, f32, false), dy = random.operand(pool.result, f32, false);
  const auto gradient = [&](auto pooling) {
    return value_and_grad([&](const Arrays& at) { return sum(pooling(at[0], pool.window, pool.options) * dy.array); },
                          {x.array})
        .grads[0];
  };
  const Array maxima = max_pool2d(x.array, pool.window, pool.options),
              means = avg_pool2d(x.array, pool.window, pool.options);
  INFO(pool.images << " by " << pool.window.height << " x " << pool.window.width << ", seed " << seed);
  REQUIRE(maxima.shape() == pool.result);
  const Array max_gradient = gradient(max_pool2d), mean_gradient = gradient(avg_pool2d);
  eval(maxima, means, max_gradient, mean_gradient);
  const Pooled exact = by_loops(pool, x, dy);
  CHECK(distance(maxima, exact.maxima) == 0);
  CHECK(distance(max_gradient, exact.max_gradient) == 0);
  CHECK(distance(means, exact.means) < 1e-6);
  CHECK(distance(mean_gradient, exact.mean_gradient) < 1e-6);
}

}  // namespace

TEST_CASE("pools and their gradients agree with loops") {
  check({{2, 3, 12, 13}, 3, {}, {2, 3, 4, 4}}, 1);
  check({{2, 9, 8}, {3, 4}, {.stride = Size2{2, 3}, .padding = {1, 2}, .ceil_mode = true}, {2, 5, 4}}, 2);
  const DeviceScope scope(detail::open_narrowed(current_device(), "shapes=gpu,group=256"));
  check({{7, 6}, 2, {.stride = 3, .ceil_mode = true}, {3, 2}}, 3);
  check({{2, 9, 8}, {6, 7}, {.stride = 3, .padding = {0, 1}}, {2, 2, 2}}, 4);
}

TEST_CASE("pools of random geometry agree with loops", "[large]") {
  const DeviceScope scope(detail::open_narrowed(current_device(), GENERATE("", "shapes=gpu,group=256")));
  for (uint32_t seed = 0; seed < 16; ++seed) {
    std::mt19937 engine(seed);
    const auto upto = [&](int64_t most) { return 1 + static_cast<int64_t>(engine()) % most; };
    const Size2 window{upto(8), upto(8)}, stride{upto(4), upto(4)};
    const Pool2dOptions options{
        stride, {upto(window.height / 2 + 1) - 1, upto(window.width / 2 + 1) - 1}, upto(2) == 1};
    const auto count = [&](int64_t size, int64_t side, int64_t step, int64_t padding) {
      const int64_t last = (size + 2 * padding - side + (options.ceil_mode ? step - 1 : 0)) / step;
      return last * step < size + padding ? last + 1 : last;
    };
    const Shape images{upto(3), window.height + upto(12) - 1, window.width + upto(12) - 1};
    check({images,
           window,
           options,
           {images[0], count(images[1], window.height, stride.height, options.padding.height),
            count(images[2], window.width, stride.width, options.padding.width)}},
          seed);
  }
}

TEST_CASE("NaN wins a max pool, and padding never does") {
  const DeviceScope scope(detail::open_narrowed(current_device(), GENERATE("", "shapes=gpu,group=256")));
  const float nan = std::numeric_limits<float>::quiet_NaN(), infinity = std::numeric_limits<float>::infinity();
  const Array x = array({-infinity, 1.F, nan, -3.F}, {1, 4});
  Array y;
  const auto pooled = [&](const Arrays& at) { return sum(y = max_pool2d(at[0], {1, 2}, {.padding = {0, 1}})); };
  CHECK(value_and_grad(pooled, {x}).grads[0].to_vector<float>() == std::vector<float>{1, 0, 1, 1});
  const std::vector<float> maxima = y.to_vector<float>();
  CHECK((maxima[0] == -infinity && std::isnan(maxima[1]) && maxima[2] == -3));
  CHECK(max_pool2d(array({-7, -9}, {1, 2}, i8), {1, 2}, {.padding = {0, 1}}).to_vector<int>() ==
        std::vector<int>{-7, -9});
}

TEST_CASE("a GPU's pools of overlapping windows make no padded copy, and their gradients have gradients") {
  const auto second_gradient = [](auto pooling) {
    const Array x = test::RandomProducts(5, 0).operand({2, 9, 8}, f32, true).array;
    const auto energy = [&](const Arrays& at) { return sum(square(pooling(at[0], 3, {.stride = 2, .padding = 1}))); };
    return value_and_grad([&](const Arrays& at) { return sum(square(value_and_grad(energy, at).grads[0])); }, {x})
        .grads[0]
        .template to_vector<double>();
  };
  const std::vector<double> of_maxima = second_gradient(max_pool2d), of_means = second_gradient(avg_pool2d);
  const DeviceScope scope(detail::open_narrowed(current_device(), "shapes=gpu,group=256"));
  CHECK(second_gradient(max_pool2d) == of_maxima);
  CHECK(distance(array(second_gradient(avg_pool2d), f32), of_means) < 1e-6);

  const Array x = array(std::vector<float>(144, 1), {2, 9, 8});
  reset_stats();
  eval(max_pool2d(x, 3, {.stride = 2, .padding = 1}));
  CHECK(stats().launches == 1);
}

TEST_CASE("a pool that cannot work says why") {
  const auto refusal = [](const Shape& images, Size2 window, const Pool2dOptions& options) {
    return message_of<ShapeError>([&] { max_pool2d(zeros(images), window, options); });
  };
  CHECK(refusal({1, 4, 4}, 5, {}) ==
        "max_pool2d: cannot pool [1, 4, 4] by 5 x 5: the window is larger than the padded input.");
  CHECK(contains(refusal({4, 4}, 3, {.padding = 2}), "the padding is 2"));
  CHECK(contains(refusal({4, 4}, 3, {.stride = 0}), "the stride is 0"));
  CHECK(contains(refusal({4, 4}, 0, {}), "a window's sides"));
  CHECK(contains(refusal({4}, 2, {}), "two axes"));
  CHECK(avg_pool2d(zeros({0, 4, 4}), 2).shape() == Shape{0, 2, 2});
}
