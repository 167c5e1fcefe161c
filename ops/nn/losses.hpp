// Losses, with the meanings and defaults of torch.nn.functional.
#pragma once

#include <optional>

#include "../core/array.hpp"

namespace kiln::nn {

/// What becomes of the losses of the elements.
enum class Reduction { mean, sum, none };

/// These take a target of the input's shape: [N, 1] against [N] would broadcast to [N, N], so it throws.
KILN_INLINE Array mse_loss(const Array& input, const Array& target, Reduction reduction = Reduction::mean);
KILN_INLINE Array binary_cross_entropy(const Array& probabilities, const Array& target,
                                       Reduction reduction = Reduction::mean);
KILN_INLINE Array binary_cross_entropy_with_logits(const Array& logits, const Array& target,
                                                   Reduction reduction = Reduction::mean);

struct ClassLossOptions {
  std::optional<Array> weight{};  // of each class
  /// A label that counts for nothing. With none, or with unsigned labels, a mean need not count the others.
  std::optional<int64_t> ignore_index = -100;
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;
};

/// The input is [C], or [N, C, ...] with the classes on axis 1. The target is integer labels, shaped as the input
/// without that axis; or class probabilities, shaped as the input. A label out of range spoils the loss.
KILN_INLINE Array nll_loss(const Array& log_probabilities, const Array& target, const ClassLossOptions& options = {});
KILN_INLINE Array cross_entropy(const Array& logits, const Array& target, const ClassLossOptions& options = {});

}  // namespace kiln::nn
