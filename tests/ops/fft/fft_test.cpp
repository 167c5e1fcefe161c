// Transforms against their definition. Each shape has kernels of its own, which are slow to build, so there are few.
#include <kiln/fft.hpp>
#include <numbers>

#include "../../support/complex.hpp"
#include "../../support/devices.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using std::numbers::pi;

/// Numbers on the host, with NumPy's operations on them.
struct Signal {
  explicit Signal(const Array& x) : shape(x.shape()), numbers(on_host(x)) {}

  /// Element k of each line along `axis` becomes `f(line, k)`.
  template <class F>
  Signal along(int axis, int64_t length, F f) const {
    const Shape lines = detail::around(shape, axis);
    Signal result = *this;
    result.shape[axis] = length;
    result.numbers.resize(result.shape.elements());
    for (int64_t outer = 0; outer < lines[0]; ++outer) {
      for (int64_t inner = 0; inner < lines[2]; ++inner) {
        Complexes line;
        for (int64_t k = 0; k < lines[1]; ++k) line.push_back(numbers[(outer * lines[1] + k) * lines[2] + inner]);
        for (int64_t k = 0; k < length; ++k) result.numbers[(outer * length + k) * lines[2] + inner] = f(line, k);
      }
    }
    return result;
  }

  Signal resized(int axis, int64_t length) const {
    return along(axis, length, [](const Complexes& line, int64_t k) { return k < std::ssize(line) ? line[k] : 0; });
  }

  Signal transformed(int axis, bool inverse = false, double scale = 1) const {
    const int64_t n = shape[axis];
    const auto size = static_cast<double>(n);
    Complexes roots;
    for (int64_t k = 0; k < n; ++k)
      roots.push_back(
          std::polar(inverse ? scale / size : scale, (inverse ? 2 : -2) * pi * static_cast<double>(k) / size));
    return along(axis, n, [&](const Complexes& line, int64_t k) {
      Complex total = 0;
      for (int64_t j = 0; j < n; ++j) total += line[j] * roots[j * k % n];
      return total;
    });
  }

  /// As irfft, which has no use for the imaginary parts of the lowest and the highest frequency.
  Signal to_reals(int axis, int64_t n) const {
    const auto whole = [n](const Complexes& half, int64_t k) { return 2 * k <= n ? half[k] : std::conj(half[n - k]); };
    Signal result = resized(axis, n / 2 + 1).along(axis, n, whole).transformed(axis, true);
    for (Complex& z : result.numbers) z = z.real();
    return result;
  }

  Shape shape;
  Complexes numbers;
};

void check(const Array& actual, const Signal& expected, double tolerance = 1e-5) {
  check_numbers(actual, expected.shape, expected.numbers, tolerance);
}

void check_reals(const Array& actual, const std::vector<double>& expected) {
  check_numbers(actual, {expected.size()}, {expected.begin(), expected.end()});
}

int64_t launches_of(const Array& x) {
  reset_stats();
  eval(x);
  return stats().launches;
}

}  // namespace

TEST_CASE("transforms of rows of any length") {
  const int64_t length = GENERATE(1, 12, 17);
  CAPTURE(length);
  const Array z = irregular({3, length}), x = irregular({3, length}, f32), half = irregular({3, length / 2 + 1});
  check(fft::fft(z), Signal(z).transformed(1));
  check(fft::ifft(z), Signal(z).transformed(1, true));
  check(fft::rfft(x), Signal(x).transformed(1).resized(1, length / 2 + 1));
  check(fft::irfft(half, {length}), Signal(half).to_reals(1, length));
  CHECK(on_host(half) == on_host(irregular(half.shape())));
}

TEST_CASE("transforms cut, pad and scale, and take views and any dtype") {
  const Array z = irregular({20, 3});
  check(fft::fft(transpose(z), {12}), Signal(transpose(z)).resized(1, 12).transformed(1));
  const Array whole = reshape(arange(24), {3, 8});
  check(fft::fft(whole, {.length = 12, .norm = fft::Norm::forward}),
        Signal(whole).resized(1, 12).transformed(1, false, 1.0 / 12));
  const Array window = reshape(z, {5, 12})(range(1, 4));
  check(fft::ifft(window, {.norm = fft::Norm::ortho}), Signal(window).transformed(1, true, std::sqrt(12)));

  const Array x = irregular({3, 12}, f32);
  check(fft::ihfft(x), Signal(x).transformed(1, true).resized(1, 7));
  check(fft::hfft(fft::ihfft(x)), Signal(x));
  CHECK(fft::rfft(astype(x, f16)).dtype() == complex64);
  CHECK(fft::irfft(zeros({0, 7}, complex64)).shape() == Shape{0, 12});
  CHECK(on_host(fft::fftn(zeros({0, 4}), 1)).empty());
  if (!current_device().features().f64) return skip("the device has no f64");
  const Array precise = irregular({3, 12}, complex128);
  check(fft::fft(precise), Signal(precise).transformed(1), 1e-14);
}

