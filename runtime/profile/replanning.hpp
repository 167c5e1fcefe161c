// Tells what keeps a program planning, from the graphs that it has planned.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "../../compiler/base/linkage.hpp"
#include "../../compiler/base/shape.hpp"

namespace kiln::detail {

struct PlannedGraph {
  struct Value {
    std::string_view what;  // such as "an input"
    Shape shape;
  };
  uint64_t structure;  // graphs that share it have the same operations
  std::vector<Value> values;
};

class Replanning {
 public:
  /// Says how it differs from an earlier one. Empty for the first.
  KILN_INLINE std::string add(PlannedGraph graph);

 private:
  std::unordered_map<uint64_t, PlannedGraph> latest_;  // by structure
  size_t last_count_ = 0;                              // of values
};

/// For the profiler, which is on.
KILN_INLINE void note_planning(PlannedGraph graph);

}  // namespace kiln::detail
