#pragma once

#include <algorithm>
#include <climits>
#include <map>
#include <set>

#include "../base/sort_stably.hpp"
#include "sweeps.hpp"

namespace kiln::detail {

namespace sweeping {

// Of a mask, a bias or a row's factor that is computed in the chain. More than so many operations are stored.
inline constexpr int most_light_maps = 24;

inline std::vector<bool> light_values(const Graph& graph) {
  std::vector<int> maps(graph.values.size());  // behind each value, counted as a tree
  std::vector<bool> light(graph.values.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    if (value.kind == Kind::view) maps[id] = maps[value.inputs[0]];
    if (value.kind != Kind::map || value.op == Op::check_index || value.op == Op::wrap_index) continue;
    maps[id] = 1;
    for (const int input : value.inputs) maps[id] = std::min(maps[id] + maps[input], most_light_maps + 1);
    light[id] = maps[id] <= most_light_maps;
  }
  return light;
}

class Dealer {
 public:
  Dealer(const Graph& graph, const std::vector<Middle>& middles)
      : graph_(graph),
        plan_{std::vector<std::vector<Sweep>>(middles.size()), std::vector<int>(graph.values.size()),
              light_values(graph)} {
    for (size_t k = 0; k < middles.size(); ++k) {
      inside_.insert(middles[k].values.begin(), middles[k].values.end());
      for (const Outlet& outlet : middles[k].outlets) outlets_.try_emplace(outlet.value, &outlet, &plan_.of_middle[k]);
    }
  }

  Sweeps run() && {
    for (int id = 0; id < graph_.size(); ++id) {
      plan_.levels[id] = level_of_inputs(id);
      if (const auto found = outlets_.find(id); found != outlets_.end())
        plan_.levels[id] = start_sweep(*found->second.first, *found->second.second);
    }
    const std::vector<int> deadlines = first_users();
    for (std::vector<Sweep>& sweeps : plan_.of_middle) join_sweeps(sweeps, deadlines);
    for (int id = 0; id < graph_.size(); ++id) {
      if (!outlets_.contains(id)) plan_.levels[id] = level_of_inputs(id);
    }
    return std::move(plan_);
  }

 private:
  int level_of_inputs(int id) const {
    int level = 0;
    for (const int input : graph_[id].inputs) level = std::max(level, plan_.levels[input]);
    return level;
  }

  Reading input_of(const Reading& map, int k) const {
    return through_views(graph_, graph_[map.value].inputs[k], map.layout);
  }
  Reading term_of(const Outlet& outlet) const { return through_views(graph_, outlet.term.value, outlet.term.layout); }
  bool applies(const Reading& reading, Op op) const {
    return graph_[reading.value].kind == Kind::map && graph_[reading.value].op == op;
  }

  /// Without the casts that change no value.
  Reading bare(Reading reading) const {
    while (applies(reading, Op::copy) || (applies(reading, Op::cast) && graph_[reading.value].dtype == f32 &&
                                          is_half(graph_[input_of(reading, 0).value].dtype))) {
      reading = input_of(reading, 0);
    }
    return reading;
  }

  /// In the sweep of its maximum if it can be rescaled, and else in one of its own. Gives the level.
  int start_sweep(const Outlet& outlet, std::vector<Sweep>& sweeps) const {
    for (Sweep& sweep : sweeps) {
      if (auto rescaling = rescaling_of(outlet, sweep)) {
        sweep.members.push_back({outlet, std::move(rescaling)});
        return sweep.level;
      }
    }
    sweeps.push_back({{{outlet}}, level_of_inputs(outlet.value) + 1});
    return sweeps.back().level;
  }

  bool is_early(int id, const Sweep& sweep) const { return plan_.levels[id] < sweep.level; }

  /// Whether the sweep can work it out for each row, from the totals that it has so far.
  bool follows_from_totals(const Reading& reading, const Sweep& sweep) const {
    const Extent& extent = sweep.first().extent;
    const auto maps = coordinates_of(reading.layout, extent);
    if (!maps || inside_.contains(reading.value)) return false;
    for (const Sweep::Member& member : sweep.members) {
      if (member.outlet.value != reading.value) continue;
      return member.outlet.factor < 0 && member.outlet.rest.length == 1 &&
             reading.layout == extent.strided(extent.rows, 0, 1);
    }
    if (!plan_.light[reading.value]) return is_early(reading.value, sweep) && maps->column.uniform();
    for (int k = 0; k < std::ssize(graph_[reading.value].inputs); ++k) {
      if (!follows_from_totals(input_of(reading, k), sweep)) return false;
    }
    return true;
  }

