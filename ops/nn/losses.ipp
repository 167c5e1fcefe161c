#pragma once

#include <cmath>

#include "../../compiler/base/format.hpp"
#include "../core/creation.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
#include "../indexing/indexing.hpp"
#include "../reduce/reductions.hpp"
#include "functional.hpp"
#include "losses.hpp"

namespace kiln::detail::losses {

inline Array reduced(const Array& each, nn::Reduction reduction) {
  return reduction == nn::Reduction::mean ? mean(each) : reduction == nn::Reduction::sum ? sum(each) : each;
}

/// Applies `loss` to the input and the target, in f32 or the wider of their dtypes.
template <class Loss>
Array pointwise_loss(std::string_view op, const Array& input, const Array& target, Loss loss) {
  check_float(op, input);
  if (input.shape() != target.shape()) {
    throw ShapeError(
        fmt::format("{}: the input is {} and the target {}; they must be alike", op, input.shape(), target.shape()));
  }
  const DType dtype = input.dtype() == f64 || target.dtype() == f64 ? f64 : f32;
  return astype(loss(astype(input, dtype), astype(target, dtype)), input.dtype());
}

/// One square may overflow where their mean does not.
inline Array mean_square(const Array& x) {
  const double shrink = std::ldexp(1, std::ilogb(headroom(x.size())) / 2 - 1);
  return mean_of_total(sum(square(x)), sum(square(x * shrink)), shrink * shrink, x.size());
}

inline Array log_of_one(const Array& p) { return maximum(log(p), -100); }
inline Array log_of_zero(const Array& p) { return maximum(log1p(-p), -100); }

/// As in PyTorch, the value and its gradients stay finite at the probabilities 0 and 1.
inline Array bernoulli_loss(const Array& probabilities, const Array& target) {
  const Array value = (target - 1) * log_of_zero(probabilities) - target * log_of_one(probabilities);
  return with_derivative(value, {probabilities, target}, [](const Backward& at) {
    const Array &p = at.inputs[0], &t = at.inputs[1];
    return Arrays{at.cotangent() * (p - t) / maximum(p * (1 - p), 1e-12),
                  at.cotangent() * (log_of_zero(p) - log_of_one(p))};
  });
}

/// Neither term is negative, so none is lost beside the other.
inline Array logistic_loss(const Array& x, const Array& target) {
  const Array negative = x < 0;
  return weighted(where(negative, -target, 1 - target), x) + log1p(exp(where(negative, x, -x)));
}

/// Moves the classes from axis 1 to the end, where a softmax and its gradient each fit one kernel.
inline Array classes_last(std::string_view op, const Array& x) {
  if (x.ndim() == 0) throw ShapeError(fmt::format("{}: the input has no axis for the classes", op));
  if (x.ndim() <= 2) return x;
  std::vector<int> order{0};
  for (int axis = 2; axis < x.ndim(); ++axis) order.push_back(axis);
  order.push_back(1);
  return transpose(x, order);
}

/// Against class probabilities, whose mean is over the samples whatever the weights.
inline Array soft_loss(const Array& log_p, const Array& target, const nn::ClassLossOptions& options) {
  const double smoothing = options.label_smoothing;
  Array share = widened(target);
  if (smoothing > 0) share = (1 - smoothing) * share + smoothing / static_cast<double>(log_p.shape()[-1]);
  if (options.weight) share = share * *options.weight;
  return reduced(-sum(weighted(share, log_p), -1), options.reduction);
}

/// Against labels, whose mean is over the weights of the labels that count.
inline Array label_loss(const char* op, const Array& log_p, const Array& target, const nn::ClassLossOptions& options) {
  const int64_t classes = log_p.shape()[-1];
  const bool is_signed = is_signed_integer(target.dtype());
  Array labels = target;
  std::optional<Array> counted;
  if (size_of(labels.dtype()) < 4) labels = astype(labels, i32);  // room for the numbers that it is to meet
  if (options.ignore_index && (is_signed || *options.ignore_index >= 0)) {
    counted = labels != *options.ignore_index;
    labels = where(*counted, labels, 0);
  }

  // Selecting, unlike multiplying, leaves a masked class at minus infinity harmless.
  const Array chosen = one_hot_for(op, labels, classes, Negatives::refuse);
  const Array scores = options.weight ? weighted(*options.weight, log_p) : log_p;
  Array each = -sum(where(chosen, scores, 0), -1);
  if (const double smoothing = options.label_smoothing; smoothing > 0) {
    each = weighted(1 - smoothing, each) - smoothing * mean(scores, -1);
  }
  if (counted) each = where(*counted, each, 0);
  if (options.reduction != nn::Reduction::mean || (!counted && !options.weight))
    return reduced(each, options.reduction);

  const Array weights =
      options.weight ? take_for(op, widened(*options.weight), labels, 0) : ones(labels.shape(), each.dtype());
  return mean(each) / (sum(counted ? where(*counted, weights, 0) : weights) / each.size());
}

template <class ToLogProbabilities>
Array class_loss(const char* op, const Array& input, const Array& target, const nn::ClassLossOptions& options,
                 ToLogProbabilities to_log_probabilities) {
  const Array scores = classes_last(op, widened(input));
  const Shape shape = scores.shape();
  check_probability(op, options.label_smoothing);
  if (options.weight && options.weight->shape() != Shape{shape[-1]}) {
    throw ShapeError(
        fmt::format("{}: {} weights for the {} classes of {}", op, options.weight->shape(), shape[-1], input.shape()));
  }
  const Shape samples = std::vector(shape.begin(), shape.end() - 1);
  const bool soft = is_float(target.dtype());
  if (target.shape() != (soft ? input.shape() : samples)) {
    throw ShapeError(fmt::format("{}: the input {} needs integer labels of {} or probabilities of {}, not {} of {}", op,
                                 input.shape(), samples, input.shape(), target.dtype(), target.shape()));
  }
  const Array& log_p = to_log_probabilities(scores);
  const Array loss =
      soft ? soft_loss(log_p, classes_last(op, target), options) : label_loss(op, log_p, target, options);
  return rounded_like(loss, input);
}

}  // namespace kiln::detail::losses

