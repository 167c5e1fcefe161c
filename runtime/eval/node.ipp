#pragma once

#include <iterator>
#include <mutex>
#include <utility>

#include "../host/fork.hpp"
#include "node.hpp"
#include "roster.hpp"

namespace kiln::detail {

KILN_INLINE NodeRef Node::make(Operation&& operation, const Shape& shape, Context& context) {
  const uint64_t bits = operation.kind == Kind::scalar ? std::exchange(operation.number, 0) : 0;
  Node& node = Roster::make_node(std::move(operation), shape, context);
  node.bits = bits;
  return NodeRef(&node);
}

KILN_INLINE void Node::append_to_many(NodeRef input) {
  std::vector<NodeRef>& many = add_extras().inputs;
  if (many.empty()) many.assign(std::make_move_iterator(few_inputs.begin()), std::make_move_iterator(few_inputs.end()));
  many.push_back(std::move(input));
}

// A graph is mostly freed all at once, so a roster's lock is kept from one node to the next. Freeing a buffer or a rule
// may call the driver or the program, and so happens outside it. Any nodes that this frees only join the list.
KILN_INLINE void destroy(Counted* node) noexcept {
  if (forked.load(std::memory_order_relaxed)) return;  // a lock may stay taken, and no node is made again
  thread_local Node* waiting = nullptr;
  thread_local bool freeing = false;
  const auto enqueue = [](Node* dead) { dead->next = std::exchange(waiting, dead); };
  enqueue(static_cast<Node*>(node));
  if (std::exchange(freeing, true)) return;
  for (std::unique_lock<Roster> lock; waiting != nullptr;) {
    Node& dead = *std::exchange(waiting, waiting->next);
    Roster& roster = Roster::of(dead);
    if (lock.mutex() != &roster) {
      lock = {};
      lock = std::unique_lock(roster);
    }
    for (NodeRef& input : dead.few_inputs) {
      if (Node* orphan = input.let_go()) enqueue(orphan);
    }
    std::shared_ptr<Buffer> buffer = std::move(dead.buffer);
    const std::unique_ptr<Node::Extras> extras(dead.extras());
    roster.take_back(dead);
    if (buffer || extras) lock = {};
  }
  freeing = false;
}

}  // namespace kiln::detail
