#pragma once

#include <algorithm>

#include "../base/format.hpp"
#include "scope.hpp"

namespace kiln::detail {

// The limit on a section's operations bounds this recursion.
KILN_INLINE std::string Scope::value(int id) {
  if (!names_[id].empty()) return names_[id];
  const Instruction& instruction = section_.code[id];
  if (instruction.code == Instruction::Code::scalar)
    return arithmetic_.splat({out_.scalar(instruction.access.value), instruction.dtype});
  const std::string text = expression(instruction);
  out_.write("const {} v{} = {};", out_.type(instruction.dtype, width_), id, text);
  return names_[id] = formatted("v{}", id);
}

KILN_INLINE std::string Scope::expression(const Instruction& instruction) {
  using Code = Instruction::Code;
  std::vector<Register> operands;
  for (const int operand : instruction.operands) operands.push_back({value(operand), section_.code[operand].dtype});
  switch (instruction.code) {
    case Code::load: return arithmetic_.unpack({memory_.load(instruction.access), instruction.dtype});
    case Code::gather:
      return arithmetic_.unpack({memory_.gather(instruction.access, operands[0].name), instruction.dtype});
    case Code::iota:
      return arithmetic_.cast({memory_.iota(instruction.access.layout), out_.index() == "int" ? i32 : i64},
                              instruction.dtype);
    default: return arithmetic_.apply(instruction.op, instruction.dtype, operands, instruction.snippet);
  }
}

KILN_INLINE void Scope::bind_stored(int id, const std::string& expression) {
  const DType dtype = section_.code[id].dtype;
  out_.write("const {} v{} = {};", out_.type(dtype, width_), id, arithmetic_.unpack({expression, dtype}));
  bind(id, formatted("v{}", id));
}

KILN_INLINE void Scope::bind_product(const std::string& sum) {
  const auto instruction = std::ranges::find(section_.code, Instruction::Code::product, &Instruction::code);
  std::string& name = names_[instruction - section_.code.begin()] =
      formatted("v{}", instruction - section_.code.begin());
  const bool only_stored = section_.code.size() == 2;  // and a store rounds by itself
  out_.write("const {} {} = {};", out_.type(instruction->dtype, width_), name,
             only_stored ? sum : arithmetic_.fit({sum, instruction->dtype}));
}

KILN_INLINE void Scope::store(const std::vector<int>& stores, const std::string& condition) {
  if (stores.empty()) return;
  for (const int store : stores) value(section_.code[store].operands[0]);
  if (!condition.empty()) out_.open("if ({})", condition);
  LaneMemory memory = memory_;  // what it declares ends with the condition
  for (const int store : stores) {
    const Instruction& instruction = section_.code[store];
    memory.store(instruction.access, arithmetic_.pack({value(instruction.operands[0]), instruction.dtype}));
  }
  if (!condition.empty()) out_.close();
}

// A GPU's compiler moves no load across the branches inside a maths function, so the first loads are written first,
// to be in flight together.
KILN_INLINE void Scope::store_all() {
  int early_loads = out_.target.gpu ? 48 / width_ : 0;
  std::vector<int> stores;
  for (int id = 0; id < std::ssize(section_.code); ++id) {
    if (section_.code[id].code == Instruction::Code::load && early_loads-- > 0) value(id);
    if (section_.code[id].code == Instruction::Code::store) stores.push_back(id);
  }
  store(stores);
}

KILN_INLINE Size aligned_width(const Graph& graph, const Section& section, Size positions, int limit) {
  Size width = gcd_of(positions, limit);
  for (const Instruction& instruction : section.code) {
    if (!moves_memory(instruction) || instruction.access.layout.size() != positions) continue;
    if (instruction.access.layout.innermost().stride == 1) width = lesser(width, 16 / size_of(instruction.dtype));
    width = lesser(width, widest_vector(graph, instruction.access, limit));
  }
  return width;
}

KILN_INLINE int cpu_width(const Section& section, const Target& target, Size run) {
  const bool waits = std::ranges::any_of(section.code, [](const Instruction& instruction) {
    return instruction.code == Instruction::Code::apply && row_of(instruction.op).cost >= row_of(Op::exp).cost;
  });
  const int width = std::min(target.vector_bytes / 4, 16);
  return width < 16 && waits && (run >= section.space.elements() || run >= 128) ? 2 * width : width;
}

}  // namespace kiln::detail
