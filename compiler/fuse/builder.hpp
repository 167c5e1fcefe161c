// Builds a graph in which equal values are one, views of views are one view, and reshapes have vanished. No rule here
// changes a bit of any value.
#pragma once

#include <unordered_map>
#include <vector>

#include "../base/linkage.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

class Builder {
 public:
  Builder() { graph.simple = true; }

  /// Makes room to look up so many values.
  void expect(int values) { known_.reserve(static_cast<size_t>(values)); }

  /// A value equal to this one, which may be there already.
  KILN_INLINE int add(Value value);

  /// The same for a value that the rules have been through.
  KILN_INLINE int intern(Value value);

  /// A value that is never taken for another.
  KILN_INLINE int add_distinct(Value value);

  KILN_INLINE int view(int input, Layout layout);

  Graph graph;

 private:
  KILN_INLINE int append(Value value, int first_equal);

  /// Evenly spaced views of one value, placed evenly, become one piece.
  KILN_INLINE Value with_runs_joined(const Value& place);

  Signature key_;
  std::unordered_map<Digest, int, Digest::Hash> known_;
  std::vector<int> first_equal_;
};

}  // namespace kiln::detail
