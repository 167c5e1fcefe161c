#pragma once

#include <algorithm>
#include <map>

#include "shortcuts.hpp"

namespace kiln::detail {

namespace shortening {

using Code = Instruction::Code;

inline constexpr int none = -1;

/// base * scale + offset, which has not been computed yet.
struct Affine {
  int base, scale = none, offset = none;
};

struct Snippets {
  Snippet power{"power_of_two", R"(asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(a));)"
                                "\nreturn a;"};
  Snippet logarithm{"log_of_two", R"(asm("lg2.approx.f32 %0, %0;" : "+f"(a));)"
                                  "\nreturn a;"};
  Snippet scale{"in_base_two", "return a * M_LOG2E_F;"};
  // Rounding a larger one would show in the exponential.
  Snippet offset{"small_in_base_two", "return fabs(a) < 4096 ? a * M_LOG2E_F : NAN;"};
};
inline const Snippets& snippets() {
  static const Snippets* const all = new Snippets;  // a plan may be made while the program exits
  return *all;
}

class Shortener {
 public:
  Shortener(const Chain& chain, bool on_tensor_cores)
      : chain_(chain),
        gambles_(on_tensor_cores && chain.liberty >= Liberty::approximate && !chain.turns),  // a turn adds only once
        gathers_(on_tensor_cores && chain.liberty == Liberty::reassociate && !chain.shift),
        made_{chain.code},
        reaches_(reaches_of(chain.code, chain.extent)),
        users_(chain.code.size()) {
    for (const Chain::Sink& sink : chain.sinks) made_.terms.push_back(chain.term_of(sink));
    in_loop_ = cone_of(chain.code, made_.terms);
    for (const int term : made_.terms) ++users_[term];
    for (int id = 0; id < std::ssize(chain.code); ++id) {
      for (const int operand : chain.code[id].operands) users_[operand] += in_loop_[id] ? 1 : 0;
    }
  }

  Chain::Shortcut run() && {
    for (int id = 0; id < std::ssize(chain_.code); ++id) {
      const bool rewritten = in_loop_[id] && chain_.code[id].code == Code::apply && reaches_[id].everywhere();
      forms_.push_back(rewritten ? form_of(id) : Affine{id});
      if (users_[id] > 1) forms_[id] = {computed(id)};
    }
    for (int& term : made_.terms) term = computed(term);
    return std::move(made_);
  }

 private:
  int add(Instruction step) {
    made_.code.push_back(std::move(step));
    reaches_.push_back(reach_of(made_.code.back(), reaches_, chain_.extent));
    return static_cast<int>(made_.code.size()) - 1;
  }
  int apply(Op op, std::vector<int> operands) { return add({Code::apply, f32, op, std::move(operands)}); }
  int call(const Snippet& snippet, int operand) { return add({Code::apply, f32, Op::custom, {operand}, {}, &snippet}); }

  int computed(const Affine& form) {
    if (form.offset == none) return form.scale == none ? form.base : apply(Op::multiply, {form.base, form.scale});
    return form.scale == none ? apply(Op::add, {form.base, form.offset})
                              : apply(Op::fma, {form.base, form.scale, form.offset});
  }
  int computed(int id) {
    const auto [entry, fresh] = computed_.try_emplace(id);
    return fresh ? entry->second = computed(forms_[id]) : entry->second;
  }

  /// The operand that the step passes on in an open tile, if it does.
  int passed_on(const Instruction& step) const {
    if (!chain_.survey) return none;
    for (const auto [id, truth] : chain_.survey->assumptions) {
      if (step.op == Op::where && step.operands[0] == id) return step.operands[truth ? 1 : 2];
      if (step.op != Op::add || chain_.code[id].dtype == boolean) continue;
      if (step.operands[0] == id || step.operands[1] == id) return step.operands[step.operands[0] == id ? 1 : 0];
    }
    return none;
  }

