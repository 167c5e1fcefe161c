// Interpolation, slopes and integrals of samples, held against functions for which they are exact.
#include "../../support/catch.hpp"
#include "../../support/host.hpp"
#include "../../support/slopes.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using Reals = std::vector<Real>;

constexpr Real gone = not_a_number, huge = 0x1p127;

Host list(const Reals& values, DType dtype = f32) { return {{std::ssize(values)}, dtype, values}; }
Array numbers(const Reals& values, DType dtype = f32) { return upload(list(values, dtype)); }

}  // namespace

TEST_CASE("interp follows the line between the two nearest points") {
  const auto error = [](const Reals& x, const Reals& xp, const Reals& fp, const Reals& expected) {
    return difference(interp(numbers(x), numbers(xp), numbers(fp)), list(expected));
  };
  CHECK(error({-infinite, 0, 0.25, 1, 4, 5, 6, gone}, {0, 1, 5}, {2, 4, -4}, {2, 2, 2.5, 4, -2, -4, -4, gone}) == "");
  CHECK(error({0.5, 1, 1.5}, {0, 1, 1, 2}, {1, 2, 5, 6}, {1.5, 5, 5.5}) == "");
  CHECK(error({0, 0.5, 1, 2.5, 3.5, 4}, {0, 1, 2, 3, 4}, {1, gone, infinite, infinite, 2},
              {1, gone, gone, infinite, infinite, 2}) == "");
  CHECK(error({huge / 2, huge}, {-huge, huge}, {-huge, huge}, {huge / 2, huge}) == "");
  CHECK(error({}, {1}, {2}, {}) == "");

  const Array x = transpose(array({-1, 0, 2, 3}, {2, 2}, i64)) + (int64_t{1} << 60);
  CHECK(difference(interp(x, numbers({0x1p60, 0x1p60L + 2}, i64), numbers({1, 2}, f16), 7, 8),
                   {{2, 2}, f16, {7, 2, 1, 8}}) == "");

  // As f16, each of these numbers would be the nearest point.
  const Array coarse = numbers({2048, 2050, 2052}, f16), peak = numbers({0, 1, 0});
  CHECK(interp(2049.5, coarse, peak, 7, 8).item<float>() == 0.75);
  CHECK(interp(2052.5, coarse, peak, 7, 8).item<float>() == 8);
}

TEST_CASE("gradient is exact for parabolas, and trapezoid for lines") {
  const Reals x{0, 0.5, 2, 2.5, 4};
  const auto table = [&](auto of) {
    return tabulated({5, 2}, f32, [&](const Place& at) { return of(x[at[0]], Real(at[1] + 1)); });
  };
  const auto strided = [](const Host& y) { return transpose(upload(host::transpose(y, {1, 0}))); };
  const Array parabolas = strided(table([](Real t, Real k) { return k * t * t + t; }));
  CHECK(difference(gradient(parabolas, numbers(x), 0, 2), table([](Real t, Real k) { return 2 * k * t + 1; }), 4) ==
        "");
  const Array lines = strided(table([](Real t, Real k) { return k * t + 1; }));
  CHECK(difference(trapezoid(lines, numbers(x), 0), list({12, 20})) == "");

  CHECK(difference(gradient(numbers({1, 2, 4, gone, 11}), 0.5), list({2, 3, gone, 7, gone})) == "");
  CHECK(difference(gradient(numbers({-huge, huge, huge}), 4), list({huge / 2, huge / 4, 0})) == "");
  CHECK(difference(gradient(numbers({0x1p63L + 3, 0x1p63L + 1}, u64)), list({-2, -2})) == "");
  CHECK(gradient(zeros({0, 3}, f16), 1, 1).shape() == Shape{0, 3});

  CHECK(trapezoid(numbers({huge, huge, huge, -huge, -huge}), 1.5).item<float>() == 1.5 * huge);
  CHECK(std::isnan(trapezoid(numbers({1, gone, 2, 3}), 2).item<float>()));
  CHECK(trapezoid(zeros({0})).item<float>() == 0);
}

TEST_CASE("interp, gradient and trapezoid have the gradients of finite differences") {
  if (!current_device().features().f64) return skip("the device has no f64");
  const Array rows = array({0.1, 0.7, 1.5, 3.0, 2.0, -1.0, 0.5, 0.8, -1.0, 0.3, 2.9, 4.0}, {3, 4});
  CHECK(gradient_error([](const Array& a) { return interp(a(2), a(0), a(1)); }, rows) < 1e-7);
  CHECK(gradient_error([](const Array& a) { return gradient(a(1), a(0)) + trapezoid(a(2), a(0)); }, rows) < 1e-7);
}

TEST_CASE("bad samples are named") {
  const Array y = ones({2, 3});
  CHECK(contains(message_of<ShapeError>([&] { interp(y, ones({3}), ones({2})); }), "not [3] and [2]"));
  CHECK(contains(message_of<ShapeError>([&] { interp(y, ones({0}), ones({0})); }), "interp:"));
  CHECK(contains(message_of<ShapeError>([&] { gradient(y); }), "Name an axis"));
  CHECK(contains(message_of<ShapeError>([&] { gradient(y, 1, 0, 2); }), "fewer than the 3 samples"));
  CHECK(contains(message_of<Error>([&] { gradient(y, 1, 1, 3); }), "1 or 2, not 3"));
  CHECK(contains(message_of<TypeError>([&] { trapezoid(y, 1e-50); }), "trapezoid: f32 cannot hold the spacing 1e-50"));
  CHECK(contains(message_of<ShapeError>([&] { trapezoid(y, ones({2})); }), "coordinates of [2] do not fit axis -1"));
}
