#pragma once

#include <algorithm>
#include <map>

#include "pattern.hpp"

namespace kiln::detail {

namespace matching {

using Role = Column::Role;

inline bool same_value(const Graph& graph, int a, int b) {
  const Value &x = graph[a], &y = graph[b];
  return a == b || (x.kind == Kind::scalar && y.kind == Kind::scalar && x.twin == y.twin);
}

/// The value that applies the operation of a map or a view to these inputs, or -1.
inline int find_like(const Graph& graph, const Value& model, const std::vector<int>& inputs) {
  const auto same = [&](int a, int b) { return same_value(graph, a, b); };
  for (int id = std::ranges::min(inputs) < 0 ? graph.size() : 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    if (value.kind == model.kind && value.op == model.op && value.dtype == model.dtype &&
        std::ranges::equal(value.inputs, inputs, same) && (value.kind == Kind::map || value.layout() == model.layout()))
      return id;
  }
  return -1;
}

class Matcher {
 public:
  Matcher(const Graph& graph, const std::vector<std::vector<int>>& roots, Steps kind)
      : graph_(graph), kind_(kind), end_(static_cast<int>(roots[0].size())), middle_(end_ / 2) {
    for (const std::vector<int>& root : roots) {
      keep_steps([&](int step) { return root[step] >= 0; });
      column_of(root);
    }
  }

  // Later values first, so that a column is known before the one that lags it by a step.
  std::optional<Pattern> run() && {
    for (auto next = by_middle_.begin(); next != by_middle_.end() && viable(); ++next) {
      classify(next->second);
      pattern_.order.push_back(next->second);
    }
    if (!viable()) return std::nullopt;
    std::ranges::reverse(pattern_.order);
    for (Column& column : pattern_.columns)
      column.members = {column.members.begin() + begin_, column.members.begin() + end_};
    return std::move(pattern_);
  }

 private:
  bool viable() const {
    return begin_ < middle_ && end_ - begin_ >= min_pattern_steps && std::ssize(pattern_.columns) <= max_columns;
  }

  /// Keeps the steps around the middle for which `holds`.
  template <class Holds>
  void keep_steps(Holds holds) {
    int first = middle_, last = middle_;
    while (first > begin_ && holds(first - 1)) --first;
    while (last + 1 < end_ && holds(last + 1)) ++last;
    begin_ = first, end_ = last + 1;
  }

  /// If `holds` for the step before the middle, keeps the steps for which it does.
  template <class Holds>
  bool settle(Holds holds) {
    if (!holds(middle_ - 1)) return false;
    keep_steps(holds);
    return true;
  }

  Digest operation_of(int id) {
    signature_.clear();
    signature_.add_operation(graph_[id]);
    signature_.add(graph_[id].inputs.size());
    return signature_.digest();
  }

  int column_of(std::vector<int> members) {
    const Value& model = graph_[members[middle_]];
    keep_steps([&](int step) {
      return graph_[members[step]].dtype == model.dtype && graph_[members[step]].size == model.size;
    });
    const auto [known, fresh] = by_middle_.try_emplace(members[middle_], pattern_.columns.size());
    if (fresh) {
      pattern_.columns.push_back({std::move(members)});
    } else {
      keep_steps([&, id = known->second](int step) {
        return same_value(graph_, members[step], pattern_.columns[id].members[step]);
      });
    }
    return known->second;
  }

  bool is_carried(Column& column) {
    const auto leader = by_previous_.find(column.members[middle_]);
    if (leader == by_previous_.end()) return false;
    const std::vector<int>& earlier = pattern_.columns[leader->second].members;
    // The first step that is kept may start from anything.
    const auto follows = [&](int step) { return column.members[step] == earlier[step - 1]; };
    keep_steps([&](int step) { return follows(step < middle_ ? step + 1 : step); });
    column.inputs = {leader->second};
    return true;
  }

