// Finds the loop in a graph that a plain C++ loop has unrolled.
//
// It starts from some values of each step, and walks back from all of them in lockstep. A column is the values that
// play one part in the steps. The middle step decides what that part is; steps that disagree, usually the first and the
// last, drop out of the pattern.
#pragma once

#include <optional>
#include <vector>

#include "../base/linkage.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

/// Fewer steps than this are not worth a loop.
inline constexpr int min_pattern_steps = 8;

/// A walk that finds no earlier step to close on gives up here.
inline constexpr int max_columns = 512;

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
  std::vector<Column> columns;  // the first is the first of the roots
  std::vector<int> order;       // of the columns, in which each computed one follows its inputs
};

/// Whether each step has a number of its own there.
KILN_INLINE bool is_numbers(const Graph& graph, const Column& column);

/// What the steps of a loop are made of.
enum class Steps : uint8_t {
  light,     // maps, views, places and gathers
  products,  // folds and products too
  any,       // routines and scans too
};

/// Each of `roots` has a value for each step. Only the first and last steps may lack one, and have -1.
KILN_INLINE std::optional<Pattern> find_pattern(const Graph& graph, const std::vector<std::vector<int>>& roots,
                                                Steps kind);

/// A last step lacks what the program does not go on to use. This is the pattern with such a step made whole, if there
/// is one and the rest of it is safe to compute. What it lacks is given as the member of the step before.
KILN_INLINE std::optional<Pattern> with_last_step(const Graph& graph, Pattern pattern);

}  // namespace kiln::detail
