#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <unordered_map>
#include <utility>

#include "../base/sort_stably.hpp"
#include "../fuse/operand.hpp"
#include "../rewrite/unroll_folds.hpp"
#include "components.hpp"
#include "series.hpp"

namespace kiln::detail {

namespace series_finding {

// The values of a step, the equal anchors among them, and how many steps back it may read.
inline constexpr int most_values = 600, most_equal_anchors = 32, most_age = 3;

// More equal anchors at even distances are taken for a loop within the loop.
inline constexpr int most_even_anchors = 6;

inline constexpr int least_steps = 3;

/// A step that reads at shifts, and yet gives what it took, has one of these.
inline bool is_anchor(const Value& value) { return value.kind == Kind::place || value.kind == Kind::gather; }

/// The place of `item` in `items`, where it is added if need be.
inline int place_in(std::vector<int>& items, int item) {
  const auto place = static_cast<int>(std::ranges::find(items, item) - items.begin());
  if (place == std::ssize(items)) items.push_back(item);
  return place;
}

/// Each run of `length` elements moves on by `ahead`, round its end.
struct Rotation {
  Size length, ahead;
};

/// Of the positions that a Builder makes for a roll: where(from < end, from, from - length), where `from` is i + length
/// - ahead and `end` is that of i's run.
inline std::optional<Rotation> rotation_of(const Graph& graph, int positions) {
  const auto is = [&](int id, Op op) { return graph[id].kind == Kind::map && graph[id].op == op; };
  const Size size = graph[positions].size;
  if (!is(positions, Op::where) || graph[positions].dtype != i64) return std::nullopt;
  const std::vector<int>& choice = graph[positions].inputs;
  const auto of_from = [&](int id, Op op) { return is(id, op) && graph[id].inputs[0] == choice[1]; };
  if (!of_from(choice[0], Op::less) || !of_from(choice[2], Op::subtract)) return std::nullopt;
  std::vector<Layout> counts;
  for (const int id : {choice[1], graph[choice[0]].inputs[1], graph[choice[2]].inputs[1]}) {
    const Reading reading = through_views(graph, id, Layout::identity(size));
    if (graph[reading.value].kind != Kind::iota || graph[id].dtype != i64) return std::nullopt;
    counts.push_back(reading.layout);
  }
  const Size length = counts[2].offset, ahead = length - counts[0].offset;
  const bool rotates = counts[0].contiguous() && counts[2].uniform() && ahead > 0 && ahead < length &&
                       size % length == 0 &&
                       counts[1] == repeated(Layout::strided(length, 0, length), size / length, length);
  return rotates ? std::optional(Rotation{length, ahead}) : std::nullopt;
}

inline int add_view(Builder& built, int input, const Layout& layout) {
  return built.add_distinct(
      {{.kind = Kind::view, .dtype = built.graph[input].dtype, .size = layout.size(), .detail = layout}, {input}});
}

inline int add_rotation(Builder& built, int input, Rotation rotation) {
  const auto [length, ahead] = rotation;
  const Size size = built.graph[input].size;
  const auto part = [&, run = length](Size first, Size count) {
    return repeated(Layout::strided(count, 1, first), size / run, run);
  };
  const Placement placement{false, {part(ahead, length - ahead), part(0, ahead)}};
  return built.add_distinct(
      {{.kind = Kind::place, .dtype = built.graph[input].dtype, .size = size, .detail = placement},
       {add_view(built, input, part(0, length - ahead)), add_view(built, input, part(length - ahead, ahead))}});
}

/// Positions here are those in the program's order.
class Finder {
 public:
  explicit Finder(const Graph& graph) : graph_(graph), digests_(graph.values.size()) {}

  AllSeries run() && {
    if (!anchors_repeat()) return {};
    put_in_order();
    int limit = graph_.size();
    for (int at = limit; at-- > 0;) {
      std::optional<StepSeries> series = series_through(at, limit);
      if (!series) continue;
      limit = series->begin;
      at = std::min(at, limit);
      found_.series.push_back(*std::move(series));
    }
    return std::move(found_);
  }

 private:
  const Value& value_at(int at) const { return graph_[found_.order[at]]; }

  const Digest& digest(int id) {
    if (digests_[id] == Digest()) {
      key_.clear();
      key_.add_operation(graph_[id]);
      if (graph_[id].kind == Kind::gather) key_.add(graph_[id].inputs[1]);  // like rolls share their positions
      digests_[id] = key_.digest();
    }
    return digests_[id];
  }

  bool anchors_repeat() {
    std::unordered_map<Digest, int, Digest::Hash> counts;
    for (int id = 0; id < graph_.size(); ++id) {
      if (is_anchor(graph_[id]) && ++counts[digest(id)] >= least_steps) return true;
    }
    return false;
  }

