#pragma once

#include <algorithm>
#include <mutex>
#include <unordered_set>

#include "../../runtime/eval/evaluate.hpp"
#include "../primitives.hpp"
#include "../views.hpp"
#include "body.hpp"
#include "recorder.hpp"

namespace kiln::detail {

namespace recording {

inline constexpr int64_t slack_bytes = 8 << 20;

struct Open {
  std::mutex mutex;
  uint64_t last = 0;
  std::vector<uint64_t> bodies;
};

inline Open& open() {
  static Open only;
  return only;
}

/// Whether the node can be computed for all steps at once, given which of its inputs vary from step to step.
template <class Varies>
bool has_batched_form(const Node& node, Varies varies) {
  if (node.rule) return false;
  switch (node.kind()) {
    case Kind::map:
    case Kind::reduce: return true;
    case Kind::view: return node.operation.layout().axes().size() < max_rank;
    case Kind::product: return node.operation.contraction().a.size() == 2 && !varies(node.inputs[1]);
    default: return false;
  }
}

/// The node for all `length` steps, as [length, size], from its inputs in that form; a product's weights as they are.
inline Array batched(const Node& node, const Arrays& inputs, int64_t length) {
  const Operation& operation = node.operation;
  const Shape shape{length, operation.size};
  if (node.kind() == Kind::map) return make_node(operation, shape, inputs);
  if (node.kind() == Kind::reduce) {
    return reduce(operation.op, inputs[0],
                  {length * operation.space().outer, operation.space().length, operation.space().inner}, shape);
  }
  if (node.kind() == Kind::view) {
    return view(inputs[0], shape, repeated(operation.layout(), length, node.inputs[0]->operation.size));
  }
  const Contraction& what = operation.contraction();
  ProductSpec spec = what.spec;
  spec.tiles = 0;
  const int64_t rows = length * what.a[0];
  return reshaped(product(spec, reshaped(inputs[0], {rows, what.a[1]}), reshaped(inputs[1], what.b), {rows, what.b[1]}),
                  shape);
}

inline bool is_reshape(const Node& node) {
  return node.kind() == Kind::view && !node.rule && node.operation.layout().is_identity(node.inputs[0]->operation.size);
}

}  // namespace recording

KILN_INLINE void require_recording(uint64_t body) {
  recording::Open& open = recording::open();
  const std::lock_guard lock(open.mutex);
  if (std::ranges::find(open.bodies, body) != open.bodies.end()) return;
  throw Error(
      "scan: an array made from the body's placeholders is used outside the body. Return it among the outputs "
      "instead.");
}

KILN_INLINE Recorder::Recorder(int64_t length, bool reverse) : length_(length), reverse_(reverse) {
  recording::Open& open = recording::open();
  const std::lock_guard lock(open.mutex);
  open.bodies.push_back(id_ = ++open.last);
}

KILN_INLINE Recorder::~Recorder() {
  recording::Open& open = recording::open();
  const std::lock_guard lock(open.mutex);
  std::erase(open.bodies, id_);
}

KILN_INLINE Array Recorder::placeholder(const Array& like, const Shape& shape) const {
  NodeRef node = start_node({.kind = Kind::parameter, .dtype = like.dtype()}, shape, {});
  node->context = node_of(like).context;
  node->loose = node_of(like).loose.load();
  node->body = id_;
  return finish_node(std::move(node));
}

KILN_INLINE Array Recorder::carry(const Array& start) {
  carries_.push_back({placeholder(start, shape_of(start)), start});
  return carries_.back().inside;
}

KILN_INLINE Array Recorder::sequence(const Array& all) {
  Array one = placeholder(all, sub_shape(shape_of(all), 1, all.ndim()));
  bind(one, all);
  return one;
}

KILN_INLINE void Recorder::bind(const Array& value, const Array& all) { sequences_[&node_of(value)] = {value, all}; }

// A body's nodes are never evaluated, so their edges can be read without the lock.
KILN_INLINE std::vector<Node*> Recorder::collect(const Arrays& outputs) const {
  std::vector<Node*> order;
  std::unordered_set<const Node*> seen;
  std::vector<std::pair<Node*, size_t>> stack;
  for (const Array& output : outputs) {
    if (seen.insert(&node_of(output)).second) stack.emplace_back(&node_of(output), 0);
    while (!stack.empty()) {
      auto& [node, next] = stack.back();
      if (node->body != id_ || sequences_.contains(node) || next == node->inputs.size()) {
        order.push_back(node);
        stack.pop_back();
      } else if (Node* input = node->inputs[next++].get(); seen.insert(input).second) {
        stack.emplace_back(input, 0);
      }
    }
  }
  return order;
}

// A product that does not depend on the carry is done for all steps at once, before the loop, unless that would take
// much more memory than the loop's own inputs and outputs. A gradient keeps all products anyway.
KILN_INLINE void Recorder::lift_products(const std::vector<Node*>& nodes, const Arrays& outputs) {
  const auto varies = [&](const NodeRef& node) { return node->body == id_; };
  std::unordered_set<const Node*> liftable, needed;
  for (const Node* node : nodes) {
    const auto ready = [&](const NodeRef& input) { return liftable.contains(input.get()); };
    if (node->body != id_ || sequences_.contains(node) ||
        (recording::has_batched_form(*node, varies) && std::ranges::all_of(node->inputs, ready))) {
      liftable.insert(node);
    }
  }
  const auto computed = [&](const Node* node) {
    return node->body == id_ && liftable.contains(node) && !sequences_.contains(node);
  };
  int64_t step_bytes = 0;
  bool recurrent = false, traced = false;
  for (const Array& output : std::span(outputs).subspan(carries_.size()))
    step_bytes += node_of(output).operation.bytes();
  for (const Binding& carried : carries_) traced |= node_of(carried.outside).traced();
  for (const Node* node : nodes) {
    const auto sequence = sequences_.find(node);
    if (sequence != sequences_.end()) step_bytes += node->operation.bytes();
    traced |= (sequence != sequences_.end() ? node_of(sequence->second.outside) : *node).traced();
    recurrent |= node->kind() == Kind::product && !liftable.contains(node);
  }
  // Where the steps wait for each other's products, each one that is lifted shortens the wait.
  const int64_t most_bytes = traced ? INT64_MAX : step_bytes * (recurrent ? 8 : 1) + recording::slack_bytes / length_;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const bool lifted = (*node)->kind() == Kind::product && (*node)->operation.bytes() <= most_bytes;
    if (!computed(*node) || (!lifted && !needed.contains(*node))) continue;
    needed.insert(*node);
    for (const NodeRef& input : (*node)->inputs) needed.insert(input.get());
  }
  std::unordered_map<const Node*, Array> whole;
  for (Node* node : nodes) {
    if (!needed.contains(node) || node->body != id_) continue;
    if (!computed(node)) {
      whole[node] = reshaped(sequences_.at(node).outside, {length_, node->operation.size});
      continue;
    }
    Arrays inputs;
    for (const NodeRef& input : node->inputs) {
      const bool weights = node->kind() == Kind::product && !inputs.empty();
      inputs.push_back(varies(input) ? whole.at(input.get())
                       : weights     ? Array(input)
                                     : view(Array(input), {length_, input->operation.size}, Strides{0, 1}));
    }
    whole[node] = recording::batched(*node, inputs, length_);
    if (node->kind() == Kind::product) bind(array_of(*node), whole[node]);
  }
}

