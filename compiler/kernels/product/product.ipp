#pragma once

#include <array>

#include "../../base/hardware.hpp"
#include "planes.hpp"
#include "product.hpp"
#include "sliding.hpp"
#include "tile_cost.hpp"
#include "unit.hpp"
#include "write.hpp"

namespace kiln::detail {

KILN_INLINE int64_t product_parts(const Product& product, const Target& target) {
  if (slides(product, target)) return sliding_parts(product, target);
  if (goes_by_planes(product, target)) return planes_parts(product, target);
  const Geometry geometry = geometry_of(product);
  return geometry.k <= deepest_whole ? 1 : choose_tiling(product, geometry, target, 0).parts;
}

KILN_INLINE std::array<Sizes, 2> better_strides(const Product& product, const Target& target) {
  constexpr int64_t worth_a_launch = 1 << 28;
  if (!suits_bulk(product) || work_of(product.result.elements(), product.a.shape[-1]) < worth_a_launch) return {};
  if (product.spec.tiles >= first_forced_tile && forced_tile(product.spec.tiles).kernel != TileKernel::bulk) return {};
  const Geometry geometry = geometry_of(product);
  if (geometry.m == 1 || geometry.n == 1 || geometry.k == 1) return {};
  std::array<Sizes, 2> strides;
  Product copied = product;
  Size bytes = 0;
  for (const bool rows : {true, false}) {
    if (bulk_run_of(product, geometry, rows) == 16) continue;
    ProductOperand& operand = rows ? copied.a : copied.b;
    const bool along_terms = runs_along_terms(rows ? geometry.a : geometry.b) || (rows && product.dtype == f32);
    const int fast = along_terms == rows ? -1 : -2, slow = -3 - fast;
    const int sector = hardware::sector_bytes / size_of(product.dtype);
    operand.strides[fast] = 1;
    operand.strides[slow] = ceil_div(operand.shape[fast], sector) * sector;
    Size size = operand.strides[slow] * operand.shape[slow];
    for (int axis = operand.shape.size() - 2; axis-- > 0;) {
      if (operand.strides[axis] != 0) operand.strides[axis] = size, size *= operand.shape[axis];
    }
    operand.stored = product.dtype, operand.alignment = 64;
    strides[rows ? 0 : 1] = operand.strides;
    bytes += size * size_of(product.dtype);
  }
  return bytes > 0 && repays_copying(product, copied, bytes, target) ? strides : std::array<Sizes, 2>{};
}

KILN_INLINE ProductUnit product_unit(const Product& product, const Target& target) {
  if (slides(product, target)) return sliding_unit(product, target);
  if (goes_by_planes(product, target)) return planes_unit(product, target);
  const Geometry geometry = geometry_of(product);
  return product_text::write_product(product, geometry, choose_tiling(product, geometry, target, product.parts),
                                     target);
}

}  // namespace kiln::detail
