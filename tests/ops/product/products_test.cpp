// Matrix products and convolutions, in every family of kernels.
#include "../../support/products.hpp"

#include <cmath>
#include <compiler/kernels/product/tiles.hpp>
#include <random>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/forms.hpp"
#include "../../support/host.hpp"
#include "../../support/runtime.hpp"

namespace {

using namespace kiln;
using test::Computed;
using test::contains;
using test::Known;
using test::message_of;
using test::RandomProducts;
using test::skip;

/// A device, a family or tile, and a precision, until the end of the scope.
class Choice {
 public:
  Choice(std::string_view narrowing, std::string_view family, Precision precision = Precision::f32)
      : scope_(opened(narrowing)), forced_(family, precision) {}

 private:
  static Device opened(std::string_view narrowing) {
    detail::set_strict_builds(true);
    return detail::open_narrowed(current_device(), narrowing);
  }
  DeviceScope scope_;
  test::ForcedProducts forced_;
};

constexpr std::string_view gpu_shapes = "shapes=gpu,group=256";

void append(std::vector<Computed>& results, const std::vector<Computed>& more) {
  results.insert(results.end(), more.begin(), more.end());
}

void check(const std::vector<Computed>& results) {
  Arrays all;
  for (const Computed& result : results) all.push_back(result.got);
  eval(all);
  for (const auto& [about, got, exact] : results) {
    INFO(about);
    const std::vector<double> values = got.to_vector<double>();
    std::vector<double> expected;
    for (const double sum : exact) expected.push_back(static_cast<double>(test::cast(sum, i64, got.dtype())));
    REQUIRE(values.size() == expected.size());
    const auto first_wrong = std::ranges::mismatch(values, expected).in1 - values.begin();
    CHECK(first_wrong == std::ssize(values));
  }
}

/// A matmul in each of `matmuls`, and a convolution with its gradients in each of `convolutions`.
void check_random(RandomProducts random, const std::vector<DType>& matmuls, const std::vector<DType>& convolutions) {
  std::vector<Computed> results;
  for (const DType dtype : matmuls) results.push_back(random.matmul(dtype));
  for (const DType dtype : convolutions) append(results, random.convolution(dtype));
  check(results);
}

/// The gradient of a convolution's input, with a window so tall that tiles leave out some of its rows.
void check_band(std::string_view narrowing, std::string_view tile, uint32_t seed, int stride) {
  const Choice choice(narrowing, tile, Precision::tf32);
  RandomProducts random(seed, 0);
  const Known x = random.operand({2, 32, 21, 12}, f32, true), w = random.by_window_rows({4, 32, 7, 3}, f32);
  check({random.convolution(x, w, {.stride = {stride, 1}, .padding = 1})[1]});
}

/// In a product of normal numbers, with 256 addends to each result.
double worst_error() {
  random::seed(5);
  const Array a = random::normal({64, 256}), b = random::normal({256, 64});
  eval(a, b);
  const std::vector<double> left = a.to_vector<double>(), right = b.to_vector<double>();
  const std::vector<double> got = matmul(a, b).to_vector<double>();
  double worst = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    double exact = 0;
    for (size_t t = 0; t < 256; ++t) exact += left[i / 64 * 256 + t] * right[t * 64 + i % 64];
    worst = std::max(worst, std::abs(got[i] - exact));
  }
  return worst;
}

const detail::Target& target() { return detail::current_context().target(); }

DType widest_float() { return current_device().features().f64 ? f64 : f32; }

Array stored(const Shape& shape, DType dtype = f32) {
  return array(std::vector<float>(shape.elements(), 1), shape, dtype);
}

bool is_turned(const detail::Value* product) { return product->contraction().spec.channels_last != 0; }

int64_t launches(const Array& result) {
  reset_stats();
  eval(result);
  return stats().launches;
}

}  // namespace

TEST_CASE("random products agree with loops in the CPU family") {
  const Choice choice("shapes=cpu", "cpu");
  check_random({1, 96}, {f32, f32, f32, f32, widest_float(), f16, bf16, i8, u32, i64}, {f32, f32, f16});
}

