// Holds a layer against what case() of tests/fixtures/write.py recorded.
#pragma once

#include <functional>

#include "fixtures.hpp"

namespace kiln::test {

using ArraysFunction = std::function<Arrays(const Arrays&)>;

/// Compares outputs, buffers, and the gradients of parameters and inputs with those that PyTorch recorded.
inline void check_case(const Fixture& fixture, const std::string& name, nn::Module& module,
                       const ArraysFunction& function) {
  CAPTURE(name);
  module.load_state_dict(fixture.under(name + "/before"));
  Arrays inputs = fixture.list(name + "/input");
  const Arrays probes = fixture.list(name + "/probe");
  REQUIRE(!probes.empty());

  struct Everything : nn::Module {
    nn::Members members() override { return listed; }
    nn::Members listed;
  } everything;
  everything.listed.emplace_back("module", module);
  for (Array& input : inputs) {
    if (is_float(input.dtype())) everything.listed.emplace_back("input", input);
  }

  Arrays outputs;
  const auto probed = [&] {
    outputs = function(inputs);
    Arrays terms;
    for (size_t i = 0; i < outputs.size(); ++i) terms.push_back(sum(outputs[i] * probes.at(i)));
    return nn::sum_of(terms);
  };
  const Arrays grads = nn::value_and_grad(everything, probed).grads;
  eval(outputs, grads, module.buffers());
  check_like(outputs, fixture.list(name + "/output"));
  check_like(module.buffers(), fixture.list(name + "/buffer"));
  INFO("gradients");
  check_like(grads, fixture.list(name + "/grad"));
}

inline void check_function(const Fixture& fixture, const std::string& name, const ArraysFunction& function) {
  nn::Identity stateless;
  check_case(fixture, name, stateless, function);
}

inline void check_layer(const Fixture& fixture, const std::string& name, nn::AnyLayer layer) {
  check_case(fixture, name, layer.get(), [&](const Arrays& x) { return Arrays{layer.get()(x[0])}; });
}

}  // namespace kiln::test
