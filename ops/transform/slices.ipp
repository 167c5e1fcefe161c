#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "../../compiler/base/sort_stably.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "../elementwise/range.hpp"
#include "../grad/cotangent.hpp"
#include "../indexing/concat.hpp"
#include "../reduce/reductions.hpp"
#include "slices.hpp"

namespace kiln::detail {

namespace resolving {

/// The derivative for all the slices, from that for one. A shared input gets the sum of what each slice gives it.
struct BatchedDerivative {
  Derivative derivative;
  int64_t count;
  Shape output;                              // of a slice
  std::vector<std::optional<Shape>> inputs;  // likewise, but for those that are shared

  Arrays operator()(const Backward& back) const {
    Slices slices(count);
    Scratch<Cotangent> sums(inputs.size());
    Backward one{{}, {slices.slice(back.output(), output)}, {slices.slice(back.cotangent(), output)}, back.wanted};
    for (size_t k = 0; k < inputs.size(); ++k) {
      one.inputs.push_back(inputs[k] ? slices.slice(back.inputs[k], *inputs[k]) : back.inputs[k]);
      one.sums.push_back(back.wanted[k] ? &sums[k] : nullptr);
    }

    // First what is returned for each input, then the sum that each was given, and then the pairs of the scatters.
    // Those stay terms, so that a table gets one scatter however many slices and steps take rows from it.
    Arrays terms = derivative(one);
    terms.resize(2 * inputs.size());
    std::vector<bool> gaps(inputs.size());
    std::vector<std::pair<size_t, ScatterTerm>> scatters;
    for (size_t k = 0; k < inputs.size(); ++k) {
      if (!back.wanted[k]) terms[k] = Array();
      for (const ScatterTerm& term : sums[k].take_scatters()) {
        terms.insert(terms.end(), {term.indices, term.updates});
        scatters.emplace_back(k, term);
      }
      if (sums[k].empty()) continue;
      const Gradient rest = sums[k].unrounded(one.inputs[k]);
      terms[inputs.size() + k] = rest.value;
      gaps[k] = rest.gaps;
    }

    const Batched all = slices.resolve(terms);
    Arrays grads;
    for (size_t k = 0; k < inputs.size(); ++k) {
      grads.push_back(dense(k, all, k));
      if (Array rest = dense(k, all, inputs.size() + k); rest.has_value()) back.sums[k]->add(std::move(rest), gaps[k]);
    }
    for (size_t k = 0; k < scatters.size(); ++k) {
      const auto& [input, term] = scatters[k];
      back.sums[input]->add_scatter(scatter(input, term, all, 2 * (inputs.size() + k)));
    }
    return grads;
  }

  Array dense(size_t input, const Batched& all, size_t term) const {
    if (!all.arrays[term].has_value()) return {};
    return inputs[input] ? all.all(term) : sum(widened(all.all(term)), 0);
  }

