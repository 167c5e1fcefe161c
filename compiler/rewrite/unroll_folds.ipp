#pragma once

#include <algorithm>
#include <vector>

#include "../base/hardware.hpp"
#include "copy.hpp"
#include "unroll_folds.hpp"

namespace kiln::detail {

namespace fold_unrolling {

// More terms are read better as vectors, by a kernel that goes by rows.
inline constexpr int64_t most_terms = 4;

class Unroller {
 public:
  Unroller(const Graph& graph, const Target& target) : graph_(graph), target_(target), facts_(graph.values.size()) {
    for (int id = 0; id < graph.size(); ++id) {
      for (const int input : graph[id].inputs) facts_[input].last_user = id;
    }
    for (const int id : graph.outputs) facts_[id].last_user = graph.size();
    for (int id = 0; id < graph.size(); ++id) trace(id);
  }

  std::optional<Graph> run() const {
    const auto unrolled = [](const Facts& facts) { return facts.nested || facts.odd; };
    if (std::ranges::none_of(facts_, unrolled)) return std::nullopt;
    Copy copy(graph_);
    for (int id = 0; id < graph_.size(); ++id) {
      if (unrolled(facts_[id])) {
        copy.renamed[id] = fold_as_map(copy.built, copy.translated(id));
      } else if (facts_[id].components > 1) {
        copy.renamed[id] = by_components(copy.built, copy.translated(id), facts_[id].components);
      } else {
        copy.keep(id);
      }
    }
    return copy.finish();
  }

 private:
  struct Facts {
    std::vector<int> results{};  // the short folds whose results it follows from, element for element
    std::vector<int> spread{};   // those whose results were broadcast back over their terms
    bool nested = false;         // of a short fold: a long one takes its results
    bool odd = false;            // of a short fold: its terms fill no vector, and its results are not spread over them
    int last_user = -1;
    int components = 1;  // of a long fold: so many neighbouring results get a fold each
  };

  static void add_new(std::vector<int>& folds, const std::vector<int>& more) {
    for (const int fold : more) {
      if (std::ssize(folds) < most_terms && std::ranges::count(folds, fold) == 0) folds.push_back(fold);
    }
  }

  void trace(int id) {
    const Value& value = graph_[id];
    Facts& facts = facts_[id];
    if (value.kind == Kind::reduce) return trace_fold(id);
    if (value.kind != Kind::map && value.kind != Kind::view) return;
    for (const int input : value.inputs) {
      const Facts& from = facts_[input];
      if (from.results.empty() && from.spread.empty()) continue;
      if (value.size == graph_[input].size) {
        add_new(facts.results, from.results), add_new(facts.spread, from.spread);
      } else if (!from.results.empty() && value.size == graph_[from.results[0]].space().elements()) {
        add_new(facts.spread, from.results);
        for (const int fold : from.results) facts_[fold].odd = false;
      }
    }
  }

  /// Whether the value is in memory, or a few steps from there that nothing after `fold` uses.
  bool is_private(int id, int fold, int steps = 6) const {
    const Value& value = graph_[id];
    if (value.kind == Kind::buffer || value.kind == Kind::scalar) return true;
    if ((value.kind != Kind::map && value.kind != Kind::view) || steps == 0 || facts_[id].last_user > fold)
      return false;
    return std::ranges::all_of(value.inputs, [&](int input) { return is_private(input, fold, steps - 1); });
  }

  /// Whether it follows from a view whose runs are shorter than a vector, as those of a small pool's windows are.
  bool is_in_scraps(int id, int steps = 3) const {
    const Value& value = graph_[id];
    if (value.kind == Kind::view) return !value.layout().uniform() && value.layout().innermost().size < most_terms;
    const auto is_so = [&](int input) { return is_in_scraps(input, steps - 1); };
    return value.kind == Kind::map && steps > 0 && std::ranges::any_of(value.inputs, is_so);
  }

  void trace_fold(int id) {
    const Space& space = graph_[id].space();
    const Facts& terms = facts_[graph_[id].inputs[0]];
    if (space.elements() < hardware::filling(target_) || space.length == 1) return;
    if (space.length <= most_terms) {
      facts_[id].results = terms.spread;
      facts_[id].results.push_back(id);
      facts_[id].odd =
          target_.gpu && space.inner == 1 &&
          (space.length < most_terms ? is_private(graph_[id].inputs[0], id) : is_in_scraps(graph_[id].inputs[0]));
      return;
    }
    for (const int fold : terms.results) facts_[fold].nested = true;
    for (const int fold : terms.spread) {
      const Space& few = graph_[fold].space();
      if (few.inner > 1 || space.inner % few.length != 0) continue;
      facts_[fold].nested = true;
      facts_[id].components = static_cast<int>(few.length);
    }
  }

  static int by_components(Builder& built, const Value& fold, int components) {
    Space space = fold.space();
    space.inner /= components;
    const Operation each{
        .kind = Kind::reduce, .op = fold.op, .dtype = fold.dtype, .size = space.results(), .detail = space};
    Placement placement;
    std::vector<int> pieces;
    for (int k = 0; k < components; ++k) {
      pieces.push_back(
          built.add({each, {built.view(fold.inputs[0], Layout::strided(space.elements(), components, k))}}));
      placement.pieces.push_back(Layout::strided(space.results(), components, k));
    }
    return built.add_distinct(
        {{.kind = Kind::place, .dtype = fold.dtype, .size = fold.size, .detail = std::move(placement)}, pieces});
  }

  const Graph& graph_;
  const Target& target_;
  std::vector<Facts> facts_;
};

}  // namespace fold_unrolling

KILN_INLINE int zeros_of(Builder& built, DType dtype, Size size) {
  return built.view(built.add({{.kind = Kind::iota, .dtype = dtype}}), Layout::strided(size, 0));
}

KILN_INLINE int fold_as_map(Builder& built, const Value& fold) {
  const Space& space = fold.space();
  const auto term = [&](int64_t k) {
    Layout layout = Layout::strided(space.outer, space.length * space.inner, k * space.inner);
    layout.append({space.inner, 1});
    return built.view(fold.inputs[0], layout);
  };
  const auto folded = [&](int a, int b) {
    return built.add({{.kind = Kind::map, .op = fold.op, .dtype = fold.dtype, .size = fold.size}, {a, b}});
  };
  int total = term(0);
  if (fold.op == Op::add && is_float(fold.dtype)) total = folded(zeros_of(built, fold.dtype, fold.size), total);
  for (int64_t k = 1; k < space.length; ++k) total = folded(total, term(k));
  return total;
}

KILN_INLINE std::optional<Graph> unroll_folds(const Graph& graph, const Target& target) {
  return fold_unrolling::Unroller(graph, target).run();
}

}  // namespace kiln::detail
