#pragma once

#include <mutex>
#include <utility>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../device/context.hpp"
#include "../host/fork.hpp"
#include "link.hpp"
#include "node.hpp"
#include "roster.hpp"

namespace kiln::detail {

namespace linking {

[[noreturn]] inline void throw_two_devices(const Context& one, const Context& other) {
  throw DeviceError(
      formatted("an array on {} is used with one on {}. Move one with to_device().", one.name(), other.name()));
}

[[noreturn]] inline void throw_no_f64(const Context& context) {
  throw TypeError(formatted("{} has no f64. Use f32, or another device.", context.name()));
}

}  // namespace linking

KILN_INLINE NodeRef Node::make(const Sketch& sketch, const Shape& shape, std::span<NodeRef> inputs, Context* context) {
  bool loose = true;
  Heritage heritage;
  for (const NodeRef& input : inputs) {
    const bool bound = !input->loose.load(std::memory_order_relaxed);
    if (bound && !loose && input->context() != context) linking::throw_two_devices(*input->context(), *context);
    if (bound || context == nullptr) context = input->context();
    if (bound) loose = false;
    heritage.add(*input.get(), &input == inputs.data() || sketch.kind != Kind::view);
  }
  if (context == nullptr) context = &current_context();
  if (part_of(sketch.dtype) == f64 && !context->target().f64) linking::throw_no_f64(*context);

  Node& node = Roster::make_node(sketch, shape, *context);
  NodeRef made(&node);
  if (sketch.kind == Kind::buffer) return made;
  node.bits = sketch.number;
  if (inputs.size() > node.few_inputs.size()) node.add_extras().inputs.resize(inputs.size());
  heritage.pass_to(node, inputs.size());
  NodeRef* const edges = node.arity < many ? node.few_inputs.data() : node.extras()->inputs.data();
  for (size_t k = 0; k < inputs.size(); ++k) edges[k].swap(inputs[k]);
  return made;
}

// A graph is mostly freed all at once, so a roster's lock is kept from one node to the next. Freeing a buffer or a rule
// may call the driver or the program, and so happens outside it. Any nodes that this frees only join the list. A recipe
// holds no node.
KILN_INLINE void destroy(Counted* node) noexcept {
  if (forked.load(std::memory_order_relaxed)) return;  // a lock may stay taken, and no node is made again
  thread_local Node* waiting = nullptr;
  thread_local bool freeing = false;
  const auto push = [](Node*& list, Node* dead) { dead->next = std::exchange(list, dead); };
  push(waiting, static_cast<Node*>(node));
  if (std::exchange(freeing, true)) return;
  while (waiting != nullptr) {
    std::shared_ptr<Buffer> buffer;
    std::unique_ptr<Node::Extras> extras;
    Roster& roster = Roster::of(*waiting);
    const std::lock_guard lock(roster);
    Node* rest = waiting;
    do {
      Node& dead = *std::exchange(rest, rest->next);
      for (NodeRef& input : dead.few_inputs) {
        if (!input) break;
        if (Node* orphan = input.let_go()) push(rest, orphan);
      }
      if (dead.buffer) buffer.swap(dead.buffer);
      if (Node::Extras* some = dead.extras()) extras.reset(some);
      roster.take_back(dead);
    } while (!buffer && !extras && rest != nullptr && &Roster::of(*rest) == &roster);
    waiting = rest;
  }
  freeing = false;
}

}  // namespace kiln::detail
