// What a gradient computes again rather than keeps: on request, and within gelu, silu and cross_entropy.
#include <cmath>

#include "../../support/fixtures.hpp"
#include "../../support/paper.hpp"
#include "../../support/slopes.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using Function = std::function<Arrays(const Arrays&)>;
using Caller = std::function<Arrays(const Function&, const Arrays&)>;

Arrays plainly(const Function& f, const Arrays& inputs) { return f(inputs); }

Array stored(Array x) {
  eval(x);
  return x;
}

/// The loss and its gradients must not depend on how `loss` has its functions called.
void check_same(const std::function<Array(const Caller&, const Arrays&)>& loss) {
  random::seed(1);
  const Arrays at{stored(random::normal({4, 4})), stored(random::normal({4, 4}))};
  const auto results = [&](const Caller& call) {
    random::seed(2);
    auto [value, grads] = value_and_grad([&](const Arrays& arguments) { return loss(call, arguments); }, at);
    grads.push_back(value);
    grads.push_back(array(static_cast<double>(random::state().counter), f32));
    eval(grads);
    return grads;
  };
  check_like(results(recompute), results(plainly));
}

/// The most bytes that evaluating these would add.
int64_t peak_bytes(const Arrays& outputs) {
  const detail::Plan plan = plan_for(outputs);
  const auto bytes_of = [&](const std::vector<int>& buffers) {
    int64_t bytes = 0;
    for (const int buffer : buffers) bytes += plan.buffer_bytes[buffer];
    return bytes;
  };
  int64_t now = bytes_of(plan.at_start), peak = now;
  for (const detail::Command& command : plan.commands) {
    peak = std::max(peak, now += bytes_of(command.taken));
    now -= bytes_of(command.released);
  }
  return peak;
}

}  // namespace

TEST_CASE("recompute calls its function once, and without a gradient is that call") {
  int calls = 0;
  const auto doubled = [&](const Arrays& in) { return ++calls, Arrays{2 * in[0], 7}; };
  const Array x = array({1.0F, 2.0F});
  CHECK(recompute(doubled, {x})[0].to_vector<float>() == std::vector{2.0F, 4.0F});
  const auto loss = [&](const Arrays& at) { return sum(recompute(doubled, at)[0]); };
  CHECK(value_and_grad(loss, {x}).grads[0].to_vector<float>() == std::vector{2.0F, 2.0F});
  CHECK(value_and_grad(loss, {zeros({0})}).grads[0].size() == 0);
  CHECK(calls == 3);
}

TEST_CASE("gradients reach what a recomputed function captures, through the same random numbers") {
  check_same([](const Caller& call, const Arrays& at) {
    const auto block = [&](const Arrays& in) { return Arrays{nn::dropout(tanh(nn::linear(in[0], at[1])))}; };
    return sum(square(call(block, call(block, {at[0]}))[0]));
  });
}

TEST_CASE("a recomputed function may give several arrays, of which some are unused") {
  check_same([](const Caller& call, const Arrays& at) {
    const auto several = [](const Arrays& in) {
      return Arrays{astype(in[0] * in[2], bf16), argmax(in[1], -1), sqrt(in[0] - in[0]), in[1], cumsum(in[1], 0)};
    };
    const Arrays out = call(several, {at[0], at[1], 3});
    CHECK(out[0].dtype() == bf16);
    return sum(out[0] * take(out[3], out[1], 0) * out[4]);
  });
}

TEST_CASE("recompute nests with itself, with loops and with gradients") {
  const auto wave = [](const Arrays& in) { return Arrays{sin(in[0] * in[1])}; };
  const auto looped = [](const Caller& call, const Function& step, const Arrays& at) {
    const auto body = [&](const Arrays& carry, const Arrays&) { return ScanResult{call(step, {carry[0], at[1]}), {}}; };
    return scan(body, {at[0]}, {}, {.length = 3}).carry;
  };
  check_same([&](const Caller& call, const Arrays& at) {
    return sum(call([&](const Arrays& in) { return looped(call, wave, {call(wave, in)[0], in[1]}); }, at)[0]);
  });
  check_same([&](const Caller& call, const Arrays& at) {
    return sum(square(value_and_grad([&](const Arrays& in) { return sum(square(call(wave, in)[0])); }, at).grads[0]));
  });
}

TEST_CASE("recompute nests with vmap and jvp, also around a loop") {
  const auto looped = [](const Arrays& in) {
    const auto body = [&](const Arrays& carry, const Arrays&) { return ScanResult{{sin(carry[0] * in[1])}, {}}; };
    return scan(body, {in[0]}, {}, {.length = 3}).carry;
  };
  check_same([&](const Caller& call, const Arrays& at) {
    return sum(square(vmap([&](const Arrays& rows) { return call(looped, rows); }, at)[0]));
  });
  check_same([&](const Caller& call, const Arrays& at) {
    return sum(square(call([&](const Arrays& in) { return vmap(looped, in); }, at)[0]));
  });
  check_same([&](const Caller& call, const Arrays& at) {
    return sum(square(jvp([&](const Arrays& in) { return call(looped, in); }, at, {1, 2}).derivatives[0]));
  });
  check_same([&](const Caller& call, const Arrays& at) {
    return sum(square(jacobian([&](const Array& x) { return call(looped, {x, at[1]})[0]; }, at[0])));
  });
}

