#pragma once

#include <algorithm>
#include <map>

#include "survey.hpp"

namespace kiln::detail {

namespace surveying {

using Code = Instruction::Code;

/// A condition is a boolean step, or this.
inline constexpr int never = -1;

class Surveyor {
 public:
  /// With `added`, an array that is added to the elements may be a mask too.
  Surveyor(const Chain& chain, bool added)
      : chain_(chain), reaches_(reaches_of(chain.code, chain.extent)), added_(added), survey_{chain.code} {
    for (const Instruction& step : chain.code) {
      const bool own = step.code == Code::load && chain.extent.batches > 1 && repeats_of(step) == 1 &&
                       period_of(step) == chain.extent.batches;
      const bool dear = step.op == Op::philox || step.op == Op::custom || step.code == Code::product;
      shared_.push_back(!own && !dear && std::ranges::all_of(step.operands, [&](int id) { return shared_[id]; }));
    }
  }

  std::optional<Chain::Survey> run() && {
    std::vector<int> terms;
    for (const Chain::Sink& sink : chain_.sinks) {
      const int term = terms.emplace_back(chain_.term_of(sink));
      const Op op = chain_.code[sink.total].op;
      const int idle = op == Op::add ? zero(term) : op == Op::maximum ? lowest(term) : never;
      survey_.dead = terms.size() == 1 ? idle : both(survey_.dead, idle);
    }
    if (survey_.dead != never) {
      const Reach reach = reaches_of(survey_.code, chain_.extent)[survey_.dead];
      if (!reach.rows && !reach.columns) survey_.dead = never;
    }
    const std::vector<bool> in_loop = cone_of(chain_.code, terms);
    for (int id = 0; id < std::ssize(chain_.code); ++id) {
      if (in_loop[id]) assume_open(chain_.code[id]);
    }
    if (survey_.dead == never && survey_.open == never) return std::nullopt;
    count_masks();
    return std::move(survey_);
  }

 private:
  // A mask is looked at once for all the batches that share it. One that none share costs more than it may save.
  Layout batch_of(const Instruction& step) const {
    return coordinates_of(step.access.layout, chain_.extent).value().batch;
  }
  Size repeats_of(const Instruction& step) const {
    const Layout::Axis last = batch_of(step).innermost();
    return last.stride == 0 ? last.size : Size(1);
  }
  Size period_of(const Instruction& step) const {
    const Layout batch = batch_of(step);
    return batch.axes().empty() || batch.axes()[0].stride != 0 ? batch.size() : batch.size() / batch.axes()[0].size;
  }

  void count_masks() {
    std::vector<int> roots{survey_.dead, survey_.open};
    std::erase(roots, never);
    const std::vector<bool> read = cone_of(survey_.code, roots);
    Size repeats = 0;
    for (size_t id = 0; id < chain_.code.size(); ++id) {
      const Instruction& step = chain_.code[id];
      if (!read[id] || (step.code != Code::load && step.code != Code::iota) || batch_of(step).uniform()) continue;
      survey_.period *= period_of(step) / gcd_of(survey_.period, period_of(step));
      repeats = gcd_of(repeats, repeats_of(step));
    }
    survey_.repeats = greater(repeats, 1);
  }

  int test(Op op, std::vector<int> operands) {
    survey_.code.push_back({Code::apply, boolean, op, std::move(operands)});
    return static_cast<int>(survey_.code.size()) - 1;
  }
  int opposite(int a) { return test(Op::bitwise_invert, {a}); }
  int both(int a, int b) { return a == never || b == never ? never : a == b ? a : test(Op::bitwise_and, {a, b}); }
  int either(int a, int b) { return a == never ? b : b == never || a == b ? a : test(Op::bitwise_or, {a, b}); }
  int equals_zero(int id) { return opposite(test(Op::cast, {id})); }

  bool is_number(int id) const { return shared_[id] && !reaches_[id].rows && !reaches_[id].columns; }
  bool is_mask(int id) const { return shared_[id] && chain_.code[id].dtype == boolean; }

  int chosen(const Instruction& where, int if_true, int if_false) {
    const int mask = where.operands[0];
    if (!is_mask(mask)) return both(either(if_true, zero(mask)), if_false);
    return either(both(mask, if_true), both(opposite(mask), if_false));
  }