  /// Whether a NaN in this step would surely spoil a total, if so noting that the sweep may have to be done again.
  bool gamble_on(int suspect) {
    std::vector<bool> spoilt(chain_.code.size());
    spoilt[suspect] = gambles_;
    for (int id = suspect + 1; id < std::ssize(chain_.code); ++id) {
      const Instruction& step = chain_.code[id];
      if (step.code != Code::apply || !is_float(step.dtype)) continue;
      const auto at = [&](int operand) { return spoilt[operand]; };
      constexpr std::array passing{Op::add, Op::subtract, Op::multiply, Op::divide, Op::negative, Op::cast};
      if (const int only = passed_on(step); only != none) {
        spoilt[id] = at(only);
      } else if (step.op == Op::where || step.op == Op::absorb) {
        spoilt[id] = at(step.operands[1]) && at(step.operands.back());
        // A comparison with a NaN is false.
        const Instruction& test = chain_.code[step.operands[0]];
        if (step.op == Op::where && test.op == Op::less && std::ranges::any_of(test.operands, at))
          spoilt[id] = at(step.operands[2]);
      } else {
        spoilt[id] = std::ranges::count(passing, step.op) > 0 && std::ranges::any_of(step.operands, at);
      }
    }
    const bool noticed = std::ranges::any_of(chain_.sinks, [&](const Chain::Sink& sink) {
      return chain_.code[sink.total].op == Op::add && spoilt[chain_.term_of(sink)];
    });
    made_.gambles |= noticed;
    return noticed;
  }

  Affine form_of(int id) {
    const Instruction& step = chain_.code[id];
    if (const int only = passed_on(step); only != none) return forms_[only];
    if (step.op == Op::absorb && gamble_on(id)) return forms_[step.operands[1]];
    if (gathers_ && step.dtype == f32) {
      if (step.op == Op::exp) return {exponential(id)};
      if (step.op == Op::multiply) return product(step.operands[0], step.operands[1]);
      if (step.op == Op::add || step.op == Op::subtract) return sum(step.operands[0], step.operands[1], step.op);
    }
    Instruction copy = step;
    for (int& operand : copy.operands) operand = computed(operand);
    return {copy.operands == step.operands ? id : add(std::move(copy))};
  }

  /// Whether one step of the two still changes more seldom than the elements.
  bool go_together(int a, int b) const {
    return !((reaches_[a].rows || reaches_[b].rows) && (reaches_[a].columns || reaches_[b].columns));
  }

  Affine product(int a, int b) {
    if (!reaches_[a].everywhere()) std::swap(a, b);
    const Affine form = forms_[a];
    if (const auto power = exponents_.find(a); power != exponents_.end() && users_[a] == 1) {
      const auto [base, scale, offset] = power->second;
      if (chain_.code[b].op == Op::reciprocal && go_together(offset, b))
        return {power_of({base, scale, apply(Op::add, {offset, call(snippets().logarithm, b)})})};
    }
    if (form.scale == none || form.offset != none || !go_together(form.scale, b)) return {computed(a), computed(b)};
    return {form.base, apply(Op::multiply, {form.scale, computed(b)})};
  }

  Affine sum(int a, int b, Op op) {
    const auto signed_b = [&](int step) { return op == Op::add ? step : apply(Op::negative, {step}); };
    const auto is_product = [](const Affine& form) { return form.scale != none && form.offset == none; };
    const Affine first = forms_[a], second = forms_[b];
    if (is_product(first)) return {first.base, first.scale, signed_b(computed(b))};
    if (is_product(second)) return {signed_b(second.base), second.scale, computed(a)};
    return {computed(a), none, signed_b(computed(b))};
  }

  /// The change of base goes into the fma. That loses digits if the offset is huge, as a mask's number makes it; so the
  /// base must be one that no mask has been added to.
  int exponential(int id) {
    const int exponent = chain_.code[id].operands[0];
    const Affine form = forms_[exponent];
    const Instruction& base = made_.code[form.base];
    const bool tame = base.code == Code::product || base.op == Op::tanh;
    const auto seldom = [&](int step) { return step != none && !reaches_[step].everywhere(); };
    if (!tame || !seldom(form.scale) || !seldom(form.offset) || !gamble_on(id))
      return apply(Op::exp, {computed(exponent)});
    const int scale = call(snippets().scale, form.scale), offset = call(snippets().offset, form.offset);
    return power_of(exponents_[id] = {form.base, scale, offset});
  }
  int power_of(const Affine& exponent) { return call(snippets().power, computed(exponent)); }

  const Chain& chain_;
  bool gambles_, gathers_;
  Chain::Shortcut made_;
  std::vector<Reach> reaches_;
  std::vector<int> users_;
  std::vector<bool> in_loop_;
  std::vector<Affine> forms_;        // by step of the chain
  std::map<int, int> computed_;      //
  std::map<int, Affine> exponents_;  // of those that have become powers of two
};

}  // namespace shortening

KILN_INLINE Chain::Shortcut shortcut_of(const Chain& chain, bool on_tensor_cores) {
  return shortening::Shortener(chain, on_tensor_cores).run();
}

}  // namespace kiln::detail
