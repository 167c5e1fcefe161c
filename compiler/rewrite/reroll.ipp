#pragma once

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "../base/format.hpp"
#include "../base/sort_stably.hpp"
#include "../loop/block.hpp"
#include "../loop/schedule.hpp"
#include "copy.hpp"
#include "forward_writes.hpp"
#include "light_loops.hpp"
#include "merge_writes.hpp"
#include "pattern.hpp"
#include "reroll.hpp"

namespace kiln::detail {

namespace rerolling {

using Role = Column::Role;

// Each attempt goes over the whole graph.
inline constexpr size_t max_attempts = 64;

// A step may multiply by one matrix so many times, as a Runge-Kutta step does.
inline constexpr size_t max_period = 4;

/// Copies a graph with a scan in place of a pattern: first what the scan needs, then the scan, then the rest.
class Roller {
 public:
  Roller(Copy& copy, const Pattern& pattern)
      : copy_(copy),
        graph_(copy.from),
        columns_(pattern.columns),
        order_(pattern.order),
        length_(std::ssize(columns_[0].members)),
        before_(graph_.values.size()),
        after_(graph_.values.size()),
        results_(columns_.size(), -1) {
    sort_stably(order_, {}, [&](int id) { return columns_[id].role; });
  }

  /// Whether the scan can stand for the pattern, and gets one kernel; or, if it is to be `launched`, a block.
  bool roll(const Target& target, int64_t most_stacked, bool launched) && {
    mark_before();
    const auto anchor = std::ranges::find(columns_, Role::computed, &Column::role);
    if (anchor == columns_.end() || std::ranges::any_of(anchor->members, [&](int id) { return before_[id]; }))
      return false;
    mark_after();
    for (int id = 0; id < graph_.size(); ++id) {
      if (before_[id]) copy_.add(id);
    }
    const Value scan = make_scan(launched);
    if (stacked_bytes(scan) > most_stacked) return false;
    std::vector<int> all(scan.loop().body.outputs.size());
    std::iota(all.begin(), all.end(), 0);
    if (launched ? steps_in_block(scan.loop()) == 0 : !schedule_loop(copy_.built, scan, all, target).schedule)
      return false;
    add_rest(scan);
    copy_.built.graph.notes.insert(formatted("{} steps of a plain loop are alike, and have become a scan.", length_));
    return true;
  }

 private:
  struct Member {
    int column, step;
  };

  Size stacked_bytes(const Value& scan) const {
    Size bytes = 0;
    for (const Operation& result : scan.results())
      bytes += std::cmp_less(result.number, scan.loop().carries) ? Size() : result.bytes();
    for (const Column& column : columns_)
      bytes += column.role == Role::loose ? length_ * size_in_step(column) * size_of(graph_[column.members[0]].dtype)
                                          : Size();
    return bytes;
  }

  /// Of a number, a step takes one element, and spreads it.
  Size size_in_step(const Column& column) const {
    return is_numbers(graph_, column) ? Size(1) : graph_[column.members[0]].size;
  }

  void mark_before() {
    for (const Column& column : columns_) {
      if (column.role != Role::computed) before_[column.members[0]] = true;
      if (column.role != Role::loose) continue;
      for (const int member : column.members) before_[member] = true;
    }
    for (int id = graph_.size(); id-- > 0;) {
      if (!before_[id]) continue;
      for (const int input : graph_[id].inputs) before_[input] = true;
    }
  }

  /// Finds what is needed after the scan, and which of that the scan gives.
  void mark_after() {
    std::map<int, Member> members;
    for (int id = 0; id < std::ssize(columns_); ++id) {
      const Value& value = graph_[columns_[id].members[0]];
      if (columns_[id].role != Role::computed || value.kind == Kind::view || value.has_results()) continue;
      for (int step = 0; step < length_; ++step) members.emplace(columns_[id].members[step], Member{id, step});
    }
    for (const int output : graph_.outputs) after_[output] = true;
    for (int id = graph_.size(); id-- > 0;) {
      if (!after_[id] || before_[id]) continue;
      if (const auto member = members.find(id); member != members.end()) {
        given_.insert(*member);
        continue;
      }
      for (const int input : graph_[id].inputs) after_[input] = true;
    }
  }

  /// What the scan takes for a column that it does not compute.
  int input_for(const Column& column) {
    const Value& first = graph_[column.members[0]];
    if (column.role == Role::strided) {
      const Size spacing = graph_[column.members[1]].layout().offset - first.layout().offset;
      return copy_.built.view(copy_.renamed[first.inputs[0]], repeated(first.layout(), length_, spacing));
    }
    if (column.role != Role::loose) return copy_.renamed[column.members[0]];
    const Size size = size_in_step(column);
    Value stack{{.kind = Kind::place, .dtype = first.dtype, .size = length_ * size, .detail = Placement{}}};
    for (const int member : column.members) {
      std::get<Placement>(stack.detail).pieces.push_back(Layout::strided(size, 1, std::ssize(stack.inputs) * size));
      stack.inputs.push_back(copy_.built.view(copy_.renamed[member], Layout::identity(size)));
    }
    return copy_.built.add(std::move(stack));
  }

