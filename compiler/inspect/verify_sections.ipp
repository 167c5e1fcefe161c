#pragma once

#include <algorithm>
#include <climits>
#include <utility>
#include <vector>

#include "site.hpp"
#include "verify.hpp"

namespace kiln::detail {

namespace verifying {

class SectionsChecker {
 public:
  SectionsChecker(const Graph& graph, bool phases) : graph_(graph), phases_(phases), memory_(graph.values.size()) {}

  void run(std::span<const Section> sections) {
    for (const Section& section : sections) {
      for (const Instruction& instruction : section.code) {
        if (instruction.code == Code::store && is_index(instruction.access.value, memory_))
          memory_[instruction.access.value].stores.emplace_back(&section, instruction.access.layout);
      }
    }
    for (int k = 0; k < std::ssize(sections); ++k) {
      const Site site{"section ", k};
      site.require(k == 0 || sections[k].stage <= sections[k - 1].stage, "stages must not rise");
      check_section(site, sections[k]);
    }
    for (const int id : graph_.outputs) Site{"%", id}.require(is_ready(id, INT_MIN), "each output must be stored");
  }

 private:
  using Code = Instruction::Code;

  /// Of a value, after the sections so far.
  struct Memory {
    int64_t missing = -1;  // elements, once some are stored; a routine or a scan counts as one
    int stage = INT_MAX;   // of the last store
    std::vector<std::pair<const Section*, Layout>> stores;  // of all sections
  };

  int64_t elements_to_store(const Value& value) const {
    if (value.has_results()) return 1;
    if (!value.has_base()) return value.size;
    Size elements = phases_ ? value.size : Size();
    for (size_t k = 1; k < value.inputs.size(); ++k) elements += graph_[value.inputs[k]].size;
    return elements;
  }

  bool is_ready(int id, int stage) const {
    if (is_given(graph_[id])) return true;
    if (graph_[id].kind == Kind::result) id = graph_[id].inputs[0];
    return memory_[id].missing == 0 && memory_[id].stage > stage;
  }

  void store(const Site& site, int id, int64_t elements, int stage) {
    Memory& memory = memory_[id];
    if (memory.missing < 0) memory.missing = elements_to_store(graph_[id]);
    memory.missing -= elements;
    memory.stage = stage;
    site.require(memory.missing >= 0 && !is_given(graph_[id]), "nothing must be stored twice");
  }

  void check_access(const Site& site, const Access& access) const {
    site.require(is_index(access.value, graph_.values), "an access must be to a value");
    site.require(stays_within(access.layout, graph_[access.value].size), "an access must stay within its value");
  }

  void check_ready(const Site& site, int id, const Section& section) const {
    site.require(is_ready(id, section.stage), "what is read must be stored whole by earlier stages");
  }

  /// An unfinished place holds its base wherever no piece goes, and elsewhere until that piece's work-item stores it.
  void check_read(const Site& site, const Access& access, const Section& section, bool by_element) const {
    const Value& value = graph_[access.value];
    if (phases_ || !value.has_base() || is_ready(access.value, section.stage))
      return check_ready(site, access.value, section);
    check_ready(site, value.inputs[0], section);
    if (value.size > most_marked) return;
    const bool one_pass =
        section.space.length == 1 || std::ranges::count(section.code, Code::store, &Instruction::code) == 1;
    std::vector<bool> written(value.size);
    for (const auto& [writer, layout] : memory_[access.value].stores) {
      if (!by_element || !one_pass || writer != &section || layout != access.layout) mark(written, layout);
    }
    const auto is_old = [&](int64_t element) { return !written[element]; };
    site.require(all_reached(access.layout.axes(), access.layout.offset, is_old),
                 "an element that is overwritten must be read only by the work-item that then stores it");
  }

  void check_section(const Site& site, const Section& section) {
    for (const Access& access : section.reads) {
      check_access(site, access);
      check_read(site, access, section, false);
    }
    const auto products = std::ranges::count(section.code, Code::product, &Instruction::code);
    site.require(section.hero < graph_.size(), "a hero must be a value");
    if (section.hero >= 0 && graph_[section.hero].has_results()) {
      const Value& hero = graph_[section.hero];
      site.require(section.code.empty(), "a routine or a scan must have no code around it");
      site.require(hero.kind != Kind::scan || hero.loop().schedule, "a scan must have a schedule");
      store(site, section.hero, 1, section.stage);
    } else if (section.hero >= 0 || products > 0) {
      site.require(section.hero >= 0 && graph_[section.hero].kind == Kind::product && products == 1 &&
                       section.reads.size() == 2 && section.space == Space{graph_[section.hero].size},
                   "a product must be the hero of a map over its results, and be taken once");
    }
    for (int k = 0; k < std::ssize(section.code); ++k) check_instruction({"v", k, &site}, section, section.code[k]);
  }

  void check_instruction(const Site& site, const Section& section, const Instruction& instruction) {
    const auto& [code, dtype, op, operands, access, snippet] = instruction;
    for (const int operand : operands) {
      site.require(operand >= 0 && operand < site.number && section.code[operand].code != Code::store,
                   "operands must be computed before their use");
    }
    const auto dtype_of = [&](int k) { return section.code[instruction.operands[k]].dtype; };
    if (code == Code::apply) return check_apply(site, op, dtype, static_cast<int>(operands.size()), dtype_of);

    const bool passes_on = code == Code::reduce || code == Code::store;
    site.require(operands.size() == (passes_on || code == Code::gather ? 1U : 0U),
                 "an instruction must have as many operands as its code takes");
    site.require(!passes_on || dtype_of(0) == dtype, "a store or a reduction must keep its operand's dtype");
    if (code == Code::reduce) {
      site.require(section.space.length > 1, "a reduction must be in a section that goes by rows");
      check_fold(site, op);
    } else if (code != Code::product) {
      check_memory(site, section, instruction);
    }
  }

  /// Of an instruction that names a value.
  void check_memory(const Site& site, const Section& section, const Instruction& instruction) {
    const auto& [id, layout] = instruction.access;
    const Code code = instruction.code;
    check_access(site, instruction.access);
    const Value& value = graph_[id];
    site.require(value.dtype == instruction.dtype, "an access must have its value's dtype");
    if (code == Code::scalar) return site.require(value.kind == Kind::scalar, "an argument must be a scalar");
    site.require(code == Code::gather || goes_over(layout, section.space),
                 "a layout must go over its section's elements or results");
    if (code == Code::load || code == Code::gather) check_read(site, instruction.access, section, code == Code::load);
    if (code != Code::store) return;
    if (value.has_base()) check_ready(site, value.inputs[0], section);
    store(site, id, layout.size(), section.stage);
  }

  const Graph& graph_;
  bool phases_;
  std::vector<Memory> memory_;  // by value
};

}  // namespace verifying

KILN_INLINE void verify(const Graph& graph, std::span<const Section> sections, bool phases) {
  verifying::SectionsChecker(graph, phases).run(sections);
}

}  // namespace kiln::detail
