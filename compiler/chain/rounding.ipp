#pragma once

#include <algorithm>
#include <array>
#include <set>

#include "rounding.hpp"

namespace kiln::detail {

namespace chain_rounding {

inline bool jumps(const Value& value) {
  using enum Op;
  constexpr std::array steps{equal, not_equal, less,         less_equal, sign,    floor,     ceil,
                             trunc, round,     floor_divide, remainder,  bitcast, nextafter, custom};
  return value.kind == Kind::map &&
         (std::ranges::count(steps, value.op) > 0 || (value.op == cast && !is_float(value.dtype)));
}

/// Whether a row's maximum, or a sum against it, is seen other than by the middle itself and beside its products.
inline bool statistics_escape(const Graph& graph, const Middle& middle, const std::vector<Sweep>& sweeps) {
  enum class Trace : uint8_t { none, statistic, product };
  std::vector<Trace> traces(graph.values.size());
  for (const Sweep& sweep : sweeps) {
    for (const Sweep::Member& member : sweep.members) {
      if (sweep.online()) traces[member.outlet.value] = member.outlet.factor < 0 ? Trace::statistic : Trace::product;
    }
  }
  for (int id = middle.outlets[0].value; id < graph.size(); ++id) {
    const Value& value = graph[id];
    Trace found = Trace::none;
    for (const int input : value.inputs) found = std::max(found, traces[input]);
    if (found == Trace::none || value.kind == Kind::reduce || value.dtype == boolean) continue;
    if (std::ranges::binary_search(middle.values, id)) continue;
    if (value.kind == Kind::map || value.kind == Kind::view) {
      traces[id] = found;
    } else if (found == Trace::statistic) {
      return true;
    }
  }
  return std::ranges::any_of(graph.outputs, [&](int output) { return traces[output] == Trace::statistic; });
}

}  // namespace chain_rounding

KILN_INLINE Rounding rounding_of(const Graph& graph, const Middle& middle, const std::vector<Sweep>& sweeps) {
  using namespace chain_rounding;
  std::set<int> shifts;
  for (const Sweep& sweep : sweeps) {
    if (sweep.online()) shifts.insert(sweep.first().value);
  }
  const auto is_other_extreme = [&](const Outlet& outlet) {
    const Value& value = graph[outlet.value];
    return is_float(value.dtype) && (value.op == Op::maximum || value.op == Op::minimum) &&
           !shifts.contains(outlet.value);
  };
  if (std::ranges::any_of(middle.outlets, is_other_extreme)) return {Liberty::none};
  if (!shifts.empty() && statistics_escape(graph, middle, sweeps)) return {Liberty::none};

  // Beside a maximum of its own, a middle may compare weights, which no program can foresee to the bit. It may also
  // look for that maximum, as a gradient does, if every sweep gives an element the same bits.
  Rounding rounding{Liberty::reassociate, !shifts.empty()};
  std::set<int> weights;
  for (const int id : middle.values) {
    const Value& value = graph[id];
    const auto is_weight = [&](int input) { return weights.contains(input); };
    const auto is_shift = [&](int input) { return shifts.contains(through_views(graph, input, Layout()).value); };
    if (!shifts.empty() && (value.op == Op::exp || std::ranges::any_of(value.inputs, is_weight))) weights.insert(id);
    if (!jumps(value)) continue;
    const bool compares = row_of(value.op).predicate;
    if (!compares || !(weights.contains(id) || std::ranges::any_of(value.inputs, is_shift))) return {Liberty::none};
    if (!weights.contains(id)) rounding.liberty = Liberty::approximate;
  }
  return rounding;
}

}  // namespace kiln::detail