  void put_in_order() {
    std::vector<int>& order = found_.order;
    order.resize(graph_.values.size());
    std::iota(order.begin(), order.end(), 0);
    // All steps share what follows from positions alone, such as a roll's, so that is no part of the first.
    std::vector<bool> shared(order.size());
    for (const int id : order) {
      const Value& value = graph_[id];
      shared[id] = value.inputs.empty() ? value.kind == Kind::iota
                                        : std::ranges::all_of(value.inputs, [&](int input) { return shared[input]; });
    }
    sort_stably(order, {}, [&](int id) { return graph_[id].inputs.empty() || shared[id] ? 0 : graph_[id].made + 1; });
    position_.resize(order.size());
    is_read_.resize(order.size());
    earlier_.assign(order.size(), -1);
    refused_from_.assign(most_values + 1, graph_.size());
    std::unordered_map<Digest, int, Digest::Hash> latest;
    for (int at = 0; at < graph_.size(); ++at) {
      position_[order[at]] = at;
      for (const int input : value_at(at).inputs) is_read_[input] = true;
      if (is_anchor(value_at(at))) earlier_[at] = std::exchange(latest[digest(order[at])], at + 1) - 1;
    }
  }

  bool is_same_constant(int a, int b) const {
    return a == b || (graph_[a].kind == Kind::scalar && graph_[b].kind == Kind::scalar &&
                      graph_[a].twin == graph_[b].twin && graph_[a].dtype == graph_[b].dtype);
  }

  bool is_same_operation(int at, int other) {
    const Value& value = value_at(at);
    const bool computes = value.kind == Kind::map || value.kind == Kind::reduce;
    return (computes || value.kind == Kind::view || is_anchor(value)) && hint(value.size) > 0 &&
           value.inputs.size() == value_at(other).inputs.size() &&
           digest(found_.order[at]) == digest(found_.order[other]);
  }

  /// Whether the value does what the one a period earlier does, with the same constants and with values as old.
  bool repeats(int at) {
    if (at < period_ || !is_same_operation(at, at - period_)) return false;
    return std::ranges::equal(value_at(at).inputs, value_at(at - period_).inputs, [&](int input, int before) {
      return is_same_constant(input, before) ||
             (!graph_[input].inputs.empty() && at - position_[input] <= most_age * period_ &&
              position_[input] - position_[before] == period_);
    });
  }

  bool holds_a_loop(int last) {
    for (int at = last; at > last - period_; --at) {
      for (int other = earlier_[at], tries = 0; other > last - period_ && tries < most_even_anchors; ++tries) {
        const int gap = at - std::exchange(other, earlier_[other]);
        int even = 2;
        while (at - even * gap > last - period_ && digest(found_.order[at - even * gap]) == digest(found_.order[at]))
          ++even;
        if (even > most_even_anchors) return true;
      }
    }
    return false;
  }

  /// The series with a step that has the anchor at `at`. It ends by `limit`.
  std::optional<StepSeries> series_through(int at, int limit) {
    int other = earlier_[at];
    for (int tries = 0; tries < most_equal_anchors && other >= 0 && at - other <= most_values; ++tries) {
      period_ = at - std::exchange(other, earlier_[other]);
      if (at >= refused_from_[period_]) continue;
      int first = at, end = at + 1;
      while (first > at - period_ && repeats(first)) --first;
      if (first > at - period_ || holds_a_loop(at)) continue;
      while (end < limit && repeats(end)) ++end;
      model_ = end - period_;
      if (std::optional<StepSeries> series = series_until(narrowest_cut(end))) return series;
      // Each earlier anchor of this run would go through all of it again.
      while (repeats(first)) --first;
      refused_from_[period_] = first + 1;
    }
    return std::nullopt;
  }

  /// The position that stands for `at` in the period that is known to repeat the one before.
  int in_model(int at) const { return model_ + ((at - model_) % period_ + period_) % period_; }

  /// How far before such a value its input lies; 0 for a constant.
  int distance(int at, size_t k) const {
    const int own = in_model(at), input = value_at(own).inputs[k];
    return is_same_constant(input, value_at(own - period_).inputs[k]) ? 0 : own - position_[input];
  }

  /// The last place, up to `end`, at which the fewest values are alive.
  int narrowest_cut(int end) const {
    std::vector<int> lifetimes(period_), alive(period_);  // by how far before the end
    const auto back = [&](int at) { return (end - in_model(at)) % period_; };
    for (int at = model_; at < end; ++at) {
      for (size_t k = 0; k < value_at(at).inputs.size(); ++k) {
        int& lifetime = lifetimes[back(at - distance(at, k))];
        lifetime = std::max(lifetime, distance(at, k));
      }
    }
    for (int at = model_; at < end; ++at) {
      for (int later = 1; later <= lifetimes[back(at)]; ++later) ++alive[back(at + later)];
    }
    return end - static_cast<int>(std::ranges::min_element(alive) - alive.begin());
  }

