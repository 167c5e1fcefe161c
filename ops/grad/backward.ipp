#pragma once

#include <map>

#include "../../runtime/eval/expansions.hpp"
#include "../../runtime/eval/walk.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "../core/run.hpp"
#include "../elementwise/elementwise.hpp"
#include "../product/autocast.hpp"
#include "backward.hpp"
#include "derivatives.hpp"

namespace kiln::detail {

namespace reversing {

inline constexpr int none = -1;
inline constexpr size_t usual_entries = 64;

/// The inputs through which a gradient may leave the node.
inline std::span<const NodeRef> sources_of(const Node& node) {
  return node.inputs().subspan(node.rule() && node.kind() == Kind::view ? 1 : 0);
}

class Reverser {
 public:
  /// All that a pass depends on, for a Recall.
  struct Key {
    Scratch<uint64_t> words;  // none if a rule is like no other
    Scratch<Node*> nodes;
  };

  /// Orders the nodes between the arguments and the outputs. Their edges stay as they are while the trace lasts.
  Reverser(uint64_t trace, const Arrays& arguments, const Arrays& outputs, const Arrays& cotangents, Key* key = nullptr)
      : trace_(trace), arguments_(arguments.size()), cotangents_(cotangents) {
    entries_.reserve(usual_entries), source_entries_.reserve(2 * usual_entries);
    const std::lock_guard lock(graph_mutex());
    visit_ = next_visit();
    for (const Array& argument : arguments) {
      node_of(argument).visit = visit_;
      node_of(argument).index = static_cast<int32_t>(entries_.size());
      entries_.push_back({&node_of(argument), 0});
    }
    for (const Array& output : outputs) output_entries_.push_back(order_from(node_of(output)));
    if (key != nullptr && !describe(*key)) key->words.clear();
  }

  Scratch<Cotangent> run() && {
    const Autocast off(f32);  // a derivative has the precision of the values that it is made from
    sums_.resize(entries_.size());
    for (size_t k = 0; k < cotangents_.size(); ++k) {
      if (output_entries_[k] != none && cotangents_[k].has_value()) sums_[output_entries_[k]].add(cotangents_[k]);
    }
    for (size_t entry = entries_.size(); entry-- > arguments_;) reverse(static_cast<int>(entry));
    sums_.resize(arguments_);
    return std::move(sums_);
  }

 private:
  struct Entry {
    Node* node;
    size_t first_source;
  };

  bool unvisited(const Node& node) const {
    return node.visit != visit_ && node.traces.latest >= trace_ &&
           (is_inexact(node.dtype()) || node.operation().has_results());
  }
  int entry_of(const Node& node) const { return node.visit == visit_ ? node.index : none; }

  int order_from(Node& output) {
    Scratch<std::pair<Node*, size_t>> stack;
    stack.reserve(usual_entries);
    if (unvisited(output)) stack.emplace_back(&output, 0);
    while (!stack.empty()) {
      auto& [node, next] = stack.back();
      const auto sources = sources_of(*node);
      while (next < sources.size() && !unvisited(*sources[next].get())) ++next;
      if (next < sources.size()) {
        stack.emplace_back(sources[next].get(), 0);
        continue;
      }
      const bool reached =
          std::ranges::any_of(sources, [&](const NodeRef& source) { return entry_of(*source.get()) != none; });
      node->visit = visit_;
      node->index = reached ? static_cast<int32_t>(entries_.size()) : none;
      if (reached) {
        entries_.push_back({node, source_entries_.size()});
        for (const NodeRef& source : sources) source_entries_.push_back(entry_of(*source.get()));
      }
      stack.pop_back();
    }
    return entry_of(output);
  }

  /// The entries come first among the key's nodes, and then what else their derivatives may use.
  bool describe(Key& key) const {
    key.nodes.reserve(entries_.size() + source_entries_.size() + cotangents_.size());
    key.words.reserve(key.nodes.capacity() + cotangents_.size() + 3);
    for (const Entry& entry : entries_) key.nodes.push_back(entry.node);
    const auto add = [&](Node& node) {
      if (entry_of(node) == none) {
        node.visit = visit_, node.index = static_cast<int32_t>(key.nodes.size());
        key.nodes.push_back(&node);
      }
      key.words.push_back(node.index);
    };
    key.words.assign({0, arguments_, entries_.size()});  // no Composed starts with 0
    for (size_t k = arguments_; k < entries_.size(); ++k) {
      const Node& node = *entries_[k].node;
      if (node.rule() && node.extras()->rule_number == 0) return false;
      key.words.push_back(node.rule() ? node.extras()->rule_number << 1 | 1 : node.inputs().size() << 1);
      for (const NodeRef& source : sources_of(node)) add(*source.get());
    }
    for (size_t k = 0; k < cotangents_.size(); ++k) {
      if (!cotangents_[k].detail_node()) return false;
      key.words.push_back(output_entries_[k]);
      add(node_of(cotangents_[k]));
    }
    return true;
  }

