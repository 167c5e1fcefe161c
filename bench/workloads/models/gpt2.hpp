// GPT-2 small, with random weights.
#pragma once

#include <string>
#include <vector>

#include "parts.hpp"

namespace bench::models {

/// Products run in bf16, whatever the dtype of the weights, unless the casts are left to Autocast.
struct Gpt2 : nn::Module {
  struct Block : nn::Module {
    explicit Block(int64_t n) : norm1(n), norm2(n), qkv(n, 3 * n), out(n, n), up(n, 4 * n), down(4 * n, n) {}
    nn::Members members() override {
      return {{"norm1", norm1}, {"norm2", norm2}, {"qkv", qkv}, {"out", out}, {"up", up}, {"down", down}};
    }
    nn::LayerNorm norm1, norm2;
    nn::Linear qkv, out, up, down;
  };

  Gpt2(const Bench& bench, int64_t length)
      : kv_heads(bench.size(12, 2)),
        words(noise({bench.size(50257, 257), width}, f32, 0.02)),
        places(noise({length, width}, f32, 0.02)) {
    for (int64_t i = 0; i < bench.size(12, 1); ++i) blocks.emplace_back(width);
  }

  nn::Members members() override {
    nn::Members all{{"words", words}, {"places", places}, {"norm", norm}};
    for (size_t i = 0; i < blocks.size(); ++i) all.emplace_back(std::to_string(i), blocks[i]);
    return all;
  }

  Array low(const Array& x) const { return casts ? astype(x, bf16) : x; }

  Array dense(const nn::Linear& layer, const Array& x) const {
    return nn::linear(low(x), low(layer.weight), low(*layer.bias));
  }

  Array mix(size_t i, const Array& x, const Attend& attend) {
    const Array heads = reshape(dense(blocks[i].qkv, x), {x.shape()[0], -1, 3 * kv_heads, 64});
    const auto [q, k, v] = split<3>(swapaxes(heads, 1, 2), 1);
    return dense(blocks[i].out, reshape(swapaxes(attend(i, q, k, v), 1, 2), x.shape()));
  }

  Array mlp(size_t i, const Array& x) {
    return dense(blocks[i].down, nn::gelu(dense(blocks[i].up, x), nn::Approximate::tanh));
  }

  /// `where` picks the tokens' positions: a range, or an array.
  template <class Where>
  Array logits(const Array& tokens, const Where& where, const Attend& attend) {
    Array x = nn::embedding(tokens, words) + places(where);
    for (size_t i = 0; i < blocks.size(); ++i) {
      x = x + mix(i, blocks[i].norm1(x), attend);
      x = x + mlp(i, blocks[i].norm2(x));
    }
    return nn::linear(low(norm(x)), low(words));
  }

  bool casts = true;
  int64_t kv_heads, width = 64 * kv_heads;
  Array words, places;
  nn::LayerNorm norm{width};
  std::vector<Block> blocks;
};

}  // namespace bench::models