  std::optional<Rescaling> rescaling_of(const Outlet& outlet, const Sweep& sweep) const {
    const Outlet& maximum = sweep.first();
    const Value &top = graph_[maximum.value], &value = graph_[outlet.value];
    const auto is_single = [](DType dtype) { return is_float(dtype) && dtype != f64; };
    if (top.kind != Kind::reduce || top.op != Op::maximum || !is_single(top.dtype) || maximum.extent != outlet.extent)
      return std::nullopt;
    if (outlet.turns) return std::nullopt;
    if (outlet.factor >= 0 ? !is_early(value.inputs[outlet.factor], sweep) : value.op != Op::add || value.dtype != f32)
      return std::nullopt;

    std::vector<Rescaling::Factor> factors;
    Reading at = term_of(outlet);
    for (; !applies(at, Op::exp); at = input_of(at, way_to_power(at))) {
      if (!is_single(graph_[at.value].dtype)) return std::nullopt;
      if (applies(at, Op::cast) || applies(at, Op::copy)) continue;
      if (!applies(at, Op::multiply) && !applies(at, Op::divide)) return std::nullopt;
      const Reading other = input_of(at, 1 - way_to_power(at));
      if (is_early(other.value, sweep)) continue;
      if (!follows_from_totals(other, sweep)) return std::nullopt;
      factors.push_back({at.value, way_to_power(at), other});
    }
    const Reading difference = bare(input_of(at, 0));
    if (!is_single(graph_[at.value].dtype) || !applies(difference, Op::subtract)) return std::nullopt;
    const Reading x = bare(input_of(difference, 0)), folded = bare(term_of(maximum)), shift = input_of(difference, 1);
    if (x.value != folded.value || x.layout != folded.layout) return std::nullopt;
    if (is_early(shift.value, sweep) || !follows_from_totals(shift, sweep)) return std::nullopt;
    return Rescaling{maximum.value, at.value, shift, std::move(factors)};
  }

  /// Of a multiplication, the input that is in the middle, or else the later one.
  int way_to_power(const Reading& map) const {
    if (!applies(map, Op::multiply)) return 0;
    const auto rank = [&](int id) { return std::pair(inside_.contains(id), plan_.levels[id]); };
    return rank(graph_[map.value].inputs[1]) > rank(graph_[map.value].inputs[0]) ? 1 : 0;
  }

  /// By value, the lowest level of an outlet that follows from it.
  std::vector<int> first_users() const {
    std::vector<int> first(graph_.values.size(), INT_MAX);
    for (int id = graph_.size(); id-- > 0;) {
      const int level = outlets_.contains(id) ? plan_.levels[id] : first[id];
      for (const int input : graph_[id].inputs) first[input] = std::min(first[input], level);
    }
    return first;
  }

  /// The results in each row.
  Size width_of(const Sweep& sweep) const {
    Size width = 0;
    for (const Sweep::Member& member : sweep.members) {
      const Outlet& outlet = member.outlet;
      if (outlet.factor >= 0) width += graph_[outlet.value].contraction().result[outlet.factor == 0 ? -2 : -1];
    }
    return width;
  }

  static bool is_plain(const Sweep& sweep) { return !sweep.online() && !sweep.first().turns; }

  /// An outlet that nothing waits for joins the last sweep that goes its way.
  void join_sweeps(std::vector<Sweep>& sweeps, const std::vector<int>& deadlines) {
    sort_stably(sweeps, std::greater{}, &Sweep::level);
    std::vector<Sweep> joined;
    for (Sweep& sweep : sweeps) {
      const Outlet& outlet = sweep.first();
      const auto host = std::ranges::find_if(joined, [&](const Sweep& later) {
        return is_plain(sweep) && is_plain(later) && later.level < deadlines[outlet.value] &&
               later.first().turned == outlet.turned && later.first().extent == outlet.extent &&
               width_of(later) + width_of(sweep) <= most_chain_terms;
      });
      if (host == joined.end()) {
        joined.push_back(std::move(sweep));
        continue;
      }
      plan_.levels[outlet.value] = host->level;
      host->members.push_back({outlet});
    }
    sweeps = std::move(joined);
  }

  const Graph& graph_;
  Sweeps plan_;
  std::set<int> inside_;
  std::map<int, std::pair<const Outlet*, std::vector<Sweep>*>> outlets_;  // by value, with its middle's sweeps
};

}  // namespace sweeping

KILN_INLINE Sweeps plan_sweeps(const Graph& graph, const std::vector<Middle>& middles) {
  return sweeping::Dealer(graph, middles).run();
}

}  // namespace kiln::detail
