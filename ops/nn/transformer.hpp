// The layers of a transformer, with the keys, the initial weights and the masks of PyTorch's.
#pragma once

#include <functional>
#include <optional>

#include "attention.hpp"
#include "layers.hpp"

namespace kiln::nn {

/// A mask is floats to add to the scores, or booleans that are true where a key is hidden. That is the opposite of
/// scaled_dot_product_attention()'s, as it is in PyTorch.
struct AttentionMasks {
  std::optional<Array> key_padding_mask{};  // [batch, keys]
  std::optional<Array> attn_mask{};         // [queries, keys] or [batch * heads, queries, keys]
  bool is_causal = false;                   // as AttentionOptions::causal; it needs no attn_mask
};

struct MultiheadAttentionOptions {
  double dropout = 0;
  bool bias = true;
  std::optional<int64_t> kdim{}, vdim{};  // the features of the keys and the values, if not those of the queries
  bool batch_first = false;
};

/// On [length, batch, features], or one sequence of [length, features].
class MultiheadAttention : public Module {
 public:
  KILN_INLINE MultiheadAttention(int64_t features, int64_t heads, const MultiheadAttentionOptions& options = {});
  KILN_INLINE Members members() override;

  KILN_INLINE Array operator()(const Array& query, const Array& key, const Array& value,
                               const AttentionMasks& masks = {}) const;

  /// The share that each query gives to each key: [batch, heads, queries, keys].
  KILN_INLINE Array weights(const Array& query, const Array& key, const AttentionMasks& masks = {}) const;

  std::optional<Array> in_proj_weight;                               // of the queries, the keys and the values in one
  std::optional<Array> q_proj_weight, k_proj_weight, v_proj_weight;  // in its place, if their features differ
  std::optional<Array> in_proj_bias;
  Linear out_proj;

 private:
  KILN_INLINE Array projected(const Arrays& inputs, size_t which) const;
  KILN_INLINE AttentionOptions masking(const Array& q, const Array& k, const AttentionMasks& masks) const;

  int64_t heads_;
  MultiheadAttentionOptions options_;
};

struct TransformerEncoderLayerOptions {
  int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  std::function<Array(const Array&)> activation = relu;
  double layer_norm_eps = 1e-5;
  bool batch_first = false, norm_first = false, bias = true;
};

/// Self-attention and then a perceptron, each with a residual connection and a layer norm.
class TransformerEncoderLayer : public Layer {
 public:
  KILN_INLINE TransformerEncoderLayer(int64_t features, int64_t heads, TransformerEncoderLayerOptions options = {});
  KILN_INLINE Members members() override;

  Array forward(const Array& x) override { return (*this)(x, {}); }
  KILN_INLINE Array operator()(const Array& x, const AttentionMasks& masks);
  using Layer::operator();

  MultiheadAttention self_attn;
  Linear linear1, linear2;
  LayerNorm norm1, norm2;

 private:
  TransformerEncoderLayerOptions options_;
};

}  // namespace kiln::nn
