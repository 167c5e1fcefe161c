#pragma once

#include <algorithm>

#include "size_tape.hpp"

namespace kiln::detail {

KILN_INLINE Size SizeTape::add(SizeFunction function, Size a, Size b, const Samples& samples) {
  return Size(formulas_.emplace_back(Formula{this, formulas_.size(), function, a, b, samples}));
}

KILN_INLINE Size SizeTape::number(const Samples& samples) {
  if (std::ranges::count(samples, samples[0]) == std::ssize(samples)) return numbers_.emplace_back(samples[0]);
  const auto [variable, fresh] = variables_.try_emplace(samples);
  if (fresh) variable->second = add(nullptr, std::ssize(numbers_), 0, samples);
  return numbers_.emplace_back(variable->second);
}

KILN_INLINE Size SizeTape::formula(SizeFunction function, Size a, Size b) {
  const auto [entry, fresh] = known_.try_emplace({a.word(), b.word(), reinterpret_cast<uintptr_t>(function)});
  if (!fresh) return entry->second;
  Samples samples{};
  for (size_t k = 0; k < samples.size(); ++k) {
    const auto sample = [k](Size size) { return size.varies() ? size.formula().samples[k] : size.word(); };
    samples[k] = function(sample(a), sample(b));
  }
  return entry->second = add(function, a, b, samples);
}

KILN_INLINE Size SizeTape::first_like(Formula& formula) {
  return listening_ ? first_like_.try_emplace(formula.samples, formula).first->second : Size(formula);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): it is moved
KILN_INLINE void SizeTape::guard(std::span<const Size> sizes, std::string name, Test test) {
  const auto varying = std::ranges::find_if(sizes, &Size::varies);
  if (varying == sizes.end() || !varying->formula().tape->listening_) return;
  std::vector<int64_t> words(sizes.size());
  std::ranges::transform(sizes, words.begin(), &Size::word);
  varying->formula().tape->tests_.try_emplace({std::move(words), std::move(name)},
                                              std::vector(sizes.begin(), sizes.end()), std::move(test));
}

KILN_INLINE void SizeTape::finish() {
  listening_ = false;
  variables_.clear(), first_like_.clear(), known_.clear();
}

KILN_INLINE std::vector<int64_t> SizeTape::first_values() const {
  std::vector<int64_t> values(formulas_.size());
  for (const Formula& formula : formulas_) values[formula.place] = formula.samples[0];
  return values;
}

KILN_INLINE bool SizeTape::play(std::span<const int64_t> numbers, std::vector<int64_t>& values) const {
  values.resize(formulas_.size());
  for (const Formula& formula : formulas_) {
    const int64_t a = value_of(formula.a, values);
    const int64_t value = formula.function != nullptr ? formula.function(a, value_of(formula.b, values)) : numbers[a];
    if (formula.guarded && value != formula.samples[0]) return false;
    values[formula.place] = value;
  }
  for (size_t k = 0; k < numbers.size(); ++k) {
    if (numbers[k] != value_of(numbers_[k], values)) return false;
  }
  // A test's arguments stand behind the values for a moment, so that playing allocates nothing.
  return std::ranges::all_of(tests_, [&](const auto& entry) {
    const auto& [sizes, test] = entry.second;
    for (const Size size : sizes) values.push_back(value_of(size, values));
    const bool passed = test(std::span(values).last(sizes.size()));
    values.resize(formulas_.size());
    return passed;
  });
}

}  // namespace kiln::detail
