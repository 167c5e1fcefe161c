// A model of the Llama family, under the names that transformers gives its weights.
#pragma once

#include <kiln/kiln.hpp>

#include "config.hpp"

namespace chat {

using namespace kiln;

struct Attention : nn::Module {
  Attention(const Config& c, int64_t context)
      : q_proj(c.width, c.heads * c.head_width, {.bias = c.attention_bias}),
        k_proj(c.width, c.shared_heads * c.head_width, {.bias = c.attention_bias}),
        v_proj(c.width, c.shared_heads * c.head_width, {.bias = c.attention_bias}),
        o_proj(c.heads * c.head_width, c.width, {.bias = c.attention_bias}),
        cache(context) {}

  nn::Members members() override {
    return {{"q_proj", q_proj}, {"k_proj", k_proj}, {"v_proj", v_proj}, {"o_proj", o_proj}};
  }

  Array operator()(const Array& x, const Array& positions, const Array& frequencies) {
    const int64_t length = x.shape()[0];
    const auto heads = [&](const Array& y) { return swapaxes(reshape(y, {length, -1, 2 * frequencies.size()}), 0, 1); };
    const auto turned = [&](const Array& y) { return nn::rotary_embedding(heads(y), positions, frequencies); };
    const auto [k, v] = cache.append(turned(k_proj(x)), heads(v_proj(x)));
    const Array mixed = nn::scaled_dot_product_attention(turned(q_proj(x)), k, v, {.causal = true});
    return o_proj(reshape(swapaxes(mixed, 0, 1), {length, -1}));
  }

  nn::Linear q_proj, k_proj, v_proj, o_proj;
  nn::KVCache cache;
};

struct Block : nn::Module {
  Block(const Config& c, int64_t context)
      : attention_norm(c.width, {.eps = c.eps}),
        mlp_norm(c.width, {.eps = c.eps}),
        attention(c, context),
        gate(c.width, c.hidden, {.bias = c.mlp_bias}),
        up(c.width, c.hidden, {.bias = c.mlp_bias}),
        down(c.hidden, c.width, {.bias = c.mlp_bias}) {}

  nn::Members members() override {
    return {{"input_layernorm", attention_norm},
            {"self_attn", attention},
            {"post_attention_layernorm", mlp_norm},
            {"mlp.gate_proj", gate},
            {"mlp.up_proj", up},
            {"mlp.down_proj", down}};
  }

  Array operator()(const Array& x, const Array& positions, const Array& frequencies) {
    const Array y = x + attention(attention_norm(x), positions, frequencies), z = mlp_norm(y);
    return y + down(nn::silu(gate(z)) * up(z));
  }

  nn::RMSNorm attention_norm, mlp_norm;
  Attention attention;
  nn::Linear gate, up, down;
};

struct Llama : nn::Module {
  /// It remembers up to `context` tokens.
  Llama(const Config& c, int64_t context)
      : words(c.vocabulary, c.width),
        blocks(c.layers, [&] { return Block(c, context); }),
        norm(c.width, {.eps = c.eps}),
        frequencies(c.frequencies()) {
    if (!c.tied) head = nn::Linear(c.width, c.vocabulary, {.bias = false}).weight;
    kiln::eval(frequencies);
  }

  nn::Members members() override {
    return {
        {"model.embed_tokens", words}, {"model.layers", blocks}, {"model.norm", norm}, {"lm_head.weight", output()}};
  }

  /// Reads the tokens that follow those so far, and gives the logits of the next.
  Array operator()(const Array& tokens) {
    const Array positions = arange(length(), length() + tokens.size());
    Array x = words(tokens);
    for (Block& block : blocks) x = block(x, positions, frequencies);
    return nn::linear(norm(x(-1)), output());
  }

  Array& output() { return head ? *head : words.weight; }
  int64_t length() const { return blocks[0].attention.cache.length(); }
  int64_t context() const { return blocks[0].attention.cache.capacity(); }

  nn::Embedding words;
  nn::ModuleList<Block> blocks;
  nn::RMSNorm norm;
  std::optional<Array> head;  // unless it is tied to the words
  Array frequencies;
};

/// The first weights are lazy, and are never computed.
inline Llama load_llama(const std::filesystem::path& folder, DType dtype, int64_t context) {
  const Config config = read_json(folder / "config.json", [](const Json& json) { return Config(json); });
  Llama model(config, std::min(context, config.positions));
  model.to(dtype);
  nn::load(folder, model, {.rename = [](const std::string& name) { return name.ends_with(".inv_freq") ? "" : name; }});
  return model;
}

}  // namespace chat
