// Ties a new node to its inputs.
#pragma once

#include <algorithm>
#include <concepts>
#include <utility>

#include "estimate.hpp"
#include "node.hpp"
#include "roster.hpp"

namespace kiln::detail {

/// All that a node has from its inputs, but the edges.
class Heritage {
 public:
  /// See Node::operands().
  void add(const Node& input, bool is_operand = true) {
    loose_ &= input.loose.load(std::memory_order_relaxed);
    if (input.traces.latest != 0) traces_.inherit(input.traces);
    body_ = std::max(body_, input.body);
    serial_ = std::max(serial_, input.serial);
    if (is_operand) estimate_.add(input);
  }

  void pass_to(Node& node, size_t inputs) const {
    node.traces = traces_, node.body = body_;
    node.serial = Node::last_serial = serial_ + 1;
    node.loose.store(loose_, std::memory_order_relaxed);
    node.pending.store(estimate_.pending(serial_ + 1), std::memory_order_relaxed);
    node.arity = static_cast<uint8_t>(std::min<size_t>(inputs, Node::many));
  }

 private:
  uint64_t serial_ = Node::last_serial, body_ = 0;
  bool loose_ = true;
  Traces traces_;
  Estimate estimate_;
};

/// As Node::make(), by a recipe of this thread's, for operands that are all on its device.
NodeRef make_known(Recipe& recipe, std::same_as<NodeRef> auto... operands) {
  Node& node = Roster::own()->make(recipe);
  Heritage heritage;
  (heritage.add(*operands.get()), ...);
  heritage.pass_to(node, sizeof...(operands));
  [[maybe_unused]] NodeRef* edge = node.few_inputs.data();
  (new (edge++) NodeRef(std::move(operands)), ...);  // over nulls
  return NodeRef(&node);
}

}  // namespace kiln::detail
