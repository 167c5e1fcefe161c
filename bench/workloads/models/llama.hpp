// Llama's layers in bf16, with random weights, for one token at a time.
#pragma once

#include <vector>

#include "parts.hpp"

namespace bench::models {

/// The query heads of a group stand as rows.
struct Llama : nn::Module {
  struct Sizes {
    int64_t layers, kv_heads, group, hidden, vocabulary;
  };
  struct Block {
    Array gain1, gain2, q, k, v, out, gate, up, down;
  };

  explicit Llama(const Sizes& sizes)
      : kv_heads(sizes.kv_heads),
        width(64 * sizes.group * kv_heads),
        words(noise({sizes.vocabulary, width}, bf16, 0.02)) {
    const auto weight = [](int64_t outputs, int64_t inputs) { return noise({outputs, inputs}, bf16, 0.02); };
    const int64_t shared = width / sizes.group;
    for (int64_t i = 0; i < sizes.layers; ++i) {
      blocks.push_back({noise({width}, bf16), noise({width}, bf16), weight(width, width), weight(shared, width),
                        weight(shared, width), weight(width, width), weight(sizes.hidden, width),
                        weight(sizes.hidden, width), weight(width, sizes.hidden)});
    }
    const Array angles = arange(1024, f32)(_, newaxis) * pow(1e5, arange(32, f32) / -32);
    cosines = astype(cos(angles), bf16);
    sines = astype(sin(angles), bf16);
    kiln::eval(cosines, sines);
  }

  static Array rms_norm(const Array& x, const Array& gain) {
    const Array wide = astype(x, f32);
    return astype(wide * rsqrt(mean(square(wide), -1, keepdims) + 1e-5), x.dtype()) * gain;
  }

  /// `where` picks the token's position: a range, or an array.
  template <class Where>
  Array logits(const Array& token, const Where& where, const Attend& attend) {
    const Array c = cosines(where), s = sines(where);
    const auto heads = [&](const Array& x, const Array& w) { return reshape(nn::linear(x, w), {1, kv_heads, -1, 64}); };
    const auto rope = [&](const Array& x) {
      const auto [low, high] = split<2>(x, -1);
      return concat({low * c - high * s, high * c + low * s}, -1);
    };
    Array x = nn::embedding(token, words);
    for (size_t i = 0; i < blocks.size(); ++i) {
      const Block& b = blocks[i];
      const Array y = rms_norm(x, b.gain1);
      x = x + nn::linear(reshape(attend(i, rope(heads(y, b.q)), rope(heads(y, b.k)), heads(y, b.v)), x.shape()), b.out);
      const Array z = rms_norm(x, b.gain2), gate = nn::linear(z, b.gate);
      x = x + nn::linear(gate * sigmoid(gate) * nn::linear(z, b.up), b.down);
    }
    return nn::linear(rms_norm(x, gain), words);
  }

  int64_t kv_heads, width;
  Array words, gain = noise({width}, bf16), cosines, sines;
  std::vector<Block> blocks;
};

}  // namespace bench::models
