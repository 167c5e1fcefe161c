// Volumes, dilated pools and resampling, against what PyTorch recorded and against finite differences.
#include <map>

#include "../../support/devices.hpp"
#include "../../support/fixtures.hpp"
#include "../../support/slopes.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using Floats = std::vector<float>;
using enum Interpolation;

Floats floats(const Array& x) { return x.to_vector<float>(); }

/// The same values, through a view.
Array strided(const Array& x) {
  const Array stored = transpose(x) + 0;
  eval(stored);
  return transpose(stored);
}

void check_case(const std::string& name, const std::function<Array(const Arrays&)>& function) {
  CAPTURE(name);
  const Fixture fixture("spatial");
  const Array probe = fixture.list(name + "/probe").at(0);
  Array output;
  const auto probed = [&](const Arrays& inputs) { return sum((output = function(inputs)) * probe); };
  const Arrays grads = value_and_grad(probed, fixture.list(name + "/input")).grads;
  eval(output, grads);
  check_like({output}, fixture.list(name + "/output"));
  check_like(grads, fixture.list(name + "/grad"));
}

}  // namespace

// clang-format off
#define CHECK_CASE(name, ...) check_case(name, [](const Arrays& x) { return __VA_ARGS__; })

TEST_CASE("conv3d agrees with PyTorch") {
  CHECK_CASE("conv3d", conv3d(x[0], x[1], {.stride = {2, 1, 2}, .padding = {3, 0, 1}, .dilation = {2, 1, 1}, .groups = 2}));
  CHECK_CASE("conv3d_of_one", conv3d(strided(x[0]), x[1]));
}

TEST_CASE("pools agree with PyTorch, also in which of equal maxima they choose") {
  CHECK_CASE("max_pool3d", max_pool3d(x[0], 2, {Size3{1, 2, 3}, {1, 0, 1}, true, {2, 1, 2}}));
  const DeviceScope scope(narrowed_device(gpu_shapes));
  CHECK_CASE("max_pool2d", max_pool2d(x[0], {2, 3}, {.stride = Size2{2, 1}, .padding = 1, .dilation = {3, 2}}));
  CHECK_CASE("avg_pool3d", avg_pool3d(x[0], {4, 2, 3}, {.stride = 2, .padding = {1, 0, 1}, .ceil_mode = true}));
}

TEST_CASE("pixels that are repeated a power of two times are a view, and their gradient is a sum") {
  const Array image = array({1.0F, 2.0F, 3.0F, 4.0F}, {1, 1, 2, 2});
  const auto larger = [](const Arrays& x) { return Arrays{interpolate(x[0], {.scale_factor = {2, 4}})}; };
  const auto [values, slopes] = vjp(larger, {image}, {reshape(arange(0, 32, 1, f32), {1, 1, 4, 8})});
  CHECK_FALSE(contains(explain({values[0] * 2, slopes[0]}), "gather"));
  CHECK(values[0].to_vector<float>() == repeat(repeat(image, 2, 2), 4, 3).to_vector<float>());
  CHECK(slopes[0].to_vector<float>() == std::vector<float>{44, 76, 172, 204});
}

TEST_CASE("interpolate agrees with PyTorch") {
  CHECK_CASE("nearest", interpolate(strided(x[0]), {.scale_factor = {1.7, 0.6}}));
  CHECK_CASE("linear", interpolate(x[0], {.size = {8, 3}, .mode = linear}));
  CHECK_CASE("cubic", interpolate(x[0], {.scale_factor = {1.5}, .mode = cubic}));
}

TEST_CASE("grid_sample agrees with PyTorch") {
  CHECK_CASE("bilinear_zeros", grid_sample(strided(x[0]), x[1]));
  const DeviceScope scope(narrowed_device(gpu_shapes));
  CHECK_CASE("bicubic_reflection", grid_sample(x[0], x[1], {cubic, GridPadding::reflection}));
}

TEST_CASE("further ranks and options agree with PyTorch", "[large]") {
  CHECK_CASE("max_pool1d", max_pool1d(x[0], 3, {.stride = 2, .padding = 1, .ceil_mode = true, .dilation = 2}));
  CHECK_CASE("avg_pool1d", avg_pool1d(strided(x[0]), 2, {.ceil_mode = true}));
  CHECK_CASE("linear_aligned", interpolate(x[0], {.size = {3}, .mode = linear, .align_corners = true}));
  CHECK_CASE("bilinear_border", grid_sample(x[0], x[1], {linear, GridPadding::border, true}));
  CHECK_CASE("nearest_reflection", grid_sample(x[0], x[1], {nearest, GridPadding::reflection, true}));
  CHECK_CASE("trilinear_zeros", grid_sample(x[0], x[1]));
}

TEST_CASE("the gradients agree with finite differences", "[large]") {
  if (!current_device().features().f64) return skip("the device has no f64");
  const Array x = array({0.3, -0.72, 0.81, 0.95, -0.55, 1.1, 0.07, -0.23, 0.62, -1.3, 0.44, -0.9}, {1, 2, 3, 2});
  const std::map<std::string, Mapping> functions{
      {"conv3d", [](const Array& a) { return conv3d(a, a(newaxis), {.padding = 1}); }},
      {"max_pool3d", [](const Array& a) { return max_pool3d(a, 2, {.stride = 1, .dilation = {1, 2, 1}}); }},
      {"avg_pool1d", [](const Array& a) { return avg_pool1d(reshape(a, {12}), 3, {2, 1, true, 2}); }},
      {"interpolate", [](const Array& a) { return interpolate(a, {.size = {5, 2}, .mode = cubic}); }},
      {"grid_sample", [](const Array& a) { return grid_sample(a, a); }},
  };
  for (const auto& [name, f] : functions) {
    INFO(name);
    CHECK(gradient_error(f, x) < 1e-7);
  }
}

