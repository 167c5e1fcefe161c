#pragma once

#include <algorithm>

#include "scope.hpp"

namespace kiln::detail {

// The limit on a section's operations bounds this recursion.
KILN_INLINE std::string Scope::value(int instruction) {
  if (!names_[instruction].empty()) return names_[instruction];
  const Instruction& line = section_.code[instruction];
  if (line.code == Instruction::Code::scalar) return arithmetic_.splat({out_.scalar(line.access.value), line.dtype});
  const std::string text = expression(line);
  out_.line("const {} v{} = {};", out_.type(line.dtype, width_), instruction, text);
  return names_[instruction] = fmt::format("v{}", instruction);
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

KILN_INLINE void Scope::bind_stored(int instruction, const std::string& expression) {
  const DType dtype = section_.code[instruction].dtype;
  out_.line("const {} v{} = {};", out_.type(dtype, width_), instruction, arithmetic_.unpack({expression, dtype}));
  bind(instruction, fmt::format("v{}", instruction));
}

KILN_INLINE void Scope::bind_product(const std::string& sum) {
  const auto line = std::ranges::find(section_.code, Instruction::Code::product, &Instruction::code);
  std::string& name = names_[line - section_.code.begin()] = fmt::format("v{}", line - section_.code.begin());
  const bool only_stored = section_.code.size() == 2;  // and a store rounds by itself
  out_.line("const {} {} = {};", out_.type(line->dtype, width_), name,
            only_stored ? sum : arithmetic_.fit({sum, line->dtype}));
}

KILN_INLINE void Scope::store(const std::vector<int>& stores, const std::string& condition) {
  if (stores.empty()) return;
  for (const int store : stores) value(section_.code[store].operands[0]);
  if (!condition.empty()) out_.open("if ({})", condition);
  LaneMemory memory = memory_;  // what it declares ends with the condition
  for (const int store : stores) {
    const Instruction& line = section_.code[store];
    memory.store(line.access, arithmetic_.pack({value(line.operands[0]), line.dtype}));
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

KILN_INLINE int aligned_width(const Graph& graph, const Section& section, int64_t positions, int limit) {
  int width = limit;
  for (const Instruction& line : section.code) {
    if (!moves_memory(line) || line.access.layout.size() != positions) continue;
    if (line.access.layout.innermost().stride == 1) width = std::min(width, 16 / size_of(line.dtype));
    while (!vectorises(graph, line.access, width)) width /= 2;
  }
  while (positions % width != 0) width /= 2;
  return width;
}

KILN_INLINE int cpu_width(const Section& section, const Target& target, int64_t run) {
  const bool waits = std::ranges::any_of(section.code, [](const Instruction& line) {
    return line.code == Instruction::Code::apply && row_of(line.op).cost >= row_of(Op::exp).cost;
  });
  const bool short_runs = run < 128 && run < section.space.elements();
  return std::min(target.vector_bytes / 4 * (waits && !short_runs ? 2 : 1), 16);
}

}  // namespace kiln::detail