  /// Where `bound` < x is false, given where x is 0.
  int exceeds_no_zero(int bound, int is_zero) {
    return is_number(bound) && is_float(chain_.code[bound].dtype) ? both(is_zero, opposite(test(Op::signbit, {bound})))
                                                                  : never;
  }

  /// Where the step is 0, or false.
  int zero(int id) {
    if (const auto known = zero_.find(id); known != zero_.end()) return known->second;
    return zero_[id] = is_number(id) || is_mask(id) ? equals_zero(id) : zero(chain_.code[id]);
  }

  int zero(const Instruction& step) {
    if (step.code != Code::apply) return never;
    const auto of = [&](size_t k) { return zero(step.operands[k]); };
    switch (step.op) {
      case Op::exp:
      case Op::sigmoid: return lowest(step.operands[0]);
      case Op::cast:
      case Op::negative:
      case Op::abs:
      case Op::tanh:
      case Op::divide: return of(0);
      case Op::absorb: return of(1);
      default: break;
    }
    if (step.operands.size() < 2) return never;
    const int last = of(step.operands.size() - 1), before = of(step.operands.size() - 2);
    switch (step.op) {
      case Op::where: return chosen(step, before, last);
      case Op::multiply: return either(before, last);
      case Op::less: return exceeds_no_zero(step.operands[0], last);
      case Op::add:
      case Op::subtract:
      case Op::maximum:
      case Op::minimum: return both(before, last);
      default: return never;
    }
  }

  /// Where the step is -inf.
  int lowest(int id) {
    if (const auto known = lowest_.find(id); known != lowest_.end()) return known->second;
    const Instruction& step = chain_.code[id];
    if (!is_float(step.dtype)) return never;
    if (!is_number(id) && !(added_ && shared_[id] && step.code == Code::load && reaches_[id].everywhere()))
      return lowest_[id] = lowest(step);
    const int infinite = test(Op::isinf, {id});
    return lowest_[id] = both(infinite, test(Op::signbit, {id}));
  }

  int lowest(const Instruction& step) {
    if (step.code != Code::apply) return never;
    const auto of = [&](size_t k) { return lowest(step.operands[k]); };
    const int first = step.op == Op::where ? of(1) : of(0), last = step.operands.back();
    switch (step.op) {
      case Op::cast:
      case Op::subtract: return first;
      case Op::add: return either(first, lowest(last));
      case Op::where: return chosen(step, first, lowest(last));
      case Op::multiply:
      case Op::divide: return is_number(last) ? both(first, opposite(test(Op::signbit, {last}))) : never;
      default: return never;
    }
  }

  /// A tile is open if each `where` takes what varies, and each mask that is added is 0.
  void assume_open(const Instruction& step) {
    const std::vector<int>& operands = step.operands;
    const auto assume = [&](int id, bool truth) {
      if (is_number(id) || std::ranges::count(survey_.assumptions, id, &Chain::Survey::Assumption::step) > 0) return;
      survey_.assumptions.push_back({id, truth});
      const int holds = truth ? id : equals_zero(id);
      survey_.open = survey_.open == never ? holds : both(survey_.open, holds);
    };
    if (step.op == Op::where && is_mask(operands[0]) && is_number(operands[1]) != is_number(operands[2]))
      assume(operands[0], is_number(operands[2]));
    if (step.code != Code::apply || step.op != Op::add || !added_) return;
    for (const size_t k : {0, 1}) {
      if (reaches_[operands[1 - k]].products && shared_[operands[k]] && lowest(operands[k]) != never)
        assume(operands[k], false);
    }
  }

  const Chain& chain_;
  std::vector<Reach> reaches_;
  bool added_;
  std::vector<bool> shared_;  // by step: cheap, and the same for several batches
  Chain::Survey survey_;
  std::map<int, int> zero_, lowest_;
};

}  // namespace surveying

// What is added beside a mask is a bias: it is never 0 all over a tile, and seldom the same for all heads.
KILN_INLINE std::optional<Chain::Survey> survey_of(const Chain& chain) {
  auto survey = surveying::Surveyor(chain, false).run();
  return survey && !survey->assumptions.empty() ? survey : surveying::Surveyor(chain, true).run();
}

}  // namespace kiln::detail