  // The roles stand in the order of a loop's parameters.
  Value make_scan(bool launched) {
    Loop loop{.body = {}, .length = length_, .digest = {}, .launched = launched};
    Value scan{{.kind = Kind::scan}};
    std::vector<int> inside(columns_.size());
    for (const int id : order_) {
      const Column& column = columns_[id];
      if (column.role == Role::computed) continue;
      const DType dtype = graph_[column.members[0]].dtype;
      inside[id] = loop.body.add(
          {{.kind = Kind::parameter, .dtype = dtype, .size = size_in_step(column), .number = scan.inputs.size()}});
      scan.inputs.push_back(input_for(column));
      if (column.role != Role::captured) ++(column.role == Role::carried ? loop.carries : loop.sequences);
    }
    for (const int id : order_) {
      const Column& column = columns_[id];
      Value value = graph_[column.members[0]];
      if (column.role == Role::computed) {
        std::ranges::transform(column.inputs, value.inputs.begin(), [&](int input) { return inside[input]; });
        inside[id] = loop.body.add(std::move(value));
      } else if (is_numbers(graph_, column)) {
        const Layout spread = Layout::strided(value.size, 0);
        inside[id] = loop.body.add(
            {{.kind = Kind::view, .dtype = value.dtype, .size = value.size, .detail = spread}, {inside[id]}});
      }
    }
    const auto add_output = [&](int column) {
      results_[column] = static_cast<int>(loop.body.outputs.size());
      loop.body.outputs.push_back(inside[column]);
    };
    for (int k = 0; k < loop.carries; ++k) add_output(columns_[order_[k]].inputs[0]);
    for (const auto& [value, member] : given_) {
      const int result = results_[member.column];
      if (result < 0 || (result < loop.carries && member.step + 1 < length_)) add_output(member.column);
    }
    loop.digest = digest_of(loop);
    scan.detail = std::make_shared<const Loop>(std::move(loop));
    return scan;
  }

  void add_rest(const Value& scan) {
    const int tuple = copy_.built.add(scan);
    const std::vector<Operation> results = scan.results();
    for (int id = 0; id < graph_.size(); ++id) {
      if (!after_[id] || before_[id]) continue;
      const auto given = given_.find(id);
      if (given == given_.end()) {
        copy_.add(id);
        continue;
      }
      const auto [column, step] = given->second;
      const Size size = graph_[id].size, offset = results_[column] < scan.loop().carries ? Size() : step * size;
      copy_.renamed[id] =
          copy_.built.view(copy_.built.add({results[results_[column]], {tuple}}), Layout::strided(size, 1, offset));
    }
  }