  /// Slices with tables of their own are further rows, and those that share one lengthen its list of updates.
  ScatterTerm scatter(size_t input, ScatterTerm term, const Batched& all, size_t first) const {
    const auto joined = [&](size_t k, Shape shape, bool may_share) {
      if (inputs[input]) return all.rows(k, shape, term.table[0], may_share);
      shape[1] *= count;
      return reshaped(interchanged(all.all(k), count, shape[0]), shape);
    };
    term.indices = joined(first, shape_of(term.indices), true);
    term.updates = joined(first + 1, shape_of(term.updates), false);
    if (inputs[input]) term.table[0] *= count;
    return term;
  }
};

/// The part of a routine's derivative that comes from one of its results.
inline Derivative of_result(const Node& routine, size_t number) {
  return [operation = routine.operation(), rule = routine.extras()->rule, number](Backward back) {
    back.outputs = {make_node(Sketch::of(operation), {}, back.inputs, rule)};
    back.cotangents.insert(back.cotangents.begin(), number, Array());
    return rule->derivative(back);
  };
}

/// `value`, which holds a `shape` for each slice, with what `derivative` makes of the inputs of `node`.
inline Array derived(const Array& value, const Shape& shape, Derivative derivative, const Node& node,
                     const Batched& inputs) {
  const size_t first = node.kind() == Kind::view ? 1 : 0;
  BatchedDerivative all{std::move(derivative), inputs.count, shape, {}};
  for (size_t k = first; k < inputs.arrays.size(); ++k)
    all.inputs.push_back(inputs.shared[k] ? std::nullopt : std::optional(node.inputs()[k]->shape()));
  return with_derivative(value, std::span(inputs.arrays).subspan(first), std::move(all));
}

/// Right for any node but a scan, which has its rule, at the cost of its launches for each slice.
inline Arrays slice_by_slice(const Node& node, const Batched& inputs) {
  std::vector<Shape> shapes;  // of a routine's results
  if (node.operation().has_results()) {
    for (const ArrayType& type : node.operation().call().results) shapes.push_back(type.shape);
  }
  const std::shared_ptr<const Rule> rule = node.rule() ? node.extras()->rule : nullptr;
  std::vector<Arrays> parts(std::max<size_t>(shapes.size(), 1));
  for (int64_t slice = 0; slice < inputs.count; ++slice) {
    Arrays own = inputs.arrays;
    for (size_t k = 0; k < own.size(); ++k) {
      const Node& one = *node.inputs()[k].get();
      if (!inputs.shared[k]) own[k] = view(own[k], one.shape(), Layout::strided(one.size(), 1, slice * one.size()));
    }
    const Array made = make_node(Sketch::of(node.operation()), node.shape(), own, rule);
    const Arrays results = shapes.empty() ? Arrays{made} : results_of(made, shapes);
    for (size_t k = 0; k < parts.size(); ++k) parts[k].push_back(reshaped(results[k], {results[k].size()}));
  }
  Arrays stacked;
  for (const Arrays& each : parts) stacked.push_back(stack(each));
  return stacked;
}

/// The node's value for all the slices, or each of its results.
inline Arrays for_all(const Node& node, const Batched& inputs) {
  const Operation& operation = node.operation();
  const Rule* const rule = node.rule();
  if (rule != nullptr && rule->batching) return rule->batching(inputs);
  if (!can_batch(operation)) return slice_by_slice(node, inputs);
  if (node.kind() != Kind::routine) {
    const Array value = batched(operation, inputs);
    return {rule != nullptr ? derived(value, node.shape(), rule->derivative, node, inputs) : value};
  }
  Arrays results = batched(operation.call(), inputs);
  for (size_t k = 0; rule != nullptr && k < results.size(); ++k)
    results[k] = derived(results[k], operation.call().results[k].shape, of_result(node, k), node, inputs);
  return results;
}

/// The nodes of one body that some values follow from. None is ever evaluated, so their edges need no lock.
class Walker {
 public:
  Walker(uint64_t body, const Arrays& values) : body_(body) {
    for (const Array& value : values) reach(value.detail_node());
    for (size_t next = 0; next < order.size();) {
      for (const NodeRef& input : order[next++]->inputs()) reach(input);
    }
    sort_stably(order, {}, &Node::serial);
  }

  void set(const Node& node, Arrays results) { entries_.at(&node).results = std::move(results); }

  /// Adds what a value has become to `batch`, and lets go of that after its last use. Anything that is held would be
  /// stored if a long graph were evaluated on the way.
  void take(const Array& value, Batched& batch, size_t result = 0) {
    if (!is_inside(value.detail_node())) return batch.add(value, true);
    Entry& entry = entries_.at(value.detail_node().get());
    batch.add(entry.results[result], false);
    if (--entry.uses == 0) entry.results.clear();
  }

  std::vector<const Node*> order;  // that of the program

 private:
  struct Entry {
    int uses = 0;
    Arrays results;
  };

  bool is_inside(const NodeRef& node) const { return node && node->body == body_; }
  void reach(const NodeRef& node) {
    if (is_inside(node) && entries_[node.get()].uses++ == 0) order.push_back(node.get());
  }

  uint64_t body_;
  std::unordered_map<const Node*, Entry> entries_;
};

}  // namespace resolving

KILN_INLINE void Slices::bind(const Array& placeholder, const Array& all) {
  bindings_[&node_of(placeholder)] = {placeholder, reshaped(all, {count_, placeholder.size()})};
}

KILN_INLINE Array Slices::slice(const Array& all, const Shape& shape) {
  Array one = placeholder(all, shape);
  bind(one, all);
  return one;
}

KILN_INLINE Batched Slices::resolve(const Arrays& values) const {
  Batched all{count_};
  if (count_ == 0) {
    for (const Array& value : values) all.add(scalar(0, value.dtype(), {0, value.size()}, &value), false);
    return all;
  }
  resolving::Walker walker(body_.id(), values);
  for (const Node* node : walker.order) {
    const bool is_result = node->kind() == Kind::result;
    Batched inputs{count_};
    for (const NodeRef& input : node->inputs())
      walker.take(Array(input), inputs, is_result ? node->operation().number : 0);
    if (node->kind() == Kind::parameter) {
      walker.set(*node, {bindings_.at(node).outside});
    } else {
      walker.set(*node, is_result ? inputs.arrays : resolving::for_all(*node, inputs));
    }
  }
  for (const Array& value : values) walker.take(value, all);
  return all;
}

}  // namespace kiln::detail
