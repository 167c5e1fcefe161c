#pragma once

#include <algorithm>

#include "../base/hardware.hpp"
#include "../fuse/fold_source.hpp"
#include "copy.hpp"
#include "split_reductions.hpp"

namespace kiln::detail {

namespace fold_splitting {

/// Long rows that are columns in memory share a GPU's work-groups as columns do, and so fill fewer.
inline Size parts_of(const Graph& graph, const Value& fold, const Target& target) {
  const Space& space = fold.space();
  if (target.gpu && space.inner == 1 && space.length > hardware::elements_in_a_launch) {
    const auto rows = cut(source_of(graph, fold, true).layout, space.length);
    const auto is_dense = [](Layout::Axis axis) { return magnitude(axis.stride) == 1; };
    if (rows && std::ranges::any_of(rows->outer.axes(), is_dense) && std::ranges::none_of(rows->inner.axes(), is_dense))
      return reduction_parts({1, space.length, space.outer}, target);
  }
  return reduction_parts(space, target);
}

}  // namespace fold_splitting

KILN_INLINE Size reduction_parts(const Space& space, const Target& target) {
  const bool columns = space.inner > 1;
  // The work-groups that there are without parts, and the least work that is worth a further one.
  const int64_t group_columns = target.gpu ? 64 : hardware::cpu_columns;
  const Size groups = space.outer * ceil_div(space.inner, group_columns);
  const Size least = columns ? greater(128, 8192 / lesser(space.inner, group_columns)) : Size(8192);
  if (space.length <= 8 * least || groups >= int64_t{target.gpu ? 2 : 4} * target.compute_units) return 1;
  // The largest work-groups take little longer over so few elements than a second launch would.
  const bool brief = target.gpu && columns && target.max_group_size >= hardware::group_items;
  if (brief && space.length <= 4096 && space.elements() <= hardware::elements_in_a_launch * target.compute_units)
    return 1;
  const Size wanted = ceil_div(int64_t{target.gpu ? 32 : hardware::groups_a_core} * target.compute_units, groups);
  Space split = space;
  split.parts = lesser(wanted, space.length / least);
  // A GPU's work-item waits for memory in each turn, so runs are a quarter as long while that only fills idle units.
  if (target.gpu && !columns)
    split.parts = greater(split.parts, lesser(4 * target.compute_units / groups, space.length / (least / 4)));
  return ceil_div(space.length, part_length(split));
}

KILN_INLINE int add_second_stage(Builder& built, Value partial, Op op, const Space& space) {
  const Operation fold{
      .kind = Kind::reduce, .op = op, .dtype = partial.dtype, .size = space.results(), .detail = space};
  return built.add_distinct({fold, {built.add_distinct(std::move(partial))}});
}

KILN_INLINE std::optional<Graph> split_reductions(const Graph& graph, const Target& target) {
  const auto is_narrow = [&](const Value& value) {
    return value.kind == Kind::reduce && fold_splitting::parts_of(graph, value, target) > 1;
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
    space.parts = fold_splitting::parts_of(graph, graph[id], target);
    partial.size = space.results();
    partial.detail = space;
    copy.renamed[id] =
        add_second_stage(copy.built, std::move(partial), graph[id].op, {space.outer, space.parts, space.inner});
  }
  return copy.finish();
}

}  // namespace kiln::detail