  Copy& copy_;
  const Graph& graph_;
  const std::vector<Column>& columns_;
  std::vector<int> order_;
  int64_t length_;
  std::vector<bool> before_, after_;  // by value
  std::map<int, Member> given_;       // by value
  std::vector<int> results_;          // by column
};

/// For each matrix that many like products multiply by from one side, those products.
inline std::vector<std::vector<int>> products_by_weights(const Graph& graph) {
  std::map<std::tuple<int, int, int64_t>, std::vector<int>> products;  // by side, matrix and size
  for (int id = 0; id < graph.size(); ++id) {
    if (graph[id].kind != Kind::product) continue;
    for (const int side : {0, 1}) products[{side, graph[id].inputs[side], hint(graph[id].size)}].push_back(id);
  }
  std::vector<std::vector<int>> loops;
  for (auto& [weights, users] : products) {
    if (std::ssize(users) >= min_pattern_steps) loops.push_back(std::move(users));
  }
  return loops;
}

/// The last of each `period` values.
inline std::vector<int> every(size_t period, const std::vector<int>& values) {
  std::vector<int> steps;
  for (size_t k = period - 1; k < values.size(); k += period) steps.push_back(values[k]);
  return steps;
}

/// A pattern, and the bytes that its scan may stack.
struct Candidate {
  Pattern pattern;
  int64_t most_stacked = INT64_MAX;
  bool launched = false;
};

/// The loop whose steps have the fewest of these products each. Steps that pass nothing on are one only if each has a
/// single product, with the weights on the right: one input by many matrices is a layer with many heads.
inline std::vector<Candidate> loop_of_products(const Graph& graph, std::vector<int> products) {
  std::erase_if(products, [&](int id) { return graph[id].kind != Kind::product; });
  std::vector<Candidate> independent;
  for (size_t period = 1; period <= max_period && products.size() / period >= min_pattern_steps; ++period) {
    const std::optional<Pattern> pattern = find_pattern(graph, {every(period, products)}, Steps::products);
    if (!pattern || pattern->columns[0].role != Role::computed) continue;
    if (std::ranges::count(pattern->columns, Role::carried, &Column::role) > 0) return {{*pattern}};
    if (period == 1 && pattern->columns[pattern->columns[0].inputs[1]].role == Role::captured)
      independent.push_back({*pattern});
  }
  return independent;
}

/// The loop of this kind that is worth a scan and whose steps have the fewest of these values each: its whole steps,
/// and just what those values follow from.
inline std::vector<Candidate> loop_along(const Graph& graph, std::vector<int> values, Steps kind,
                                         const Target& target) {
  const bool launched = kind == Steps::any;
  std::erase_if(values,
                [&](int id) { return graph[id].kind == Kind::view || (graph[id].kind == Kind::result && !launched); });
  std::vector<Candidate> candidates;
  const auto consider = [&](const std::vector<std::vector<int>>& roots) {
    std::optional<Pattern> pattern = roots.empty() ? std::nullopt : find_pattern(graph, roots, kind);
    if (!pattern) return;
    const int64_t bytes = launched ? negligible_stacks(graph, *pattern) : affordable_stacks(graph, *pattern, target);
    if (bytes < 0) return;
    if (auto longer = launched ? std::nullopt : with_last_step(graph, *pattern))
      candidates.push_back({*std::move(longer), 0});
    candidates.push_back({*std::move(pattern), bytes, launched});
  };
  for (size_t period = 1; period <= max_period && values.size() / period >= min_pattern_steps; ++period) {
    const std::vector<int> steps = every(period, values);
    consider(whole_steps(graph, steps, kind));
    consider({steps});
    if (!candidates.empty()) break;
  }
  return candidates;
}

/// Rolls up the first that it can of what `find` makes of each of `loops`, which has some values of each step. Earlier
/// loops come first, so that a later one reads their stacks.
template <class Find>
std::optional<Graph> roll_each(const Graph& graph, std::vector<std::vector<int>> loops, Find find, const Target& target,
                               int64_t most_stacked) {
  sort_stably(loops, {}, [](const std::vector<int>& steps) { return steps.back(); });
  loops.resize(std::min(loops.size(), max_attempts));
  std::optional<Graph> latest;
  for (std::vector<int>& steps : loops) {
    const Graph& current = latest ? *latest : graph;
    std::erase(steps, -1);
    for (const Candidate& loop : find(current, steps)) {
      Copy rolled(current);
      if (!Roller(rolled, loop.pattern).roll(target, std::min(most_stacked, loop.most_stacked), loop.launched))
        continue;
      for (std::vector<int>& others : loops) {
        for (int& id : others) id = id < 0 ? id : rolled.renamed[id];
      }
      latest = rolled.finish();
      break;
    }
  }
  return latest;
}

inline std::optional<Graph> roll_products(const Graph& graph, const Target& target, int64_t most_stacked) {
  if (std::ranges::count(graph.values, Kind::product, &Value::kind) < min_pattern_steps) return std::nullopt;
  return roll_each(graph, products_by_weights(graph), loop_of_products, target, most_stacked);
}

/// What is done to the writes is kept only if a loop is then rolled up, and each series with it: all the pieces of one
/// that is left would be alive together.
inline std::optional<Graph> roll_paths(const Graph& graph, Steps kind, const Target& target, int64_t most_stacked) {
  if (!may_have_loop(graph, kind)) return std::nullopt;
  const auto find = [&](const Graph& current, const std::vector<int>& values) {
    return loop_along(current, values, kind, target);
  };
  const auto roll = [&](const Graph& written) {
    // Time tiles need the writes as the program made them.
    const std::optional<Graph> fewer = kind == Steps::light ? merge_writes(written) : std::nullopt;
    const Graph& ready = fewer ? *fewer : written;
    return roll_each(ready, like_steps(ready, kind), find, target, most_stacked);
  };
  if (const std::optional<Graph> forwarded = forward_writes(graph)) {
    std::optional<Graph> rolled = roll(*forwarded);
    if (rolled && std::ranges::none_of(rolled->values, is_series)) return rolled;
  }
  return roll(graph);
}

}  // namespace rerolling

KILN_INLINE std::optional<Graph> reroll(const Graph& graph, const Target& target, int64_t most_stacked, bool sparing) {
  std::optional<Graph> latest = rerolling::roll_products(graph, target, most_stacked);
  for (const Steps kind : {Steps::light, Steps::any}) {
    if (kind == Steps::any && sparing) break;
    if (auto next = rerolling::roll_paths(latest ? *latest : graph, kind, target, most_stacked))
      latest = std::move(next);
  }
  return latest;
}

}  // namespace kiln::detail
