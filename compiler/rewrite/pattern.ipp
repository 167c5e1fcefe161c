#pragma once

#include <algorithm>
#include <map>

#include "pattern.hpp"

namespace kiln::detail {

namespace matching {

using Role = Column::Role;

// A walk that finds no earlier step to close on gives up here.
inline constexpr size_t max_columns = 512;

// The first and last steps may lack a value that the others have.
inline constexpr int odd_steps = 4;

inline Digest operation_of(const Value& value, Signature& signature) {
  signature.clear();
  signature.add_operation(value);
  signature.add(value.inputs.size());
  return signature.digest();
}

class Matcher {
 public:
  /// Each of `roots` has a value for each step, or -1.
  Matcher(const Graph& graph, const std::vector<std::vector<int>>& roots)
      : graph_(graph), end_(static_cast<int>(roots[0].size())), middle_(end_ / 2) {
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
    return begin_ < middle_ && end_ - begin_ >= min_pattern_steps && pattern_.columns.size() <= max_columns;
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

  bool same_value(int a, int b) const {
    const Value &x = graph_[a], &y = graph_[b];
    return a == b || (x.kind == Kind::scalar && y.kind == Kind::scalar && x.twin == y.twin);
  }

  Digest operation_of(int id) { return matching::operation_of(graph_[id], signature_); }

  int column_of(std::vector<int> members) {
    const Value& model = graph_[members[middle_]];
    keep_steps([&](int step) {
      return graph_[members[step]].dtype == model.dtype && graph_[members[step]].size == model.size;
    });
    const auto [known, fresh] = by_middle_.try_emplace(members[middle_], pattern_.columns.size());
    if (fresh) {
      pattern_.columns.push_back({std::move(members)});
    } else {
      keep_steps(
          [&, id = known->second](int step) { return same_value(members[step], pattern_.columns[id].members[step]); });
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
    if (model.inputs.empty() || model.kind == Kind::result) return false;
    return settle(
        [&, digest = operation_of(members[middle_])](int step) { return operation_of(members[step]) == digest; });
  }

  Role role_of(Column& column) {
    const std::vector<int>& members = column.members;
    if (settle([&](int step) { return same_value(members[step], members[middle_]); })) return Role::captured;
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
  int begin_ = 0, end_, middle_;
  Pattern pattern_;
  std::map<int, int, std::greater<>> by_middle_;  // columns, by their member in the middle step
  std::map<int, int> by_previous_;                // those that can be carried, by their member in the step before
  Signature signature_;
};

/// Walks forward from a pattern's computed columns in lockstep.
class Follower {
 public:
  Follower(const Graph& graph, const Pattern& pattern)
      : graph_(graph), users_(users_of(graph)), taken_(graph.values.size()) {
    for (const Column& column : pattern.columns) {
      if (column.role != Role::computed) continue;
      columns_.push_back(column.members);
      for (const int member : column.members) taken_[member] = true;
    }
  }

  /// Those columns and their followers, if there are any.
  std::optional<std::vector<std::vector<int>>> run() && {
    const size_t known = columns_.size(), middle = columns_[0].size() / 2;
    for (size_t k = 0; k < columns_.size() && columns_.size() <= max_columns; ++k) {
      for (const int user : users_[columns_[k][middle]]) {
        if (user >= 0 && !taken_[user] && is_light(graph_[user])) follow(k, user);
      }
    }
    return columns_.size() > known ? std::optional(std::move(columns_)) : std::nullopt;
  }

 private:
  /// Adds the column of the users that are like `model`, if nearly each step has one.
  void follow(size_t column, int model) {
    const Digest digest = operation_of(graph_[model], signature_);
    std::vector<int> members(columns_[column].size(), -1);
    int missing = 0;
    for (size_t step = 0; step < members.size() && missing <= odd_steps; ++step) {
      if (const int source = columns_[column][step]; source >= 0) members[step] = take_user(source, digest);
      missing += members[step] < 0 ? 1 : 0;
    }
    if (missing <= odd_steps && members[members.size() / 2] >= 0) return columns_.push_back(std::move(members));
    for (const int member : members) {
      if (member >= 0) taken_[member] = false;
    }
  }

  int take_user(int source, const Digest& like) {
    for (const int user : users_[source]) {
      if (user < 0 || taken_[user] || operation_of(graph_[user], signature_) != like) continue;
      taken_[user] = true;
      return user;
    }
    return -1;
  }

  const Graph& graph_;
  std::vector<std::vector<int>> users_, columns_;
  std::vector<bool> taken_;  // by value
  Signature signature_;
};

}  // namespace matching

KILN_INLINE bool is_numbers(const Graph& graph, const Column& column) {
  return column.role == Column::Role::loose &&
         std::ranges::all_of(column.members, [&](int member) { return graph[member].kind == Kind::scalar; });
}

KILN_INLINE std::vector<std::vector<int>> users_of(const Graph& graph) {
  std::vector<std::vector<int>> users(graph.values.size());
  for (const int output : graph.outputs) users[output].push_back(-1);
  for (int id = graph.size(); id-- > 0;) {
    if (users[id].empty()) continue;
    for (const int input : graph[id].inputs) users[input].push_back(id);
  }
  return users;
}

KILN_INLINE std::optional<Pattern> find_pattern(const Graph& graph, const std::vector<int>& steps) {
  return matching::Matcher(graph, {steps}).run();
}

// A follower may bring further values of each step with it, and those further followers.
KILN_INLINE std::optional<Pattern> with_followers(const Graph& graph, const Pattern& pattern) {
  const size_t steps = pattern.columns[0].members.size();
  std::optional<Pattern> widest;
  for (int round = 0; round < 3; ++round) {
    const auto roots = matching::Follower(graph, widest ? *widest : pattern).run();
    std::optional<Pattern> wider = roots ? matching::Matcher(graph, *roots).run() : std::nullopt;
    if (!wider || wider->columns[0].members.size() + matching::odd_steps < steps) break;
    widest = std::move(wider);
  }
  return widest;
}

}  // namespace kiln::detail
