#include "on_host.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "../host_threads.hpp"

namespace bench::host {
namespace {

struct Planes {
  Vector values;
  size_t side;

  size_t count() const { return values.size() / side / side; }
};

/// Calls visit(place, position) for each element of the window of an output that lies in the plane, not in its padding.
template <class Visit>
void over_window(size_t output, size_t side, size_t window, size_t stride, const Visit& visit) {
  const size_t top = output / (side / stride) * stride, left = output % (side / stride) * stride, pad = window / 2;
  for (size_t i = std::max(top, pad); i < std::min(top + window, side + pad); ++i) {
    for (size_t j = std::max(left, pad); j < std::min(left + window, side + pad); ++j) {
      visit((i - top) * window + j - left, (i - pad) * side + j - pad);
    }
  }
}

/// Takes its three parameters from `next`.
Planes conv_norm(const Planes& x, Vectors::const_iterator& next, size_t window, size_t stride = 1) {
  const Vector &weights = *next++, &gain = *next++, &bias = *next++;
  const size_t side = x.side / stride, area = side * side, depth = weights.size() / gain.size(), inputs = x.count();
  Planes y{Vector(gain.size() * area), side};
  in_parallel(0, area, weights.size(), [&](size_t at) {
    Vector patch(depth);
    over_window(at, x.side, window, stride, [&](size_t place, size_t position) {
      for (size_t c = 0; c < inputs; ++c) patch[c * window * window + place] = x.values[c * x.side * x.side + position];
    });
    for (size_t o = 0; o < gain.size(); ++o) {
      const double total = std::inner_product(patch.begin(), patch.end(), &weights[o * depth], 0.0);
      y.values[o * area + at] = total / std::sqrt(1 + 1e-5) * gain[o] + bias[o];
    }
  });
  return y;
}

Planes relu(Planes x) {
  for (double& value : x.values) value = std::max(value, 0.0);
  return x;
}

Planes max_pool(const Planes& x) {
  const size_t side = x.side / 2, area = side * side;
  Planes y{Vector(x.count() * area, -HUGE_VAL), side};
  for (size_t at = 0; at < y.values.size(); ++at) {
    over_window(at % area, x.side, 3, 2, [&](size_t, size_t position) {
      y.values[at] = std::max(y.values[at], x.values[at / area * x.side * x.side + position]);
    });
  }
  return y;
}

}  // namespace

Vectors causal_attention(const Vectors& in, size_t features, const Change& change) {
  const auto dot = [&](const Vector& a, size_t i, const Vector& b, size_t j) {
    return std::inner_product(&a[i * features], &a[i * features] + features, &b[j * features], 0.0);
  };
  const auto add = [&](Vector& a, size_t i, double factor, const Vector& b, size_t j) {
    for (size_t f = 0; f < features; ++f) a[i * features + f] += factor * b[j * features + f];
  };
  const Vector &q = in[0], &k = in[1], &v = in[2];
  const bool gradients = in.size() > 3;
  const double scale = 1 / std::sqrt(static_cast<double>(features));
  Vectors out(gradients ? 4 : 1, Vector(q.size()));
  for (size_t i = 0; i < q.size() / features; ++i) {
    Vector weights(i + 1);
    for (size_t j = 0; j <= i; ++j) weights[j] = std::exp(change(scale * dot(q, i, k, j), i - j));
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (size_t j = 0; j <= i; ++j) add(out[0], i, weights[j] / total, v, j);
    if (!gradients) continue;

    const Vector& cotangent = in[3];
    const double average = dot(cotangent, i, out[0], i);
    for (size_t j = 0; j <= i; ++j) {
      const double of_product = scale * weights[j] / total * (dot(cotangent, i, v, j) - average);
      add(out[1], i, of_product, k, j);
      add(out[2], j, of_product, q, i);
      add(out[3], j, weights[j] / total, cotangent, i);
    }
  }
  return out;
}

Vector resnet(const Vector& picture, size_t side, const std::vector<int>& depths, const Vectors& parameters) {
  auto next = parameters.begin();
  Planes x = max_pool(relu(conv_norm({picture, side}, next, 7, 2)));
  for (size_t stage = 0; stage < depths.size(); ++stage) {
    for (int i = 0; i < depths[stage]; ++i) {
      const size_t stride = stage > 0 && i == 0 ? 2 : 1;
      const Planes body = conv_norm(relu(conv_norm(relu(conv_norm(x, next, 1)), next, 3, stride)), next, 1);
      if (i == 0) x = conv_norm(x, next, 1, stride);
      for (size_t at = 0; at < x.values.size(); ++at) x.values[at] = std::max(x.values[at] + body.values[at], 0.0);
    }
  }
  const Vector& weights = *next++;
  const size_t area = x.side * x.side, planes = x.count();
  Vector means(planes), logits = *next;
  for (size_t at = 0; at < x.values.size(); ++at) means[at / area] += x.values[at] / static_cast<double>(area);
  for (size_t at = 0; at < weights.size(); ++at) logits[at / planes] += weights[at] * means[at % planes];
  return logits;
}

}  // namespace bench::host