TEST_CASE("a mistake in a geometry names the function and the shapes") {
  const Array volume = zeros({1, 2, 3, 4, 4}), image = volume(0), grid = zeros({2, 5, 2});
  const std::vector<std::pair<std::string, std::function<void()>>> mistakes{
      {"conv3d: cannot apply the weights [1, 2, 4, 1, 1] to [1, 2, 3, 4, 4]: the window is 4 deep, but the padded input only 3.",
       [&] { conv3d(volume, zeros({1, 2, 4, 1, 1})); }},
      {"the stride is 0", [&] { conv3d(volume, volume, {.stride = {0, 1, 1}}); }},
      {"the window is empty", [&] { conv3d(volume, zeros({1, 2, 1, 1, 0})); }},
      {"max_pool3d: cannot pool [4, 4] by 1 x 2 x 3: volumes need three axes.", [&] { max_pool3d(image(0, 0), {1, 2, 3}); }},
      {"avg_pool1d: cannot pool [2, 3, 4, 4] by 2: the window is larger", [&] { avg_pool1d(image, 2, {.dilation = 4}); }},
      {"the dilation is 0", [&] { max_pool2d(image, 2, {.dilation = 0}); }},
      {"interpolate: cannot resize [2, 3, 4, 4]: give either a size or a scale_factor.", [&] { interpolate(image, {}); }},
      {"there are 3 numbers for its last 2 axes", [&] { interpolate(image, {.size = {1, 2, 3}}); }},
      {"axis 2 cannot go from 4 elements to 0", [&] { interpolate(image, {.scale_factor = {0.2}}); }},
      {"to nan", [&] { interpolate(image, {.scale_factor = {NAN}}); }},
      {"align_corners is not for", [&] { interpolate(image, {.size = {2}, .align_corners = true}); }},
      {"grid_sample: cannot sample [1, 2, 3, 4, 4] at the grid [2, 5, 2]: the grid must be [1, ..., 3].", [&] { grid_sample(volume, grid); }},
      {"the grid must be floats, not i32", [&] { grid_sample(image, astype(grid, i32)); }},
      {"the images are empty", [&] { grid_sample(zeros({2, 1, 0, 4}), grid); }},
  };
  for (const auto& [expected, mistake] : mistakes) {
    const std::string message = message_of<Error>(mistake);
    INFO(message);
    CHECK(contains(message, expected));
  }
}
// clang-format on

TEST_CASE("a dilated mean counts its own pixels, and the padding among them") {
  CHECK(floats(avg_pool1d(array({3, 6, 9, 12, 15, 18}), 3, {2, 1, true, 2})) == Floats{6, 12, 15});
}

TEST_CASE("a sample is spoilt only by the pixels and the coordinates that it uses") {
  const Array line = array({INFINITY, 2.F, 4.F, NAN}, {1, 1, 4});
  const Floats finer = floats(interpolate(line, {.size = {7}, .mode = linear, .align_corners = true}));
  CHECK((std::isinf(finer[1]) && finer[2] == 2 && finer[3] == 3 && finer[4] == 4 && std::isnan(finer[5])));
  const Array grid = array({0.F, -0.25F, 0.25F, 9.F, -INFINITY, NAN}, {1, 6, 1});
  Floats samples = floats(grid_sample(line, grid));
  CHECK(std::isnan(samples.back()));
  samples.pop_back();
  CHECK(samples == Floats{3, 2, 4, 0, 0});
}

TEST_CASE("a long signal keeps the fractions of its positions") {
  if (!current_device().features().f64) return skip("the device has no f64");
  const int64_t size = 1 << 20;
  const Array teeth = reshape(arange(size) % 2, {1, 1, size});
  const Array finer = interpolate(teeth, {.size = {3 * size - 2}, .mode = linear, .align_corners = true});
  CHECK(std::abs(finer(0, 0, -2).item<double>() - 2.0 / 3) < 1e-6);
}

TEST_CASE("results have the dtype and the shape that follow, also when they are empty") {
  const Array none = zeros({0, 2, 4, 4, 4}, bf16), bytes = zeros({1, 1, 4}, u8);
  const auto type = [](const Array& x) { return fmt::format("{} {}", x.dtype(), x.shape()); };
  CHECK(type(conv3d(none, zeros({3, 2, 2, 2, 2}, bf16))) == "bf16 [0, 3, 3, 3, 3]");
  CHECK(floats(conv3d(zeros({0, 1, 1, 1}), zeros({2, 0, 1, 1, 1}))) == Floats{0, 0});
  CHECK(type(max_pool3d(none, 2)) == "bf16 [0, 2, 2, 2, 2]");
  CHECK(type(avg_pool3d(none, 2)) == "bf16 [0, 2, 2, 2, 2]");
  CHECK(type(interpolate(none, {.size = {5}, .mode = cubic})) == "bf16 [0, 2, 5, 5, 5]");
  CHECK(type(grid_sample(none, zeros({0, 7, 3}, bf16))) == "bf16 [0, 2, 7]");
  CHECK(type(grid_sample(bytes, zeros({1, 0, 1}))) == "f32 [1, 1, 0]");
  CHECK(type(interpolate(bytes, {.size = {2}})) == "u8 [1, 1, 2]");
  CHECK(type(interpolate(bytes, {.size = {4}, .mode = linear})) == "f32 [1, 1, 4]");
}