TEST_CASE("random products agree with loops in the CPU's kernels for vectors") {
  for (uint32_t seed = 20; const char* tile : {"dots_16x1x32", "sweep_1x2048x1"}) {
    const Choice choice("shapes=cpu", tile);
    check_random({seed++, 96}, {f32, i32, bf16, widest_float()}, {});
  }
}

TEST_CASE("random products agree with loops in the portable family") {
  const Choice choice(gpu_shapes, "portable");
  check_random({2, 96}, {f32, f32, f32, widest_float(), f16, i16, bf16}, {f32});
}

TEST_CASE("random products agree with loops on tensor cores", "[tensor_cores]") {
  if (!target().has_mma()) return skip("the device has no tensor cores");
  for (const Precision precision : {Precision::tf32, Precision::tf32x3}) {
    const Choice choice("", "tensor_cores", precision);
    check_random({3, 160}, {f32, f32, f32, f16, f16, bf16}, {f32, f16});
  }
}

TEST_CASE("so do those of f64", "[tensor_cores]") {
  if (target().ptx != 80 && target().ptx != 90) return skip("the device has no tensor cores for f64");
  for (const char* narrowing : {"", "ptx=80"}) {
    const Choice choice(narrowing, "tensor_cores");
    check_random({4, 160}, {f64, f64, f64, f64}, {f64});
  }
}

TEST_CASE("so do those by bulk copies, with several tiles for a work-group", "[tensor_cores]") {
  if (!target().bulk_copies) return skip("the device has no bulk copies");
  for (uint32_t seed = 30; const char* tile : {"bulk_128x128x32", "bulk_192x128x32", "bulk_256x128x32"}) {
    const Choice choice("units=3", tile, Precision::tf32);
    RandomProducts random(++seed, 0);
    for (const DType dtype : {f32, f16, bf16}) {
      const auto operand = [&](const Shape& shape, bool transposed) {
        const Known known = random.operand(shape, dtype, true);
        const Array stored = array(known.values, shape, dtype);
        if (!transposed) return Known{stored, known.values};
        const Array other_way = array(matrix_transpose(stored).to_vector<double>(), {2, shape[2], shape[1]}, dtype);
        return Known{matrix_transpose(other_way), known.values};
      };
      const Computed result =
          RandomProducts::matmul(operand({2, 264, 456}, dtype == bf16), operand({2, 456, 200}, seed % 2 == 0));
      CHECK(contains(explain({result.got}), tile));
      check({result});
    }
  }
}

TEST_CASE("a matrix that is computed for a product with a vector is not stored") {
  const Choice choice(gpu_shapes, "automatic");
  RandomProducts random(6, 0);
  const Known matrix = random.operand({2, 12, 20}, f16, true), column = random.operand({2, 20, 1}, f16, true);
  const Known row = random.operand({2, 1, 12}, f16, true);
  eval(matrix.array, column.array, row.array);
  const auto computed = [&] { return Known{maximum(matrix.array, -100), matrix.values}; };
  std::vector<Computed> results;
  results.push_back(RandomProducts::matmul(computed(), column));
  results.push_back(RandomProducts::matmul(row, computed()));
  results.push_back(results[0]);
  results.back().got = kiln::matmul(matrix_transpose(column.array), matrix_transpose(computed().array));
  for (const Computed& result : results) CHECK(launches(result.got) == 1);
  check(results);
}

TEST_CASE("outer products and batches of vectors agree with loops, and take no tile") {
  const Choice choice("shapes=gpu,group=256,units=1", "automatic");
  RandomProducts random(7, 0);
  const auto product = [&](int64_t m, int64_t k, int64_t n) {
    const Known a = random.operand({3, m, k}, f32, false);
    return RandomProducts::matmul(a, random.operand({3, k, n}, f32, false));
  };
  const std::vector<Computed> results{product(5, 1, 7), product(1, 6, 7), product(5, 6, 1)};
  for (const Computed& result : results) CHECK_FALSE(contains(explain({result.got}), "matmul"));
  check(results);
}

