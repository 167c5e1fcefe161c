#pragma once

#include <algorithm>

#include "../base/hardware.hpp"
#include "copy.hpp"
#include "split_reductions.hpp"

namespace kiln::detail {

KILN_INLINE Size reduction_parts(const Space& space, const Target& target) {
  const bool columns = space.inner > 1;
  // The work-groups that there are without parts, and the least work that is worth a further one.
  const int64_t group_columns = target.gpu ? 64 : hardware::cpu_columns;
  const Size groups = space.outer * ceil_div(space.inner, group_columns);
  const Size least = columns ? greater(128, 8192 / lesser(space.inner, group_columns)) : Size(8192);
  if (space.length <= 8 * least || groups >= int64_t{target.gpu ? 2 : 4} * target.compute_units) return 1;
  const Size wanted = ceil_div(int64_t{target.gpu ? 32 : hardware::groups_a_core} * target.compute_units, groups);
  Space split = space;
  split.parts = lesser(wanted, space.length / least);
  return ceil_div(space.length, part_length(split));
}

KILN_INLINE int add_second_stage(Builder& built, Value partial, Op op, const Space& space) {
  const Operation fold{
      .kind = Kind::reduce, .op = op, .dtype = partial.dtype, .size = space.results(), .detail = space};
  return built.add_distinct({fold, {built.add_distinct(std::move(partial))}});
}

KILN_INLINE std::optional<Graph> split_reductions(const Graph& graph, const Target& target) {
  const auto is_narrow = [&](const Value& value) {
    return value.kind == Kind::reduce && reduction_parts(value.space(), target) > 1;
  };
  if (std::ranges::none_of(graph.values, is_narrow)) return std::nullopt;
  Copy copy(graph);
  for (int id = 0; id < graph.size(); ++id) {
    if (!is_narrow(graph[id])) {
      copy.keep(id);
      continue;
    }
    Value partial = copy.translated(id);
    Space space = partial.space();
    space.parts = reduction_parts(space, target);
    partial.size = space.results();
    partial.detail = space;
    copy.renamed[id] =
        add_second_stage(copy.built, std::move(partial), graph[id].op, {space.outer, space.parts, space.inner});
  }
  return copy.finish();
}

}  // namespace kiln::detail
