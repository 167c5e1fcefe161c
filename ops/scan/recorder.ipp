#pragma once

#include <algorithm>

#include "../../runtime/eval/evaluate.hpp"
#include "../../runtime/eval/walk.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "../transform/batch.hpp"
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
    case Kind::reduce:
    case Kind::view: return can_batch(node.operation());
    case Kind::product: return node.operation().contraction().a.size() == 2 && !varies(node.inputs()[1]);
    default: return false;
  }
}

inline bool is_reshape(const Node& node) {
  return node.kind() == Kind::view && !node.rule() && node.operation().layout().is_identity(node.inputs()[0]->size());
}

}  // namespace recording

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
    Batched inputs{length_};
    for (const NodeRef& input : node.inputs())
      inputs.add(varies(input) ? whole[items[k].inputs[inputs.arrays.size()]] : Array(input), !varies(input));
    whole[k] = batched(node.operation(), inputs);
    if (node.kind() == Kind::product) bind(array_of(node), whole[k]);
  }
  return true;
}

KILN_INLINE ClosedLoop Recorder::close_listed(Listing list) const {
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
  for (const int output : list.outputs) body.outputs.push_back(entry_of[output]);
  return {std::move(body), std::move(inputs)};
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

  ClosedLoop loop = close_listed(std::move(list));
  Body& body = loop.body;

  // An output that is given twice is stacked once, and one that is a sequence is stacked already.
  std::vector<size_t> result_of;
  for (const int source : std::exchange(body.outputs, {})) {
    const bool is_sequence = source >= body.carries && source < body.carries + body.sequences;
    const bool is_carry = result_of.size() < carries_.size();
    const auto earlier =
        is_carry ? body.outputs.end() : std::find(body.outputs.begin() + body.carries, body.outputs.end(), source);
    result_of.push_back(static_cast<size_t>(earlier - body.outputs.begin()));
    if (earlier == body.outputs.end() && (is_carry || !is_sequence)) body.outputs.push_back(source);
  }
  const Arrays results =
      may_save ? run_saving(std::move(loop)) : run_loop(std::make_shared<const Body>(std::move(body)), loop.inputs);

  result.carry.assign(results.begin(), results.begin() + std::ssize(carries_));
  for (size_t k = carries_.size(); k < outputs.size(); ++k) {
    const auto given = sequences_.find(&node_of(outputs[k]));
    result.outputs.push_back(reshaped(given != sequences_.end() ? given->second.outside : results[result_of[k]],
                                      stacked_shapes[result.outputs.size()]));
  }
  return result;
}

}  // namespace kiln::detail
