// What a model's config.json says of its layers.
#pragma once

#include <numbers>

#include "json.hpp"

namespace chat {

/// Llama 3 slows its long waves down by `factor`, leaves the short ones, and blends those between.
struct RopeScaling {
  double factor, low_freq_factor, high_freq_factor, original_max_position_embeddings;
};

struct Config {
  explicit Config(const Json& json) {
    const auto size = [&](const char* key, std::optional<int64_t> fallback = {}, int64_t most = 1 << 24) {
      if (fallback && !has(json, key)) return *fallback;
      const Json& value = json.at(key);
      if (!value.is_number_integer() || value < 1 || value > most)
        throw std::runtime_error(fmt::format("its \"{}\" must be a whole number from 1 to {}", key, most));
      return value.get<int64_t>();
    };
    expect(json, "model_type", "llama");
    expect(json, "hidden_act", "silu");
    expect(json, "quantization_config", nullptr);
    vocabulary = size("vocab_size");
    width = size("hidden_size");
    hidden = size("intermediate_size");
    layers = size("num_hidden_layers", {}, 1000);
    heads = size("num_attention_heads");
    shared_heads = size("num_key_value_heads", heads);
    head_width = size("head_dim", width / heads);
    positions = size("max_position_embeddings", 2048);
    eps = field(json, "rms_norm_eps", 1e-6);
    tied = field(json, "tie_word_embeddings", false);
    attention_bias = field(json, "attention_bias", false);
    mlp_bias = field(json, "mlp_bias", false);

    // Version 5 of transformers writes the first, and version 4 the second.
    const Json rope = field(json, "rope_parameters", field(json, "rope_scaling", Json::object()));
    rope_theta = field(rope, "rope_theta", field(json, "rope_theta", 10000.0));
    if (field<std::string>(rope, "rope_type", "") == "llama3") {
      rope_scaling = RopeScaling{rope.at("factor"), rope.at("low_freq_factor"), rope.at("high_freq_factor"),
                                 rope.at("original_max_position_embeddings")};
    } else {
      for (const char* key : {"rope_type", "type"}) expect(rope, key, "default");
    }
  }

  kiln::Array frequencies() const {
    kiln::Array plain = kiln::nn::rotary_frequencies(head_width, rope_theta);
    if (!rope_scaling) return plain;
    const auto [factor, low, high, original_positions] = *rope_scaling;
    const kiln::Array turns = plain * (original_positions / (2 * std::numbers::pi));
    const kiln::Array kept = clip((turns - low) / (high - low), 0, 1);
    return plain * (kept + (1 - kept) / factor);
  }

  int64_t vocabulary, width, hidden, layers, heads, shared_heads, head_width, positions;
  double eps, rope_theta;
  std::optional<RopeScaling> rope_scaling;
  bool tied, attention_bias, mlp_bias;
};

}  // namespace chat
