#pragma once

#include <algorithm>

#include "../../runtime/eval/evaluate.hpp"
#include "../../runtime/eval/walk.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "body.hpp"
#include "recorder.hpp"

namespace kiln::detail {

namespace recording {

/// Whether the node can be computed for all steps at once, given which of its inputs vary from step to step.
template <class Varies>
bool has_batched_form(const Node& node, Varies varies) {
  if (node.rule()) return false;
  switch (node.kind()) {
    case Kind::map:
    case Kind::reduce: return true;
    case Kind::view: return node.operation().layout().axes().size() < max_rank;
    case Kind::product: return node.operation().contraction().a.size() == 2 && !varies(node.inputs()[1]);
    default: return false;
  }
}

/// The node for all `length` steps, as [length, size], from its inputs in that form; a product's weights as they are.
inline Array batched(const Node& node, const Arrays& inputs, int64_t length) {
  const Operation& operation = node.operation();
  const Shape shape{length, operation.size};
  if (node.kind() == Kind::map) return make_node(Sketch::of(operation), shape, inputs);
  if (node.kind() == Kind::reduce) {
    return reduce(operation.op, inputs[0],
                  {length * operation.space().outer, operation.space().length, operation.space().inner}, shape);
  }
  if (node.kind() == Kind::view) {
    return view(inputs[0], shape, repeated(operation.layout(), length, node.inputs()[0]->size()));
  }
  const Contraction& what = operation.contraction();
  ProductSpec spec = what.spec;
  spec.tiles = 0;
  const int64_t rows = length * what.a[0];
  return reshaped(product(spec, reshaped(inputs[0], {rows, what.a[1]}), reshaped(inputs[1], what.b), {rows, what.b[1]}),
                  shape);
}

inline bool is_reshape(const Node& node) {
  return node.kind() == Kind::view && !node.rule() && node.operation().layout().is_identity(node.inputs()[0]->size());
}

}  // namespace recording

KILN_INLINE Array Recorder::placeholder(const Array& like, const Shape& shape) const {
  NodeRef node = start_node({.kind = Kind::parameter, .dtype = like.dtype()}, shape, {}, node_of(like).context());
  node->loose = node_of(like).loose.load();
  node->body = body_.id();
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

KILN_INLINE Recorder::Listing Recorder::collect(const Arrays& outputs) const {
  Listing list;
  const std::lock_guard lock(graph_mutex());
  const uint64_t visit = next_visit();
  const auto add = [&](Node& node, Role role, const Array* outside) {
    node.visit = visit;
    node.index = static_cast<int32_t>(list.items.size());
    Item& item = list.items.emplace_back(Item{&node, role, outside, {}});
    if (role != Role::computed) return;
    item.inputs.reserve(node.inputs().size());
    for (const NodeRef& input : node.inputs()) item.inputs.push_back(input->index);
  };
  for (const Binding& carried : carries_) add(node_of(carried.inside), Role::carried, &carried.outside);
  std::vector<std::pair<Node*, size_t>> stack;
  const auto reach = [&](Node& node) {
    if (node.visit == visit) return;
    if (node.body != body_.id()) return add(node, Role::captured, nullptr);
    const auto sequence = sequences_.find(&node);
    if (sequence != sequences_.end()) return add(node, Role::sequence, &sequence->second.outside);
    stack.emplace_back(&node, 0);
  };
  for (const Array& output : outputs) {
    for (reach(node_of(output)); !stack.empty();) {
      if (auto& [node, next] = stack.back(); next < node->inputs().size()) {
        reach(*node->inputs()[next++].get());
      } else {
        add(*node, Role::computed, nullptr);
        stack.pop_back();
      }
    }
    list.outputs.push_back(node_of(output).index);
  }
  return list;
}

// A product that does not depend on the carry is done for all steps at once, before the loop, unless that would take
// much more memory than the loop's own inputs and outputs. A gradient keeps all products anyway.
KILN_INLINE bool Recorder::lift_products(const Listing& list) {
  const std::vector<Item>& items = list.items;
  const auto varies = [&](const NodeRef& node) { return node->body == body_.id(); };
  std::vector<bool> liftable(items.size()), needed(items.size());
  int64_t step_bytes = 0;
  bool recurrent = false, traced = false;
  for (size_t k = 0; k < items.size(); ++k) {
    const auto& [node, role, outside, inputs] = items[k];
    if (role == Role::computed) {
      liftable[k] = std::ranges::all_of(inputs, [&](int input) { return liftable[input]; }) &&
                    recording::has_batched_form(*node, varies);
      recurrent |= node->kind() == Kind::product && !liftable[k];
      continue;
    }
    liftable[k] = role != Role::carried;
    traced |= (outside != nullptr ? node_of(*outside) : *node).traced();
    if (role == Role::sequence) step_bytes += node->bytes();
  }
  for (const int output : std::span(list.outputs).subspan(carries_.size())) step_bytes += items[output].node->bytes();

  // Where the steps wait for each other's products, each one that is lifted shortens the wait.
  const int64_t most_bytes = traced ? INT64_MAX : step_bytes * (recurrent ? 8 : 1) + slack_bytes / length_;
  bool any = false;
  for (size_t k = items.size(); k-- > 0;) {
    const Operation& operation = items[k].node->operation();
    if (items[k].role != Role::computed || !liftable[k]) continue;
    if (!needed[k] && (operation.kind != Kind::product || operation.bytes() > most_bytes)) continue;
    any = needed[k] = true;
    for (const int input : items[k].inputs) needed[input] = true;
  }
  if (!any) return false;

  Arrays whole(items.size());
  for (size_t k = 0; k < items.size(); ++k) {
    Node& node = *items[k].node;
    if (!needed[k] || items[k].role == Role::captured) continue;
    if (items[k].role == Role::sequence) {
      whole[k] = reshaped(*items[k].outside, {length_, node.size()});
      continue;
    }
    Arrays inputs;
    for (const NodeRef& input : node.inputs()) {
      const bool weights = node.kind() == Kind::product && !inputs.empty();
      inputs.push_back(varies(input) ? whole[items[k].inputs[inputs.size()]]
                       : weights     ? Array(input)
                                     : view(Array(input), {length_, input->size()}, Strides{0, 1}));
    }
    whole[k] = recording::batched(node, inputs, length_);
    if (node.kind() == Kind::product) bind(array_of(node), whole[k]);
  }
  return true;
}

KILN_INLINE ScanResult Recorder::finish(const ScanResult& step, bool may_save) {
  Arrays outputs = step.carry;
  std::vector<Shape> stacked_shapes;
  for (const Array& output : step.outputs) {
    stacked_shapes.push_back(spliced(shape_of(output), 0, 0, {length_}));
    check_shape("scan", stacked_shapes.back());
    Array source = typed(output);
    while (node_of(source).body == body_.id() && !sequences_.contains(&node_of(source)) &&
           recording::is_reshape(node_of(source))) {
      source = Array(node_of(source).inputs()[0]);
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
  Listing list = collect(outputs);
  if (lift_products(list)) list = collect(outputs);

  Body body{.entries = {}, .outputs = {}, .length = length_, .reverse = reverse_, .saved = {}};
  body.entries.reserve(list.items.size());
  Arrays inputs;
  std::vector<int> entry_of(list.items.size());
  const auto add_steps = [&](Role role) {
    const size_t first = body.entries.size();
    for (size_t k = 0; k < list.items.size(); ++k) {
      if (list.items[k].role != role) continue;
      auto& [node, same, outside, operands] = list.items[k];
      entry_of[k] = static_cast<int>(body.entries.size());
      if (role == Role::computed) {
        for (int& operand : operands) operand = entry_of[operand];
        auto rule = node->rule() ? node->extras()->rule : nullptr;
        body.entries.push_back({node->operation(), node->shape(), std::move(rule), std::move(operands)});
        continue;
      }
      const Operation parameter{
          .kind = Kind::parameter, .dtype = node->dtype(), .size = node->size(), .number = inputs.size()};
      body.entries.push_back({parameter, node->shape(), nullptr, {}});
      inputs.push_back(outside != nullptr ? *outside : array_of(*node));
    }
    return static_cast<int>(body.entries.size() - first);
  };
  body.carries = add_steps(Role::carried);
  body.sequences = add_steps(Role::sequence);
  body.parameters = body.carries + body.sequences + add_steps(Role::captured);
  add_steps(Role::computed);

  // An output that is given twice is stacked once, and one that is a sequence is stacked already.
  std::vector<size_t> result_of;
  for (const int output : list.outputs) {
    const int source = entry_of[output];
    const bool is_carry = result_of.size() < carries_.size();
    const auto earlier =
        is_carry ? body.outputs.end() : std::find(body.outputs.begin() + body.carries, body.outputs.end(), source);
    result_of.push_back(static_cast<size_t>(earlier - body.outputs.begin()));
    if (earlier == body.outputs.end() && (is_carry || list.items[output].role != Role::sequence))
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
