// Finds the loop in a graph that a plain C++ loop has unrolled.
//
// It starts from one value for each step, and walks back from all of them in lockstep. A column is the values that play
// one part in the steps. The middle step decides what that part is; steps that disagree, usually the first and the
// last, drop out of the pattern.
#pragma once

#include <optional>
#include <vector>

#include "../base/linkage.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

/// Fewer steps than this are not worth a loop.
inline constexpr int min_pattern_steps = 8;

struct Column {
  enum class Role : uint8_t {
    carried,   // each is the member of column `inputs[0]` in the step before
    strided,   // views of one value, evenly spaced
    loose,     // unrelated values
    captured,  // the same value
    computed,  // the same operation on the columns in `inputs`
  };
  std::vector<int> members;  // by step
  Role role = Role::loose;
  std::vector<int> inputs{};
};

struct Pattern {
  std::vector<Column> columns;  // the first holds the values that the search started from
  std::vector<int> order;       // of the columns, in which each computed one follows its inputs
};

/// Whether each of its elements follows from a few others, and so has the same bits in any kernel.
inline bool is_light(const Value& value) {
  return value.kind == Kind::map || value.kind == Kind::view || value.kind == Kind::place || value.kind == Kind::gather;
}

/// Whether each step has a number of its own there.
KILN_INLINE bool is_numbers(const Graph& graph, const Column& column);

/// For each value, those that use it on the way to an output, the latest first. An output has the user -1.
KILN_INLINE std::vector<std::vector<int>> users_of(const Graph& graph);

KILN_INLINE std::optional<Pattern> find_pattern(const Graph& graph, const std::vector<int>& steps);

/// The pattern with the light values that follow from it in each step, such as a running total of a carry, if any do.
KILN_INLINE std::optional<Pattern> with_followers(const Graph& graph, const Pattern& pattern);

}  // namespace kiln::detail
