// The layers as functions of their inputs and weights. Each is composed from array operations, and so it fuses with
// its neighbours. Meanings and defaults are those of torch.nn.functional.
#pragma once

#include <optional>

#include "../core/array.hpp"
#include "../elementwise/range.hpp"

namespace kiln::nn {

/// x · weightᵀ + bias, for a weight of [outputs, inputs].
KILN_INLINE Array linear(const Array& x, const Array& weight, const std::optional<Array>& bias = {});

/// The rows of `weight` that `indices` name. The row `padding_index` gets no gradient.
KILN_INLINE Array embedding(const Array& indices, const Array& weight, std::optional<int64_t> padding_index = {});

/// Zeroes each element with probability `p`, and scales the others by 1 / (1 - p).
KILN_INLINE Array dropout(const Array& x, double p = 0.5, bool training = true);

struct NormOptions {
  std::optional<Array> weight{}, bias{};
  double eps = 1e-5;
};

/// Normalises over the trailing axes, which must have the shape `normalized`.
KILN_INLINE Array layer_norm(const Array& x, const Shape& normalized, const NormOptions& options = {});

/// Divides by the root of the mean square over the same axes. `eps` is by default that of f32, or of f64 for f64.
KILN_INLINE Array rms_norm(const Array& x, const Shape& normalized, const std::optional<Array>& weight = {},
                           std::optional<double> eps = {});

/// Normalises each of so many groups of channels (axis 1), in each sample. The weight and the bias are by channel.
KILN_INLINE Array group_norm(const Array& x, int64_t groups, const NormOptions& options = {});

struct RunningStats {
  Array mean, var;
};

/// Normalises each channel (axis 1): in training by the batch's statistics, which `running` then follows with
/// `momentum`; otherwise by `running`.
KILN_INLINE Array batch_norm(const Array& x, RunningStats& running, bool training, const NormOptions& options = {},
                             double momentum = 0.1);

/// `length` positions of `axis`, from `start`.
KILN_INLINE Array narrow(const Array& x, int axis, int64_t start, int64_t length);

/// Merges the axes from `first` to `last`. By default the batch axis stays.
KILN_INLINE Array flatten(const Array& x, int first = 1, int last = -1);

enum class Approximate { none, tanh };

KILN_INLINE Array relu(const Array& x);
KILN_INLINE Array gelu(const Array& x, Approximate approximate = Approximate::none);
KILN_INLINE Array silu(const Array& x);
KILN_INLINE Array log_sigmoid(const Array& x);
KILN_INLINE Array hard_tanh(const Array& x, double low = -1, double high = 1);

/// Element by element, over one or more inputs.
KILN_INLINE Array sum_of(const Arrays& inputs);
KILN_INLINE Array product_of(const Arrays& inputs);

}  // namespace kiln::nn

namespace kiln::detail {

/// nn::linear(), but f16 and bf16 give f32, for a caller that has more to add before it rounds.
KILN_INLINE Array unrounded_linear(const Array& x, const Array& weight, const std::optional<Array>& bias = {});

KILN_INLINE void check_float(std::string_view op, const Array& x);

/// Throws, naming `op`, unless 0 <= p <= 1.
KILN_INLINE void check_probability(std::string_view op, double p);

/// `per_channel`, of shape [C], shaped to broadcast along axis 1 of an array with `rank` axes.
KILN_INLINE Array along_channels(const Array& per_channel, int rank);

}  // namespace kiln::detail
