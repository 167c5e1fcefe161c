#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "../graph/liveness.hpp"
#include "../graph/region.hpp"
#include "copy.hpp"
#include "forward_writes.hpp"
#include "merge_writes.hpp"

namespace kiln::detail {

namespace write_forwarding {

// The pieces of a series are stacked beside the array, where its writes would need no memory. That is done only to save
// more than 64 launches.
inline constexpr int longest_in_place = 64 * most_linked_pieces;

/// For each value, those that use it on the way to an output. An output has the user -1.
inline std::vector<std::vector<int>> users_of(const Graph& graph) {
  std::vector<std::vector<int>> users(graph.values.size());
  for (const int output : graph.outputs) users[output].push_back(-1);
  const std::vector<bool> live = live_values(graph);
  for (int id = 0; id < graph.size(); ++id) {
    if (!live[id]) continue;
    for (const int input : graph[id].inputs) users[input].push_back(id);
  }
  return users;
}

class Forwarder {
 public:
  explicit Forwarder(const Graph& graph)
      : graph_(graph), users_(users_of(graph)), copy_(graph), series_of_(graph.values.size(), -1) {}

  std::optional<Graph> run() && {
    std::vector<bool> seen(graph_.values.size());
    for (int id = 0; id < graph_.size(); ++id) {
      if (seen[id] || users_[id].empty() || !writes_one_piece(id)) continue;
      std::vector<int> series = series_from(id);
      for (const int write : series) seen[write] = true;
      if (std::ssize(series) <= longest_in_place || !is_read_back(series)) continue;
      for (const int write : series) series_of_[write] = static_cast<int>(series_.size());
      series_.push_back(std::move(series));
    }
    if (series_.empty()) return std::nullopt;
    for (int id = 0; id < graph_.size(); ++id) translate(id);
    return copy_.finish();
  }

 private:
  bool writes_one_piece(int id) const { return graph_[id].has_base() && graph_[id].inputs.size() == 2; }
  const Layout& region_of(int write) const { return graph_[write].placement().pieces[0]; }

  /// All that the first `count` writes of a series cover.
  Layout covered(const std::vector<int>& series, int64_t count) const {
    const Layout& first = region_of(series[0]);
    return count == 1 ? first : repeated(first, count, region_of(series[1]).offset - first.offset);
  }

  /// An input of a write, and the positions in it.
  struct Source {
    int value;
    Layout layout;
  };

  /// Where these elements are after `count` writes, if they all come from one of those or from none.
  std::optional<Source> source_of(const std::vector<int>& series, int64_t count, const Layout& read) const {
    const std::optional<Overlap> met = overlap(read, covered(series, count));
    if (!met) return std::nullopt;
    if (!met->common) return Source{graph_[series[0]].inputs[0], read};
    const Size piece = region_of(series[0]).size();
    Layout within = met->common->there;
    const auto [low, high] = within.bounds();
    const int64_t write = low / piece;
    if (!met->rest.empty() || !met->common->here.is_identity(read.size()) || high / piece != write) return std::nullopt;
    within.offset -= write * piece;
    return Source{graph_[series[write]].inputs[1], within};
  }

  /// The write that goes on with the series, if nothing else needs the array in between.
  int next_in(const std::vector<int>& series) const {
    const int last = series.back();
    int next = -1;
    for (const int user : users_[last]) {
      if (user < 0) return -1;
      if (graph_[user].kind == Kind::view) {
        if (!source_of(series, std::ssize(series), graph_[user].layout())) return -1;
      } else if (std::exchange(next, user) >= 0) {
        return -1;
      }
    }
    if (next < 0 || !writes_one_piece(next) || graph_[next].inputs[0] != last) return -1;
    const Layout& region = region_of(next);
    Layout expected = region_of(last);
    expected.offset = series.size() == 1 ? region.offset
                                         : expected.offset + region_of(series[1]).offset - region_of(series[0]).offset;
    const bool continues = region == expected && region.axes().size() < max_rank;
    return continues && disjoint(region, covered(series, std::ssize(series))) ? next : -1;
  }

  std::vector<int> series_from(int first) const {
    std::vector<int> series{first};
    for (int next = next_in(series); next >= 0; next = next_in(series)) series.push_back(next);
    return series;
  }

  /// If not, the writes hold up no step, and merge_writes() does as well with less memory.
  bool is_read_back(const std::vector<int>& series) const {
    const size_t count = series.size() / 2;
    return std::ranges::any_of(users_[series[count - 1]], [&](int user) {
      return graph_[user].kind == Kind::view &&
             !disjoint(graph_[user].layout(), covered(series, static_cast<int64_t>(count)));
    });
  }

  bool dissolves(int id) const { return series_of_[id] >= 0 && series_[series_of_[id]].back() != id; }

  void translate(int id) {
    if (users_[id].empty() || dissolves(id)) return;
    if (series_of_[id] >= 0) return join(series_[series_of_[id]]);
    if (graph_[id].kind != Kind::view || !dissolves(graph_[id].inputs[0])) return copy_.add(id);
    const int write = graph_[id].inputs[0];
    const std::vector<int>& series = series_[series_of_[write]];
    const int64_t count = std::ranges::upper_bound(series, write) - series.begin();
    const Source source = source_of(series, count, graph_[id].layout()).value();
    copy_.renamed[id] = copy_.built.view(copy_.renamed[source.value], source.layout);
  }

  void join(const std::vector<int>& series) {
    Value place = copy_.translated(series[0]);
    for (size_t k = 1; k < series.size(); ++k) {
      place.inputs.push_back(copy_.renamed[graph_[series[k]].inputs[1]]);
      std::get<Placement>(place.detail).pieces.push_back(region_of(series[k]));
    }
    copy_.renamed[series.back()] = copy_.built.add(std::move(place));
  }

  const Graph& graph_;
  std::vector<std::vector<int>> users_;
  Copy copy_;
  std::vector<std::vector<int>> series_;  // the writes of each, in order
  std::vector<int> series_of_;            // by value
};

}  // namespace write_forwarding

KILN_INLINE std::optional<Graph> forward_writes(const Graph& graph) { return write_forwarding::Forwarder(graph).run(); }

}  // namespace kiln::detail
