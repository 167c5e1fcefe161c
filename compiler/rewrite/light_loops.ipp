#pragma once

#include <algorithm>
#include <cstdlib>
#include <span>
#include <utility>

#include "../base/cost.hpp"
#include "../base/hardware.hpp"
#include "../base/sort_stably.hpp"
#include "../fuse/groups.hpp"
#include "../graph/liveness.hpp"
#include "../loop/block.hpp"
#include "../loop/schedule.hpp"
#include "forward_writes.hpp"
#include "light_loops.hpp"

namespace kiln::detail {

namespace light_looping {

using Role = Column::Role;

// A shorter path fuses into a few kernels as it is.
inline constexpr int least_depth = 48;

// The same once writes have been merged, which shortens paths.
inline constexpr int least_repetition = 16;

// A smaller graph has no loop that is worth a block: of any steps, and of those that fuse with each other.
inline constexpr int least_repeated_values = 512, least_fused_values = 1 << 15;

// Of the values on one step's part of the path.
inline constexpr int longest_period = 256;

// No more are looked for.
inline constexpr size_t most_loops = 256;

// Numbers that differ from step to step are written to an array first. Each takes so many bytes of a launch's
// arguments.
inline constexpr int64_t bytes_to_list_a_number = 24;

// What a step of a loop of launches may stack unnoticed: if it has launches of its own, and if it shares them.
inline constexpr int64_t bytes_beside_a_launch = 64 << 10, bytes_beside_a_light_step = 64;

// And all its steps together.
inline constexpr int64_t most_negligible_bytes = 8 << 20;

inline bool may_be_in_step(const Value& value, Steps kind) {
  return kind == Steps::any ? !value.inputs.empty() : value.is_light();
}

/// One kernel is planned for its very sizes, which takes longer than it saves if they keep changing.
inline bool may_be_rolled(const Value& value, Steps kind) {
  return may_be_in_step(value, kind) && (kind == Steps::any || !is_restless(value.size));
}

inline int fewest_steps(Steps kind) { return kind == Steps::any ? shortest_repeated : min_pattern_steps; }

/// For each value, those of this kind on the longest path that ends in it.
inline std::vector<int> depths_of(const Graph& graph, Steps kind) {
  std::vector<int> depths(graph.values.size());
  for (int id = 0; id < graph.size(); ++id) {
    if (!may_be_in_step(graph[id], kind)) continue;
    for (const int input : graph[id].inputs) depths[id] = std::max(depths[id], depths[input]);
    ++depths[id];
  }
  return depths;
}

/// Backwards, as far as no other path has been.
inline std::vector<int> longest_path_to(const Graph& graph, int last, std::vector<int>& depths) {
  std::vector<int> path;
  for (int id = last; depths[id] > 0;) {
    path.push_back(id);
    const int before = std::exchange(depths[id], -depths[id]) - 1;
    if (before == 0) break;
    id = *std::ranges::find_if(graph[id].inputs, [&](int input) { return std::abs(depths[input]) == before; });
  }
  std::ranges::reverse(path);
  return path;
}

/// Like for like operations on like operands, wherever those lie.
inline uint64_t likeness_of(const Graph& graph, int id) {
  const auto word = [](const Value& value) {
    return static_cast<uint64_t>(value.kind) << 16 | static_cast<uint64_t>(value.op) << 8 |
           static_cast<uint64_t>(value.dtype);
  };
  uint64_t likeness = word(graph[id]);
  for (const int input : graph[id].inputs) likeness = likeness * 0x9e3779b97f4a7c15 + word(graph[input]);
  return likeness;
}

struct Repetition {
  int period = 0, length = 0;
};

/// The shortest period that repeats from `first` on, but for a longer one that goes on for a whole period more.
inline Repetition repetition_at(const std::vector<uint64_t>& words, int first, int fewest) {
  const int rest = static_cast<int>(words.size()) - first;
  Repetition best;
  for (int period = 1; period <= std::min(longest_period, rest / fewest); ++period) {
    if (best.length + period > rest) break;
    int length = period;
    while (length < rest && words[first + length] == words[first + length - period]) ++length;
    if (length >= period * fewest && length >= best.length + period) best = {period, length};
  }
  return best;
}

inline void add_loops_along(const Graph& graph, const std::vector<int>& path, Steps kind,
                            std::vector<std::vector<int>>& loops) {
  std::vector<uint64_t> words;
  words.reserve(path.size());
  for (const int id : path) words.push_back(likeness_of(graph, id));
  for (int first = 0; first + least_repetition <= std::ssize(path); ++first) {
    const auto [period, length] = repetition_at(words, first, fewest_steps(kind));
    if (length < least_repetition) continue;
    int last = first + length - 1;
    while (last > first && (graph[path[last]].kind == Kind::view || graph[path[last]].has_results())) --last;
    const bool fuses =
        std::ranges::all_of(std::span(path).subspan(first, period), [&](int id) { return graph[id].is_light(); });
    if (may_be_rolled(graph[path[last]], kind) &&
        (kind == Steps::light || !fuses || graph.size() >= least_fused_values)) {
      std::vector<int>& steps = loops.emplace_back();
      for (int at = first + (last - first) % period; at <= last; at += period) steps.push_back(path[at]);
    }
    first += length - 1;
  }
}

/// Loops that do not depend on each other share their launches, and as scans would not. So each has to be the longer,
/// the more there are beside it; as a loop of launches it must be alone.
inline void drop_short_neighbours(const Graph& graph, Steps kind, std::vector<std::vector<int>>& loops) {
  std::vector<int> levels(graph.values.size());
  for (int id = 0; id < graph.size(); ++id) {
    for (const int input : graph[id].inputs) levels[id] = std::max(levels[id], levels[input] + 1);
  }
  const std::vector<std::vector<int>> all = loops;
  std::erase_if(loops, [&](const std::vector<int>& loop) {
    const auto is_beside = [&](const std::vector<int>& other) {
      const bool apart =
          graph[other.back()].made < graph[loop[0]].made || graph[loop.back()].made < graph[other[0]].made;
      return apart && levels[other[0]] < levels[loop.back()] && levels[loop[0]] < levels[other.back()];
    };
    const int64_t beside = std::ranges::count_if(all, is_beside);
    return kind == Steps::any ? beside > 0 : levels[loop.back()] - levels[loop[0]] < max_group_ops * beside;
  });
}

/// The values of a kind, but for views, that lead to an output, in the order in which the program made them.
class ProgramOrder {
 public:
  ProgramOrder(const Graph& graph, Steps kind) : places_(graph.values.size(), -1) {
    const std::vector<bool> live = live_values(graph);
    for (int id = 0; id < graph.size(); ++id) {
      if (live[id] && may_be_in_step(graph[id], kind) && graph[id].kind != Kind::view) values_.push_back(id);
    }
    sort_stably(values_, {}, [&](int id) { return graph[id].made; });
    for (int place = 0; place < std::ssize(values_); ++place) places_[values_[place]] = place;
  }

