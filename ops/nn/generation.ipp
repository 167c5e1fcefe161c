#pragma once

#include <algorithm>
#include <cmath>

#include "../../compiler/base/format.hpp"
#include "../core/creation.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../indexing/indexing.hpp"
#include "../random/sampling.hpp"
#include "../reduce/cumulative.hpp"
#include "../reduce/reductions.hpp"
#include "../sort/sorting.hpp"
#include "generation.hpp"

namespace kiln::detail::generation {

inline Shape with_length(Shape shape, int64_t length) {
  shape[-2] = length;
  return shape;
}

inline void check_appended(std::string_view what, const Array& stored, const Array& added) {
  const Shape wanted = with_length(stored.shape(), added.shape()[-2]);
  if (added.shape() != wanted)
    throw ShapeError(formatted("KVCache: the {} must be {} like those so far, not {}.", what, wanted, added.shape()));
  if (added.dtype() != stored.dtype()) {
    throw TypeError(
        formatted("KVCache: the {} must be {} like those so far, not {}.", what, stored.dtype(), added.dtype()));
  }
}

}  // namespace kiln::detail::generation

namespace kiln::nn {

KILN_INLINE KVCache::KVCache(int64_t capacity) : capacity_(capacity) {
  if (capacity < 0) throw ShapeError(detail::formatted("KVCache: there cannot be room for {} positions.", capacity));
}

KILN_INLINE KeysAndValues KVCache::append(const Array& keys, const Array& values) {
  using namespace detail::generation;
  if (keys.ndim() < 2 || values.ndim() < 2 || keys.shape()[-2] != values.shape()[-2]) {
    throw ShapeError(
        detail::formatted("KVCache: the keys {} and the values {} must be [..., length, features] of one length.",
                          keys.shape(), values.shape()));
  }
  const int64_t added = keys.shape()[-2], end = length_ + added;
  if (end > capacity_) {
    throw ShapeError(detail::formatted("KVCache: it is full: it holds {} of its {} positions, and cannot take {} more.",
                                       length_, capacity_, added));
  }
  KeysAndValues next = stored_;
  if (length_ == 0) {
    next = {zeros(with_length(keys.shape(), capacity_), keys.dtype()),
            zeros(with_length(values.shape(), capacity_), values.dtype())};
  }
  check_appended("keys", next.keys, keys);
  check_appended("values", next.values, values);
  next.keys.at(ellipsis, range(length_, end), _) = keys;
  next.values.at(ellipsis, range(length_, end), _) = values;

  stored_ = std::move(next);
  length_ = end;
  return {stored_.keys(ellipsis, range(0, end), _), stored_.values(ellipsis, range(0, end), _)};
}

KILN_INLINE void KVCache::truncate(int64_t length) {
  if (length < 0 || length > length_)
    throw ShapeError(detail::formatted("KVCache: cannot keep {} of the {} positions that it holds.", length, length_));
  length_ = length;
}

KILN_INLINE Array sample(const Array& logits, const SampleOptions& options) {
  const auto& [temperature, top_k, top_p] = options;
  detail::require_real("sample", logits.dtype());
  if (logits.ndim() == 0 || logits.shape()[-1] == 0)
    throw ShapeError(
        detail::formatted("sample: the logits {} have no last axis with a class to choose.", logits.shape()));
  if (!(temperature >= 0 && std::isfinite(temperature)))
    throw Error(detail::formatted("sample: the temperature must be finite, and 0 or more, not {}.", temperature));
  if (top_k && *top_k < 1) throw Error(detail::formatted("sample: top_k must be 1 or more, not {}.", *top_k));
  if (!(top_p > 0 && top_p <= 1)) throw Error(detail::formatted("sample: top_p must lie in (0, 1], not at {}.", top_p));
  if (temperature == 0) return argmax(logits, -1);

  // Counted from the largest, they do not overflow at a low temperature.
  const auto tempered = [&](const Array& row) {
    return (detail::wide_float(row) - max(row, -1, keepdims)) / options.temperature;
  };
  const int64_t classes = logits.shape()[-1], kept = std::min(top_k.value_or(classes), classes);
  if (kept == classes && top_p == 1) return random::categorical(tempered(logits));

  const TopK likeliest = topk(logits, kept);
  Array scores = tempered(likeliest.values);
  if (top_p < 1) {
    const Array shares = softmax(scores);
    scores = where(cumsum(shares, -1) - shares < top_p, scores, -INFINITY);
  }
  return take_along_axis(likeliest.indices, random::categorical(scores)(ellipsis, newaxis))(ellipsis, 0);
}

}  // namespace kiln::nn