TEST_CASE("many products of tiny matrices agree with loops, and take no tile") {
  const bool gpu = GENERATE(true, false);
  const Choice choice(gpu ? "shapes=gpu,group=256,units=1" : "units=1", "automatic");
  RandomProducts random(7, 0);
  const auto product = [&](int64_t m, int64_t k, int64_t n, DType dtype) {
    const Known a = random.operand({400, m, k}, dtype, false);
    return RandomProducts::matmul(a, random.operand({400, k, n}, dtype, false));
  };
  std::vector<Computed> results{product(3, 3, 3, f32), product(2, 8, 5, bf16), product(4, 4, 1, f32)};
  if (gpu) append(results, {product(2, 3, 40, f32), product(5, 21, 3, f32)});
  for (const Computed& result : results) CHECK_FALSE(contains(explain({result.got}), "matmul"));
  check(results);
}

TEST_CASE("convolutions with few channels in a group agree with loops") {
  const Choice choice(GENERATE(true, false) ? gpu_shapes : test::cpu_shapes, "automatic");
  RandomProducts random(10, 0);
  const auto layer = [&](const Shape& images, const Shape& filters, DType dtype, const Conv2dOptions& options) {
    const Known x = random.operand(images, dtype, true);
    return random.convolution(x, random.operand(filters, dtype, false), options);
  };
  std::vector<Computed> results = layer({2, 3, 37, 72}, {3, 1, 3, 3}, f16, {.padding = 1, .groups = 3});
  append(results, layer({2, 4, 11, 40}, {4, 2, 2, 3}, f32, {{2, 3}, {0, 2}, {1, 17}, 2}));
  CHECK(contains(explain({results[0].got}), target().gpu ? "conv_sliding" : "conv_planes"));
  check(results);
}

TEST_CASE("so does the weights' gradient, where a work-group takes several channels that lie last") {
  const Choice choice(gpu_shapes, "automatic");
  RandomProducts random(13, 0);
  Known x = random.operand({3, 11, 9, 30}, f32, true);
  const Array pixels = transpose(array(x.values, x.array.shape(), f32), {0, 2, 3, 1});
  x.array = transpose(array(pixels.to_vector<double>(), pixels.shape(), f32), {0, 3, 1, 2});
  check({random.convolution(x, random.operand({22, 1, 3, 3}, f32, true), {.padding = 1, .groups = 11})[2]});
}

TEST_CASE("so do those of random geometry", "[large]") {
  const Choice choice(target().gpu ? "" : GENERATE(true, false) ? gpu_shapes : test::cpu_shapes, "automatic");
  for (uint32_t seed = 0; seed < 24; ++seed) {
    RandomProducts random(seed, 0);
    std::mt19937 engine(seed);
    const auto upto = [&](int64_t most) { return 1 + static_cast<int64_t>(engine()) % most; };
    const auto mostly_one = [&](int64_t most) { return upto(2) == 1 ? 1 : upto(most); };
    const Conv2dOptions options{
        {mostly_one(5), mostly_one(5)}, {upto(4) - 1, upto(4) - 1}, {mostly_one(3), mostly_one(9)}, 1 + upto(2)};
    const Shape filters{options.groups * mostly_one(8), mostly_one(4), upto(8), upto(8)};
    const Shape images{upto(3), options.groups * filters[1], (filters[2] - 1) * options.dilation.height + upto(40),
                       ((filters[3] - 1) * options.dilation.width + upto(40) + 3) / 4 * 4 + seed % 3};
    const DType dtype = std::array{f32, f16, bf16, widest_float()}[seed % 4];
    const Known x = random.operand(images, dtype, seed % 5 != 0);
    check(random.convolution(x, random.operand(filters, dtype, false), options));
  }
}

