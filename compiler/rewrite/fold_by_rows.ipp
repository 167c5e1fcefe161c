#pragma once

#include <map>
#include <vector>

#include "copy.hpp"
#include "fold_by_rows.hpp"
#include "split_reductions.hpp"

namespace kiln::detail {

namespace row_folding {

/// Whether `fold` takes several whole rows into each of its results.
inline bool spans(const Space& fold, const Space& rows) {
  return fold.inner == 1 && rows.elements() == fold.elements() && rows.length > 1 && rows.length < fold.length &&
         fold.length % rows.length == 0;
}

inline Space across(const Space& fold, const Space& rows) { return {fold.outer, fold.length / rows.length}; }

/// The reductions that span the rows of their input, each with those rows.
inline std::map<int, Space> totals(const Graph& graph, const Target& target) {
  std::map<int, Space> found;
  // The rows that each value follows from, as one of their results or of their elements; of length 1 if there are none.
  std::vector<Space> rows(graph.values.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    Space& own = rows[id];
    if (value.kind == Kind::map || value.kind == Kind::view) {
      for (const int input : value.inputs) own = rows[input].length > 1 ? rows[input] : own;
      if (value.kind == Kind::view && own.length > 1 && !narrow(value.layout(), own).is_identity(own.results()))
        own = {};
    }
    if (value.kind != Kind::reduce || value.space().inner > 1) continue;
    own = value.space();
    if (const Space& input = rows[value.inputs[0]]; spans(own, input)) {
      found.emplace(id, input);
      own = across(own, input);
    }
    if (const Size parts = reduction_parts(own, target); parts > 1) own.length = parts;  // its second stage's
  }
  return found;
}

}  // namespace row_folding

KILN_INLINE std::optional<Graph> fold_by_rows(const Graph& graph, const Target& target) {
  const std::map<int, Space> totals = row_folding::totals(graph, target);
  if (totals.empty()) return std::nullopt;
  Copy copy(graph);
  for (int id = 0; id < graph.size(); ++id) {
    Value value = copy.translated(id);
    if (const auto total = totals.find(id); total != totals.end()) {
      const Space& rows = total->second;
      Value each_row = value;
      each_row.size = rows.results();
      each_row.detail = rows;
      value.inputs = {copy.built.intern(std::move(each_row))};  // the program may have it too
      value.detail = row_folding::across(value.space(), rows);
    }
    const bool scheduled = value.kind == Kind::scan || value.kind == Kind::chain;  // with no digest to be told apart by
    copy.renamed[id] = scheduled ? copy.built.add_distinct(std::move(value)) : copy.built.intern(std::move(value));
  }
  return copy.finish();
}

}  // namespace kiln::detail