TEST_CASE("values may be read within and after a recomputed function") {
  check_same([](const Caller& call, const Arrays& at) {
    const auto reading = [](const Arrays& in) { return Arrays{sin(stored(in[0] * in[1])) * in[1]}; };
    return sum(square(stored(call(reading, at)[0])));
  });
}

TEST_CASE("with recompute, a deep network keeps little more than what passes between its blocks") {
  const OnPaper scope(GENERATE(paper::cpu, paper::h100));
  const int64_t rows = GENERATE(1024, 16384), width = 256, blocks = 16;
  Arrays weights;
  for (int k = 0; k < blocks; ++k)
    weights.insert(weights.end(), {given({4 * width, width}), given({width, 4 * width})});
  const auto peak = [&](const Caller& call) {
    const auto loss = [&](const Arrays& w) {
      Array x = given({rows, width});
      for (size_t k = 0; k < w.size(); k += 2) {
        const auto block = [&](const Arrays& in) {
          const Array hidden = nn::dropout(nn::gelu(nn::linear(nn::layer_norm(in[0], {width}), w[k])));
          return Arrays{in[0] + nn::linear(hidden, w[k + 1])};
        };
        x = call(block, {x})[0];
      }
      return sum(square(x));
    };
    return peak_bytes(value_and_grad(loss, weights).grads) - blocks * 8 * width * width * 4;
  };
  const int64_t between = rows * width * 4;
  CHECK(peak(plainly) > 8 * blocks * between);
  CHECK(peak(recompute) < 3 * blocks * between);
}

TEST_CASE("a loss over a large vocabulary stores its logits and their gradient in 16 bits, and no more") {
  const OnPaper scope(GENERATE(paper::cpu, paper::h100));
  const int64_t rows = GENERATE(64, 2048), classes = 50257;
  const bool biased = GENERATE(false, true), apart = GENERATE(false, true);
  const Array labels = given({rows}, i64), weight = given({classes, 128}, bf16), bias = given({classes}, bf16);
  const auto loss = [&](const Arrays& x) {
    const Array logits = biased ? nn::linear(x[0], weight, bias) : nn::linear(x[0], weight);
    const Array value = nn::cross_entropy(astype(logits, f32), labels, {.label_smoothing = biased ? 0.1 : 0});
    return apart ? exp(value) : value;  // whose gradient needs the whole loss, and so another kernel
  };
  const auto [value, grads] = value_and_grad(loss, {given({rows, 128}, bf16)});
  CAPTURE(rows, biased, apart);
  CHECK(peak_bytes({value, grads[0]}) < rows * classes * 4 * 5 / 4);
}

TEST_CASE("the gradients of gelu and silu keep only their input") {
  const bool silu = GENERATE(false, true);
  const OnPaper scope(paper::h100);
  const Array x = given({8192, 256}, bf16);
  const auto loss = [&](const Arrays& w) {
    const Array hidden = matmul(x, w[0]);
    return sum(square(matmul(silu ? nn::silu(hidden) : nn::gelu(hidden), w[1])));
  };
  const Arrays grads = value_and_grad(loss, {given({256, 4096}, bf16), given({4096, 256}, bf16)}).grads;
  CHECK(peak_bytes(grads) < 8192 * 4096 * 2 * 7 / 2);  // with its result, and its own gradient
}

TEST_CASE("the gradients of gelu, silu and cross_entropy have gradients") {
  if (!current_device().features().f64) return skip("the device has no f64");
  const Array x = array({0.3, -1.2, 2.0, 0.0, 0.7, -0.4}, {2, 3}, f64), labels = array({2, 0});
  const nn::ClassLossOptions options{.weight = array({1.0, 0.5, 2.0}, f64), .label_smoothing = 0.2};
  const Mapping loss = [&](const Array& at) {
    return nn::cross_entropy(nn::gelu(at) + nn::gelu(at, nn::Approximate::tanh) + nn::silu(at), labels, options);
  };
  CHECK(gradient_error(loss, x) < 1e-7);
  CHECK(gradient_error([&](const Array& at) { return weighted_gradient(loss, at); }, x) < 1e-7);
}

TEST_CASE("the gradients of attention's heads are written straight into that of their source") {
  const auto heads = [](const Array& x) {
    const auto [q, k, v] = split<3>(swapaxes(reshape(x, {2, 3, 6, -1}), 1, 2), 1);
    return q * k + v * q;
  };
  if (current_device().features().f64) CHECK(gradient_error(heads, stored(sin(arange(72, f64)))) < 1e-7);
  const OnPaper scope(paper::h100);
  const Array x = given({36 * 4096});
  CHECK(peak_bytes({value_and_grad([&](const Arrays& at) { return sum(heads(at[0])); }, {x}).grads[0]}) ==
        x.size() * 4);
}
