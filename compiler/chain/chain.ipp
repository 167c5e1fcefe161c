#pragma once

#include <algorithm>

#include "chain.hpp"

namespace kiln::detail {

KILN_INLINE Layout Extent::strided(Size batch, Size column, Size row) const {
  Layout layout = Layout::strided(batches, batch);
  layout.append({columns, column});
  layout.append({rows, row});
  return layout;
}

KILN_INLINE std::optional<Coordinates> coordinates_of(const Layout& layout, const Extent& extent) {
  const auto rows = cut(layout, extent.rows);
  const auto columns = rows ? cut(rows->outer, extent.columns) : std::nullopt;
  if (!columns) return std::nullopt;
  return Coordinates{columns->outer, columns->inner, rows->inner};
}

KILN_INLINE std::vector<Reach> reaches_of(const std::vector<Instruction>& code, const Extent& extent) {
  using Code = Instruction::Code;
  std::vector<Reach> reaches;
  for (const Instruction& step : code) {
    Reach reach;
    if (step.code == Code::load || step.code == Code::iota) {
      const Coordinates maps = coordinates_of(step.access.layout, extent).value();
      reach = {.rows = !maps.row.uniform(), .columns = !maps.column.uniform(), .memory = step.code == Code::load};
    }
    if (step.code == Code::product) reach = {.rows = true, .columns = true, .products = true};
    for (const int operand : step.operands) {
      const Reach& from = reaches[operand];
      reach = {reach.rows || from.rows, reach.columns || from.columns, reach.memory || from.memory,
               reach.products || from.products};
    }
    reaches.push_back(reach);
  }
  return reaches;
}

KILN_INLINE std::vector<bool> cone_of(const std::vector<Instruction>& code, const std::vector<int>& roots,
                                      const std::vector<int>& given) {
  std::vector<bool> needed(code.size());
  for (const int root : roots) needed[root] = true;
  for (int id = static_cast<int>(code.size()); id-- > 0;) {
    if (!needed[id] || std::ranges::count(given, id) > 0) continue;
    for (const int operand : code[id].operands) needed[operand] = true;
  }
  return needed;
}

KILN_INLINE bool multiplies_instead(const Chain& chain, const std::vector<Reach>& reaches, int step) {
  const Instruction& division = chain.code[step];
  return chain.approximate && division.op == Op::divide && division.dtype != f64 && reaches[step].everywhere() &&
         !reaches[division.operands[1]].everywhere();
}

KILN_INLINE std::vector<Held> held_by(const Chain& chain) {
  const std::vector<Reach> reaches = reaches_of(chain.code, chain.extent);
  std::vector<int> terms;
  for (const Chain::Sink& sink : chain.sinks) terms.push_back(chain.term_of(sink));
  const std::vector<bool> in_loop = cone_of(chain.code, terms);
  std::vector<Held> all;
  for (int id = 0; id < std::ssize(chain.code); ++id) {
    if (!in_loop[id] || !reaches[id].everywhere()) continue;
    const std::vector<int>& operands = chain.code[id].operands;
    for (size_t k = 0; k < operands.size(); ++k) {
      const Reach& reach = reaches[operands[k]];
      const Held held{operands[k], k == 1 && multiplies_instead(chain, reaches, id), reach.columns};
      if (reach.memory && !reach.everywhere() && std::ranges::count(all, held) == 0) all.push_back(held);
    }
  }
  return all;
}

}  // namespace kiln::detail
