#pragma once

#include <array>
#include <cmath>

#include "../../compiler/base/format.hpp"
#include "../arrange/makers.hpp"
#include "../arrange/rearrange.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../random/random.hpp"
#include "transformer.hpp"

namespace kiln::detail::multihead {

/// Glorot and Bengio's uniform weights.
inline Array glorot_weights(int64_t outputs, int64_t inputs) {
  const double bound = std::sqrt(6 / static_cast<double>(outputs + inputs));
  return random::uniform({outputs, inputs}, -bound, bound);
}

/// `mask` with the meaning that scaled_dot_product_attention() takes.
inline Array inverted(std::string_view name, const Array& mask) {
  if (is_integer(mask.dtype())) {
    throw TypeError(
        formatted("MultiheadAttention: the {} must be booleans, true where a key is hidden, or floats to "
                  "add, not {}.",
                  name, mask.dtype()));
  }
  return mask.dtype() == boolean ? !mask : mask;
}

inline Array both_masks(const Array& a, const Array& b) {
  if (a.dtype() == boolean) return b.dtype() == boolean ? a && b : where(a, b, -INFINITY);
  return b.dtype() == boolean ? where(b, a, -INFINITY) : a + b;
}

}  // namespace kiln::detail::multihead

namespace kiln::nn {

KILN_INLINE MultiheadAttention::MultiheadAttention(int64_t features, int64_t heads,
                                                   const MultiheadAttentionOptions& options)
    : out_proj(features, features, {.bias = options.bias}), heads_(heads), options_(options) {
  using detail::multihead::glorot_weights;
  if (features < 1 || heads < 1 || features % heads != 0)
    throw ShapeError(
        detail::formatted("MultiheadAttention: cannot divide {} features among {} heads.", features, heads));
  detail::check_probability("MultiheadAttention", options.dropout);
  const int64_t kdim = options.kdim.value_or(features), vdim = options.vdim.value_or(features);
  if (kdim == features && vdim == features) {
    in_proj_weight = glorot_weights(3 * features, features);
  } else {
    q_proj_weight = glorot_weights(features, features);
    k_proj_weight = glorot_weights(features, kdim);
    v_proj_weight = glorot_weights(features, vdim);
  }
  if (options.bias) {
    in_proj_bias = zeros({3 * features});
    out_proj.bias = zeros({features});
  }
}

KILN_INLINE Members MultiheadAttention::members() {
  return {{"in_proj_weight", in_proj_weight}, {"q_proj_weight", q_proj_weight}, {"k_proj_weight", k_proj_weight},
          {"v_proj_weight", v_proj_weight},   {"in_proj_bias", in_proj_bias},   {"out_proj", out_proj}};
}

/// The query, the key or the value of `inputs` through its weights, as [batch, heads, length, features].
KILN_INLINE Array MultiheadAttention::projected(const Arrays& inputs, size_t which) const {
  const auto third = [&](const Array& whole) { return split<3>(whole)[which]; };
  const Array weight =
      in_proj_weight ? third(*in_proj_weight) : **std::array{&q_proj_weight, &k_proj_weight, &v_proj_weight}[which];
  const Shape shape = inputs[which].shape(), first = inputs[0].shape();
  const int batch = options_.batch_first ? 0 : 1;
  if (shape.size() < 2 || shape.size() > 3 || shape[-1] != weight.shape()[1]) {
    throw ShapeError(detail::formatted("MultiheadAttention: the {} must be [{}, {}], or have no batch, but is {}.",
                                       std::array{"query", "key", "value"}[which],
                                       options_.batch_first ? "batch, length" : "length, batch", weight.shape()[1],
                                       shape));
  }
  if (shape.size() != first.size() || (shape.size() == 3 && shape[batch] != first[batch]))
    throw ShapeError(
        detail::formatted("MultiheadAttention: {} and {} differ in their batch, axis {}.", first, shape, batch));

  const Array y = linear(inputs[which], weight, in_proj_bias ? std::optional(third(*in_proj_bias)) : std::nullopt);
  const Array heads = reshape(y, detail::spliced(shape, y.ndim() - 1, y.ndim(), {heads_, y.shape()[-1] / heads_}));
  return moveaxis(heads, shape.size() == 3 ? 1 - batch : 0, -2);
}

KILN_INLINE AttentionOptions MultiheadAttention::masking(const Array& q, const Array& k,
                                                         const AttentionMasks& masks) const {
  using namespace detail::multihead;
  const int64_t batch = q.ndim() == 4 ? q.shape()[0] : 1, queries = q.shape()[-2], keys = k.shape()[-2];
  AttentionOptions options{.causal = masks.is_causal, .dropout = training() ? options_.dropout : 0};
  if (const auto& mask = masks.attn_mask) {
    const Shape shared{queries, keys}, each{batch * heads_, queries, keys};
    if (mask->shape() != shared && mask->shape() != each) {
      throw ShapeError(detail::formatted("MultiheadAttention: the attn_mask must be {} or {}, not {}.", shared, each,
                                         mask->shape()));
    }
    const Shape scores = detail::spliced(q.shape(), q.ndim() - 1, q.ndim(), {keys});
    options.mask = reshape(inverted("attn_mask", *mask), mask->ndim() == 2 ? shared : scores);
  }
  if (const auto& mask = masks.key_padding_mask) {
    const Shape wanted = q.ndim() == 4 ? Shape{batch, keys} : Shape{keys};
    if (mask->shape() != wanted) {
      throw ShapeError(
          detail::formatted("MultiheadAttention: the key_padding_mask must be {}, not {}.", wanted, mask->shape()));
    }
    const Array padding = inverted("key_padding_mask", *mask)(ellipsis, newaxis, newaxis, _);
    options.mask = options.mask ? both_masks(*options.mask, padding) : padding;
  }
  return options;
}

KILN_INLINE Array MultiheadAttention::operator()(const Array& query, const Array& key, const Array& value,
                                                 const AttentionMasks& masks) const {
  const Arrays inputs{query, key, value};
  const Array q = projected(inputs, 0), k = projected(inputs, 1), v = projected(inputs, 2);
  const Array heads = scaled_dot_product_attention(q, k, v, masking(q, k, masks));
  const int length_axis = query.ndim() == 3 && options_.batch_first ? 1 : 0;
  return linear(reshape(moveaxis(heads, -2, length_axis), query.shape()), out_proj.weight, out_proj.bias);
}

KILN_INLINE Array MultiheadAttention::weights(const Array& query, const Array& key, const AttentionMasks& masks) const {
  const Arrays inputs{query, key};
  const Array q = projected(inputs, 0), k = projected(inputs, 1);
  return detail::attention_weights(q, k, masking(q, k, masks));
}

KILN_INLINE TransformerEncoderLayer::TransformerEncoderLayer(int64_t features, int64_t heads,
                                                             TransformerEncoderLayerOptions options)
    : self_attn(features, heads,
                {.dropout = options.dropout, .bias = options.bias, .batch_first = options.batch_first}),
      linear1(features, options.dim_feedforward, {.bias = options.bias}),
      linear2(options.dim_feedforward, features, {.bias = options.bias}),
      norm1(features, {.eps = options.layer_norm_eps, .bias = options.bias}),
      norm2(norm1),
      options_(std::move(options)) {}

KILN_INLINE Members TransformerEncoderLayer::members() {
  return {{"self_attn", self_attn}, {"linear1", linear1}, {"linear2", linear2}, {"norm1", norm1}, {"norm2", norm2}};
}

KILN_INLINE Array TransformerEncoderLayer::operator()(const Array& x, const AttentionMasks& masks) {
  const auto dropped = [&](const Array& y) { return dropout(y, options_.dropout, training()); };
  const auto attend = [&](const Array& y) { return dropped(self_attn(y, y, y, masks)); };
  const auto feed = [&](const Array& y) { return dropped(linear2(dropped(options_.activation(linear1(y))))); };
  if (options_.norm_first) {
    const Array y = x + attend(norm1(x));
    return y + feed(norm2(y));
  }
  const Array y = norm1(x + attend(x));
  return norm2(y + feed(y));
}

}  // namespace kiln::nn
