#pragma once

#include <utility>

#include "../base/convert.hpp"
#include "../kernels/product/product.hpp"
#include "groups.hpp"

namespace kiln::detail {

namespace grouping {

// For a kernel's own sizes, and its reports of bad indices.
inline constexpr int reserved_slots = 24;

/// The space in which the instances of both can live.
inline std::optional<Space> common_space(const Space& a, const Space& b) {
  if (a == b) return a;
  if (a.length > 1 && b.length > 1) return std::nullopt;
  const Space& wide = a.length > 1 ? a : b;
  const Size count = (a.length > 1 ? b : a).elements();
  if (count == wide.elements() || (wide.parts == 1 && count == wide.results())) return wide;
  return std::nullopt;
}

}  // namespace grouping

KILN_INLINE Groups::Groups(const Graph& graph, const Target& target, int64_t most_written)
    : definition(graph.values.size(), -1),
      ready_stage(graph.values.size(), -1),
      target_(target),
      most_written_(most_written),
      index_bytes_(target.bytes_of_argument(4)) {
  for (const Value& value : graph.values) {
    if (value.size > max_narrow_size) index_bytes_ = 8;
  }
}

KILN_INLINE int Groups::find(int group) const {
  while (groups[group].merged_into >= 0) group = groups[group].merged_into;
  return group;
}

KILN_INLINE int Groups::find(int group) {
  const int root = std::as_const(*this).find(group);
  while (group != root) group = std::exchange(groups[group].merged_into, root);
  return root;
}

KILN_INLINE int Groups::add(Instance instance) {
  const int id = static_cast<int>(instances.size());
  int& member = groups[find(instance.group)].member;
  instance.next = member < 0 ? id : std::exchange(instances[member].next, id);
  instances.push_back(std::move(instance));
  return member = id;
}

KILN_INLINE std::optional<Group> Groups::combined(const Group& a, const Group& b) const {
  if (a.closed || b.closed || (a.hero >= 0 && b.hero >= 0)) return std::nullopt;
  const auto space = grouping::common_space(a.space, b.space);
  if (!space) return std::nullopt;
  const Group both{.stage = std::max(a.stage, b.stage),
                   .space = *space,
                   .hero = std::max(a.hero, b.hero),
                   .reason = a.reason,
                   .ops = a.ops + b.ops,
                   .argument_bytes = a.argument_bytes + b.argument_bytes,
                   .written = a.written + b.written};
  if (a.written > 0 && b.written > 0 && both.written > most_written_) return std::nullopt;
  if ((both.hero >= 0 && space->length > 1) || !fits(both)) return std::nullopt;
  return both;
}

KILN_INLINE void Groups::merge(int into, int from) {
  if (into == from) return;
  Group both = combined(groups[into], groups[from]).value();
  for (const int part : {into, from}) {
    both.reads.insert(both.reads.end(), groups[part].reads.begin(), groups[part].reads.end());
    both.pieces.insert(both.pieces.end(), groups[part].pieces.begin(), groups[part].pieces.end());
  }
  const int a = groups[into].member, b = groups[from].member;
  if (a >= 0 && b >= 0) std::swap(instances[a].next, instances[b].next);
  both.accrues = groups[into].accrues || groups[from].accrues;
  both.member = std::max(a, b);
  groups[into] = std::move(both);
  groups[from].merged_into = into;
}

KILN_INLINE bool Groups::fits(const Group& group) const {
  return group.ops <= max_group_ops &&
         group.argument_bytes + grouping::reserved_slots * target_.argument_slot <= target_.argument_bytes;
}

// A pointer and an offset; for each axis a stride, and for each but the innermost a period and its reciprocal.
KILN_INLINE int Groups::access_bytes(const Value& value, const Layout& layout) const {
  if (value.kind == Kind::scalar) return target_.bytes_of_argument(size_of(register_dtype(value.dtype)));
  if (layout.is_identity(value.size) && !value.floating()) return 8;
  return 16 + 4 * index_bytes_ * static_cast<int>(layout.axes().size());
}

KILN_INLINE int Groups::product_bytes() const { return max_product_sizes * index_bytes_; }

}  // namespace kiln::detail
