// Complex arrays, against std::complex.
#include "../../support/complex.hpp"

#include <limits>
#include <numbers>

#include "../../support/devices.hpp"
#include "../../support/files.hpp"
#include "../../support/fixtures.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

constexpr Complex i{0, 1};
constexpr double infinity = std::numeric_limits<double>::infinity(),
                 not_a_number = std::numeric_limits<double>::quiet_NaN();

struct Function {
  const char* name;
  Array (*ours)(const Array&);
  Complex (*theirs)(Complex);
};

#define STANDARD(name)                                        \
  {                                                           \
    #name, kiln::name, [](Complex z) { return std::name(z); } \
  }
const std::vector<Function> standard{STANDARD(sqrt), STANDARD(exp),  STANDARD(log),   STANDARD(sin),   STANDARD(cos),
                                     STANDARD(tan),  STANDARD(sinh), STANDARD(cosh),  STANDARD(tanh),  STANDARD(asin),
                                     STANDARD(acos), STANDARD(atan), STANDARD(asinh), STANDARD(acosh), STANDARD(atanh)};
const std::vector<Function> further{STANDARD(log10),
                                    {"log2", kiln::log2, [](Complex z) { return std::log(z) / std::numbers::ln2; }},
                                    {"log1p", kiln::log1p, [](Complex z) { return std::log(1.0 + z); }},
                                    {"expm1", kiln::expm1, [](Complex z) { return std::exp(z) - 1.0; }},
                                    {"rsqrt", kiln::rsqrt, [](Complex z) { return 1.0 / std::sqrt(z); }}};

/// What `f` gives for each position up to `count`.
template <class F>
Complexes tabulated(size_t count, F f) {
  Complexes all;
  for (size_t k = 0; k < count; ++k) all.emplace_back(f(k));
  return all;
}

/// Each part by itself, since a small one may be all that a program wants. Beside NaN no sign is demanded.
template <class T>
bool agree(Complex found, Complex expected, bool signs) {
  const auto part = [&](double a, double wide) {
    const double b = std::abs(wide) > std::numeric_limits<T>::max() ? wide * infinity : static_cast<T>(wide);
    if (std::isnan(a) || std::isnan(b)) return std::isnan(a) && std::isnan(b);
    if (signs && std::signbit(a) != std::signbit(b)) return false;
    if (std::isinf(a) || std::isinf(b)) return std::abs(a) == std::abs(b);
    return std::abs(std::abs(a) - std::abs(b)) <=
           32 * std::numeric_limits<T>::epsilon() * std::abs(b) + std::numeric_limits<T>::min();
  };
  return part(found.real(), expected.real()) && part(found.imag(), expected.imag());
}

template <class T>
void check_standard_functions() {
  std::vector<std::complex<T>> points;
  const std::vector<double> sizes{0, 1e-30, 1e-4, 0.3, 1, 1.5, 7, 30, 1e4, 1e30, infinity, not_a_number};
  for (const double x : sizes) {
    for (const double y : sizes) {
      for (const int quadrant : {0, 1, 2, 3}) points.emplace_back(quadrant % 2 == 0 ? x : -x, quadrant < 2 ? y : -y);
    }
  }
  const Array z = array(points);
  Arrays results;
  for (const Function& function : standard) results.push_back(function.ours(z));
  eval(results);
  for (size_t f = 0; f < standard.size(); ++f) {
    const Complexes found = on_host(results[f]);
    std::string wrong;
    for (size_t k = 0; k < points.size(); ++k) {
      const Complex at = points[k], expected = standard[f].theirs(at);
      const bool signs = std::isfinite(at.real()) && std::isfinite(at.imag());
      if (agree<T>(found[k], expected, signs) || wrong.size() > 500) continue;
      wrong += fmt::format("\n({}, {}): ({}, {}), not ({}, {})", at.real(), at.imag(), found[k].real(), found[k].imag(),
                           expected.real(), expected.imag());
    }
    CAPTURE(standard[f].name, z.dtype(), wrong);
    CHECK(wrong.empty());
  }
}

