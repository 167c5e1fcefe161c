// An output may take the buffer of an input that the kernel reads only where it writes.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "../fuse/section.hpp"

namespace kiln::detail {

/// As Launch::in_place, for a section that takes each position on its own.
inline std::vector<std::pair<int, int>> in_place_pairs(const Graph& graph, const Section& section) {
  using Code = Instruction::Code;
  const auto buffer_of = [&](const Access& access) {
    const Value& value = graph[access.value];
    return value.kind == Kind::buffer ? -1 - value.window().buffer : access.value;
  };
  std::vector<std::pair<int, int>> pairs;
  for (const Instruction& store : section.code) {
    if (store.code != Code::store || graph[store.access.value].kind == Kind::place) continue;
    for (const Instruction& load : section.code) {
      if (load.code != Code::load || load.dtype != store.dtype || load.access.layout != store.access.layout) continue;
      const auto same_buffer = [&](const Access& access) { return buffer_of(access) == buffer_of(load.access); };
      const auto conflicts = [&](const Instruction& other) {
        return (other.code == Code::load || other.code == Code::gather) && &other != &load && same_buffer(other.access);
      };
      if (!graph[load.access.value].floating() && std::ranges::none_of(section.code, conflicts) &&
          std::ranges::none_of(section.reads, same_buffer)) {
        pairs.emplace_back(store.access.value, load.access.value);
      }
    }
  }
  return pairs;
}

}  // namespace kiln::detail
