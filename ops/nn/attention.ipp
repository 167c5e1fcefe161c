#pragma once

#include <algorithm>
#include <cmath>

#include "../../compiler/base/format.hpp"
#include "../arrange/makers.hpp"
#include "../arrange/rearrange.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
#include "../indexing/concat.hpp"
#include "../product/matmul.hpp"
#include "../reduce/reductions.hpp"
#include "attention.hpp"
#include "functional.hpp"

namespace kiln::detail {
namespace attending {

inline constexpr std::string_view op = "scaled_dot_product_attention";

inline bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() && std::equal(from.begin(), from.end(), to.end() - from.size(),
                                                [](int64_t own, int64_t wanted) { return own == 1 || own == wanted; });
}

inline int64_t heads_in(const Array& x) { return x.ndim() > 2 ? x.shape()[-3] : 1; }

/// With the heads as [groups, heads in each], so that a shared head broadcasts over its group.
inline Array in_groups(const Array& x, int64_t groups) {
  if (x.ndim() < 3) return x;
  const int64_t heads = heads_in(x), outer = std::min(heads, groups);
  return reshape(x, spliced(x.shape(), x.ndim() - 3, x.ndim() - 2, {outer, heads / outer}));
}

/// Checks a call, and gives the shape of its scores.
inline Shape shape_of_scores(const Array& q, const Array& k, const Array& v, const std::optional<Array>& mask) {
  const auto refuse = [&](std::string_view reason) {
    throw ShapeError(formatted("{}: cannot attend with the queries {}, the keys {} and the values {}: {}.", op,
                               q.shape(), k.shape(), v.shape(), reason));
  };
  for (const Array* x : {&q, &k, &v}) {
    if (x->ndim() < 2) refuse("each must end in [length, features]");
    check_float(op, *x);
  }
  if (q.shape()[-1] != k.shape()[-1]) refuse("the queries and the keys differ in their features");
  if (k.shape()[-2] != v.shape()[-2]) refuse("the keys and the values differ in length");
  if (heads_in(k) != heads_in(v)) refuse("the keys and the values differ in their heads");
  const int64_t heads = heads_in(q), shared = heads_in(k);
  if (heads != shared && (shared == 0 || heads % shared != 0 || heads == 0))
    refuse(formatted("{} heads cannot share {}", heads, shared));

  const auto batch_of = [](const Array& x) { return sub_shape(x.shape(), 0, x.ndim() - 3); };
  Shape shape = broadcast_shapes(op, broadcast_shapes(op, batch_of(q), batch_of(k)), batch_of(v));
  if (std::max({q.ndim(), k.ndim(), v.ndim()}) > 2) shape.push_back(heads);
  shape.push_back(q.shape()[-2]);
  shape.push_back(k.shape()[-2]);

  if (mask && is_integer(mask->dtype())) {
    throw TypeError(
        formatted("{}: the mask must be booleans, or floats to add, not {}. Write mask != 0.", op, mask->dtype()));
  }
  if (mask && !broadcasts_to(mask->shape(), shape))
    refuse(formatted("the mask {} does not broadcast to the scores {}", mask->shape(), shape));
  return shape;
}

class Weights {
 public:
  Weights(const Array& q, const Array& k, const nn::AttentionOptions& options) {
    const int64_t queries = q.shape()[-2], keys = k.shape()[-2], features = std::max<int64_t>(q.shape()[-1], 1);
    // Unrounded, since f16 would overflow before the scale, and bf16 lose the differences that the softmax takes.
    Array scores = matrix_product(q, matrix_transpose(k), true) * options.scale.value_or(1 / std::sqrt(features));

    std::optional<Array> seen = options.mask;
    if (seen && is_float(seen->dtype())) {
      const Array added = astype(*seen, scores.dtype());
      seen = added != -INFINITY;
      scores = scores + where(*seen, added, 0);
    }
    if (options.causal && queries > 1) {
      const Array earlier = arange(keys - queries, keys)(_, newaxis) >= arange(keys);
      seen = seen ? *seen && earlier : earlier;
    }
    // A query that sees no key is shown all of them, which keeps its softmax and every gradient finite.
    if (seen && (options.mask || queries > keys)) {
      blind_ = !(seen->ndim() > 0 ? any(*seen, -1, keepdims) : *seen);
      seen = *seen || *blind_;
    }
    each = softmax(seen ? where(*seen, scores, -INFINITY) : scores);
  }

