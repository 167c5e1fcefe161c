#pragma once

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "../base/format.hpp"
#include "describe.hpp"

namespace kiln::detail {

namespace describing {

using Code = Instruction::Code;

inline std::string name_of(const Instruction& instruction) {
  if (instruction.code == Code::gather) return "gather";
  if (instruction.snippet != nullptr) return instruction.snippet->name;
  const bool folds = instruction.code == Code::reduce;
  switch (instruction.op) {
    case Op::add: return folds ? "sum" : "add";
    case Op::multiply: return folds ? "prod" : "mul";
    case Op::maximum: return folds ? "max" : "maximum";
    case Op::minimum: return folds ? "min" : "minimum";
    case Op::subtract: return "sub";
    case Op::divide: return "div";
    case Op::negative: return "neg";
    default: return std::string(row_of(instruction.op).name);
  }
}

inline char symbol_of(const Instruction& instruction) {
  if (instruction.code != Code::apply) return '\0';
  switch (instruction.op) {
    case Op::add: return '+';
    case Op::subtract: return '-';
    case Op::multiply: return '*';
    case Op::divide: return '/';
    default: return '\0';
  }
}

inline std::string array_name(Writer& out, const Access& access, bool written = false) {
  const bool whole = access.layout.is_identity(out.graph[access.value].size);
  return out.storage(access.value, written).pointer + (whole ? "" : "[...]");
}

/// Whether it chooses among positions by positions alone, as roll() does.
inline bool is_rolled(const Section& section, const Instruction& choice) {
  const auto is_position = [&](int id) { return section.code[id].code == Code::iota; };
  const auto of_positions = [&](int id, Op op) {
    return section.code[id].op == op && std::ranges::all_of(section.code[id].operands, is_position);
  };
  return choice.op == Op::where && of_positions(choice.operands[0], Op::less) && is_position(choice.operands[1]) &&
         of_positions(choice.operands[2], Op::subtract);
}

/// One a line.
inline std::string formulas(Writer& out, const Section& section) {
  std::vector<int> uses(section.code.size());
  for (const Instruction& instruction : section.code) {
    for (const int operand : instruction.operands) ++uses[operand];
  }
  std::vector<std::string> bare, enclosed;
  std::string text;
  auto read = section.reads.begin();
  for (const Instruction& instruction : section.code) {
    const std::vector<int>& operands = instruction.operands;
    const std::string arguments = listed(operands.size(), [&](int k) { return bare[operands[k]]; });
    char symbol = symbol_of(instruction);
    std::string formula;
    switch (instruction.code) {
      case Code::load: formula = array_name(out, instruction.access); break;
      case Code::scalar: formula = out.scalar(instruction.access.value); break;
      case Code::iota: formula = "position"; break;
      case Code::gather:
        formula = formatted("{}[{}]", out.storage(instruction.access.value, false).pointer, arguments);
        break;
      case Code::product:
        formula = operands.empty() ? array_name(out, *read++) : arguments;
        formula = formatted("product({}, {})", formula, array_name(out, *read++));
        break;
      case Code::store: text += formatted("{} = {}\n", array_name(out, instruction.access, true), arguments); break;
      default:
        formula = symbol != '\0' ? formatted("{} {} {}", enclosed[operands[0]], symbol, enclosed[operands[1]])
                                 : formatted("{}({})",
                                             instruction.op == Op::cast ? std::string(kiln::name_of(instruction.dtype))
                                                                        : name_of(instruction),
                                             arguments);
    }
    if (is_rolled(section, instruction)) {
      formula = "rolled";
    } else if (formula.size() > 80 ||
               (uses[bare.size()] > 1 && (!operands.empty() || instruction.code == Code::product))) {
      text += formatted("v{} = {}\n", bare.size(), formula);
      formula = formatted("v{}", bare.size());
      symbol = '\0';
    }
    enclosed.push_back(symbol != '\0' ? "(" + formula + ")" : formula);
    bare.push_back(std::move(formula));
  }
  return text;
}

}  // namespace describing

KILN_INLINE void describe(Writer& out, std::span<const Section> sections) {
  using describing::Code;
  constexpr size_t most_words = 4;
  KernelSource& source = out.draft.source;
  std::vector<std::string> words;
  std::set<std::string_view> dtypes;
  for (const Section& section : sections) {
    source.expression += describing::formulas(out, section);
    for (const Instruction& instruction : section.code) {
      dtypes.insert(name_of(instruction.dtype));
      if (instruction.code != Code::apply && instruction.code != Code::gather && instruction.code != Code::reduce)
        continue;
      const std::string word = describing::name_of(instruction);
      if (std::ranges::find(words, word) == words.end()) words.push_back(word);
    }
  }
  // Where there are too many, arithmetic says the least.
  for (const std::string_view plain : {"cast", "neg", "add", "mul", "sub", "div"}) {
    if (words.size() > most_words) std::erase(words, plain);
  }
  words.resize(std::min(words.size(), most_words));
  if (source.name.empty()) source.name = source.kind + (words.empty() ? "_copy" : "");
  for (const std::string& word : words) source.name += "_" + word;
  source.name += formatted("_{}", name_of(sections.back().code.back().dtype));
  source.expression.pop_back();
  out.note("dtypes", fmt::to_string(fmt::join(dtypes, ", ")));
}

}  // namespace kiln::detail
