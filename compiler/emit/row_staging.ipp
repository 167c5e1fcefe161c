#pragma once

#include "../base/format.hpp"
#include "row_staging.hpp"

namespace kiln::detail {

KILN_INLINE RowStaging::RowStaging(Writer& out, const Section& section, const ReductionShape& shape)
    : out_(out), shape_(shape) {
  if (shape.staged.empty()) return;
  const Space& space = section.space;
  const std::string vectors = out.size("vectors", space.length / shape.width);
  first_ = out.position("first", formatted("group * {} * {}", shape.teams, vectors));
  count_ = out.position("count", formatted("min({0} - group * {1}, ({2}){1}) * {3}", out.size("tasks", space.outer),
                                           shape.teams, out.index(), vectors));
  std::vector<Tile> loaded;
  for (const auto [value, written] : shape.staged) {
    const DType dtype = out.graph[value].dtype;
    const Tile tile{out.stored_type(dtype, shape.width), out.fresh("tile"), out.storage(value, written).pointer};
    const std::string row = out.fresh("row");
    out.local_array(tile.type, tile.local, {int64_t{shape.teams} * shape.slots});
    out.write("local {0}* {1} = (local {0}*)({2} + (real ? me : 0) * {3});", out.stored_type(dtype), row, tile.local,
              vectors);
    out.set_storage(value, {row, "local", space.outer});
    (written ? stored_ : loaded).push_back(tile);
  }
  if (loaded.empty()) return;
  copy(loaded, false);
  out.barrier();
}

KILN_INLINE void RowStaging::finish() {
  if (stored_.empty()) return;
  out_.barrier();
  copy(stored_, true);
}

KILN_INLINE void RowStaging::copy(const std::vector<Tile>& tiles, bool out) {
  out_.write("#pragma unroll");
  out_.open("for (int slot = 0; slot < {}; ++slot)", shape_.slots);
  out_.write("const int k = slot * {} + me;", shape_.teams);
  for (const Tile& tile : tiles) {
    const std::string on_chip = tile.local + "[k]";
    const std::string in_memory =
        formatted("((global {}{}*){})[{} + k]", out ? "" : "const ", tile.type, tile.global, first_);
    out_.write("if (k < {}) {} = {};", count_, out ? in_memory : on_chip, out ? on_chip : in_memory);
  }
  out_.close();
}

}  // namespace kiln::detail