int64_t launches_of(const Arrays& arrays) {
  reset_stats();
  eval(arrays);
  return stats().launches;
}

}  // namespace

TEST_CASE("complex dtypes promote, and a std::complex is a weak number") {
  const Array z = zeros({2}, complex64);
  CHECK((z * 2.5).dtype() == complex64);
  CHECK((z + ones({2}, i64)).dtype() == complex64);
  CHECK((ones({2}, f16) * i).dtype() == complex64);
  CHECK(Array(i).dtype() == complex64);
  CHECK(abs(z).dtype() == f32);
  CHECK(to_complex(1, ones({3, 1}, u8)).shape() == Shape{3, 1});
  CHECK(conj(Array(i)).item<Complex>() == -i);
  CHECK(Array(2).item<Complex>() == 2.0);
  CHECK(on_host(array({1, 2})) == Complexes{1, 2});
  CHECK(on_host(full({2}, 1.0 + i, complex64)) == Complexes{1.0 + i, 1.0 + i});
  CHECK(on_host(arange(2, complex64)) == Complexes{0, 1});
  CHECK(contains(message_of<TypeError>([] { array(1e60 * i, complex64); }), "cannot hold 1e+60"));
  if (!current_device().features().f64) return skip("the device has no f64");
  CHECK((z * ones({2}, f64)).dtype() == complex128);
  CHECK((ones({}, f64) * (0.1 * i)).item<Complex>() == 0.1 * i);
  CHECK(astype(array({0.1 + i}), complex64).item<Complex>() == Complex(0.1F, 1));
}

TEST_CASE("complex arithmetic broadcasts, and mixes with reals") {
  const Array a = irregular({3, 5}), b = irregular({5}, complex64, 2), r = irregular({5}, f32, 3);
  const Complexes x = on_host(a), y = on_host(b), t = on_host(r);
  using Host = Complex (*)(Complex, Complex, double);
  const std::vector<std::pair<Array, Host>> cases{
      {a * b + r - (2 - a), [](Complex p, Complex q, double s) { return p * q + s - (2.0 - p); }},
      {a / b - r / a + a / r, [](Complex p, Complex q, double s) { return p / q - s / p + p / s; }},
      {(a * 1e30) / (b * 1e30), [](Complex p, Complex q, double) { return p / q; }},
      {-conj(a) * i + sign(b), [](Complex p, Complex q, double) { return -std::conj(p) * i + q / std::abs(q); }},
      {to_complex(abs(a), angle(b)), [](Complex p, Complex q, double) { return Complex(std::abs(p), std::arg(q)); }},
      {pow(a, b) + pow(a, r), [](Complex p, Complex q, double s) { return std::pow(p, q) + std::pow(p, s); }},
      {pow(a, -3) + pow(2, b), [](Complex p, Complex q, double) { return 1.0 / (p * p * p) + std::pow(2.0, q); }},
      {where(r > 0, a, i), [](Complex p, Complex, double s) { return s > 0 ? p : i; }},
  };
  Arrays results;
  for (const auto& each : cases) results.push_back(each.first);
  eval(results);
  for (const auto& each : cases)
    check_numbers(each.first, {3, 5},
                  tabulated(15, [&](size_t k) { return each.second(x[k], y[k % 5], t[k % 5].real()); }));

  const Array odd = array(Complexes{0, {1, not_a_number}, {infinity, 1}, i}, complex64);
  const Array tests =
      stack({isnan(odd), isinf(odd), isfinite(odd), odd == i, astype(odd, boolean), isclose(odd, i + 1e-7)});
  CHECK(tests.to_vector<int>() == std::vector{0, 1, 0, 0, 0, 0, 1, 0, 1, 0, 0, 1, 0, 0, 0, 1, 0, 1, 1, 1, 0, 0, 0, 1});
  CHECK(on_host(pow(zeros({3}, complex64), array({0.0F, 1.0F, 2.5F}))) == Complexes{1, 0, 0});
}

