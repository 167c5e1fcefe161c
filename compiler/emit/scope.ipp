#pragma once

#include <algorithm>
#include <optional>

#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "half_pairs.hpp"
#include "runs.hpp"
#include "scope.hpp"

namespace kiln::detail {

// The limit on a section's operations bounds this recursion, and the others here.
KILN_INLINE std::string Scope::value(int id) {
  if (!results_[id].value.empty()) return results_[id].value;
  const Instruction& instruction = section_.code[id];
  if (instruction.code == Instruction::Code::scalar)
    return arithmetic_.splat({out_.scalar(instruction.access.value), instruction.dtype});
  const bool has_bits = !results_[id].bits.empty() || is_made_in_pairs(instruction);
  std::string text = has_bits ? arithmetic_.unpack({stored(id), instruction.dtype}) : expression(instruction);
  return results_[id].value =
             out_.let(out_.type(instruction.dtype, width_), formatted("v{}{}", id, suffix_), std::move(text));
}

KILN_INLINE std::vector<Register> Scope::operands(const Instruction& instruction) {
  std::vector<Register> all;
  for (const int operand : instruction.operands) all.push_back({value(operand), section_.code[operand].dtype});
  return all;
}

KILN_INLINE std::string Scope::expression(const Instruction& instruction) {
  using Code = Instruction::Code;
  switch (instruction.code) {
    case Code::load:
    case Code::gather: return arithmetic_.unpack({stored_expression(instruction), instruction.dtype});
    case Code::iota:
      return arithmetic_.cast({memory_.iota(instruction.access.layout), out_.index() == "int" ? i32 : i64},
                              instruction.dtype);
    default: return arithmetic_.apply(instruction.op, instruction.dtype, operands(instruction), instruction.snippet);
  }
}

KILN_INLINE bool Scope::is_made_in_pairs(const Instruction& instruction) const {
  using Code = Instruction::Code;
  return arithmetic_.in_pairs(instruction.dtype) &&
         (instruction.code == Code::load || instruction.code == Code::gather ||
          (instruction.code == Code::apply && has_pairs(out_.target, instruction.dtype, instruction.op)));
}

KILN_INLINE std::string Scope::stored(int id) {
  if (!results_[id].bits.empty()) return results_[id].bits;
  const Instruction& instruction = section_.code[id];
  const bool computed = instruction.code == Instruction::Code::apply || is_made_in_pairs(instruction);
  const bool rounds_once = arithmetic_.in_pairs(instruction.dtype) || (is_half(instruction.dtype) && !out_.target.gpu);
  if (computed && results_[id].value.empty() && rounds_once) return declare_bits(id, stored_expression(instruction));
  return arithmetic_.pack({value(id), instruction.dtype});
}

KILN_INLINE std::string Scope::declare_bits(int id, const std::string& expression) {
  const std::string type = out_.stored_type(section_.code[id].dtype, width_);
  return results_[id].bits = out_.let(type, formatted("bits{}{}", id, suffix_), expression);
}

KILN_INLINE std::string Scope::stored_expression(const Instruction& instruction) {
  if (instruction.code == Instruction::Code::load) return memory_.load(instruction.access);
  if (instruction.code == Instruction::Code::gather) return gathered(instruction);
  if (!is_made_in_pairs(instruction))
    return arithmetic_.apply_and_pack(instruction.op, instruction.dtype, operands(instruction), instruction.snippet);
  const std::string a = stored(instruction.operands[0]), b = stored(instruction.operands[1]);
  return formatted("{}({}, {})", HalfPairs(out_, instruction.dtype, width_).apply(instruction.op), a, b);
}

KILN_INLINE std::string Scope::gathered(const Instruction& gather) {
  const int positions = gather.operands[0];
  const auto is_bound = [&](int id) { return results_[id].bound; };
  const std::optional<Runs> runs = width_ > 1 ? runs_of(section_, positions) : std::nullopt;
  if (runs && gather.access.layout.contiguous() && std::ranges::none_of(runs->sources, is_bound)) {
    if (memory_.in_one_run(runs->length)) return memory_.run(gather.access, position_in(1, 1, positions));
    if (memory_.in_two_runs(runs->length))
      return memory_.gather(gather.access, memory_.between(position_in(2, width_ - 1, positions), runs->length));
  }
  return memory_.gather(gather.access, value(positions));
}

// The instruction in so many lanes, `step` apart from the first of this scope's.
KILN_INLINE std::string Scope::position_in(int width, int step, int id) {
  std::string name = out_.fresh(width == 1 ? "run_start" : "run_ends");
  out_.write("{} {};", out_.index(width), name);
  out_.open("");
  const std::string position = Scope(out_, section_, {memory_.lanes().at, width, step}).value(id);
  out_.write("{} = convert_{}({});", name, out_.index(width), position);
  out_.close();
  return name;
}

KILN_INLINE void Scope::bind_stored(int id, const std::string& expression) {
  const DType dtype = section_.code[id].dtype;
  results_[id].bound = true;
  if (arithmetic_.in_pairs(dtype)) {
    declare_bits(id, expression);
    return;
  }
  bind(id, out_.let(out_.type(dtype, width_), formatted("v{}", id), arithmetic_.unpack({expression, dtype})));
}

KILN_INLINE void Scope::bind_product(const std::string& sum) {
  const auto instruction = std::ranges::find(section_.code, Instruction::Code::product, &Instruction::code);
  const auto id = static_cast<int>(instruction - section_.code.begin());
  if (arithmetic_.in_pairs(instruction->dtype)) return bind_stored(id, arithmetic_.pack({sum, instruction->dtype}));
  const bool only_stored = section_.code.size() == 2;  // and a store rounds by itself
  bind(id, out_.let(out_.type(instruction->dtype, width_), formatted("v{}", id),
                    only_stored ? sum : arithmetic_.fit({sum, instruction->dtype})));
}

KILN_INLINE void Scope::store(const std::vector<int>& stores, const std::string& condition) {
  if (stores.empty()) return;
  std::vector<std::string> values;
  values.reserve(stores.size());
  for (const int store : stores) values.push_back(stored(section_.code[store].operands[0]));
  if (!condition.empty()) out_.open("if ({})", condition);
  LaneMemory memory = memory_;  // what it declares ends with the condition
  for (size_t k = 0; k < stores.size(); ++k) memory.store(section_.code[stores[k]].access, values[k]);
  if (!condition.empty()) out_.close();
}

// A GPU's compiler moves no load across the branches inside a maths function, so the first loads are written first,
// to be in flight together.
KILN_INLINE void Scope::load_all() {
  int early_loads = out_.target.gpu ? 48 / width_ : 0;
  for (int id = 0; id < std::ssize(section_.code); ++id) {
    if (section_.code[id].code == Instruction::Code::load && early_loads-- > 0)
      is_made_in_pairs(section_.code[id]) ? stored(id) : value(id);
  }
}

KILN_INLINE void Scope::store_all() {
  load_all();
  std::vector<int> stores;
  for (int id = 0; id < std::ssize(section_.code); ++id) {
    if (section_.code[id].code == Instruction::Code::store) stores.push_back(id);
  }
  store(stores);
}

KILN_INLINE bool needs_wide_positions(const Graph& graph, const Section& section) {
  const auto large = [&](const Access& access) {
    return access.value >= 0 && greater(graph[access.value].size, access.layout.size()) > max_narrow_size;
  };
  return section.space.elements() > max_narrow_size || std::ranges::any_of(section.reads, large) ||
         std::ranges::any_of(section.code, large, &Instruction::access);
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
  const bool waits = std::ranges::any_of(section.code, [&](const Instruction& instruction) {
    if (instruction.code == Instruction::Code::reduce)
      return section.space.inner == 1 && size_of(instruction.dtype) == 4;
    return instruction.code == Instruction::Code::apply && row_of(instruction.op).cost >= row_of(Op::exp).cost;
  });
  const int width = std::min(target.vector_bytes / 4, 16);
  return width < 16 && waits && (run >= section.space.elements() || run >= 128) ? 2 * width : width;
}

KILN_INLINE bool outgrows_cache(const Section& section) {
  const Size size = section.space.elements();
  return is_restless(size) || roughly_reaches(size, hardware::own_cache_words);  // it is not worth another plan
}

KILN_INLINE Size cpu_share(const Section& section, const Target& target) {
  const Size even = section.space.elements() / hardware::groups_a_core / target.compute_units / 64 * 64;
  const Size share = clamped(even, hardware::least_cpu_share, hardware::most_cpu_share);
  int64_t additions = 0;
  for (const Instruction& instruction : section.code) {
    const bool by_lanes =
        instruction.code == Instruction::Code::gather ||
        (moves_memory(instruction) && std::abs(hint(instruction.access.layout.innermost().stride)) > 1);
    additions += (by_lanes ? 16 : std::max(row_of(instruction.op).cost, 1)) * (size_of(instruction.dtype) == 8 ? 2 : 1);
  }
  const int64_t alone = hardware::launch_cost(target).cycles * hardware::launches_on_one_core * hardware::lanes(false) /
                        additions / 64 * 64;
  return hint(section.space.elements()) <= alone ? greater(share, alone) : share;
}

}  // namespace kiln::detail
