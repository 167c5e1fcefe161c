// Modules from one array to one array. Parameters have PyTorch's names, shapes and initial distributions.
#pragma once

#include <any>
#include <concepts>
#include <functional>
#include <initializer_list>

#include "../../compiler/base/error.hpp"
#include "functional.hpp"
#include "module.hpp"

namespace kiln::nn {

class Layer : public Module {
 public:
  virtual Array forward(const Array& x) = 0;
  Array operator()(const Array& x) { return forward(x); }
};

// ---- Layers with state.

struct LinearOptions {
  bool bias = true;
};

struct Linear : Layer {
  KILN_INLINE Linear(int64_t inputs, int64_t outputs, LinearOptions options = {});
  Members members() override { return {{"weight", weight}, {"bias", bias}}; }
  Array forward(const Array& x) override { return linear(x, weight, bias); }

  Array weight;  // [outputs, inputs]
  std::optional<Array> bias;
};

struct EmbeddingOptions {
  std::optional<int64_t> padding_index{};  // a row that starts as zeros and is not trained
};

struct Embedding : Layer {
  KILN_INLINE Embedding(int64_t rows, int64_t features, EmbeddingOptions options = {});
  Members members() override { return {{"weight", weight}}; }
  Array forward(const Array& indices) override { return embedding(indices, weight, options.padding_index); }

  Array weight;
  EmbeddingOptions options;
};

struct LayerNormOptions {
  double eps = 1e-5;
  bool affine = true, bias = true;
};

class LayerNorm : public Layer {
 public:
  KILN_INLINE explicit LayerNorm(const Shape& normalized, LayerNormOptions options = {});
  template <Integer T>
  explicit LayerNorm(T features, LayerNormOptions options = {}) : LayerNorm(Shape{features}, options) {}
  Members members() override { return {{"weight", weight}, {"bias", bias}}; }
  Array forward(const Array& x) override { return layer_norm(x, normalized_, {weight, bias, eps_}); }

  std::optional<Array> weight, bias;

 private:
  Shape normalized_;
  double eps_;
};

struct RMSNormOptions {
  std::optional<double> eps{};
  bool affine = true;
};

class RMSNorm : public Layer {
 public:
  KILN_INLINE explicit RMSNorm(const Shape& normalized, RMSNormOptions options = {});
  template <Integer T>
  explicit RMSNorm(T features, RMSNormOptions options = {}) : RMSNorm(Shape{features}, options) {}
  Members members() override { return {{"weight", weight}}; }
  Array forward(const Array& x) override { return rms_norm(x, normalized_, weight, eps_); }

  std::optional<Array> weight;

 private:
  Shape normalized_;
  std::optional<double> eps_;
};

using GroupNormOptions = LayerNormOptions;

/// For inputs of [N, C, ...].
class GroupNorm : public Layer {
 public:
  KILN_INLINE GroupNorm(int64_t groups, int64_t channels, GroupNormOptions options = {});
  Members members() override { return {{"weight", weight}, {"bias", bias}}; }
  Array forward(const Array& x) override { return group_norm(x, groups_, {weight, bias, eps_}); }

  std::optional<Array> weight, bias;

 private:
  int64_t groups_;
  double eps_;
};

struct BatchNormOptions {
  double eps = 1e-5, momentum = 0.1;
  bool affine = true;
};

/// For inputs of [N, C, ...] with any number of axes: PyTorch's BatchNorm1d, 2d and 3d.
struct BatchNorm : Layer {
  KILN_INLINE explicit BatchNorm(int64_t channels, BatchNormOptions options = {});
  KILN_INLINE Members members() override;
  KILN_INLINE Array forward(const Array& x) override;

  std::optional<Array> weight, bias;
  RunningStats running;
  Array batches_tracked;
  BatchNormOptions options;
};

class Dropout : public Layer {
 public:
  explicit Dropout(double p = 0.5) : p_(p) { detail::check_probability("Dropout", p); }
  Array forward(const Array& x) override { return dropout(x, p_, training()); }