TEST_CASE("the maths functions have C's branch cuts, signed zeros and infinities") {
#if !defined(__GLIBC__) || !defined(__GLIBCXX__)
  return skip("std::complex is known to be exact enough only where it calls glibc");
#endif
  check_standard_functions<float>();
  if (!current_device().features().f64) return skip("the device has no f64");
  check_standard_functions<double>();
}

TEST_CASE("the maths functions have PyTorch's gradients") {
  const Array z = irregular({12}), weights = irregular({12}, complex64, 2);
  const Complexes at = on_host(z), factors = on_host(weights);
  std::vector<Function> all = standard;
  all.insert(all.end(), further.begin(), further.end());
  Arrays gradients, values;
  for (const Function& function : all) {
    const auto loss = [&](const Arrays& v) { return sum((function.ours(v[0]) * weights).real()); };
    gradients.push_back(value_and_grad(loss, {z}).grads[0]);
  }
  for (const Function& function : further) values.push_back(function.ours(z));
  eval(gradients, values);
  for (size_t f = 0; f < all.size(); ++f) {
    CAPTURE(all[f].name);
    const auto slope = [&](size_t k, Complex along) {
      return ((all[f].theirs(at[k] + 1e-6 * along) - all[f].theirs(at[k] - 1e-6 * along)) * factors[k]).real() / 2e-6;
    };
    check_numbers(gradients[f], {12}, tabulated(12, [&](size_t k) { return Complex(slope(k, 1), slope(k, i)); }));
    if (f >= standard.size())
      check_numbers(values[f - standard.size()], {12}, tabulated(12, [&](size_t k) { return all[f].theirs(at[k]); }));
  }
  const Array tiny = array(Complexes(12, {1e-10, -2e-10}), complex64);
  check_numbers(log1p(tiny) + expm1(tiny), {12}, Complexes(12, {2e-10, -4e-10}));

  const auto guarded = [](const Arrays& v) {
    return sum(where(v[0] == 0, 0, sqrt(v[0])).real() + angle(v[0]) + abs(v[0]));
  };
  CHECK(on_host(value_and_grad(guarded, {array(Complexes(2), complex64)}).grads[0]) == Complexes(2));
}

TEST_CASE("element-wise complex code is one kernel, which writes both parts") {
  const Array a = irregular({64}), b = irregular({64}, complex64, 2);
  const Array product = a * b;
  CHECK(launches_of({abs(product + a) > 1}) == 1);
  const std::string plan = explain({a + b});
  CHECK(contains(plan, "1 launch"));
  CHECK(contains(plan, "map_add_f32"));  // and no merger of two
  CHECK(launches_of({reshape(a, {8, 8})(range(2, 5))}) == 0);
}

TEST_CASE("complex arrays are rearranged, indexed and assigned to") {
  const auto check_all = [](DType dtype) {
    const Array z = irregular({4, 3}, dtype), rows = array({3, 0, 3});
    const Complexes x = on_host(z);
    for (const int first : {1, 2}) {  // one plan, for two windows on the buffer
      const Array window = z(range(first, first + 2));
      eval(window);
      check_numbers(window * 2, {2, 3}, tabulated(6, [&](size_t k) { return 2.0 * x[3 * first + k]; }));
    }
    check_numbers(transpose(z), {3, 4}, tabulated(12, [&](size_t k) { return x[k % 4 * 3 + k / 4]; }));
    check_numbers(z(rows, 1), {3}, {x[10], x[1], x[10]});
    check_numbers(concat({z(0), conj(z(_, 2))(range(_, _, -2)), ones({1})}), {6},
                  {x[0], x[1], x[2], std::conj(x[11]), std::conj(x[5]), 1});

    Array written = irregular({4, 3}, dtype);
    written.at(_, 1) *= i;
    written.at(0, 0) = 2;
    check_numbers(written, {4, 3}, tabulated(12, [&](size_t k) { return k == 0 ? 2 : k % 3 == 1 ? x[k] * i : x[k]; }));
    check_numbers(index_add(zeros({4}, dtype), rows, z(0)), {4}, {x[1], 0, 0, x[0] + x[2]});
  };
  check_all(complex64);
  if (!current_device().features().f64) return skip("the device has no f64");
  const Unfused unfused;
  check_all(complex128);
}