TEST_CASE("transforms along any axes") {
  const Array z = irregular({3, 12}), x = irregular({3, 12}, f32), cube = irregular({2, 5, 3}, f32);
  check(fft::fftn(z), Signal(z).transformed(0).transformed(1));
  check(fft::ifftn(z, {1, 0}), Signal(z).transformed(0, true).transformed(1, true));
  const Array spectrum = fft::rfftn(x);
  check(spectrum, Signal(x).transformed(0).transformed(1).resized(1, 7));
  check(fft::irfftn(spectrum), Signal(x));
  check(fft::fftn(z, {}, {.lengths = {12}}), Signal(z).transformed(1));

  const Array middle = fft::rfft(cube, {.axis = 1});
  check(middle, Signal(cube).transformed(1).resized(1, 3));
  check(fft::irfft(middle, {5, 1}), Signal(cube));
}

TEST_CASE("a row that is too long for local memory takes several launches") {
  const DeviceScope scope(narrowed_device("group=64,local=4K"));
  const int64_t length = GENERATE(1024, 521);
  const Array x = irregular({2, length}, f32), spectrum = fft::rfft(x);
  CHECK(launches_of(spectrum) > 1);
  if (length == 1024) check(fft::irfft(spectrum), Signal(x));  // which must leave its input as it is
  check(spectrum, Signal(x).transformed(1).resized(1, length / 2 + 1));
}

TEST_CASE("a stored array costs no pass but the transform's, and a plan is made once") {
  const Array z = irregular({3, 12}), x = irregular({3, 12}, f32);
  CHECK(launches_of(fft::fft(z)) == 1);
  CHECK(launches_of(fft::ifft(fft::fft(z) * z)) == 3);
  CHECK(launches_of(fft::irfft(fft::rfft(x))) == 2);
  CHECK(launches_of(fft::fft(z)) == 1);
  CHECK(stats().plans + stats().compiles + stats().copies == 0);
  CHECK(contains(explain({fft::fft(z)}), "fft_12_complex64"));
}

TEST_CASE("NaN stays in its row") {
  std::vector<float> values(36, 1);
  values[13] = NAN;
  const Complexes spectrum = on_host(fft::rfft(array(values, {3, 12})));
  for (size_t k = 0; k < spectrum.size(); ++k) CHECK(std::isnan(std::abs(spectrum[k])) == (k / 7 == 1));
}

TEST_CASE("transforms have gradients") {
  const int64_t length = GENERATE(12, 17);
  check_slopes([](const Array& z) { return fft::fft(z); }, irregular({3, length}), 1);
  check_slopes([](const Array& z) { return fft::ifft(z); }, irregular({3, length}), 1);
  check_slopes([](const Array& x) { return fft::rfft(x); }, irregular({3, length}, f32), 1);
  check_slopes([&](const Array& z) { return fft::irfft(z, {length}); }, irregular({3, length / 2 + 1}), 1);
}

TEST_CASE("a scan's body may transform") {
  const Array z = irregular({3, 12});
  const auto body = [](const Arrays& carry, const Arrays&) { return ScanResult{{fft::fft(carry[0])}, {}}; };
  check(scan(body, {z}, {}, {.length = 2}).carry[0], Signal(z).transformed(1).transformed(1));
}

TEST_CASE("frequencies and shifts") {
  check_reals(fft::fftfreq(5, 0.1), {0, 2, 4, -4, -2});
  check_reals(fft::fftfreq(4), {0, 0.25, -0.5, -0.25});
  check_reals(fft::rfftfreq(4), {0, 0.25, 0.5});
  check_reals(fft::fftshift(array({0, 1, 2, -2, -1})), {-2, -1, 0, 1, 2});
  check_reals(fft::ifftshift(array({-2, -1, 0, 1, 2})), {0, 1, 2, -2, -1});
}

TEST_CASE("windows") {
  check_reals(fft::hanning(5), {0, 0.5, 1, 0.5, 0});
  check_reals(fft::hanning(4, {.periodic = true}), {0, 0.5, 1, 0.5});
  check_reals(fft::hamming(5), {0.08, 0.54, 1, 0.54, 0.08});
  check_reals(fft::blackman(5), {0, 0.34, 1, 0.34, 0});
  check_reals(fft::bartlett(4), {0, 2.0 / 3, 2.0 / 3, 0});
  check_reals(fft::kaiser(5, 5), {0.03671089, 0.55285177, 1, 0.55285177, 0.03671089});  // I0(5 sqrt(1 - t^2)) / I0(5)
  check_reals(fft::hanning(1), {1});
  CHECK(fft::blackman(0).size() == 0);
}