  /// With zeros for each query that sees no key.
  Array cleared(const Array& rows) const { return blind_ ? where(*blind_, 0, rows) : rows; }

  Array each;

 private:
  std::optional<Array> blind_;
};

inline Array attend(const Array& q, const Array& k, const Array& v, const nn::AttentionOptions& options) {
  const Weights weights(q, k, options);
  return weights.cleared(matmul(astype(nn::dropout(weights.each, options.dropout), v.dtype()), v));
}

}  // namespace attending

KILN_INLINE Array attention_weights(const Array& q, const Array& k, const nn::AttentionOptions& options) {
  attending::shape_of_scores(q, k, k, options.mask);
  const attending::Weights weights(q, k, options);
  return rounded_like(weights.cleared(weights.each), q);
}

}  // namespace kiln::detail

namespace kiln::nn {

KILN_INLINE Array scaled_dot_product_attention(const Array& q, const Array& k, const Array& v,
                                               const AttentionOptions& options) {
  using namespace detail::attending;
  detail::check_probability(op, options.dropout);
  Shape shape = shape_of_scores(q, k, v, options.mask);
  const int64_t groups = heads_in(k);
  if (groups == heads_in(q)) return attend(q, k, v, options);

  AttentionOptions grouped = options;
  if (options.mask) grouped.mask = in_groups(*options.mask, groups);
  shape[-1] = v.shape()[-1];
  return reshape(attend(in_groups(q, groups), in_groups(k, groups), in_groups(v, groups), grouped), shape);
}

KILN_INLINE Array rotary_frequencies(int64_t features, double base) {
  if (features < 0 || features % 2 != 0)
    throw ShapeError(detail::formatted("rotary_frequencies: {} features do not make pairs.", features));
  if (!(base > 0)) throw Error(detail::formatted("rotary_frequencies: the base must be above 0, and {} is not.", base));
  // On the host, since a position multiplies the error of a device's pow.
  std::vector<double> frequencies;
  for (int64_t i = 0; i < features; i += 2) frequencies.push_back(std::pow(base, -static_cast<double>(i) / features));
  return array(frequencies, f32);
}

KILN_INLINE Array rotary_embedding(const Array& x, const Array& positions, const Array& frequencies,
                                   RotaryOptions options) {
  using namespace detail;
  check_float("rotary_embedding", x);
  const Shape rows = sub_shape(x.shape(), 0, x.ndim() - 1);
  const int64_t pairs = frequencies.size();
  if (x.ndim() == 0 || frequencies.ndim() != 1 || 2 * pairs > x.shape()[-1] ||
      !attending::broadcasts_to(positions.shape(), rows)) {
    throw ShapeError(
        detail::formatted("rotary_embedding: cannot turn {} by the positions {} and the frequencies {}: they must be "
                          "[..., length, features], [..., length] and [features / 2] or fewer.",
                          x.shape(), positions.shape(), frequencies.shape()));
  }
  if (2 * pairs < x.shape()[-1]) {
    const Array turned = rotary_embedding(x(ellipsis, range(0, 2 * pairs)), positions, frequencies, options);
    return concat({turned, x(ellipsis, range(2 * pairs, _))}, -1);
  }

  // The two members of a pair get an axis of their own, so that each finds the other by a flip.
  const int within = options.interleaved ? -1 : -2;
  const Shape last = options.interleaved ? Shape{pairs, 2} : Shape{2, pairs};
  const Array paired = reshape(widened(x), spliced(rows, rows.size(), rows.size(), last));
  const Array angles = expand_dims(astype(positions, paired.dtype())(ellipsis, newaxis) * frequencies, within);
  const Array signs = expand_dims(arange(-1, 2, 2, paired.dtype()), options.interleaved ? 0 : 1);
  return astype(reshape(paired * cos(angles) + flip(paired, within) * signs * sin(angles), x.shape()), x.dtype());
}

}  // namespace kiln::nn