TEST_CASE("complex arrays are reduced and multiplied") {
  const Array z = irregular({2, 5}), w = irregular({5, 2}, complex64, 2);
  const Complexes x = on_host(z), y = on_host(w);
  Complexes sums(2), products(2, 1), dots(2), running, running_products, matrix(4), mixed(4);
  double squares = 0;
  for (size_t k = 0; k < x.size(); ++k) {
    running.push_back(sums[k / 5] += x[k]);
    running_products.push_back(products[k / 5] *= x[k]);
    dots[k / 5] += std::conj(x[k]) * y[k % 5 * 2];
    squares += std::norm(x[k]);
    for (const size_t column : {0, 1}) {
      matrix[k / 5 * 2 + column] += x[k] * y[k % 5 * 2 + column];
      mixed[k / 5 * 2 + column] += x[k].real() * y[k % 5 * 2 + column];
    }
  }
  const Complex average = (sums[0] + sums[1]) / 10.0;
  const double variance = squares / 10 - std::norm(average);
  check_numbers(sum(z, 1), {2}, sums);
  check_numbers(prod(z, 1), {2}, products);
  check_numbers(cumsum(z, 1), {2, 5}, running);
  check_numbers(cumprod(z, 1), {2, 5}, running_products);
  check_numbers(stack({mean(z), var(z), kiln::std(z), norm(z)}), {4},
                {average, variance, std::sqrt(variance), std::sqrt(squares)});
  check_numbers(vecdot(z, w(_, 0)), {2}, dots);
  check_numbers(matmul(z, w), {2, 2}, matrix);
  check_numbers(einsum("ij,jk", {z.real(), w}), {2, 2}, mixed);
  check_numbers(conv2d(reshape(z, {2, 1, 1, 5}), reshape(transpose(w), {2, 1, 1, 5})), {2, 2, 1, 1}, matrix);
  CHECK(nanmean(array(Complexes{i, {0, not_a_number}, 3}, complex64)).item<Complex>() == Complex(1.5, 0.5));

  const Array empty = zeros({0, 2}, complex64);
  CHECK(on_host(stack({sum(empty, 0), prod(empty, 0)})) == Complexes{0, 0, 1, 1});
  CHECK(on_host(matmul(transpose(empty), empty)) == Complexes(4));
  CHECK(on_host(cumprod(exp(empty) / empty, 0)).empty());
}

TEST_CASE("gradients pass through complex views, products and loops") {
  const Array z = irregular({3, 3});
  check_slopes([](const Array& x) { return matmul(x, conj(transpose(x)))(array({2, 2, 0})) / x(0) + prod(x, 0); }, z);
  check_slopes([](const Array& x) { return angle(x + i) * exp(i * x); }, irregular({3, 3}, f32));

  const auto recurrence = [](const Array& x) {
    const auto body = [&](const Arrays& carry, const Arrays& inputs) {
      const Array next = carry[1] * x(0) + inputs[0];
      return ScanResult{{carry[0] + next.real(), next}, {next, carry[0]}};
    };
    const ScanResult result = scan(body, {zeros({3}), ones({3}, complex64)}, {x});
    return result.outputs[0] + result.outputs[1];
  };
  const Complexes x = on_host(z);
  Complexes carried(3, 1), totals(3), expected;
  for (size_t k = 0; k < x.size(); ++k) {
    expected.push_back((carried[k % 3] = carried[k % 3] * x[k % 3] + x[k]) + totals[k % 3]);
    totals[k % 3] += carried[k % 3].real();
  }
  check_numbers(recurrence(z), {3, 3}, expected);
  check_slopes(recurrence, z);
}

