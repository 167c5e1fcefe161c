// Where the positions of a gather count up, as they do along each row that it takes from a table.
#pragma once

#include <optional>
#include <vector>

#include "../fuse/section.hpp"

namespace kiln::detail {

struct Runs {
  Size length;               // the section's positions fall into runs of so many
  std::vector<int> sources;  // the instructions that the gather's follow from
};

/// If an instruction adds one iota to what stays the same along a run.
inline std::optional<Runs> runs_of(const Section& section, int positions) {
  using Code = Instruction::Code;
  const auto counts = [&](int id) {
    const Instruction& own = section.code[id];
    return own.code == Code::iota && own.dtype == i64 && own.access.layout.innermost().stride == 1;
  };
  const Instruction& sum = section.code[positions];
  if (sum.code != Code::apply || sum.op != Op::add || !counts(sum.operands[1])) return std::nullopt;

  Runs runs{section.code[sum.operands[1]].access.layout.innermost().size, {positions, sum.operands[1]}};
  std::vector<bool> needed(section.code.size());
  needed[sum.operands[0]] = true;
  for (int id = sum.operands[0]; id >= 0; --id) {
    if (!needed[id]) continue;
    const Instruction& own = section.code[id];
    runs.sources.push_back(id);
    for (const int operand : own.operands) needed[operand] = true;
    if (own.code == Code::reduce || own.code == Code::product) return std::nullopt;
    if ((own.code != Code::load && own.code != Code::iota) || own.access.layout.uniform()) continue;
    if (own.access.layout.innermost().stride != 0) return std::nullopt;
    runs.length = gcd_of(runs.length, own.access.layout.innermost().size);
  }
  return runs;
}

}  // namespace kiln::detail
