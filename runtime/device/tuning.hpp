// What overrides the compiler's choice of a tile or a shape: the user's, or what `kiln tune` measured on the device.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "../../compiler/base/linkage.hpp"
#include "../../compiler/kernels/product/product.hpp"
#include "device.hpp"

namespace kiln {

/// KILN_PRODUCT_FAMILY: the kernels for the products and convolutions made from now on. One that the family cannot
/// compute on its device, such as f64 on tensor cores, is left to the automatic choice.
KILN_INLINE void set_product_family(ProductFamily family);

/// The same by name: "automatic", "portable", "tensor_cores", "cpu", or one tile, such as "staged_64x64x16".
KILN_INLINE void set_product_family(std::string_view name);

namespace detail {

/// Counts the changes to the settings that products are made with, each after it has happened.
inline constinit std::atomic<uint64_t> product_settings = 0;

/// What is known of a product before its operands' strides are.
struct ProductSize {
  ProductSpec::Form form = ProductSpec::Form::matmul;
  DType dtype = f32;
  Precision precision = Precision::f32;
  std::array<int64_t, 4> counts{};  // of batches, rows, columns and terms; of a gradient, its convolution's

  bool operator==(const ProductSize&) const = default;
};

KILN_INLINE ProductSize product_size(const ProductSpec& spec, DType dtype, const Shape& a, const Shape& b,
                                     const Shape& result);

/// The value of ProductSpec::tiles: what is forced, else the winner at the nearest tuned size within a factor of two.
KILN_INLINE uint16_t product_tiles(const ProductSize& size, const Context* context);

struct TunedTile {
  ProductSize size;
  std::string tile;
};

/// Adds these to the device's winners, in this process and in the cache. Says whether they could be stored there.
KILN_INLINE bool store_tuning(Device device, std::span<const TunedTile> winners);

/// The limits on maps and rows that were quickest, in the words of KILN_TARGET. They hold from the next opening on.
KILN_INLINE std::string tuned_shapes(const DeviceInfo& device);
KILN_INLINE bool store_tuned_shapes(const DeviceInfo& device, std::string_view narrowing);

/// Leaves every choice on the device to the compiler again.
KILN_INLINE bool forget_tuning(Device device);

}  // namespace detail
}  // namespace kiln
