// The formulas that one plan's sizes are, and the guards on them. The compiler writes it through Size, and the runtime
// plays it back for each later graph: to see whether the plan serves that graph, and to get its sizes.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "size.hpp"

namespace kiln::detail {

class SizeTape;

/// What a size is in the graph that is planned, which comes first, and in earlier ones of its family. The others only
/// advise on what is worth a guard: nothing is taken for true because they agree.
using Samples = std::array<int64_t, 4>;

struct alignas(8) Formula {
  SizeTape* tape;
  size_t place;           // on the tape
  SizeFunction function;  // null for a variable
  Size a, b;
  Samples samples;
  bool guarded = false;  // it must come out as in the first sample
};

class SizeTape {
 public:
  SizeTape() = default;
  SizeTape(const SizeTape&) = delete;
  SizeTape& operator=(const SizeTape&) = delete;
  ~SizeTape() = default;

  /// Takes the graph's next number. Numbers that agree in each sample are one variable, and a number that is the same
  /// in all is a constant; those are guards too.
  KILN_INLINE Size number(const Samples& samples);

  /// Each formula is on the tape once, so like layers cost no more to play than one does.
  KILN_INLINE Size formula(SizeFunction function, Size a, Size b);
  void guard(Formula& formula) const { formula.guarded |= listening_; }

  /// The first formula that was asked about and has the same samples.
  KILN_INLINE Size first_like(Formula& formula);

  /// A guard that is no formula: `test` is given the values of `sizes`. It is dropped if one with the same sizes and
  /// the same `name` is there.
  using Test = std::function<bool(std::span<const int64_t>)>;
  KILN_INLINE static void guard(std::span<const Size> sizes, std::string name, Test test);

  /// While it lasts, sizes may be looked at without a guard, as for a log.
  class Aside {
   public:
    explicit Aside(SizeTape* tape)
        : tape_(tape), listened_(tape != nullptr && std::exchange(tape->listening_, false)) {}
    Aside(const Aside&) = delete;
    Aside& operator=(const Aside&) = delete;
    ~Aside() {
      if (listened_) tape_->listening_ = true;
    }

   private:
    SizeTape* tape_;
    bool listened_;
  };

  /// Ends the writing. Any thread may play it afterwards.
  KILN_INLINE void finish();

  /// Whether a graph with these numbers passes the guards. If so, `values` are those of its formulas.
  KILN_INLINE bool play(std::span<const int64_t> numbers, std::vector<int64_t>& values) const;

  /// Those of the graph that was planned.
  KILN_INLINE std::vector<int64_t> first_values() const;

  /// In bytes, roughly.
  size_t weight() const { return formulas_.size() * sizeof(Formula) + numbers_.size() * sizeof(Size); }

 private:
  KILN_INLINE Size add(SizeFunction function, Size a, Size b, const Samples& samples);

  std::deque<Formula> formulas_;  // operands first. A variable's `a` is its first place among the numbers
  std::vector<Size> numbers_;
  std::map<std::pair<std::vector<int64_t>, std::string>, std::pair<std::vector<Size>, Test>> tests_;
  bool listening_ = true;

  // Only while it is written.
  std::map<Samples, Size> variables_, first_like_;
  std::map<std::tuple<int64_t, int64_t, uintptr_t>, Size> known_;
};

/// Of a size whose tape has been played.
inline int64_t value_of(Size size, std::span<const int64_t> values) {
  return size.varies() ? values[size.formula().place] : size.word();
}

}  // namespace kiln::detail