  bool is_strided(const std::vector<int>& members) {
    const Value &model = graph_[members[middle_]], &before = graph_[members[middle_ - 1]];
    if (model.kind != Kind::view || before.kind != Kind::view || model.layout().axes().size() == max_rank) return false;
    return settle([&](int step) {
      const Value& member = graph_[members[step]];
      Layout expected = model.layout();
      expected.offset += (step - middle_) * (model.layout().offset - before.layout().offset);
      return member.kind == Kind::view && member.inputs == model.inputs && member.layout() == expected;
    });
  }

  bool is_computed(const std::vector<int>& members) {
    const Value& model = graph_[members[middle_]];
    if (model.inputs.empty() || (model.kind == Kind::result && kind_ != Steps::any)) return false;
    return settle(
        [&, digest = operation_of(members[middle_])](int step) { return operation_of(members[step]) == digest; });
  }

  Role role_of(Column& column) {
    const std::vector<int>& members = column.members;
    if (settle([&](int step) { return same_value(graph_, members[step], members[middle_]); })) return Role::captured;
    if (is_carried(column)) return Role::carried;
    if (is_strided(members)) return Role::strided;
    return is_computed(members) ? Role::computed : Role::loose;
  }

  void classify(int id) {
    pattern_.columns[id].role = role_of(pattern_.columns[id]);
    const Role role = pattern_.columns[id].role;
    if (role != Role::computed && role != Role::carried) return;
    const std::vector<int> members = pattern_.columns[id].members;
    by_previous_.emplace(members[middle_ - 1], id);
    if (role == Role::carried) return;
    for (size_t k = 0; k < graph_[members[middle_]].inputs.size(); ++k) {
      std::vector<int> operands(members.size());
      for (int step = begin_; step < end_; ++step) operands[step] = graph_[members[step]].inputs[k];
      const int input = column_of(std::move(operands));
      pattern_.columns[id].inputs.push_back(input);
    }
  }

  const Graph& graph_;
  Steps kind_;
  int begin_ = 0, end_, middle_;
  Pattern pattern_;
  std::map<int, int, std::greater<>> by_middle_;  // columns, by their member in the middle step
  std::map<int, int> by_previous_;                // those that can be carried, by their member in the step before
  Signature signature_;
};

}  // namespace matching

KILN_INLINE bool is_numbers(const Graph& graph, const Column& column) {
  return column.role == Column::Role::loose &&
         std::ranges::all_of(column.members, [&](int member) { return graph[member].kind == Kind::scalar; });
}

KILN_INLINE std::optional<Pattern> find_pattern(const Graph& graph, const std::vector<std::vector<int>>& roots,
                                                Steps kind) {
  return matching::Matcher(graph, roots, kind).run();
}

KILN_INLINE std::optional<Pattern> with_last_step(const Graph& graph, Pattern pattern) {
  using Role = Column::Role;
  std::vector<Column>& columns = pattern.columns;
  std::vector<int> last(columns.size(), -1);
  for (const int id : pattern.order) {
    const Column& column = columns[id];
    const Value& model = graph[column.members.back()];
    if (column.role == Role::captured) {
      last[id] = column.members.back();
    } else if (column.role == Role::carried) {
      last[id] = columns[column.inputs[0]].members.back();
    } else {
      const bool may_fail = model.op == Op::check_index || model.op == Op::wrap_index || model.op == Op::custom;
      if (column.role != Role::computed || (model.kind != Kind::map && model.kind != Kind::view) || may_fail)
        return std::nullopt;
      std::vector<int> inputs = column.inputs;
      for (int& input : inputs) input = last[input];
      last[id] = matching::find_like(graph, model, inputs);
    }
  }
  const auto goes_on = [&](const Column& column) {
    return column.role == Role::carried && columns[column.inputs[0]].role == Role::computed &&
           last[column.inputs[0]] >= 0;
  };
  if (std::ranges::none_of(columns, goes_on)) return std::nullopt;
  for (size_t id = 0; id < columns.size(); ++id)
    columns[id].members.push_back(last[id] >= 0 ? last[id] : columns[id].members.back());
  return pattern;
}

}  // namespace kiln::detail