TEST_CASE("complex arrays are printed, and go through .npy files") {
  const Array z = array(Complexes{{1, -2}, {-0.5, 0}}, complex64);
  CHECK(to_string(z) == "[1-2j, -0.5+0j]");
  CHECK(fmt::format("{:+.1f}", z) == "[+1.0-2.0j, -0.5+0.0j]");
  CHECK(to_string(Array(0.1 * i)) == "0+0.1j");

  const Folder folder;
  save_npy(folder / "z.npy", z);
  CHECK(contains(folder.read("z.npy"), "'<c8'"));
  CHECK(on_host(load_npy(folder / "z.npy")) == on_host(z));
  const auto numpys = Fixture("files").all.at("npy/complex").to_vector<char>();
  CHECK(load_npy(folder.write("numpy.npy", {numpys.begin(), numpys.end()})).dtype() == complex64);
  const std::string big_endian =
      npy_with("{'descr': '>c8', 'fortran_order': False, 'shape': ()}", {"\x3f\x80\0\0\xc0\0\0\0", 8});
  CHECK(load_npy(folder.write("big.npy", big_endian)).item<Complex>() == Complex(1, -2));
  CHECK(contains(message_of<FileError>([&] { save_safetensors(folder / "z", {{"z", z}}); }), "\"z\" is complex64"));
}

TEST_CASE("linear functions of images, and sparse products, act on each part") {
  const Array z = irregular({1, 1, 2, 2, 2}), w = irregular({1, 1, 2, 2, 1}, f32, 2);
  const sparse::Csr matrix(array({0, 1, 1}), array({1, 0, 1}), irregular({3}), {2, 2});
  const std::vector<std::function<Array(const Array&)>> functions{
      [](const Array& x) { return interpolate(x, {.size = {3}}); }, [&](const Array& x) { return conv3d(x, w); },
      [&](const Array& x) { return conv_transpose2d(x(0), w(0, 0, _, newaxis)); },
      [&](const Array& x) { return matmul(matrix, x); }};
  for (const auto& f : functions) check_numbers(f(z), f(z).shape(), on_host(f(z.real()) + i * f(z.imag())));
  check_numbers(matmul(matrix, z), z.shape(), on_host(matmul(matrix.to_dense(), z)));

  const Complexes exact = on_host(matmul(z, z.real()));
  const Autocast mixed(bf16);
  check_numbers(matmul(z, z.real()), z.shape(), exact);
}

TEST_CASE("complex arrays go through vmap, jvp, while_loop and recompute") {
  const Array z = irregular({3, 2}), v = irregular({3, 2}, complex64, 2);
  const auto f = [](const Arrays& x) { return Arrays{exp(x[0]) * conj(x[0](ellipsis, range(_, _, -1)))}; };
  check_numbers(vmap(f, {z})[0], z.shape(), on_host(f({z})[0]));
  check_slopes([&](const Array& x) { return vmap(f, {x})[0]; }, z);
  check_numbers(jvp(f, {z}, {v}).derivatives[0], z.shape(),
                on_host(exp(z) * (v * conj(flip(z, 1)) + conj(flip(v, 1)))));
  check_slopes(
      [&](const Array& x) { return recompute([&](const Arrays& in) { return Arrays{abs(f(in)[0])}; }, {x})[0]; }, z);

  const auto spiral = [](const Arrays& start) {
    return while_loop([](const Arrays& x) { return abs(x[0]) < 4; },
                      [](const Arrays& x) { return Arrays{x[0] * (2.0 * i)}; }, start);
  };
  const Array starts = array(Complexes{1, 3.0 * i, 5}, complex64);
  check_numbers(spiral({starts(0)})[0], {}, {-4});
  check_numbers(vmap(spiral, {starts})[0], {3}, {-4, -6, 5});
}

