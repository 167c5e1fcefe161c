// An optimiser's step happens whole or not at all.
#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/room.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

struct Net : nn::Module {
  nn::Linear first{4, 256}, last{256, 1};
  nn::BatchNorm norm{256};
  nn::Members members() override { return {{"first", first}, {"norm", norm}, {"last", last}}; }

  ValueAndGrad on_batch(int64_t rows) {
    const Array x = reshape(sin(arange(4 * rows, f32)), {rows, 4});
    return nn::value_and_grad(*this, [&] { return mean(square(last(norm(first(x))))); });
  }
};

std::map<std::string, std::vector<double>> contents(const optim::Optimizer& optimizer) {
  std::map<std::string, std::vector<double>> all;
  for (const nn::StateDict& state : {optimizer.module().state_dict(), optimizer.state_dict()}) {
    for (const auto& [name, value] : state) all[name] = value.to_vector<double>();
  }
  return all;
}

}  // namespace

TEST_CASE("a step that runs out of memory leaves the module and the optimiser as they were") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  Net net, twin = net;
  optim::Adam adam(net), twins(twin);
  adam.step(net.on_batch(8));
  twins.step(twin.on_batch(8));
  const auto before = contents(adam);

  const Room room(mib);
  const ValueAndGrad too_large = net.on_batch(1 << 17);  // even if a chain never stores the hidden layer
  CHECK_THROWS_AS(adam.step(too_large), OutOfMemory);
  CHECK((contents(adam) == before));
  adam.step(net.on_batch(8));
  twins.step(twin.on_batch(8));
  CHECK((contents(adam) == contents(twins)));
}

TEST_CASE("running statistics survive a batch that is too large, wherever that shows") {
  Net net;
  net.on_batch(8).value.item<float>();
  const auto before = net.norm.running.mean.to_vector<float>();
  const Room room(mib);
  const Array x = reshape(sin(arange(4 * 4096, f32)), {4096, 4});
  const auto read_loss = [&] { return array(sum(net.last(net.norm(net.first(x)))).item<float>(), f32); };
  SECTION("in a read of the loss") { CHECK_THROWS_AS(net.on_batch(4096).value.item<float>(), OutOfMemory); }
  SECTION("within the loss") { CHECK_THROWS_AS(nn::value_and_grad(net, read_loss), OutOfMemory); }
  SECTION("with no gradient") { CHECK_THROWS_AS(read_loss(), OutOfMemory); }
  CHECK(net.state_dict().at("norm.running_mean").to_vector<float>() == before);
}

TEST_CASE("a step still overwrites the old values in place") {
  nn::ParameterList weights({filled({mib}, 1)});
  optim::Adam adam(weights);
  const Array grad = filled({mib}, 1);
  const Room room(mib);
  adam.step({grad});
  CHECK(std::abs(weights[0](5).item<float>() - 0.999) < 1e-5);
}
