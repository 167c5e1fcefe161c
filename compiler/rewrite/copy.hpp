// A graph in the making, from the values of another. Each pass here makes its result so, and gives nothing instead
// where it finds nothing to do.
#pragma once

#include <utility>
#include <vector>

#include "../fuse/builder.hpp"

namespace kiln::detail {

struct Copy {
  explicit Copy(const Graph& from) : from(from), renamed(from.values.size(), -1) {
    built.graph.values.reserve(from.values.size() + from.values.size() / 4);  // some passes add a few
  }

  /// A value of the old graph, with inputs of the new.
  Value translated(int id) const {
    Value value = from[id];
    for (int& input : value.inputs) input = renamed[input];
    return value;
  }

  /// Through the Builder's rules.
  void add(int id) { renamed[id] = built.add(translated(id)); }

  /// As it is.
  void keep(int id) { renamed[id] = built.add_distinct(translated(id)); }

  Graph finish() {
    for (const int output : from.outputs) built.graph.outputs.push_back(renamed[output]);
    built.graph.buffers = from.buffers;
    built.graph.notes.insert(from.notes.begin(), from.notes.end());
    return std::move(built.graph);
  }

  const Graph& from;
  Builder built;
  std::vector<int> renamed;  // by old value
};

}  // namespace kiln::detail