namespace kiln::nn {

KILN_INLINE Array mse_loss(const Array& input, const Array& target, Reduction reduction) {
  using namespace detail::losses;
  return pointwise_loss("mse_loss", input, target, [&](const Array& x, const Array& t) {
    const Array error = x - (is_integer(target.dtype()) ? target : t);  // integers keep their last digits
    return reduction == Reduction::mean ? mean_square(error) : reduced(square(error), reduction);
  });
}

KILN_INLINE Array binary_cross_entropy(const Array& probabilities, const Array& target, Reduction reduction) {
  using namespace detail::losses;
  return pointwise_loss("binary_cross_entropy", probabilities, target,
                        [&](const Array& p, const Array& t) { return reduced(bernoulli_loss(p, t), reduction); });
}

KILN_INLINE Array binary_cross_entropy_with_logits(const Array& logits, const Array& target, Reduction reduction) {
  using namespace detail::losses;
  return pointwise_loss("binary_cross_entropy_with_logits", logits, target,
                        [&](const Array& x, const Array& t) { return reduced(logistic_loss(x, t), reduction); });
}

KILN_INLINE Array nll_loss(const Array& log_probabilities, const Array& target, const ClassLossOptions& options) {
  return detail::losses::class_loss("nll_loss", log_probabilities, target, options, std::identity{});
}

KILN_INLINE Array cross_entropy(const Array& logits, const Array& target, const ClassLossOptions& options) {
  return detail::losses::class_loss("cross_entropy", logits, target, options,
                                    [](const Array& x) { return log_softmax(x); });
}

}  // namespace kiln::nn
