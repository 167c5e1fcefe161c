// What the verifiers share: where in a form they are, and the rules that hold in more than one.
#pragma once

#include <span>
#include <vector>

#include "../base/format.hpp"
#include "verify.hpp"

namespace kiln::detail::verifying {

/// Named as print() names it. Nothing is formatted until a rule is broken.
struct Site {
  std::string_view prefix;
  int64_t number;
  const Site* within = nullptr;

  std::string name() const {
    return formatted("{}{}{}", within != nullptr ? within->name() + ", " : "", prefix, number);
  }
  void require(bool holds, std::string_view rule) const {
    if (!holds) throw BrokenForm(formatted("{}: {}", name(), rule));
  }
};

/// Runs `check`, and puts `where()` before any complaint of it.
template <class Where, class Check>
void within(Where where, Check check) {
  try {
    check();
  } catch (const BrokenForm& broken) {
    throw BrokenForm(formatted("{}, {}", where(), broken.what()));
  }
}

template <class List>
bool is_index(int64_t number, const List& list) {
  return number >= 0 && number < std::ssize(list);
}

inline bool stays_within(const Layout& layout, int64_t size) {
  const auto [low, high] = layout.bounds();
  return layout.size() == 0 || (low >= 0 && high < size);
}

// Above this size, elements are not followed one by one.
inline constexpr int64_t most_marked = 1 << 12;

/// Whether `test` holds for each element that the axes reach from `offset`.
template <class Test>
bool all_reached(std::span<const Layout::Axis> axes, int64_t offset, const Test& test) {
  if (axes.empty()) return test(offset);
  for (int64_t k = 0; k < axes[0].size; ++k) {
    if (!all_reached(axes.subspan(1), offset + k * axes[0].stride, test)) return false;
  }
  return true;
}

/// Marks what the layout reaches. False if some of it was marked before.
inline bool mark(std::vector<bool>& marked, const Layout& layout) {
  return all_reached(layout.axes(), layout.offset, [&](int64_t at) { return !marked[at] && (marked[at] = true); });
}

inline bool goes_over(const Layout& layout, const Space& space) {
  return layout.size() == space.elements() || layout.size() == space.results();
}

/// Whether the value needs no kernel to be in memory.
inline bool is_given(const Value& value) {
  return value.kind == Kind::buffer || value.kind == Kind::parameter || value.size == 0;
}

inline void check_fold(const Site& site, Op op) {
  site.require(op == Op::add || op == Op::multiply || op == Op::maximum || op == Op::minimum,
               "a reduction must add, multiply, or take the maximum or minimum");
}

/// Of an element-wise operation, in a graph or in a section. `dtype_of(k)` is that of operand k.
template <class DTypeOf>
void check_apply(const Site& site, Op op, DType result, int operands, DTypeOf dtype_of) {
  if (op == Op::custom) return;
  site.require(operands == row_of(op).arity, "an operation must have as many operands as its row says");
  if (op == Op::bitcast) return site.require(size_of(result) == size_of(dtype_of(0)), "a bitcast must keep the size");
  if (op == Op::cast || op == Op::philox || op == Op::normal || op == Op::check_index || op == Op::wrap_index) return;
  if (op == Op::to_complex || op == Op::real || op == Op::imag) {
    for (int k = 0; k < operands; ++k) {
      site.require(op == Op::to_complex ? dtype_of(k) == part_of(result) : part_of(dtype_of(k)) == result,
                   "a complex number and its parts must agree");
    }
    return;
  }
  const int first = op == Op::where ? 1 : 0;
  site.require(first == 0 || dtype_of(0) == boolean, "a condition must be boolean");
  for (int k = first; k < operands; ++k) site.require(dtype_of(k) == dtype_of(first), "operands must have one dtype");
  site.require(result == (row_of(op).predicate ? boolean : dtype_of(first)),
               "an operation must give the dtype that its row says");
}

}  // namespace kiln::detail::verifying
