// Writes the kernel that computes a product with a given tiling.
#pragma once

#include "../../base/format.hpp"
#include "bulk.hpp"
#include "direct.hpp"
#include "mma.hpp"
#include "panels.hpp"
#include "staged.hpp"
#include "thin.hpp"
#include "wgmma.hpp"

namespace kiln::detail::product_text {

inline ProductUnit write_product(const Product& product, const Geometry& geometry, const Tiling& tiling,
                                 const Target& target) {
  Writer out(product, geometry, tiling, target);
  out.kernel.form.source.name = formatted("{}_{}", form_name(product), name_of(tiling.tile));
  out.kernel.form.source.group_size = tiling.threads;
  out.kernel.form.group = "job";
  out.kernel.groups = tiling.parts * tile_count(tiling.tile, geometry);
  out.note("tile", name_of(tiling.tile));
  write_prelude(out);
  switch (tiling.tile.kernel) {
    case TileKernel::direct: write_direct(out); break;
    case TileKernel::staged: write_staged(out); break;
    case TileKernel::mma: write_mma(out); break;
    case TileKernel::wgmma: write_wgmma(out); break;
    case TileKernel::bulk: write_bulk(out); break;
    case TileKernel::panels: write_panels(out); break;
    case TileKernel::dots:
    case TileKernel::sweep: write_thin(out); break;
  }
  return std::move(out.kernel);
}

}  // namespace kiln::detail::product_text