TEST_CASE("convolutions agree with loops when their channels are turned last, and padded") {
  const Choice choice(target().gpu ? "units=1" : "shapes=gpu,group=256,units=1", "automatic");
  RandomProducts random(11, 0);
  const auto hidden = [&] {
    const Known x = random.operand({2, 30, 14, 13}, f16, true), w = random.operand({64, 30, 3, 3}, f16, true);
    Computed sums = random.convolution(x, w, {.padding = 1})[0];
    for (double& sum : sums.exact) sum = std::clamp(sum, -2.0, 2.0);
    return Known{clip(sums.got, -2, 2), sums.exact};
  };
  const std::vector<Computed> results =
      random.convolution(hidden(), random.operand({61, 64, 5, 5}, f16, true), {.padding = 2});
  const test::Forms forms = test::forms_for({results[0].got, results[1].got, results[2].got});
  const auto products = forms.heroes(detail::Kind::product);
  CHECK(std::ranges::count_if(products, is_turned) == 1);
  for (const detail::Value* product : products) CHECK(product->contraction().a[1] % 32 == 0);
  check(results);
}

TEST_CASE("a chain of convolutions that stays turned gives what its layers give alone", "[large]") {
  const Choice choice(target().gpu ? "units=1" : "shapes=gpu,group=256,units=1", "automatic");
  RandomProducts random(12, 0);
  const auto stored_operand = [&](const Shape& shape) {
    return array(random.operand(shape, f32, true).values, shape, f16);
  };
  const Array x = stored_operand({2, 32, 12, 13}), w = stored_operand({32, 32, 3, 3}),
              bias = stored_operand({32, 1, 1});
  const Array depthwise = stored_operand({32, 1, 3, 3});
  const auto network = [&](bool alone) {
    const auto layer = [&](const Array& sums) {
      Array result = clip(sums + bias, -2, 2);
      if (alone) eval(result);
      return result;
    };
    const Array first = layer(conv_transpose2d(x, w, {.stride = {1, 2}, .padding = 1}));
    const Array second =
        layer(conv2d(layer(conv2d(first, w, {.padding = 1})), depthwise, {.padding = 1, .groups = 32}));
    return Arrays{conv2d(second, w, {.padding = 1}), sum(second, {2, 3})};
  };
  const Arrays together = network(false), apart = network(true);
  const test::Forms forms = test::forms_for(together);
  CHECK(std::ranges::count_if(forms.heroes(detail::Kind::product), is_turned) >= 2);
  eval(together);
  for (const size_t k : {0, 1}) CHECK(together[k].to_vector<float>() == apart[k].to_vector<float>());
}

TEST_CASE("the input's gradient leaves out only rows of the window that meet padding") {
  if (!target().gpu) check_band("", "panels_32x32x32", 7, 1);
  check_band(target().gpu ? "" : gpu_shapes, "staged_32x32x32", 8, 2);
}

TEST_CASE("so it does in wgmma", "[tensor_cores]") {
  if (!target().wgmma) return skip("the device has no wgmma");
  check_band("", "wgmma_64x64x32", 7, 1);
}

TEST_CASE("it reads no vector across the end of such a row", "[oclgrind]") {
  const Choice choice(gpu_shapes, "staged_32x32x32");
  RandomProducts random(9, 0);
  const Known x = random.operand({1, 16, 4, 64}, f32, true), w = random.by_window_rows({10, 16, 2, 1}, f32);
  check({random.convolution(x, w, {})[1]});
}

TEST_CASE("the portable kernels stay within their arrays, and do not race", "[.][oclgrind]") {
  for (uint32_t seed = 0; const char* tile : {"direct_4x4x8", "direct_8x8x256", "staged_16x16x64", "staged_64x64x16"}) {
    INFO(tile);
    const Choice choice(gpu_shapes, tile);
    check_random({++seed, 24}, {f32, f32, f16}, {f32});
  }
}

