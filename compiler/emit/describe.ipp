#pragma once

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "describe.hpp"

namespace kiln::detail {

namespace describing {

using Code = Instruction::Code;

inline std::string name_of(const Instruction& line) {
  if (line.code == Code::gather) return "gather";
  if (line.snippet != nullptr) return line.snippet->name;
  const bool folds = line.code == Code::reduce;
  switch (line.op) {
    case Op::add: return folds ? "sum" : "add";
    case Op::multiply: return folds ? "prod" : "mul";
    case Op::maximum: return folds ? "max" : "maximum";
    case Op::minimum: return folds ? "min" : "minimum";
    case Op::subtract: return "sub";
    case Op::divide: return "div";
    case Op::negative: return "neg";
    default: return std::string(row_of(line.op).name);
  }
}

inline char symbol_of(const Instruction& line) {
  if (line.code != Code::apply) return '\0';
  switch (line.op) {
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

/// One a line.
inline std::string formulas(Writer& out, const Section& section) {
  std::vector<int> uses(section.code.size());
  for (const Instruction& line : section.code) {
    for (const int operand : line.operands) ++uses[operand];
  }
  std::vector<std::string> bare, enclosed;
  std::string text;
  for (const Instruction& line : section.code) {
    const std::vector<int>& operands = line.operands;
    const std::string arguments = listed(operands.size(), [&](int k) { return bare[operands[k]]; });
    char symbol = symbol_of(line);
    std::string formula;
    switch (line.code) {
      case Code::load: formula = array_name(out, line.access); break;
      case Code::scalar: formula = out.scalar(line.access.value); break;
      case Code::iota: formula = "position"; break;
      case Code::gather:
        formula = fmt::format("{}[{}]", out.storage(line.access.value, false).pointer, arguments);
        break;
      case Code::product:
        formula = fmt::format("product({}, {})", array_name(out, section.reads[0]), array_name(out, section.reads[1]));
        break;
      case Code::store: text += fmt::format("{} = {}\n", array_name(out, line.access, true), arguments); break;
      default:
        formula =
            symbol != '\0'
                ? fmt::format("{} {} {}", enclosed[operands[0]], symbol, enclosed[operands[1]])
                : fmt::format("{}({})", line.op == Op::cast ? std::string(kiln::name_of(line.dtype)) : name_of(line),
                              arguments);
    }
    if (formula.size() > 80 || (uses[bare.size()] > 1 && (!operands.empty() || line.code == Code::product))) {
      text += fmt::format("v{} = {}\n", bare.size(), formula);
      formula = fmt::format("v{}", bare.size());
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
  KernelSource& source = out.draft.launch.source;
  std::vector<std::string> words;
  std::set<std::string_view> dtypes;
  for (const Section& section : sections) {
    source.expression += describing::formulas(out, section);
    for (const Instruction& line : section.code) {
      dtypes.insert(name_of(line.dtype));
      if (line.code != Code::apply && line.code != Code::gather && line.code != Code::reduce) continue;
      const std::string word = describing::name_of(line);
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
  source.name += fmt::format("_{}", name_of(sections.back().code.back().dtype));
  source.expression.pop_back();
  out.note("dtypes", fmt::to_string(fmt::join(dtypes, ", ")));
}

}  // namespace kiln::detail
