// Steps and clipping whose results fit their dtype, although a square or a difference on the way does not.
#include <cmath>

#include "../../support/devices.hpp"
#include "../../support/fixtures.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using Doubles = std::vector<double>;

void check_near(const Array& actual, const Doubles& expected, double tolerance = 1e-4) {
  const Doubles ours = actual.to_vector<double>();
  CAPTURE(ours, expected);
  CHECK(std::ranges::equal(ours, expected,
                           [&](double a, double b) { return std::abs(a - b) <= tolerance * std::abs(b); }));
}

/// The weights after steps whose gradients are fixed multiples of `sizes`. A checkpoint hands the state on halfway.
template <class Rule, class Options>
Array trained(const Doubles& sizes, Options options, DType dtype = f32) {
  const Folder folder;
  const auto gradient = [&](double multiple) {
    Doubles values = sizes;
    for (double& value : values) value *= multiple;
    return Arrays{array(values, dtype)};
  };
  nn::ParameterList net(gradient(0));
  Rule first(net, options), second(net, options);
  for (const double multiple : {1.0, -0.5}) first.step(gradient(multiple));
  optim::save_checkpoint(folder / "run", first);
  optim::load_checkpoint(folder / "run", second);
  for (const double multiple : {0.0, 0.25}) second.step(gradient(multiple));
  return net[0];
}

/// These rules do not depend on the gradients' scale, as long as eps is small beside it.
template <class Rule, class Options>
void check_scales(Options options) {
  options.lr = 0.1;
  const Array large = trained<Rule>({1, 3e19, 1e21, 1e30, 1e38}, options);
  const double expected = large.to_vector<double>()[0];
  CHECK(expected < -0.01);
  check_near(large, Doubles(5, expected));
  options.eps = 0;
  check_near(trained<Rule>({1, 1e-20, 1e-23, 1e-30, 0}, options), {expected, expected, expected, expected, 0});
}

}  // namespace

TEST_CASE("a step is right although the gradient's square overflows or vanishes") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  check_scales<optim::Adam>(optim::AdamOptions{});
  check_scales<optim::Adagrad>(optim::AdagradOptions{});
  check_scales<optim::RMSprop>(optim::RMSpropOptions{.centered = true});
}

TEST_CASE("a step in f64 is right although the gradient's square overflows or vanishes") {
  if (!current_device().features().f64) return skip("the device has no f64");
  const Array weights = trained<optim::Adam>({1, 1e200, 1e-200}, optim::AdamOptions{.eps = 0}, f64);
  check_near(weights, Doubles(3, weights.to_vector<double>()[0]), 1e-12);
}

TEST_CASE("the second moment is PyTorch's again once it fits") {
  nn::ParameterList net({array({0.0F})});
  optim::RMSprop rmsprop(net, {.alpha = 0.01});
  for (const float gradient : {1e20F, 0.0F}) rmsprop.step({array({gradient})});
  check_near(rmsprop.state_dict().at("state.0.square_avg"), {0.99e38});
}

TEST_CASE("centred RMSprop stays finite under equal gradients") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const Array gradient = array({0.1F, 0.3F, 1.7F, 7.0F, 1e3F});
  for (const double alpha : {0.5, 0.9, 0.99}) {
    nn::ParameterList net({array(std::vector(5, 0.0F))});
    optim::RMSprop rmsprop(net, {.alpha = alpha, .centered = true});
    for (int step = 0; step < (alpha < 0.99 ? 300 : 2000); ++step) rmsprop.step({gradient});
    for (const float weight : net[0].to_vector<float>()) CHECK((weight < 0 && weight > -1e5F));
  }
}

TEST_CASE("clipping is right although the squares overflow or vanish") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes, least_gpu)));
  const auto check = [](double size, double limit, double clipped, DType dtype = f32) {
    CAPTURE(size, limit);
    Arrays grads{array({0.6 * size, 0.0}, dtype), array({-0.8 * size}, dtype)};
    const Array norm = optim::clip_grad_norm(grads, limit);
    eval(grads, norm);
    if (size < 3e38) check_near(norm, {size}, 1e-3);
    check_near(grads[0], {0.6 * clipped, 0}, 1e-3);
    check_near(grads[1], {-0.8 * clipped}, 1e-3);
  };
  check(5e19, 1, 1);
  if (current_device().features().f64) check(4e38, 1, 1);
  check(1e38, 1e-10, 1e-10);
  check(5e-25, 1, 5e-25);
  check(5e-25, 1e-30, 1e-30);
  check(1e-8, 1e-7, 1e-8);
  check(0, 0, 0);
  check(3, INFINITY, 3);
  check(80000, 1, 1, f16);
}

TEST_CASE("fit gives a mean loss whose sum over the samples overflows") {
  nn::ParameterList net({array({1e38F})});
  optim::SGD sgd(net, {.lr = 0});
  const Array samples = array(std::vector(8, 1.0F));
  const auto history = optim::fit(
      sgd, [&](const Array&, const Array&) { return sum(net[0]); }, samples, samples);
  CHECK(history == Doubles{1e38F});
}
