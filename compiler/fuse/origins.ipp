#pragma once

#include <algorithm>
#include <utility>

#include "../base/cost.hpp"
#include "../base/hardware.hpp"
#include "origins.hpp"

namespace kiln::detail {

KILN_INLINE Origins::Origins(const Graph& graph, const Target& target) : graph_(graph), target_(target) {
  if (!target.gpu) return;  // a CPU has no arithmetic to spare
  Size largest = 0;
  for (const Value& value : graph.values) {
    if (value.kind == Kind::reduce) largest = greater(largest, value.space().elements());
  }
  // Smaller arrays stay in a cache from one kernel to the next.
  const int64_t large = int64_t{hardware::cached_bytes(true)} / 8 * target.compute_units;
  if (largest < large) return;
  origins_.resize(graph.values.size());
  std::vector<bool> output(graph.values.size());
  for (const int id : graph.outputs) output[id] = true;
  for (int id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    Origin& origin = origins_[id];
    if (value.kind == Kind::scalar || value.kind == Kind::iota) continue;
    if (value.kind == Kind::view) {
      const Origin& viewed = origins_[value.inputs[0]];
      origin = value.size > graph[value.inputs[0]].size ? Origin{.additions = 1, .folded = viewed.folded} : viewed;
      origin.near = false;
      continue;
    }
    if (value.kind == Kind::map) origin = of_map(value);
    origin.near = origin.near && !output[id] && value.size >= large;
    if (!origin.near) origin = {{id}, 1, size_of(value.dtype), 0, origin.folded || value.kind == Kind::reduce};
  }
}

KILN_INLINE Origins::Origin Origins::of_map(const Value& value) const {
  Origin origin{.additions = row_of(value.op).cost, .near = true};
  int previous = -1;
  for (const int input : value.inputs) {
    if (std::exchange(previous, input) == input) continue;  // a square
    const Origin& from = origins_[input];
    origin.additions += from.additions;
    origin.folded |= from.folded;
    for (int k = 0; k < from.count; ++k) {
      const int array = from.arrays[k];
      if (std::count(origin.arrays.begin(), origin.arrays.begin() + origin.count, array) > 0) continue;
      origin.near = origin.near && origin.count < std::ssize(origin.arrays);
      if (origin.near) origin.arrays[origin.count++] = array;
      origin.bytes += size_of(graph_[array].dtype);
    }
  }
  const int own = size_of(value.dtype);
  constexpr int64_t many = 1 << 20;  // elements, of which the steps must take less time than the reads
  origin.near =
      origin.near && origin.bytes < 2 * own &&
      cost({.operations = many * origin.additions}, target_) <= cost({.bytes = many * std::min(own, 4)}, target_);
  return origin;
}

KILN_INLINE bool Origins::beat_storing(int id, Size evaluations) const {
  const Origin& origin = origins_[id];
  const Value& value = graph_[id];
  int unstored = 0;  // the bytes of origins that might otherwise never reach memory
  for (int k = 0; k < origin.count && !origin.folded; ++k) {
    const Value& array = graph_[origin.arrays[k]];
    if (array.kind == Kind::map || array.kind == Kind::product || array.kind == Kind::gather)
      unstored += size_of(array.dtype);
  }
  const Size again = greater(evaluations - value.size, 0);
  return again * origin.bytes + value.size * unstored < (again + value.size) * size_of(value.dtype);
}

}  // namespace kiln::detail
