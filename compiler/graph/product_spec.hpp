// What a program says of a matrix product or a convolution, apart from its operands.
#pragma once

#include <array>
#include <cstdint>

namespace kiln {

/// How f32 products are computed where there are tensor cores.
enum class Precision : uint8_t {
  f32,     // without them
  tf32,    // with the first 10 bits of each operand's fraction
  tf32x3,  // as three tf32 products, with about 20 bits
};

/// The kernels that compute products: plain OpenCL for any GPU, NVIDIA's tensor cores, or register tiles for a CPU.
enum class ProductFamily : uint8_t { automatic, portable, tensor_cores, cpu };

namespace detail {

/// ProductSpec::tiles is a ProductFamily, or this plus a row of the table of tiles.
inline constexpr int first_forced_tile = 16;

/// What is fixed when a product is made. It is part of a graph's signature, as bytes, so it has no padding.
struct ProductSpec {
  enum class Form : uint8_t {
    matmul,       // a [batch..., m, k] by b [batch..., k, n] gives [batch..., m, n]; the batch sizes are equal
    convolution,  // input [n, c, h, w] by weights [o, c / groups, kh, kw] gives output [n, o, oh, ow]
    input_grad,   // output by weights gives input
    weight_grad,  // input by output gives weights
  };
  Form form = Form::matmul;
  Precision precision = Precision::f32;
  uint16_t tiles = 0;  // a forced family or tile choice; 0 leaves it to the table
  int32_t groups = 1;
  uint16_t unrounded = 0;      // if 1, operands of f16 or bf16 give their sums as f32
  uint16_t channels_last = 0;  // if 1, the images of the result lie as [n, h, w, c]. Only the compiler sets it
  std::array<int32_t, 2> stride{1, 1}, padding{0, 0}, dilation{1, 1};

  bool operator==(const ProductSpec&) const = default;
};

}  // namespace detail
}  // namespace kiln
