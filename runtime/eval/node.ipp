#pragma once

#include <algorithm>
#include <iterator>
#include <mutex>
#include <utility>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../device/context.hpp"
#include "../host/fork.hpp"
#include "estimate.hpp"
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
  uint64_t serial = last_serial, body = 0;
  bool loose = true;
  Traces traces;
  Estimate estimate;
  for (const NodeRef& input : inputs) {
    const bool bound = !input->loose.load(std::memory_order_relaxed);
    if (bound && !loose && input->context() != context) linking::throw_two_devices(*input->context(), *context);
    if (bound || context == nullptr) context = input->context();
    if (bound) loose = false;
    traces.inherit(input->traces);
    body = std::max(body, input->body);
    serial = std::max(serial, input->serial);
    if (&input == inputs.data() || sketch.kind != Kind::view) estimate.add(*input.get());
  }
  if (context == nullptr) context = &current_context();
  if (part_of(sketch.dtype) == f64 && !context->target().f64) linking::throw_no_f64(*context);

  Node& node = Roster::make_node(sketch, shape, *context);
  NodeRef made(&node);
  if (sketch.kind == Kind::buffer) return made;
  node.traces = traces, node.body = body, node.bits = sketch.number;
  node.serial = last_serial = serial + 1;
  node.loose.store(loose, std::memory_order_relaxed);
  node.pending.store(estimate.pending(serial + 1), std::memory_order_relaxed);
  if (inputs.size() > node.few_inputs.size()) {
    node.add_extras().inputs.assign(std::make_move_iterator(inputs.begin()), std::make_move_iterator(inputs.end()));
  } else {
    for (size_t k = 0; k < inputs.size(); ++k) node.few_inputs[k].swap(inputs[k]);
  }
  node.arity = static_cast<uint8_t>(std::min<size_t>(inputs.size(), many));
  return made;
}

KILN_INLINE NodeRef Node::make_view(Recipe& recipe, Node& source) {
  Estimate estimate;
  estimate.add(source);
  Node& node = Roster::own()->make(recipe);
  node.traces.inherit(source.traces);
  node.body = source.body;
  node.serial = last_serial = std::max(last_serial, source.serial) + 1;
  node.loose.store(source.loose.load(std::memory_order_relaxed), std::memory_order_relaxed);
  node.pending.store(estimate.pending(node.serial), std::memory_order_relaxed);
  node.few_inputs[0] = NodeRef::share(source);
  node.arity = 1;
  return NodeRef(&node);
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
  while (waiting != nullptr) {
    std::shared_ptr<Buffer> buffer;
    std::unique_ptr<Node::Extras> extras;
    Roster& roster = Roster::of(*waiting);
    const std::lock_guard lock(roster);
    do {
      Node& dead = *std::exchange(waiting, waiting->next);
      for (NodeRef& input : dead.few_inputs) {
        if (!input) break;
        if (Node* orphan = input.let_go()) enqueue(orphan);
      }
      if (dead.buffer) buffer.swap(dead.buffer);
      if (Node::Extras* some = dead.extras()) extras.reset(some);
      roster.take_back(dead);
    } while (!buffer && !extras && waiting != nullptr && &Roster::of(*waiting) == &roster);
  }
  freeing = false;
}

}  // namespace kiln::detail