KILN_INLINE ScanResult Recorder::finish(const ScanResult& step, bool may_save) {
  Arrays outputs = step.carry;
  std::vector<Shape> stacked_shapes;
  for (const Array& output : step.outputs) {
    stacked_shapes.push_back(spliced(shape_of(output), 0, 0, {length_}));
    check_shape("scan", stacked_shapes.back());
    Array source = typed(output);
    while (node_of(source).body == id_ && !sequences_.contains(&node_of(source)) &&
           recording::is_reshape(node_of(source))) {
      source = Array(node_of(source).inputs[0]);
    }
    outputs.push_back(source);
  }
  ScanResult result;
  if (length_ == 0) {
    for (const Binding& carried : carries_) result.carry.push_back(carried.outside);
    for (const Array& output : step.outputs)
      result.outputs.push_back(scalar(0, output.dtype(), stacked_shapes[result.outputs.size()], &output));
    return result;
  }
  lift_products(collect(outputs), outputs);
  const std::vector<Node*> nodes = collect(outputs);

  Body body{.steps = {}, .outputs = {}, .length = length_, .reverse = reverse_, .saved = {}};
  Arrays inputs;
  std::unordered_map<const Node*, int> step_of;
  const auto add_parameter = [&](const Node& node, const Array& outside) {
    step_of[&node] = body.parameters;
    body.steps.push_back(
        {{.kind = Kind::parameter, .dtype = node.dtype(), .size = node.operation.size, .number = inputs.size()},
         node.shape,
         nullptr,
         {}});
    inputs.push_back(outside);
    ++body.parameters;
  };
  for (const Binding& carried : carries_) add_parameter(node_of(carried.inside), carried.outside);
  body.carries = body.parameters;
  for (const Node* node : nodes) {
    if (sequences_.contains(node)) add_parameter(*node, sequences_.at(node).outside);
  }
  body.sequences = body.parameters - body.carries;
  for (Node* node : nodes) {
    if (node->body != id_) add_parameter(*node, array_of(*node));
  }
  for (const Node* node : nodes) {
    if (!step_of.try_emplace(node, static_cast<int>(body.steps.size())).second) continue;
    body.steps.push_back({node->operation, node->shape, node->rule, {}});
    for (const NodeRef& input : node->inputs) body.steps.back().inputs.push_back(step_of.at(input.get()));
  }

  // An output that is given twice is stacked once, and one that is a sequence is stacked already.
  std::vector<size_t> result_of;
  for (const Array& output : outputs) {
    const int source = step_of.at(&node_of(output));
    const bool is_carry = result_of.size() < carries_.size();
    const auto earlier =
        is_carry ? body.outputs.end() : std::find(body.outputs.begin() + body.carries, body.outputs.end(), source);
    result_of.push_back(static_cast<size_t>(earlier - body.outputs.begin()));
    if (earlier == body.outputs.end() && (is_carry || !sequences_.contains(&node_of(output))))
      body.outputs.push_back(source);
  }
  if (may_save && std::ranges::any_of(inputs, [](const Array& input) { return node_of(input).traced(); }))
    body.save_for_gradient();
  const Arrays results = run_loop(std::make_shared<const Body>(std::move(body)), inputs);

  result.carry.assign(results.begin(), results.begin() + std::ssize(carries_));
  for (size_t k = carries_.size(); k < outputs.size(); ++k) {
    const auto given = sequences_.find(&node_of(outputs[k]));
    result.outputs.push_back(reshaped(given != sequences_.end() ? given->second.outside : results[result_of[k]],
                                      stacked_shapes[result.outputs.size()]));
  }
  return result;
}

}  // namespace kiln::detail