// One section for each tile, so that several processes can share them: -c mma_64x64x32.
TEST_CASE("random products agree with loops in every tile", "[large]") {
  for (uint32_t seed = 100; const detail::Tile& tile : detail::tile_table()) {
    const bool tensor_cores = on_tensor_cores(tile);
    const bool cpu = on_cpu(tile), wgmma = tile.kernel > detail::TileKernel::mma && !cpu;
    ++seed;
    DYNAMIC_SECTION(name_of(tile)) {
      if (wgmma ? !target().wgmma : tensor_cores ? !target().has_mma() : cpu && target().gpu) {
        skip("the device cannot run " + name_of(tile));
        continue;
      }
      const Choice choice(cpu || target().gpu ? "" : gpu_shapes, name_of(tile), Precision::tf32);
      tensor_cores
          ? check_random({seed, 320}, {f32, f32, f32, f32, f16, f16, f16, bf16}, {f32, seed % 2 == 0 ? f32 : f16})
          : check_random({seed, 320}, {f32, f32, f32, seed % 2 == 0 ? f16 : i32}, {f32});
    }
  }
}

TEST_CASE("without tensor cores, each precision keeps the bits of f32") {
  const Choice choice("ptx=0", "tensor_cores", GENERATE(Precision::f32, Precision::tf32x3, Precision::tf32));
  CHECK(worst_error() < 1e-4);
}

TEST_CASE("with them, each precision keeps as many bits as it says", "[tensor_cores]") {
  if (target().ptx < 80) return skip("the device has no tensor cores");
  for (const auto& [precision, bound] :
       {std::pair{Precision::f32, 1e-4}, {Precision::tf32x3, 2e-4}, {Precision::tf32, 0.1}}) {
    const Choice choice("", "tensor_cores", precision);
    CHECK(worst_error() < bound);
  }
}

TEST_CASE("matmul takes vectors, broadcasts batches, and allows empty axes") {
  const Array m = array({1.F, 2.F, 3.F, 4.F, 5.F, 6.F}, {2, 3}), v = array({1.F, 0.F, -1.F});
  CHECK(matmul(m, v).to_vector<float>() == std::vector<float>{-2, -2});
  CHECK(matmul(v, transpose(m)).to_vector<float>() == std::vector<float>{-2, -2});
  CHECK(matmul(v, v).shape() == Shape{});
  CHECK(matmul(v, v).item<float>() == 2);
  const Array pairs = matmul(reshape(m, {2, 1, 1, 3}), reshape(m, {2, 3, 1}));
  CHECK(pairs.shape() == Shape{2, 2, 1, 1});
  CHECK(pairs.to_vector<float>() == std::vector<float>{14, 32, 32, 77});
  CHECK(matmul(zeros({2, 0}), zeros({0, 3})).to_vector<float>() == std::vector<float>(6, 0));
  CHECK(matmul(zeros({0, 2}), m).shape() == Shape{0, 3});
  CHECK(matmul(zeros({0, 4, 2}), zeros({0, 2, 5})).shape() == Shape{0, 4, 5});
  CHECK(conv2d(zeros({0, 2, 5, 5}), zeros({3, 2, 3, 3})).shape() == Shape{0, 3, 3, 3});
  CHECK(conv2d(zeros({1, 0, 3, 3}), zeros({2, 0, 3, 3})).to_vector<float>() == std::vector<float>{0, 0});
}

TEST_CASE("conv1d and conv_transpose2d are conv2d and its adjoint") {
  const Array line = conv1d(array({1.F, 2.F, 3.F, 4.F, 5.F}, {1, 5}), array({1.F, 10.F}, {1, 1, 2}),
                            {.stride = 2, .padding = 1, .dilation = 2});
  CHECK(line.shape() == Shape{1, 3});
  CHECK(line.to_vector<float>() == std::vector<float>{20, 42, 4});

  RandomProducts random(4, 16);
  const Known w = random.operand({4, 3, 3, 2}, f32, false), x = random.operand({2, 6, 8, 7}, f32, false);
  const Known y = random.operand({2, 4, 4, 2}, f32, false);
  const ConvTranspose2dOptions options{.stride = {2, 3}, .padding = {1, 0}, .output_padding = {1, 2}, .groups = 2};
  const auto back = [&](const Arrays& at) { return sum(conv_transpose2d(at[0], at[1], options) * x.array); };
  const auto forth = [&](const Arrays& at) {
    return sum(conv2d(x.array, at[1], {.stride = {2, 3}, .padding = {1, 0}, .groups = 2}) * at[0]);
  };
  const ValueAndGrad one = value_and_grad(back, {y.array, w.array}), other = value_and_grad(forth, {y.array, w.array});
  CHECK(one.value.item<float>() == other.value.item<float>());
  for (const size_t k : {0, 1}) CHECK(one.grads[k].to_vector<float>() == other.grads[k].to_vector<float>());
}

