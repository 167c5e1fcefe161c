#pragma once

#include <algorithm>

#include "passes.hpp"

namespace kiln::detail {

namespace ordering {

using Code = Instruction::Code;

inline void add_once(std::vector<int>& list, int item) {
  if (std::ranges::find(list, item) == list.end()) list.push_back(item);
}

class Orderer {
 public:
  Orderer(const Section& section, bool keep) : section_(section), keep_(keep), facts_(section.code.size()) {}

  Passes run() && {
    for (int id = 0; id < std::ssize(facts_); ++id) classify(id);
    for (int pass = 0; pass < std::ssize(result_.passes); ++pass) {
      for (const auto list : {&Pass::reductions, &Pass::stores}) {
        for (const int root : result_.passes[pass].*list) need(section_.code[root].operands[0], pass);
        result_.passes[pass].additions += static_cast<int>((result_.passes[pass].*list).size());
      }
    }
    for (int pass = 0; pass < std::ssize(result_.passes); ++pass) {
      int words = 0;
      for (size_t id = 0; id < facts_.size(); ++id) {
        if (facts_[id].first <= pass && pass < facts_[id].last) words += size_of(section_.code[id].dtype) == 8 ? 2 : 1;
      }
      result_.live_words = std::max(result_.live_words, words);
    }
    return std::move(result_);
  }

 private:
  struct Facts {
    bool per_element = false;
    int after = 0;              // so many passes
    int first = -1, last = -1;  // the passes that compute it and that last use it
  };

  void classify(int id) {
    const Instruction& instruction = section_.code[id];
    Facts& facts = facts_[id];
    for (const int operand : instruction.operands) {
      facts.per_element |= facts_[operand].per_element;
      facts.after = std::max(facts.after, facts_[operand].after);
    }
    if (instruction.code == Code::load || instruction.code == Code::iota || instruction.code == Code::store) {
      facts.per_element = instruction.access.layout.size() == section_.space.elements();
    }
    if (instruction.code == Code::apply && !facts.per_element) result_.row_additions += row_of(instruction.op).cost;
    if (instruction.code == Code::store && !facts.per_element) return result_.row_stores.push_back(id);
    if (instruction.code != Code::store && instruction.code != Code::reduce) return;
    if (std::ssize(result_.passes) <= facts.after) result_.passes.resize(facts.after + 1);
    if (instruction.code == Code::store) return result_.passes[facts.after].stores.push_back(id);
    result_.passes[facts.after++].reductions.push_back(id);
    facts.per_element = false;
  }

  void need(int id, int pass) {
    Facts& facts = facts_[id];
    if (!facts.per_element) return add_once(result_.passes[pass].row_values, id);
    if (facts.first == pass) return;
    if (keep_ && facts.first >= 0) {
      facts.last = pass;
      add_once(result_.passes[facts.first].kept, id);
      return add_once(result_.passes[pass].taken, id);
    }
    facts.first = pass;
    const Instruction& instruction = section_.code[id];
    if (instruction.code == Code::load) result_.passes[pass].loads.push_back(id);
    result_.passes[pass].additions += std::max(row_of(instruction.op).cost, 1);
    result_.passes[pass].branches |= row_of(instruction.op).cost >= row_of(Op::divide).cost;
    for (const int operand : instruction.operands) need(operand, pass);
  }

  const Section& section_;
  bool keep_;
  std::vector<Facts> facts_;
  Passes result_;
};

}  // namespace ordering

KILN_INLINE Passes order_passes(const Section& section, bool keep) { return ordering::Orderer(section, keep).run(); }

}  // namespace kiln::detail