TEST_CASE("convolve and correlate, directly and by transforms") {
  using enum fft::Mode;
  const Array a = array({1, 2, 3}), v = array({1, 10});
  CHECK(fft::convolve(a, v).dtype() == i32);
  check_reals(fft::convolve(a, v), {1, 12, 23, 30});
  check_reals(fft::convolve(v, a, same), {1, 12, 23});
  check_reals(fft::correlate(a, v), {21, 32});
  check_reals(fft::correlate(v, a, same), {32, 21, 10});
  CHECK(fft::convolve(array({1.0F, 2.0F}), array({INFINITY, 1.0F})).to_vector<float>() ==
        std::vector{INFINITY, INFINITY, 2.0F});

  const DType dtype = GENERATE(f32, complex64);
  const int64_t terms = dtype == f32 ? 65 : 4;
  const Array signals = irregular({2, 96}, dtype), filter = irregular({terms}, dtype, 2);
  const Complexes taps = on_host(filter);
  const auto lagged = [&](const Complexes& line, int64_t k) {
    Complex total = 0;
    for (int64_t j = 0; j < terms; ++j) total += line[k + j] * std::conj(taps[j]);
    return total;
  };
  check(fft::correlate(signals, filter), Signal(signals).along(1, 97 - terms, lagged));
  if (dtype == complex64) check_slopes([&](const Array& w) { return fft::correlate(signals, w); }, filter, 1);
}

TEST_CASE("stft transforms windowed frames") {
  const Array x = irregular({16}, f32), window = irregular({10}, f32, 2);
  const Complexes samples = on_host(x), weights = on_host(window);
  Complexes frames;
  for (int k = 0; k < 12; ++k) {
    for (const int middle : {0, 7, 14}) {
      const int at = std::abs(middle + k - 6);
      frames.push_back(k == 0 || k == 11 ? 0 : samples[std::min(at, 30 - at)] * weights[k - 1]);
    }
  }
  check(fft::stft(x, 12, {.hop = 7, .window = window}),
        Signal(array(frames, {12, 3}, complex64)).transformed(0).resized(0, 7));
  CHECK(fft::stft(zeros({0, 18}, complex64), 12, {.center = false}).shape() == Shape{0, 12, 3});
}

TEST_CASE("bad calls of transforms are refused") {
  const Array x = ones({3, 4});
  const auto shape_error = [](const std::function<void()>& call) { return message_of<ShapeError>(call); };
  CHECK(shape_error([&] { fft::fft(x, {0}); }) ==
        "fft: the length along axis 1 of [3, 4] would be 0, but must be at least 1.");
  CHECK(shape_error([&] { fft::irfft(ones({1})); }).starts_with("irfft: the length"));
  CHECK(shape_error([&] { fft::ifft(x, {.axis = 2}); }).starts_with("ifft: "));
  CHECK(shape_error([&] { fft::fftn(x, {0, 0}); }).starts_with("fftn: "));
  CHECK(shape_error([&] {
          fft::fftn(x, {0, 1}, {.lengths = {4}});
        }).starts_with("fftn: there are 1 lengths for 2 axes"));
  CHECK(shape_error([&] { fft::rfftn(ones({})); }).starts_with("rfftn: there is no axis"));
  CHECK(shape_error([&] { fft::convolve(x, ones({0})); }).starts_with("convolve: [0] has no samples"));
  CHECK(shape_error([&] { fft::correlate(x, ones({2, 2})); }).starts_with("correlate: "));
  CHECK(shape_error([&] { fft::stft(x, 8, {.center = false}); }).starts_with("stft: a frame of 8 is longer"));
  CHECK(shape_error([&] { fft::stft(x, 2, {.window = ones({3})}); }).starts_with("stft: a window of [3]"));
  CHECK(shape_error([&] { fft::hanning(-1); }).starts_with("hanning: "));
  CHECK(message_of<TypeError>([&] { fft::rfft(ones({4}, complex64)); }).starts_with("rfft: not defined for complex64"));
  CHECK(message_of<OutOfMemory>([&] { fft::fft(ones({(int64_t{1} << 50) + 1})); }).starts_with("fft: "));
}

TEST_CASE("the slices of vmap are further lines of one transform") {
  const Array x = irregular({3, 2, 12}, f32);
  const auto f = [](const Array& v) { return fft::irfft(fft::fft(fft::rfft(v), {.axis = -2})); };
  const auto mapped = [&](const Array& all) {
    return vmap([&](const Arrays& v) { return Arrays{f(v[0])}; }, {all})[0];
  };
  const auto launches = [](const Array& result) {
    reset_stats();
    eval(result);
    return stats().launches;
  };
  const Array whole = f(x), by_slices = mapped(x);
  CHECK(launches(whole) == launches(by_slices));
  check_numbers(by_slices, x.shape(), on_host(whole));
  check_slopes(mapped, x, 1);
}
