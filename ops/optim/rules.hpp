// The update rules and gradient clipping, with the meanings and defaults of torch.optim.
#pragma once

#include "optimizer.hpp"

namespace kiln::optim {

struct SGDOptions {
  double lr = 1e-3, momentum = 0, dampening = 0, weight_decay = 0;
  bool nesterov = false;
};

class SGD : public Optimizer {
 public:
  KILN_INLINE explicit SGD(nn::Module& module, SGDOptions options = {});
  KILN_INLINE Metadata describe_rule() const override;

 private:
  KILN_INLINE void update(Array& p, Array g, std::span<Array> slots, int64_t t) const override;
  SGDOptions options_;
};

struct RMSpropOptions {
  double lr = 1e-2, alpha = 0.99, eps = 1e-8, weight_decay = 0, momentum = 0;
  bool centered = false;
};

class RMSprop : public Optimizer {
 public:
  KILN_INLINE explicit RMSprop(nn::Module& module, RMSpropOptions options = {});
  KILN_INLINE Metadata describe_rule() const override;

 private:
  KILN_INLINE static std::vector<Slot> slots_for(const RMSpropOptions& options);
  KILN_INLINE void update(Array& p, Array g, std::span<Array> slots, int64_t t) const override;
  RMSpropOptions options_;
};

struct AdagradOptions {
  double lr = 1e-2, lr_decay = 0, weight_decay = 0, initial_accumulator_value = 0, eps = 1e-10;
};

class Adagrad : public Optimizer {
 public:
  KILN_INLINE explicit Adagrad(nn::Module& module, AdagradOptions options = {});
  KILN_INLINE Metadata describe_rule() const override;

 private:
  KILN_INLINE void update(Array& p, Array g, std::span<Array> slots, int64_t t) const override;
  AdagradOptions options_;
};

struct AdamOptions {
  double lr = 1e-3, beta1 = 0.9, beta2 = 0.999, eps = 1e-8, weight_decay = 0;
};

class Adam : public Optimizer {
 public:
  KILN_INLINE explicit Adam(nn::Module& module, AdamOptions options = {});
  KILN_INLINE Metadata describe_rule() const override;

 protected:
  KILN_INLINE void update(Array& p, Array g, std::span<Array> slots, int64_t t) const override;

  /// The update without any weight decay.
  KILN_INLINE void descend(Array& p, const Array& g, std::span<Array> slots, int64_t t) const;

 private:
  AdamOptions options_;
};

struct AdamWOptions {
  double lr = 1e-3, beta1 = 0.9, beta2 = 0.999, eps = 1e-8, weight_decay = 1e-2;
};

/// Adam whose weight decay shrinks the parameters directly, instead of joining the gradient.
class AdamW : public Adam {
 public:
  KILN_INLINE explicit AdamW(nn::Module& module, AdamWOptions options = {});
  KILN_INLINE Metadata describe_rule() const override;

 private:
  KILN_INLINE void update(Array& p, Array g, std::span<Array> slots, int64_t t) const override;
  double weight_decay_;
};

/// Limits each element to [-limit, limit].
KILN_INLINE void clip_grad_value(Arrays& grads, double limit);

/// Scales all of `grads` alike so that their joint Euclidean norm is at most `max_norm`. Returns the norm they had.
KILN_INLINE Array clip_grad_norm(Arrays& grads, double max_norm);

}  // namespace kiln::optim
