#pragma once

#include <cmath>

#include "../../compiler/base/format.hpp"
#include "../core/composed.hpp"
#include "../core/creation.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
#include "../indexing/indexing.hpp"
#include "../product/autocast.hpp"
#include "../reduce/reductions.hpp"
#include "../scan/recompute.hpp"
#include "functional.hpp"
#include "losses.hpp"

namespace kiln::detail::losses {

inline Array reduced(const Array& each, nn::Reduction reduction) {
  return reduction == nn::Reduction::mean ? mean(each) : reduction == nn::Reduction::sum ? sum(each) : each;
}

/// Under Autocast the input has 16 bits only for the sake of the products, and the loss keeps its digits.
inline DType result_dtype(const Array& input) { return autocasting() && is_half(input.dtype()) ? f32 : input.dtype(); }

/// Applies `loss` to the input and the target, in f32 or the wider of their dtypes.
template <class Loss>
Array pointwise_loss(std::string_view op, const Array& input, const Array& target, Loss loss) {
  check_float(op, input);
  if (input.shape() != target.shape()) {
    throw ShapeError(
        formatted("{}: the input is {} and the target {}; they must be alike", op, input.shape(), target.shape()));
  }
  const DType dtype = input.dtype() == f64 || target.dtype() == f64 ? f64 : f32;
  return astype(loss(astype(input, dtype), astype(target, dtype)), result_dtype(input));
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
  if (x.ndim() == 0) throw ShapeError(formatted("{}: the input has no axis for the classes", op));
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

/// Minus the logarithms of probabilities, from those logarithms.
struct GivenSurprise {
  /// Selecting, unlike multiplying, leaves a masked class at minus infinity harmless.
  Array of(const Array& chosen, const Array& /*labels*/) const { return -sum(where(chosen, scores, 0), -1); }
  Array mean_by(const std::optional<Array>& weight) const {
    return -mean(weight ? weighted(*weight, scores) : scores, -1);
  }

  Array scores;
};

/// The same from logits, which may be the largest array of a step. The gradients start again from them and from two
/// numbers a row, so nothing else of their size is stored, however the kernels are cut.
struct SoftmaxSurprise {
  explicit SoftmaxSurprise(const Array& logits)
      : scores(logits),
        largest(max(stop_gradient(logits), -1, keepdims)),
        log_total(log1p(sum_beyond_one(exp(logits - largest), -1))) {}

  Array of(const Array& chosen, const Array& labels) const {
    const Array value = log_total - (sum(where(chosen, scores, 0), -1, keepdims) - largest);
    const auto derivative = [](const Backward& back) {
      const Array is_label = arange(back.inputs[0].shape()[-1], i64) == astype(back.inputs[3], i64)(ellipsis, newaxis);
      // The label's probability less 1 is taken from the loss, since it may be close to 0.
      return Arrays{weighted(back.cotangent(), where(is_label, expm1(-back.output()), probabilities(back)))};
    };
    return reshape(with_derivative(value, {scores, largest, log_total, labels}, derivative), labels.shape());
  }

  Array mean_by(const std::optional<Array>& weight) const {
    const auto derivative = [](const Backward& back) {
      return Arrays{weighted(back.cotangent(), probabilities(back))};
    };
    const Array each = with_derivative(log_total, {scores, largest, log_total}, derivative) - (scores - largest);
    return mean(weight ? weighted(*weight, each) : each, -1);
  }

  static Array probabilities(const Backward& back) {
    return exp(after(back.cotangent(), back.inputs[0]) - back.inputs[1] - back.inputs[2]);
  }

  Array scores, largest, log_total;
};

/// Against labels, whose mean is over the weights of the labels that count.
template <class Surprise>
Array label_loss(const char* op, const Surprise& surprise, const Array& target, const nn::ClassLossOptions& options) {
  const bool is_signed = is_signed_integer(target.dtype());
  Array labels = target;
  std::optional<Array> counted;
  if (size_of(labels.dtype()) < 4) labels = astype(labels, i32);  // room for the numbers that it is to meet
  if (options.ignore_index && (is_signed || *options.ignore_index >= 0)) {
    counted = labels != *options.ignore_index;
    labels = where(*counted, labels, 0);
  }

  Array each = surprise.of(one_hot_for(op, labels, surprise.scores.shape()[-1], Negatives::refuse), labels);
  const Array weights =
      options.weight ? take_for(op, widened(*options.weight), labels, 0) : ones(labels.shape(), each.dtype());
  if (options.weight) each = weighted(weights, each);
  if (const double smoothing = options.label_smoothing; smoothing > 0) {
    each = weighted(1 - smoothing, each) + smoothing * surprise.mean_by(options.weight);
  }
  if (counted) each = where(*counted, each, 0);
  if (options.reduction != nn::Reduction::mean || (!counted && !options.weight))
    return reduced(each, options.reduction);
  return mean(each) / (sum(counted ? where(*counted, weights, 0) : weights) / each.size());
}

enum class Scores { log_probabilities, logits };

inline Array class_loss(const char* op, Scores kind, const Array& input, const Array& target,
                        const nn::ClassLossOptions& options) {
  Composed call("class_loss", op, kind, input, target, options.weight, options.ignore_index, options.reduction,
                options.label_smoothing, autocasting());
  if (call.is_known()) return call.again();
  const Array scores = classes_last(op, widened(input));
  const Shape shape = scores.shape();
  check_probability(op, options.label_smoothing);
  if (options.weight && options.weight->shape() != Shape{shape[-1]}) {
    throw ShapeError(
        formatted("{}: {} weights for the {} classes of {}", op, options.weight->shape(), shape[-1], input.shape()));
  }
  const Shape samples = std::vector(shape.begin(), shape.end() - 1);
  const bool soft = is_float(target.dtype());
  if (target.shape() != (soft ? input.shape() : samples)) {
    throw ShapeError(formatted("{}: the input {} needs integer labels of {} or probabilities of {}, not {} of {}", op,
                               input.shape(), samples, input.shape(), target.dtype(), target.shape()));
  }
  const auto log_p = [&] { return kind == Scores::logits ? log_softmax(scores) : scores; };
  const Array loss = soft ? soft_loss(log_p(), classes_last(op, target), options)
                     : kind == Scores::logits && is_float(scores.dtype()) && scores.size() > 0
                         ? label_loss(op, SoftmaxSurprise(scores), target, options)
                         : label_loss(op, GivenSurprise{log_p()}, target, options);
  return call.gives(is_half(input.dtype()) ? astype(loss, result_dtype(input)) : loss);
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
  using namespace detail::losses;
  return class_loss("nll_loss", Scores::log_probabilities, log_probabilities, target, options);
}

KILN_INLINE Array cross_entropy(const Array& logits, const Array& target, const ClassLossOptions& options) {
  using namespace detail::losses;
  return class_loss("cross_entropy", Scores::logits, logits, target, options);
}

}  // namespace kiln::nn