  int place_of(int id) const { return places_[id]; }
  int at(int place) const { return place >= 0 && place < std::ssize(values_) ? values_[place] : -1; }

 private:
  std::vector<int> values_, places_;
};

/// Of the `period` places from `first` on, the one before which the fewest bytes are alive for the next two steps.
inline int narrowest(const Graph& graph, const ProgramOrder& order, int first, int period) {
  constexpr int64_t no_carry = INT64_MAX / 4 / max_columns;
  std::vector<int64_t> alive(period);
  std::vector<bool> seen(graph.values.size());
  for (int place = first + 3 * period; place-- > first;) {
    if (order.at(place) < 0) continue;
    for (int input : graph[order.at(place)].inputs) {
      while (graph[input].kind == Kind::view) input = graph[input].inputs[0];
      if (order.place_of(input) < 0 || seen[input]) continue;
      seen[input] = true;
      for (int cut = std::max(order.place_of(input) + 1, first); cut <= place && cut < first + period; ++cut)
        alive[cut - first] += graph[input].has_results() ? no_carry : hint(graph[input].bytes());
    }
  }
  return first + static_cast<int>(std::ranges::min_element(alive) - alive.begin());
}

/// In operations. A normal draw counts as those of its transform, since a kernel with many is slow to compile.
inline int length_of(const Value& value) { return value.op == Op::normal ? 16 : 1; }

/// Whether a CPU can cut so many elements into equal rows of vectors.
inline bool has_rows(int64_t elements) {
  constexpr int64_t least_vector = 8;
  for (int64_t width = least_vector; width <= widest_cpu_row; ++width) {
    if (elements % width == 0) return true;
  }
  return elements < least_vector;
}

}  // namespace light_looping

KILN_INLINE bool may_have_loop(const Graph& graph, Steps kind) {
  if (kind == Steps::any)
    return graph.size() >= light_looping::least_repeated_values && !like_steps(graph, kind).empty();
  if (graph.size() < light_looping::least_depth) return false;
  const std::vector<int> depths = light_looping::depths_of(graph, kind);
  const int deepest = static_cast<int>(std::ranges::max_element(depths) - depths.begin());
  return depths[deepest] >= light_looping::least_depth && light_looping::may_be_rolled(graph[deepest], kind);
}

KILN_INLINE std::vector<std::vector<int>> like_steps(const Graph& graph, Steps kind) {
  std::vector<int> depths = light_looping::depths_of(graph, kind);
  std::vector<std::vector<int>> loops;
  for (int id = graph.size(); id-- > 0 && loops.size() < light_looping::most_loops;) {
    if (depths[id] < std::max(light_looping::least_repetition, light_looping::fewest_steps(kind))) continue;
    light_looping::add_loops_along(graph, light_looping::longest_path_to(graph, id, depths), kind, loops);
  }
  loops.resize(std::min(loops.size(), light_looping::most_loops));
  if (!loops.empty()) light_looping::drop_short_neighbours(graph, kind, loops);
  return loops;
}

KILN_INLINE std::vector<std::vector<int>> whole_steps(const Graph& graph, const std::vector<int>& steps, Steps kind) {
  const light_looping::ProgramOrder order(graph, kind);
  const int middle = static_cast<int>(steps.size()) / 2, anchor = order.place_of(steps[middle]);
  const int period = anchor - order.place_of(steps[middle - 1]);
  if (order.place_of(steps[middle - 1]) < 0 || period <= 0 || period > max_columns) return {};
  const int end = light_looping::narrowest(graph, order, anchor + 1, period) - anchor;
  std::vector<std::vector<int>> roots(period);
  for (int k = 0; k < period; ++k) {
    for (const int step : steps) roots[k].push_back(order.at(order.place_of(step) + end - 1 - k));
    if (roots[k][middle] < 0) return {};
  }
  return roots;
}

// Both ways do the same arithmetic. Fused steps end a kernel when it has grown too long, and at writes that they read
// back, and then pass their carries through memory. A scan has its first and last steps beside it, and waits for each
// step's loads.
KILN_INLINE int64_t affordable_stacks(const Graph& graph, const Pattern& pattern, const Target& target) {
  using light_looping::Role;
  std::vector<bool> in_series(graph.values.size());
  for (const Value& value : graph.values) {
    for (size_t k = 1; is_series(value) && k < value.inputs.size(); ++k) in_series[value.inputs[k]] = true;
  }
  int64_t operations = 0, numbers = 0, carried_bytes = 0;
  bool writes = false, series = false, loads = false;
  for (const Column& column : pattern.columns) {
    const int id = column.members[column.members.size() / 2];
    const Value& value = graph[id];
    if (column.role == Role::loose && !is_numbers(graph, column)) return -1;
    if (column.role == Role::computed && !value.is_light()) return -1;
    if (column.role == Role::carried && !target.gpu && !light_looping::has_rows(value.size)) return -1;
    operations += column.role == Role::computed && value.kind != Kind::view ? light_looping::length_of(value) : 0;
    numbers += column.role == Role::loose ? 1 : 0;
    carried_bytes += column.role == Role::carried ? int64_t{value.bytes()} : 0;
    writes |= column.role == Role::computed && value.kind == Kind::place;
    series |= column.role == Role::computed && in_series[id];
    loads |= column.role == Role::strided || (column.role == Role::computed && value.kind == Kind::gather);
  }
  const int64_t steps = std::ssize(pattern.columns[0].members);
  const int64_t launches =
      std::max({steps * operations / max_group_ops, writes ? steps : 0, series ? steps / most_linked_pieces : 0});
  const int64_t fused = cost({.launches = launches, .bytes = 2 * launches * carried_bytes}, target);
  const int64_t listing = steps * numbers * light_looping::bytes_to_list_a_number / target.argument_bytes;
  const int64_t rolled =
      cost({.launches = 2 + listing, .bytes = 4 * carried_bytes, .passes = loads ? steps : 0}, target);
  // A stack is written and read.
  return carried_bytes > 0 && fused > rolled ? bytes_moved_in(fused - rolled, target) / 2 : -1;
}

KILN_INLINE int64_t negligible_stacks(const Graph& graph, const Pattern& pattern) {
  bool light = true;
  for (const Column& column : pattern.columns) {
    const Value& value = graph[column.members[0]];
    const bool computed = column.role == Column::Role::computed;
    if (value.has_results() && !computed) return -1;
    light &= !computed || value.is_light();
  }
  const int64_t each = light ? light_looping::bytes_beside_a_light_step : light_looping::bytes_beside_a_launch;
  return std::min(light_looping::most_negligible_bytes, std::ssize(pattern.columns[0].members) * each);
}

}  // namespace kiln::detail