TEST_CASE("what is defined only for reals refuses complex numbers") {
  const Array z = irregular({4}), x = ones({4}), image = reshape(z, {1, 1, 2, 2});
  const std::vector<std::pair<std::string, std::function<void()>>> calls{
      {"less", [&] { less(z, 1); }},
      {"maximum", [&] { maximum(x, i); }},
      {"floor", [&] { floor(z); }},
      {"erf", [&] { erf(z); }},
      {"remainder", [&] { remainder(z, 2); }},
      {"clip", [&] { clip(x, 0, i); }},
      {"to_complex", [&] { to_complex(z, x); }},
      {"astype", [&] { astype(z, f32); }},
      {"mse_loss", [&] { nn::mse_loss(z, z); }},
      {"to_vector", [&] { z.to_vector<float>(); }},
      {"array", [&] { array(on_host(z), f32); }},
      {"full", [&] { full({2}, i); }},
      {"assignment", [y = ones({4})]() mutable { y.at(0) = i; }},
      {"max", [&] { max(z); }},
      {"argmin", [&] { argmin(z); }},
      {"softmax", [&] { softmax(z); }},
      {"sort", [&] { sort(z); }},
      {"argsort", [&] { unique_values(z); }},
      {"searchsorted", [&] { searchsorted(x, i); }},
      {"median", [&] { median(z); }},
      {"nanvar", [&] { nanvar(z); }},
      {"cov", [&] { cov(z); }},
      {"bincount", [&] { bincount(arange(4), 4, z); }},
      {"astype", [&] { histogram(z, 2, 0, 1); }},
      {"interp", [&] { interp(x, x, z); }},
      {"trapezoid", [&] { trapezoid(z); }},
      {"max_pool2d", [&] { max_pool2d(image, 2); }},
      {"max_pool1d", [&] { max_pool1d(image(0), 2); }},
      {"avg_pool3d", [&] { avg_pool3d(image, 1); }},
      {"cummax", [&] { cummax(z); }},
      {"scatter_max", [&] { scatter_max(z, arange(4), z); }},
      {"scatter_prod", [&] { scatter_prod(z, arange(4), z); }},
      {"erfc", [&] { erfc(z); }},
      {"erfinv", [&] { erfinv(z); }},
      {"digamma", [&] { digamma(z); }},
      {"interpolate", [&] { interpolate(image, {.size = {3}, .mode = Interpolation::linear}); }},
      {"grid_sample",
       [&] {
         grid_sample(image, zeros({1, 1, 1, 2}));
       }},
      {"jacobian", [&] { jacobian([](const Array& v) { return abs(v); }, z); }},
      {"jacobian", [&] { jacobian([&](const Array& v) { return v * z; }, x); }},
      {"silu", [&] { nn::silu(z); }},
      {"gelu", [&] { nn::gelu(z); }},
      {"rms_norm", [&] { nn::rms_norm(z, {4}); }},
      {"group_norm", [&] { nn::group_norm(image, 1); }},
      {"scaled_dot_product_attention", [&] { nn::scaled_dot_product_attention(image, image, image); }},
      {"rotary_embedding", [&] { nn::rotary_embedding(z, 1, ones({2})); }},
      {"sample", [&] { nn::sample(z); }},
      {"twice",
       [&] {
         CustomOp{"twice", "2 * a"}(z);
       }},
      {"value_and_grad", [&] { value_and_grad([](const Arrays& v) { return sum(v[0]); }, {z}); }},
  };
  for (const auto& [name, call] : calls) {
    const std::string message = message_of<TypeError>(call);
    CAPTURE(name, message);
    CHECK((message.starts_with(name + ": ") && contains(message, "complex")));
  }
}