TEST_CASE("a product takes views and casts before it, and consumers after it, in one launch") {
  for (const std::string_view narrowing : {std::string_view(), gpu_shapes}) {
    const Choice choice(narrowing, "automatic", Precision::tf32);
    const Array layer = tanh(matmul(stored({50, 128}, u8), transpose(stored({512, 128}))) - stored({512}) * 127.5);
    CHECK(launches(layer) == 1);
    for (const float value : {layer(0, 0).item<float>(), layer(-1, -1).item<float>()})
      CHECK(std::abs(value - std::tanh(0.5)) < 1e-6);

    const Array bias = array({-100.F, -20.F, 0.F, 1.F}, {4, 1, 1});
    const Array planes = maximum(conv2d(stored({2, 3, 10, 10}), stored({4, 3, 3, 3})) + bias, 0);
    CHECK(launches(planes) == 1);
    CHECK(planes(1, _, 7, 7).to_vector<float>() == std::vector<float>{0, 7, 27, 28});
  }
}

TEST_CASE("a tile with few of its columns gives each result to the consumers once") {
  const Choice choice(gpu_shapes, "staged_32x32x32");
  const Array a = reshape(astype(arange(70 * 40) % 7, f32), {70, 40});
  for (const int columns : {3, 9, 17, 35}) {
    const Array b = reshape(astype(arange(40 * columns) % 5, f32), {40, columns}), product = matmul(a, b);
    Array sums = product * 1;
    eval(a, b, product, sums);
    sums += matmul(a, b);
    CHECK(sums.to_vector<float>() == (2 * product).to_vector<float>());
  }
}

TEST_CASE("a deep product is split, and gives the same bits each time") {
  random::seed(6);
  const Array a = random::normal({8, 1 << 16}), b = random::normal({1 << 16, 8});
  eval(a, b);
  const Array first = matmul(a, b);
  CHECK(launches(first) == (target().compute_units > 1 ? 2 : 1));
  CHECK(first.to_vector<float>() == matmul(a, b).to_vector<float>());
}

namespace {

/// The peak of memory in a layer's forward and backward passes, over the bytes of its inputs, outputs and gradients.
double memory_ratio(const Shape& images, const Shape& filters) {
  kiln::sync();
  const int64_t before = stats().bytes_in_use;
  const Array x = stored(images), w = stored(filters), dy = stored(conv2d(x, w).shape());
  reset_stats();
  Array y;
  const Arrays grads =
      value_and_grad([&](const Arrays& at) { return sum((y = conv2d(at[0], at[1])) * dy); }, {x, w}).grads;
  eval(y, grads);
  const int64_t peak = stats().peak_bytes - before;
  CHECK(y(-1, -1, -1, -1).item<int64_t>() == w.size() / filters[0]);
  CHECK(grads[0](-1, -1, -1, -1).item<int64_t>() == filters[0]);
  CHECK(grads[1](-1, -1, -1, -1).item<int64_t>() == y.size() / filters[0]);
  return static_cast<double>(peak) / static_cast<double>(8 * (x.size() + w.size() + y.size()));
}

}  // namespace

TEST_CASE("a convolution needs no im2col buffer") {
  const Choice choice("units=1", "automatic");  // the partial sums that would fill a large device outweigh this layer
  CHECK(memory_ratio({4, 8, 64, 64}, {16, 8, 9, 9}) <= 1.5);
}

