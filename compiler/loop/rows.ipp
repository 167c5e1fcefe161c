#pragma once

#include <algorithm>

#include "rows.hpp"

namespace kiln::detail {

namespace row_finding {

inline bool own_row(const Layout& layout, int64_t elements, int64_t rows) {
  const auto parts = layout.size() % rows == 0 ? cut(layout, layout.size() / rows) : std::nullopt;
  if (!parts || parts->outer != Layout::strided(rows, elements / rows, layout.offset)) return false;
  const auto [low, high] = parts->inner.bounds();
  return layout.offset + low >= 0 && layout.offset + high < elements / rows;
}

}  // namespace row_finding

KILN_INLINE bool stays_in_row(const Graph& graph, const std::vector<Section>& phases, int value, int64_t rows) {
  using Code = Instruction::Code;
  const int64_t size = graph[value].size;
  const auto strays = [&](const Access& access) {
    return access.value == value && !row_finding::own_row(access.layout, size, rows);
  };
  const auto instruction_strays = [&](const Instruction& instruction) {
    return instruction.code == Code::gather ? instruction.access.value == value && rows > 1
                                            : strays(instruction.access);
  };
  return size % rows == 0 && std::ranges::none_of(phases, [&](const Section& phase) {
           return std::ranges::any_of(phase.reads, strays) || std::ranges::any_of(phase.code, instruction_strays);
         });
}

KILN_INLINE std::vector<int64_t> row_counts(const Graph& graph, const std::vector<Section>& phases,
                                            const std::vector<int>& on_chip) {
  int64_t common = 0;
  for (const Section& phase : phases) common = gcd_of(common, phase.space.outer);
  std::vector<int64_t> counts;
  for (int64_t divisor = 1; divisor * divisor <= common; ++divisor) {
    if (common % divisor != 0) continue;
    counts.push_back(divisor);
    if (divisor * divisor < common) counts.push_back(common / divisor);
  }
  std::erase_if(counts, [&](int64_t rows) {
    return !std::ranges::all_of(on_chip, [&](int value) { return stays_in_row(graph, phases, value, rows); });
  });
  std::ranges::sort(counts);
  return counts;
}

}  // namespace kiln::detail
