// Complex transforms of 2^24 elements. The group is empty without VkFFT.
#include "groups.hpp"

#if __has_include(<vkFFT.h>)

#include <complex>
#include <kiln/fft.hpp>
#include <numbers>

#include "../harness/check.hpp"

namespace bench {
namespace {

using namespace kiln;
using Complex = std::complex<double>;

std::vector<Complex> roots_of_unity(int64_t count) {
  std::vector<Complex> roots;
  for (int64_t k = 0; k < count; ++k)
    roots.push_back(std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(count)));
  return roots;
}

/// Holds some frequencies, from the first to the last, against the definition.
void check_transform(const Array& spectrum, const Array& signal, bool both_axes) {
  const int64_t rows = signal.shape()[0], columns = signal.shape()[1], count = both_axes ? 8 : 256;
  const auto x = signal.to_vector<std::complex<float>>(), y = spectrum.to_vector<std::complex<float>>();
  const auto down = roots_of_unity(rows), across = roots_of_unity(columns);
  Vector found, expected;
  for (int64_t sample = 0; sample < count; ++sample) {
    const int64_t position = sample * (signal.size() - 1) / (count - 1), p = position / columns, q = position % columns;
    Complex total = 0;
    for (int64_t row = both_axes ? 0 : p; row < (both_axes ? rows : p + 1); ++row) {
      Complex line = 0;
      for (int64_t k = 0; k < columns; ++k) line += Complex(x[row * columns + k]) * across[k * q % columns];
      total += both_axes ? line * down[row * p % rows] : line;
    }
    found.insert(found.end(), {y[position].real(), y[position].imag()});
    expected.insert(expected.end(), {total.real(), total.imag()});
  }
  check_close("the spectrum", found, expected, 1e-4);
}

Workload transform(std::string name, const Shape& defined, const Shape& smoke, bool both_axes) {
  const auto run = [=](const Bench& bench) {
    const Shape shape = bench.options().smoke ? smoke : defined;
    const Array z = stored(to_complex(random::normal(shape), random::normal(shape)));
    bench.record(bench.measure({
        .build = [&] { return Arrays{both_axes ? fft::fftn(z) : fft::fft(z)}; },
        .check = [&](const Arrays& results) { check_transform(results[0], z, both_axes); },
        .inputs = {z},
    }));
  };
  return {std::move(name), Suits::gpu, run};
}

}  // namespace

Group fft_group() {
  return {"fft",
          {
              transform("fft_rows_1024", {16384, 1024}, {16, 16}, false),
              transform("fft_rows_1009", {16627, 1009}, {16, 17}, false),
              transform("fft_4096x4096", {4096, 4096}, {16, 16}, true),
          }};
}

}  // namespace bench

#else

bench::Group bench::fft_group() { return {"fft", {}}; }

#endif
