#pragma once

#include <algorithm>
#include <map>

#include "middles.hpp"

namespace kiln::detail {

namespace middle_finding {

inline Extent extent_of(const Sizes& shape) {
  Extent extent{1, shape[-2], shape[-1]};
  for (int axis = 0; axis + 2 < shape.size(); ++axis) extent.batches *= shape[axis];
  return extent;
}

class Finder {
 public:
  Finder(const Graph& graph, const Target& target) : graph_(graph), target_(target) {}

  std::vector<Middle> run() && {
    for (int id = 0; id < graph_.size(); ++id) visit(id);
    for (const int output : graph_.outputs) spoil(output);
    std::map<int, Middle> middles;
    for (const auto& [id, member] : members_) middles[root_of(id)].values.push_back(id);
    for (const auto& [term, outlet] : outlets_) middles[root_of(term)].outlets.push_back(outlet);
    for (const int id : spoilt_) middles.erase(root_of(id));
    std::vector<Middle> found;
    for (auto& [root, middle] : middles) {
      if (!middle.outlets.empty()) found.push_back(std::move(middle));
    }
    return found;
  }

 private:
  struct Member {
    Extent extent;
    bool turned;
    int parent;  // towards the value that stands for its middle
  };

  bool is_member(int id) const { return members_.contains(id); }

  int root_of(int id) {
    int root = id;
    while (members_.at(root).parent != root) root = members_.at(root).parent;
    return members_.at(id).parent = root;
  }

  /// It has to be in memory, so its middle gains little by being chained.
  void spoil(int id) {
    if (is_member(id)) spoilt_.push_back(id);
  }

  void visit(int id) {
    const Value& value = graph_[id];
    const auto inside = std::ranges::find_if(value.inputs, [&](int input) { return is_member(input); });
    if (inside != value.inputs.end()) {
      if (follow(id, *inside)) return;
      for (const int input : value.inputs) spoil(input);
    }
    if (may_start_chain(value, target_)) members_.emplace(id, Member{extent_of(value.contraction().result), false, id});
  }

  bool follow(int id, int input) {
    const Value& value = graph_[id];
    const Member from = members_.at(input);
    switch (value.kind) {
      case Kind::map: return follow_map(id, input);
      case Kind::view:
        if (value.layout() != from.extent.by_columns()) return false;
        return members_.emplace(id, Member{from.extent.turned(), !from.turned, root_of(input)}).second;
      case Kind::reduce: return follow_reduce(id, input);
      case Kind::product: return follow_product(id, input);
      default: return false;
    }
  }

  bool follow_map(int id, int first) {
    const Value& value = graph_[id];
    const Member from = members_.at(first);
    const auto agrees = [&](int input) { return !is_member(input) || members_.at(input).extent == from.extent; };
    if (value.op == Op::check_index || value.op == Op::wrap_index || !std::ranges::all_of(value.inputs, agrees))
      return false;
    const int root = root_of(first);
    for (const int input : value.inputs) {
      if (is_member(input)) members_.at(root_of(input)).parent = root;
    }
    return members_.emplace(id, Member{from.extent, from.turned, root}).second;
  }

  Outlet& add_outlet(int id, int term, bool down) {
    const Member& from = members_.at(term);
    const Layout layout = down ? Layout::identity(from.extent.elements()) : from.extent.by_columns();
    const Outlet outlet{id, {term, layout}, down ? from.extent.turned() : from.extent, down != from.turned};
    return outlets_.emplace_back(term, outlet).second;
  }

  bool follow_reduce(int id, int term) {
    const Space& space = graph_[id].space();
    const Extent extent = members_.at(term).extent;
    const bool down = space.inner > 1;
    const Size length = down ? extent.rows : extent.columns;
    if ((down && space.inner != extent.columns) || space.length % length != 0) return follow_batches(id, term);
    add_outlet(id, term, down).rest = {space.outer, space.length / length, space.inner};
    return true;
  }

  /// The sum is cut into as few parts as fill the device. It sweeps down the columns, so that its lanes are adjacent.
  bool follow_batches(int id, int term) {
    constexpr int tile_rows = 64, jobs_of_a_unit = 4, least_turns = 4;  // or the parts would be a middle themselves
    const Value& value = graph_[id];
    const Space& space = value.space();
    const Extent extent = members_.at(term).extent;
    const Size matrix = extent.rows * extent.columns;
    if (value.op != Op::add || !is_float(value.dtype) || value.dtype == f64 || space.inner % matrix != 0) return false;
    const Size kept = space.inner / matrix, jobs = space.outer * kept * ceil_div(extent.columns, tile_rows);
    Size parts =
        lesser(ceil_div(Size(jobs_of_a_unit * target_.compute_units), jobs), greater(space.length / least_turns, 1));
    while (space.length % parts != 0) parts -= 1;
    Outlet& outlet = add_outlet(id, term, true);
    outlet.rest = {space.outer, parts, space.inner};
    outlet.turns = {space.length / parts, kept};
    return true;
  }

  bool follow_product(int id, int term) {
    const Value& value = graph_[id];
    const Contraction& what = value.contraction();
    const bool down = value.inputs[0] != term;
    const int factor = down ? 0 : 1;
    if (what.spec.form != ProductSpec::Form::matmul || is_member(value.inputs[factor])) return false;
    if (!is_float(value.dtype) || value.dtype == f64 || what.result[down ? -2 : -1] > most_chain_terms) return false;
    if (extent_of(down ? what.b : what.a) != members_.at(term).extent) return false;
    add_outlet(id, term, down).factor = factor;
    return true;
  }

  const Graph& graph_;
  const Target& target_;
  std::map<int, Member> members_;
  std::vector<std::pair<int, Outlet>> outlets_;  // each with its term
  std::vector<int> spoilt_;
};

}  // namespace middle_finding

KILN_INLINE std::vector<Middle> find_middles(const Graph& graph, const Target& target) {
  return middle_finding::Finder(graph, target).run();
}

}  // namespace kiln::detail
