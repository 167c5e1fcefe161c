// To store a large value costs a write, and a read by each later kernel. They may do better to read the arrays that it
// comes from, and compute it again while they wait for memory: a normalised row is only its input and two numbers.
// That holds on a GPU, in a graph with a large fold. Elsewhere no value counts as near its origins.
#pragma once

#include <array>
#include <vector>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

class Origins {
 public:
  KILN_INLINE Origins(const Graph& graph, const Target& target);

  /// Whether the value is large, and a few cheap steps from arrays that are not much larger.
  bool is_near(int id) const { return !origins_.empty() && origins_[id].near; }

  /// Of such a value: whether to compute so many of its elements moves less memory than to compute and store it once.
  KILN_INLINE bool beat_storing(int id, Size evaluations) const;

 private:
  /// What one element comes from. A value that is not near its origins is taken to be stored, and is its own.
  struct Origin {
    std::array<int, 4> arrays{};  // that give it an element of their own, as a broadcast one does not
    int count = 0;                // of those
    int bytes = 0;                // of an element of each
    int additions = 0;            // what the steps from there cost
    bool folded = false;          // it follows from a fold, for which those arrays are in memory anyway
    bool near = false;
  };

  KILN_INLINE Origin of_map(const Value& value) const;

  const Graph& graph_;
  const Target& target_;
  std::vector<Origin> origins_;  // by value; empty if none is large
};

}  // namespace kiln::detail
