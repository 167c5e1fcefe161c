#pragma once

#include <algorithm>

#include "accruals.hpp"

namespace kiln::detail {

namespace accruing {

// A shorter chain may be the sum of a method's stages, and a smaller one holds too little to matter.
inline constexpr int least_links = 9;
inline constexpr int64_t least_bytes = 256 << 10;

struct Chain {
  int readers = 0;
  int depth = 0;       // the kernels that must run before the value, one after another
  bool holds = false;  // a kernel's result, through maps that nothing else reads
  int through = -1;    // the operand by which the longest chain comes
  int links = 0;       // of that
  bool is_long = false;
};

inline bool ends_a_kernel(const Value& value) {
  return value.kind == Kind::reduce ? value.space().parts > 1 : value.kind == Kind::product || value.has_results();
}

}  // namespace accruing

KILN_INLINE std::vector<bool> find_accruals(const Graph& graph) {
  using accruing::Chain;
  std::vector<Chain> chains(graph.values.size());
  for (const int output : graph.outputs) ++chains[output].readers;
  for (const Value& value : graph.values) {
    for (const int input : value.inputs) ++chains[input].readers;
  }
  for (int id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    Chain& chain = chains[id];
    for (const int input : value.inputs) chain.depth = std::max(chain.depth, chains[input].depth);
    if (accruing::ends_a_kernel(value)) ++chain.depth;
    if (value.kind != Kind::map) continue;
    for (const int input : value.inputs) {
      const Chain& operand = chains[input];
      const bool fuses = graph[input].kind == Kind::map && operand.readers == 1;
      chain.holds |= fuses ? operand.holds : operand.depth > 0 && graph[input].kind != Kind::view;
      const int links = operand.links + (operand.holds && operand.depth < chain.depth ? 1 : 0);
      if (fuses && links > chain.links) chain.links = links, chain.through = input;
    }
  }
  std::vector<bool> accrues(graph.values.size());
  for (int id = graph.size(); id-- > 0;) {
    const Chain& chain = chains[id];
    if (!chain.is_long && (chain.links < accruing::least_links || graph[id].bytes() < accruing::least_bytes)) continue;
    if (chain.through < 0) continue;
    chains[chain.through].is_long = true;
    accrues[chain.through] = chains[chain.through].links < chain.links;
  }
  return accrues;
}

}  // namespace kiln::detail
