// Attention and a ResNet as loops in double precision.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "../host_layers.hpp"

namespace bench::host {

/// A new score, from the scaled one and from how far the key lies before the query.
using Change = std::function<double(double score, size_t distance)>;
inline double unchanged(double score, size_t /*distance*/) { return score; }

/// One head's output, from q, k and v. If a cotangent follows those, their gradients follow the output; they hold only
/// for unchanged scores.
Vectors causal_attention(const Vectors& in, size_t features, const Change& change);

/// The logits of one picture by a ResNet of bottlenecks, whose running means are still 0 and variances 1.
Vector resnet(const Vector& picture, size_t side, const std::vector<int>& depths, const Vectors& parameters);

}  // namespace bench::host
