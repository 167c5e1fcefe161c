// Layers over images of [N, C, H, W], and signals of [N, C, length].
#pragma once

#include "../product/convolution.hpp"
#include "../product/pooling.hpp"
#include "layers.hpp"

namespace kiln::nn {

struct Conv2dOptions {
  Size2 stride = 1, padding = 0, dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

class Conv2d : public Layer {
 public:
  KILN_INLINE Conv2d(int64_t inputs, int64_t outputs, Size2 window, Conv2dOptions options = {});
  Members members() override { return {{"weight", weight}, {"bias", bias}}; }
  KILN_INLINE Array forward(const Array& x) override;

  Array weight;  // [outputs, inputs / groups, height, width]
  std::optional<Array> bias;

 private:
  kiln::Conv2dOptions geometry_;
};

struct Conv1dOptions {
  int64_t stride = 1, padding = 0, dilation = 1, groups = 1;
  bool bias = true;
};

class Conv1d : public Layer {
 public:
  KILN_INLINE Conv1d(int64_t inputs, int64_t outputs, int64_t window, Conv1dOptions options = {});
  Members members() override { return {{"weight", weight}, {"bias", bias}}; }
  KILN_INLINE Array forward(const Array& x) override;

  Array weight;  // [outputs, inputs / groups, window]
  std::optional<Array> bias;

 private:
  kiln::Conv1dOptions geometry_;
};

struct ConvTranspose2dOptions {
  Size2 stride = 1, padding = 0, output_padding = 0, dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

class ConvTranspose2d : public Layer {
 public:
  KILN_INLINE ConvTranspose2d(int64_t inputs, int64_t outputs, Size2 window, ConvTranspose2dOptions options = {});
  Members members() override { return {{"weight", weight}, {"bias", bias}}; }
  KILN_INLINE Array forward(const Array& x) override;

  Array weight;  // [inputs, outputs / groups, height, width]
  std::optional<Array> bias;

 private:
  kiln::ConvTranspose2dOptions geometry_;
};

struct MaxPool2d : Lambda {
  KILN_INLINE explicit MaxPool2d(Size2 window, Pool2dOptions options = {});
};

struct AvgPool2d : Lambda {
  KILN_INLINE explicit AvgPool2d(Size2 window, Pool2dOptions options = {});
};

}  // namespace kiln::nn