  std::optional<StepSeries> series_until(int end) {
    const int start = end - period_;
    lags_.clear();
    for (int at = start; at < end; ++at) {
      for (size_t k = 0; k < value_at(in_model(at)).inputs.size(); ++k) {
        for (int lag = start - at + distance(at, k); lag > 0; lag -= period_) place_in(lags_, lag);
      }
    }
    if (lags_.empty()) return std::nullopt;
    StepSeries series;
    series.begin = end, series.period = period_;
    series.states.emplace_back();
    for (const int lag : lags_) series.states[0].push_back(found_.order[end - lag]);
    for (; series.begin >= period_; series.begin -= period_) {
      std::vector<int> state = state_before(series.begin - period_, series.states.back());
      if (state.empty()) break;
      series.states.push_back(std::move(state));
    }
    std::ranges::reverse(series.states);
    if (series.steps() < least_steps || !write_step(series)) return std::nullopt;
    return series;
  }

  /// The carries from which a step at `start` makes those `after`; none if that is no such step.
  std::vector<int> state_before(int start, const std::vector<int>& after) {
    std::vector<int> state(lags_.size(), -1);
    const auto is_at = [&](int at, int id) {
      if (at >= start) return found_.order[at] == id;
      const int carry = place_in(lags_, start - at);
      const Value &value = graph_[id], &next = graph_[after[carry]];
      if (state[carry] < 0 && position_[id] < start && value.dtype == next.dtype && always_equal(value.size, next.size))
        state[carry] = id;
      return state[carry] == id;
    };
    for (int at = start; at < start + period_; ++at) {
      if (!is_same_operation(at, in_model(at))) return {};
      for (size_t k = 0; k < value_at(at).inputs.size(); ++k) {
        const int input = value_at(at).inputs[k];
        const bool fits = distance(at, k) > 0
                              ? is_at(at - distance(at, k), input)
                              : position_[input] < start && is_same_constant(input, value_at(in_model(at)).inputs[k]);
        if (!fits) return {};
      }
    }
    for (size_t carry = 0; carry < lags_.size(); ++carry) {
      if (!is_at(start + period_ - lags_[carry], after[carry])) return {};
    }
    return state;
  }

  int add_parameter(Builder& step, int like, size_t number) const {
    return step.add_distinct(
        {{.kind = Kind::parameter, .dtype = graph_[like].dtype, .size = graph_[like].size, .number = number}});
  }

  int add_constant(Builder& step, StepSeries& series, int id) const {
    if (graph_[id].kind == Kind::scalar) {
      Value scalar = graph_[id];
      scalar.number = place_in(series.scalars, id);
      return step.add_distinct(std::move(scalar));
    }
    const auto [source, layout] = through_views(graph_, id, Layout::identity(graph_[id].size));
    return add_view(step, add_parameter(step, source, lags_.size() + place_in(series.arrays, source)), layout);
  }

  /// Fails at a gather that is no roll, and at a long fold.
  bool write_step(StepSeries& series) {
    Builder step;
    for (const int carry : series.states[0]) add_parameter(step, carry, step.graph.size());
    std::vector<int> renamed;
    const auto name_at = [&](int at) {
      return at >= series.begin ? renamed[at - series.begin] : place_in(lags_, series.begin - at);
    };
    for (int at = series.begin; at < series.begin + period_; ++at) {
      Value value = value_at(at);
      if (value.kind == Kind::view && !is_read_[found_.order[at]]) {  // it would only mislead about shapes
        renamed.push_back(-1);
        continue;
      }
      if (value.kind == Kind::gather) {
        const std::optional<Rotation> rotation = rotation_of(graph_, value.inputs[1]);
        if (!rotation || distance(at, 0) == 0 || distance(at, 1) > 0 || graph_[value.inputs[0]].size != value.size)
          return false;
        renamed.push_back(add_rotation(step, name_at(at - distance(at, 0)), *rotation));
        continue;
      }
      if (value.kind == Kind::reduce && value.space().length > most_components) return false;
      for (size_t k = 0; k < value.inputs.size(); ++k)
        value.inputs[k] =
            distance(at, k) > 0 ? name_at(at - distance(at, k)) : add_constant(step, series, value.inputs[k]);
      renamed.push_back(value.kind == Kind::reduce ? fold_as_map(step, value) : step.add_distinct(std::move(value)));
    }
    for (const int lag : lags_) step.graph.outputs.push_back(name_at(series.begin + period_ - lag));
    series.step = std::move(step.graph);
    return true;
  }

  const Graph& graph_;
  AllSeries found_;
  Signature key_;
  std::vector<Digest> digests_;    // by value, once they are asked for
  std::vector<int> position_;      // by value
  std::vector<bool> is_read_;      // by value
  std::vector<int> earlier_;       // by the position of an anchor: that of the last equal one before it
  std::vector<int> refused_from_;  // by period: where the last run began that repeats, but is no series

  // Of the series at hand.
  int period_ = 0, model_ = 0;
  std::vector<int> lags_;  // by carry: how far before a step's start it lies
};

}  // namespace series_finding

KILN_INLINE AllSeries find_series(const Graph& graph) { return series_finding::Finder(graph).run(); }

}  // namespace kiln::detail