 private:
  double p_;
};

// ---- Layers that are only a function.

class Lambda : public Layer {
 public:
  explicit Lambda(std::function<Array(const Array&)> function) : function_(std::move(function)) {}
  Array forward(const Array& x) override { return function_(x); }

 private:
  std::function<Array(const Array&)> function_;
};

// clang-format off
struct Identity   : Lambda { KILN_INLINE Identity(); };
struct Narrow     : Lambda { KILN_INLINE Narrow(int axis, int64_t start, int64_t length); };
struct Flatten    : Lambda { KILN_INLINE explicit Flatten(int first = 1, int last = -1); };
struct Tanh       : Lambda { KILN_INLINE Tanh(); };
struct Sigmoid    : Lambda { KILN_INLINE Sigmoid(); };
struct ReLU       : Lambda { KILN_INLINE ReLU(); };
struct GELU       : Lambda { KILN_INLINE explicit GELU(Approximate approximate = Approximate::none); };
struct SiLU       : Lambda { KILN_INLINE SiLU(); };
struct Exp        : Lambda { KILN_INLINE Exp(); };
struct Sqrt       : Lambda { KILN_INLINE Sqrt(); };
struct Square     : Lambda { KILN_INLINE Square(); };
struct Abs        : Lambda { KILN_INLINE Abs(); };
struct LogSigmoid : Lambda { KILN_INLINE LogSigmoid(); };
struct HardTanh   : Lambda { KILN_INLINE explicit HardTanh(double low = -1, double high = 1); };
struct Softmax    : Lambda { KILN_INLINE explicit Softmax(int axis = -1); };
struct LogSoftmax : Lambda { KILN_INLINE explicit LogSoftmax(int axis = -1); };
// clang-format on

// ---- Joining layers.

struct Sum : Module {
  Array operator()(const Arrays& inputs) const { return sum_of(inputs); }
};

struct Product : Module {
  Array operator()(const Arrays& inputs) const { return product_of(inputs); }
};

/// Any layer, or any function of one array, held by value.
class AnyLayer {
 public:
  template <std::derived_from<Layer> L>
  AnyLayer(L layer)
      : value_(std::move(layer)), open_([](std::any& value) -> Layer& { return std::any_cast<L&>(value); }) {}

  template <std::invocable<const Array&> F>
    requires(!std::derived_from<F, Module>)  // a module's parameters would be hidden inside a function
  AnyLayer(F function) : AnyLayer(Lambda(std::move(function))) {}

  Layer& get() { return open_(value_); }

 private:
  std::any value_;
  Layer& (*open_)(std::any&);
};

/// Layers in a row, under the names "0", "1", ...
class Sequential : public Layer {
 public:
  Sequential() = default;
  /// Within braces the layers draw their initial weights in order, with every compiler.
  Sequential(std::initializer_list<AnyLayer> layers) : layers_(layers) {}

  KILN_INLINE Members members() override;
  KILN_INLINE Array forward(const Array& x) override;

  void push_back(AnyLayer layer) { layers_.push_back(std::move(layer)); }
  size_t size() const { return layers_.size(); }

  /// net.at<nn::Linear>(0).weight
  template <std::derived_from<Layer> L = Layer>
  L& at(size_t index) {
    auto* const layer = index < size() ? dynamic_cast<L*>(&layers_[index].get()) : nullptr;
    if (layer == nullptr) throw Error("Sequential::at: there is no layer of that type at " + std::to_string(index));
    return *layer;
  }

 private:
  std::vector<AnyLayer> layers_;
};

}  // namespace kiln::nn

namespace kiln::detail {

/// Uniform within ±1 / sqrt(fan_in): how PyTorch starts its linear, convolutional and recurrent layers.
KILN_INLINE Array initial_weights(const Shape& shape, int64_t fan_in);

}  // namespace kiln::detail
