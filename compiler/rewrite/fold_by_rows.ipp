#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <vector>

#include "../fuse/fold_source.hpp"
#include "copy.hpp"
#include "fold_by_rows.hpp"
#include "split_reductions.hpp"

namespace kiln::detail {

namespace row_folding {

/// Whether `fold` takes several whole rows into each of its results.
inline bool spans(const Space& fold, const Space& rows) {
  return rows.elements() == fold.elements() && rows.length > 1 && rows.length < fold.length &&
         rows.inner % fold.inner == 0 && fold.length % (rows.length * rows.inner / fold.inner) == 0;
}

inline Space across(const Space& fold, const Space& rows) {
  return {fold.outer, fold.length / rows.length, fold.inner};
}

// The results of shorter rows are too many to be worth storing.
inline constexpr int64_t shortest_run = 64;

/// Adds the long reductions whose elements another one folds in shorter rows.
inline void add_siblings(const Graph& graph, const Target& target, std::map<int, Space>& found) {
  std::map<int, std::vector<int>> folds;  // by source
  for (int id = 0; id < graph.size(); ++id) {
    if (graph[id].kind == Kind::reduce) folds[source_of(graph, graph[id]).value].push_back(id);
  }
  for (const auto& [source, all] : folds) {
    for (const int id : all) {
      const Space& fold = graph[id].space();
      if (!leaves_chip(fold, target)) continue;
      const auto shares = [&](int other) {
        const Space& rows = graph[other].space();
        return other != id && spans(fold, rows) && rows.length >= shortest_run && !leaves_chip(rows, target) &&
               source_of(graph, graph[other]).layout == source_of(graph, graph[id]).layout;
      };
      const auto nearby = std::span(all).first(std::min<size_t>(all.size(), 16));  // so the pass stays linear
      if (const auto other = std::ranges::find_if(nearby, shares); other != nearby.end())
        found.emplace(id, graph[*other].space());
    }
  }
}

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
    if (value.kind != Kind::reduce) continue;
    own = value.space();
    if (const Space& input = rows[value.inputs[0]]; spans(own, input)) {
      found.emplace(id, input);
      own = across(own, input);
    }
    if (const Size parts = reduction_parts(own, target); parts > 1) own.length = parts;  // its second stage's
  }
  add_siblings(graph, target, found);
  return found;
}

}  // namespace row_folding

KILN_INLINE bool leaves_chip(const Space& space, const Target& target) {
  if (!target.gpu) return false;  // a CPU's two passes are as quick as one that does the work of both
  return reduction_parts(space, target) > 1 || space.length >= (space.inner == 1 ? 65536 : 8193);
}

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
