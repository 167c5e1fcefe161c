// Attention on [..., heads, length, features], and the rotation that tells it of positions. Both are composed from
// array operations, as a program's own would be.
#pragma once

#include <optional>

#include "../core/array.hpp"

namespace kiln::nn {

struct AttentionOptions {
  std::optional<Array> mask{};    // true where a key is seen, or floats to add to the scores
  bool causal = false;            // the last query sees the last key
  std::optional<double> scale{};  // by default 1 / sqrt(features)
  double dropout = 0;
};

/// softmax(q · kᵀ · scale) · v. `k` and `v` may have fewer heads, each shared by neighbouring heads of `q`. A query
/// that sees no key gives zeros.
KILN_INLINE Array scaled_dot_product_attention(const Array& q, const Array& k, const Array& v,
                                               const AttentionOptions& options = {});

/// base^(-2i / features) for each pair i of features, as f32.
KILN_INLINE Array rotary_frequencies(int64_t features, double base = 10000);

struct RotaryOptions {
  bool interleaved = false;  // a pair is two neighbours, as in GPT-J, and not one of each half, as in Llama
};

/// Turns pair i of the features of `x` by the angle position * frequencies[i]. `positions` broadcasts to all axes of
/// `x` but the last. Features beyond the pairs stay as they are.
KILN_INLINE Array rotary_embedding(const Array& x, const Array& positions, const Array& frequencies,
                                   RotaryOptions options = {});

}  // namespace kiln::nn

namespace kiln::detail {

/// The share that each query gives to each key, before any dropout. `q` and `k` have the same heads.
KILN_INLINE Array attention_weights(const Array& q, const Array& k, const nn::AttentionOptions& options);

}  // namespace kiln::detail
