// Causal attention alone, in bf16 and from primitives: plain, with its gradients, and with changed scores.
#include <cmath>

#include "../../harness/check.hpp"
#include "on_host.hpp"
#include "parts.hpp"
#include "workloads.hpp"

namespace bench::models {
namespace {

Arrays random_heads(const Bench& bench, int count, int64_t features) {
  Arrays arrays;
  for (int i = 0; i < count; ++i) {
    arrays.push_back(noise({bench.size(8, 2), bench.size(16, 2), bench.size(2048, 32), features}, bf16));
  }
  return arrays;
}

/// Times `build`, after checking the last head of each of its results.
void record(const Bench& bench, const Arrays& inputs, const std::function<Arrays()>& build,
            const host::Change& change = host::unchanged) {
  const auto check = [&](const Arrays& results) {
    Vectors head;
    for (const Array& x : inputs) head.push_back(to_host(x(-1, -1)));
    const Vectors expected = host::causal_attention(head, static_cast<size_t>(inputs[0].shape()[-1]), change);
    for (size_t i = 0; i < expected.size(); ++i) {
      check_norm(i == 0 ? "output" : "gradient", to_host(results[i](-1, -1)), expected[i], 0.04);
    }
  };
  bench.record(bench.measure({.build = build, .check = check}));
}

/// The scores pass through change(scores, query position, key position).
void attention_variant(const Bench& bench, const std::function<Array(const Array&, const Array&, const Array&)>& change,
                       const host::Change& on_host) {
  const Arrays qkv = random_heads(bench, 3, 64);
  const auto build = [&, &q = qkv[0], &k = qkv[1], &v = qkv[2]] {
    const Array j = arange(q.shape()[2]), i = j(_, newaxis), scores = astype(matmul(q, swapaxes(k, -1, -2)), f32) / 8;
    // Evaluated here, while `scores` still has its name, as it would in a user's program.
    return Arrays{stored(matmul(astype(softmax(where(i >= j, change(scores, i, j), -INFINITY)), bf16), v))};
  };
  record(bench, qkv, build, on_host);
}

}  // namespace

void attention_forward(const Bench& bench) {
  const Arrays qkv = random_heads(bench, 3, 128);
  record(bench, qkv, [&] { return Arrays{causal(0, qkv[0], qkv[1], qkv[2])}; });
}

void attention_both(const Bench& bench) {
  const Arrays inputs = random_heads(bench, 4, 64), qkv(inputs.begin(), inputs.begin() + 3);
  record(bench, inputs, [&, &cotangent = inputs[3]] {
    Array out;
    const auto projected = [&](const Arrays& a) { return sum((out = causal(0, a[0], a[1], a[2])) * cotangent); };
    const Arrays grads = value_and_grad(projected, qkv).grads;
    return Arrays{out, grads[0], grads[1], grads[2]};
  });
}

void attention_capped(const Bench& bench) {
  attention_variant(
      bench, [](const Array& s, const Array&, const Array&) { return 30 * tanh(s / 30); },
      [](double s, size_t) { return 30 * std::tanh(s / 30); });
}

void attention_window(const Bench& bench) {
  const int64_t window = bench.size(256, 8);
  attention_variant(
      bench, [=](const Array& s, const Array& i, const Array& j) { return where(i - j < window, s, -INFINITY); },
      [=](double s, size_t distance) { return distance < static_cast<size_t>(window) ? s : -HUGE_VAL; });
}

}  // namespace bench::models
