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

KILN_INLINE Reach reach_of(const Instruction& step, const std::vector<Reach>& earlier, const Extent& extent) {
  using Code = Instruction::Code;
  if (step.code == Code::load || step.code == Code::iota) {
    const Coordinates maps = coordinates_of(step.access.layout, extent).value();
    return {.rows = !maps.row.uniform(), .columns = !maps.column.uniform(), .memory = step.code == Code::load};
  }
  if (step.code == Code::product || step.code == Code::reduce)
    return {.rows = true, .columns = step.code == Code::product, .products = true};
  Reach reach;
  for (const int operand : step.operands) {
    const Reach& from = earlier[operand];
    reach = {reach.rows || from.rows, reach.columns || from.columns, reach.memory || from.memory,
             reach.products || from.products};
  }
  return reach;
}

KILN_INLINE std::vector<Reach> reaches_of(const std::vector<Instruction>& code, const Extent& extent) {
  std::vector<Reach> reaches;
  for (const Instruction& step : code) reaches.push_back(reach_of(step, reaches, extent));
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

KILN_INLINE std::vector<Held> held_by(const Chain& chain) {
  const std::vector<Instruction>& code = chain.shortcut.code;
  const std::vector<Reach> reaches = reaches_of(code, chain.extent);
  const auto changes = [&](int id) { return reaches[id].everywhere() || reaches[id].products; };
  std::vector<int> terms = chain.shortcut.terms;
  for (const Chain::Sink& sink : chain.sinks) terms.push_back(chain.term_of(sink));
  const std::vector<bool> in_loop = cone_of(code, terms);
  std::vector<Held> all;
  for (int id = 0; id < std::ssize(code); ++id) {
    if (!in_loop[id] || !changes(id)) continue;
    for (const int operand : code[id].operands) {
      const Held held{operand, reaches[operand].columns};
      if (reaches[operand].memory && !changes(operand) && std::ranges::count(all, held) == 0) all.push_back(held);
    }
  }
  return all;
}

}  // namespace kiln::detail