  void reverse(int entry) {
    Node& node = *entries_[entry].node;
    const std::span<const int> sources(&source_entries_[entries_[entry].first_source], sources_of(node).size());
    if (node.operation().has_results()) {
      if (const auto found = tuples_.extract(entry)) by_rule(node, sources, std::move(found.mapped()));
      return;
    }
    Cotangent& sum = sums_[entry];
    if (sum.empty()) return;
    if (node.kind() == Kind::view && !node.rule()) {
      if (pass_scatters(node, sum, sums_[sources[0]]) || pass_products(node, sum, sums_[sources[0]])) return;
      if (moves_rows(node) && sum.pass_slices(node.operation().layout(), sums_[sources[0]])) return;
    }
    const Borrowed output(node);
    const Gradient cotangent = sum.gradient(*output);
    if (node.rule()) return by_rule(node, sources, {cotangent.value}, cotangent.gaps);
    if (node.kind() == Kind::result) {
      Arrays& all = tuples_[sources[0]];
      all.resize(std::max<size_t>(all.size(), node.operation().number + 1));
      Array& own = all[node.operation().number];
      own = own.has_value() ? own + cotangent.value : cotangent.value;
      return;
    }
    for (size_t k = 0; k < sources.size(); ++k) {
      if (sources[k] != none) add_gradient(*output, k, cotangent, sums_[sources[k]]);
    }
  }

  /// Slices go through such a view, as attention's heads are, and are written straight to where they come from.
  static bool moves_rows(const Node& node) {
    const Layout& layout = node.operation().layout();
    return layout.axes().size() > 1 && layout.innermost().stride == 1 && layout.permutes(node.inputs()[0]->size());
  }

  /// Scatters go through a reshape, to meet those of the table's other uses.
  static bool pass_scatters(const Node& node, Cotangent& from, Cotangent& to) {
    if (!node.operation().layout().is_identity(node.inputs()[0]->size())) return false;
    for (ScatterTerm& term : from.take_scatters()) to.add_scatter(std::move(term));
    return from.empty();
  }

  /// Products go through a reshape or a transpose unevaluated, to meet those of the loop's other steps.
  static bool pass_products(const Node& node, Cotangent& from, Cotangent& to) {
    const Layout& layout = node.operation().layout();
    if (!from.only_products() || node.size() != node.inputs()[0]->size()) return false;
    const bool same = layout.is_identity(node.size());
    Scratch<ProductTerm> terms = from.take_products();
    for (auto term = terms.rbegin(); term != terms.rend(); ++term) {
      const int64_t rows = shape_of(term->left.matrix)[term->left.transposed ? 0 : 1];
      if (same) {
        to.add_product(std::move(*term));
      } else if (layout == Layout::of({rows, node.size() / rows}, {1, rows})) {
        to.add_product({std::move(term->right), std::move(term->left), term->spec});
      } else {
        from.add_product(std::move(*term));
      }
    }
    return from.empty();
  }

  void by_rule(Node& node, std::span<const int> sources, Arrays cotangents, bool gaps = false) {
    if (!node.rule())
      throw Error(
          "cannot differentiate through a custom kernel that has no derivative. Give it one, or use stop_gradient().");
    Backward back{.inputs = {}, .outputs = {array_of(node)}, .cotangents = std::move(cotangents), .wanted = {}};
    for (const NodeRef& source : sources_of(node)) back.inputs.emplace_back(source);
    for (const int source : sources) {
      back.wanted.push_back(source != none);
      back.sums.push_back(source != none ? &sums_[source] : nullptr);
    }
    const Arrays grads = node.rule()->derivative(back);
    for (size_t k = 0; k < grads.size(); ++k) {
      if (sources[k] != none && grads[k].has_value()) sums_[sources[k]].add(grads[k], gaps);
    }
  }

  uint64_t trace_, visit_ = 0;
  size_t arguments_;
  const Arrays& cotangents_;
  Scratch<Entry> entries_;  // the arguments, then the nodes that depend on them, inputs first
  Scratch<int> source_entries_, output_entries_;
  Scratch<Cotangent> sums_;       // by entry
  std::map<int, Arrays> tuples_;  // the cotangents of a routine's or a scan's results
};

}  // namespace reversing

KILN_INLINE Array Tape::watch(const Array& value) {
  NodeRef node = start_alias(value);
  node->traces.inherit(trace_.own());
  return watched_.emplace_back(finish_node(std::move(node)));
}

KILN_INLINE Scratch<Cotangent> Tape::backward(const Arrays& outputs, const Arrays& cotangents) {
  return reversing::Reverser(trace_.own().latest, watched_, outputs, cotangents).run();
}

KILN_INLINE Arrays Tape::gradients(const Arrays& outputs, const Arrays& cotangents) {
  reversing::Reverser::Key key;
  reversing::Reverser reverser(trace_.own().latest, watched_, outputs, cotangents, &key);
  Arrays grads;
  grads.reserve(watched_.size());
  Recall recall;
  if (Scratch<NodeRef> known(watched_.size()); !key.words.empty() && recall.replay(key.words, key.nodes, known)) {
    for (NodeRef& node : known) grads.emplace_back(std::move(node));
    return grads;
  }
  Scratch<Cotangent> sums = std::move(reverser).run();
  for (size_t k = 0; k < sums.size(); ++k)
    grads.push_back(sums[k].empty() ? constant_like(watched_[k], 0) : sums[k].total(watched_[k]));
  if (recall.is_recording()) recall.remember(roots_of({grads}));
  return grads;
}

}  // namespace kiln::detail