TEST_CASE("a convolution whose im2col buffer would be 8.3 GB needs none", "[large]") {
  const Choice choice("", "automatic", GENERATE(Precision::f32, Precision::tf32));
  CHECK(memory_ratio({128, 64, 64, 64}, {128, 64, 9, 9}) <= 1.5);
}

TEST_CASE("a geometry that cannot work says why") {
  const Array x = zeros({2, 6, 8, 8});
  const auto refusal = [&](const Shape& filters, const Conv2dOptions& options) {
    return message_of<ShapeError>([&] { conv2d(x, zeros(filters), options); });
  };
  CHECK(refusal({4, 5, 3, 3}, {}) ==
        "conv2d: cannot apply the weights [4, 5, 3, 3] to [2, 6, 8, 8]: the input has 6 channels, but the weights take "
        "5.");
  CHECK(contains(refusal({4, 6, 3, 3}, {.groups = 2}), "take 6 in each of 2 groups"));
  CHECK(contains(refusal({4, 2, 3, 3}, {.groups = 3}), "does not divide into 3 groups"));
  CHECK(contains(refusal({4, 6, 3, 3}, {.dilation = {1, 4}}),
                 "the window is 9 wide with its dilation, but the padded input only 8"));
  CHECK(contains(refusal({4, 6, 3, 3}, {.stride = 0}), "the stride is 0"));
  CHECK(contains(refusal({4, 6, 3, 3}, {.padding = -1}), "the padding is -1"));
  CHECK(contains(refusal({4, 6, 0, 3}, {}), "the window is empty"));
  CHECK(contains(refusal({4, 6, 3}, {}), "the weights need 4 axes"));
  CHECK(contains(message_of<ShapeError>([&] {
                   conv_transpose2d(x, zeros({6, 2, 3, 3}), {.output_padding = 1});
                 }),
                 "the output padding, 1,"));
  CHECK(contains(message_of<ShapeError>([&] {
                   conv_transpose2d(x, zeros({6, 2, 3, 3}), {.padding = 5});
                 }),
                 "the result would be 0 high"));
  CHECK(contains(message_of<TypeError>([&] { conv2d(x > 0, zeros({4, 6, 3, 3}, boolean)); }), "booleans"));
  CHECK(message_of<ShapeError>([] {
          matmul(zeros({50, 128}), zeros({512, 128}));
        }) ==
        "matmul: cannot multiply [50, 128] by [512, 128]: the inner sizes 128 and 512 differ. Transpose the second?");
  CHECK(contains(message_of<ShapeError>([] {
                   matmul(zeros({2, 3, 3}), zeros({4, 3, 3}));
                 }),
                 "the batch sizes 2 and 4 differ"));
}

TEST_CASE("a forced family overrides tuned tiles, and those the table") {
  const test::ScratchCache cache;
  const Choice choice(gpu_shapes, "automatic");
  const auto tile = [](int64_t side) {
    const test::Forms forms = test::forms_for({matmul(stored({side, side}), stored({side, side}))});
    const detail::Product product = describe_product(forms.graph, *forms.heroes(detail::Kind::product).at(0));
    return choose_tiling(product, geometry_of(product), detail::current_context().target(), product.parts).tile;
  };
  REQUIRE(name_of(tile(200)) != "direct_4x1x256");

  const detail::TunedTile winner{{.counts = {1, 256, 256, 256}}, "direct_4x1x256"};
  CHECK(detail::store_tuning(current_device(), {&winner, 1}));
  CHECK(name_of(tile(200)) == winner.tile);
  CHECK(name_of(tile(100)) != winner.tile);
  {
    const Choice as_a_new_process(gpu_shapes, "automatic");
    CHECK(name_of(tile(200)) == winner.tile);
  }
  set_product_family(ProductFamily::cpu);
  CHECK(tile(200).kernel == detail::TileKernel::panels);
  set_product_family(ProductFamily::automatic);
  CHECK(detail::forget_tuning(current_device()));
  CHECK(name_of(tile(200)) != winner.tile);
  CHECK(contains(message_of<Error>([] { set_product_family("fastest"); }), "'fastest' is none of automatic, portable"));
}
