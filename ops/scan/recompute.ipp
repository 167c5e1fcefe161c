#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "../../runtime/eval/evaluate.hpp"
#include "../../runtime/eval/walk.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "../elementwise/elementwise.hpp"
#include "../grad/backward.hpp"
#include "../indexing/concat.hpp"
#include "body.hpp"
#include "recompute.hpp"

namespace kiln {

namespace detail {

namespace recomputing {

/// A function, closed as a scan's body is. Its parameters are all that it took from outside.
struct Recording {
  Body body;
  std::vector<bool> delayed;  // by parameter: enough of them that every inner value follows from one
};

/// Tells the nodes that a function made, which are those after the serial number `start`, from those that it took.
class Closer {
 public:
  Closer(uint64_t start, const Arrays& outputs) : start_(start) {
    const std::lock_guard lock(graph_mutex());
    visit_ = next_visit();
    for (const Array& output : outputs) outputs_.push_back(list_from(node_of(output)));
  }

  /// With the arrays for its parameters.
  std::pair<Recording, Arrays> close() && {
    for (const int output : outputs_) items_[output].needed = true;
    for (size_t k = items_.size(); k-- > 0;) {
      for (const int input : items_[k].inputs) items_[input].needed |= items_[k].needed;
    }
    Recording recording;
    Body& body = recording.body;
    Arrays arguments;
    std::vector<int> entry_of(items_.size());
    for (const bool inner : {false, true}) {
      for (size_t k = 0; k < items_.size(); ++k) {
        Item& item = items_[k];
        if (!item.needed || item.inputs.empty() == inner) continue;
        const Node& node = node_of(item.value);
        entry_of[k] = static_cast<int>(body.entries.size());
        for (int& input : item.inputs) input = entry_of[input];
        body.entries.push_back({node.operation(), node.shape(), std::move(item.rule), item.inputs});
        if (!inner) arguments.push_back(item.value), recording.delayed.push_back(item.delayed);
      }
    }
    body.parameters = static_cast<int>(arguments.size());
    for (const int output : outputs_) body.outputs.push_back(entry_of[output]);
    return {std::move(recording), std::move(arguments)};
  }

 private:
  static constexpr int computed = -1;

  struct Item {
    Array value;
    int origin;                 // the item that was taken, if this is that or a view of it; else `computed`
    std::vector<int> inputs{};  // none if it was taken
    std::shared_ptr<const Rule> rule{};
    bool delayed = false, needed = false;
  };

  bool is_new(const Node& node) const {
    // Another thread counts its nodes apart, so the argument of a gradient that began there may look new.
    const auto passes_on = [&](const NodeRef& input) { return input->traces.latest == node.traces.latest; };
    return node.serial > start_ && !node.evaluated() && std::ranges::any_of(node.inputs(), passes_on);
  }

  int list_from(Node& output) {
    std::vector<std::pair<Node*, size_t>> stack;
    const auto reach = [&](Node& node) {
      if (node.visit == visit_) return;
      if (is_new(node)) return void(stack.emplace_back(&node, 0));
      add_taken(node);
    };
    for (reach(output); !stack.empty();) {
      if (auto& [node, next] = stack.back(); next < node->inputs().size()) {
        reach(*node->inputs()[next++].get());
      } else {
        add_new(*node);
        stack.pop_back();
      }
    }
    return output.index;
  }

  Item& add_taken(Node& node) {
    node.visit = visit_;
    node.index = static_cast<int32_t>(items_.size());
    return items_.emplace_back(Item{array_of(node), node.index});
  }

  void add_new(Node& node) {
    const auto origin_of = [&](const NodeRef& operand) { return items_[operand->index].origin; };
    const auto weight = [&](const NodeRef& operand) -> int64_t {
      if (origin_of(operand) == computed) return -1;
      return operand->kind() == Kind::check ? INT64_MAX : items_[origin_of(operand)].value.size();
    };
    const int least = origin_of(*std::ranges::min_element(node.operands(), {}, weight));
    // What is made of numbers alone, such as a mask, needs no memory. Random numbers are too dear for that.
    const bool is_free = node.loose && !node.traced() && node.operation().op != Op::philox;
    Item& item = add_taken(node);
    if (least != computed && (is_free || node.kind() == Kind::result)) return;
    item.origin = node.kind() == Kind::view ? least : computed;
    if (item.origin != least) items_[least].delayed = true;
    for (const NodeRef& input : node.inputs()) item.inputs.push_back(input->index);
    if (node.rule()) item.rule = node.extras()->rule;
  }

  uint64_t start_, visit_ = 0;
  std::vector<Item> items_;  // inputs first
  std::vector<int> outputs_;
};

/// The outputs as one array, so that one rule has all their gradients at once.
inline Array joined_outputs(const Body& body, const Arrays& arguments) {
  const Arrays values = body.replay(arguments);
  Arrays flat;
  for (const int output : body.outputs) flat.push_back(reshaped(values[output], {values[output].size()}));
  return flat.size() == 1 ? flat[0] : concat(flat);
}

/// On values that no gradient reaches, so that an evaluation within a gradient's function keeps nothing for it.
inline Array forward(Body body, Arrays arguments) {
  for (Body::Entry& entry : std::span(body.entries).subspan(body.parameters)) {
    if (entry.operation.kind != Kind::view) continue;  // the rule of a scan or a routine also serves vmap()
    entry.rule = nullptr;
    entry.inputs.resize(1);
  }
  std::ranges::transform(arguments, arguments.begin(), stop_gradient);
  return joined_outputs(body, arguments);
}

inline Array first_element(const Array& x) { return astype(view(x, {}, Layout(0)).real(), f32); }

/// No gradient is used until all are made. Those of weights would else be left for last, and keep the inner values.
inline Arrays all_at_once(Arrays grads) {
  Array signal;
  for (const Array& grad : grads) {
    if (grad.has_value()) signal = signal.has_value() ? signal + first_element(grad) : first_element(grad);
  }
  for (Array& grad : grads) {
    if (grad.has_value()) grad = after(signal, grad);
  }
  return grads;
}

inline Arrays derivative(const Recording& recording, const Backward& back) {
  const Array signal = first_element(back.cotangent());
  Tape tape;
  Arrays arguments = back.inputs;
  for (size_t k = 0; k < arguments.size(); ++k) {
    if (recording.delayed[k]) arguments[k] = after(signal, arguments[k]);
    if (back.wanted[k]) arguments[k] = tape.watch(arguments[k]);
  }
  // The cotangent has zeros for outputs and elements that were not chosen. Behind a where(), those make no NaN.
  const Array again = where(true, joined_outputs(recording.body, arguments), 0);
  Scratch<Cotangent> sums = tape.backward({again}, {back.cotangent()});
  Arrays grads(arguments.size());
  for (size_t k = 0, watched = 0; k < arguments.size(); ++k) {
    if (!back.wanted[k]) continue;
    if (Cotangent& sum = sums[watched++]; !sum.empty()) grads[k] = sum.total(arguments[k]);
  }
  return all_at_once(std::move(grads));
}

inline bool may_have_gradient(const Array& x) {
  return !x.detail_weak() && is_float(x.dtype()) && (node_of(x).traced() || node_of(x).body != 0);
}

}  // namespace recomputing

KILN_INLINE Array after(const Array& signal, const Array& x) {
  return with_derivative(where(isnan(signal), x, x), {x}, [](const Backward& back) { return back.cotangents; });
}

}  // namespace detail

KILN_INLINE Arrays recompute(const std::function<Arrays(const Arrays&)>& f, const Arrays& inputs) {
  using namespace detail;
  const uint64_t start = node_of(scalar(0, f32, {}, inputs.empty() ? nullptr : inputs.data())).serial;
  Arrays outputs = f(inputs), floats;
  std::ranges::copy_if(outputs, std::back_inserter(floats), recomputing::may_have_gradient);
  if (floats.empty()) return outputs;

  auto [recording, arguments] = recomputing::Closer(start, floats).close();
  const Array value = recomputing::forward(recording.body, arguments);
  const Array all = with_derivative(value, arguments, [recorded = std::move(recording)](const Backward& back) {
    return recomputing::derivative(recorded, back);
  });
  int64_t offset = 0;
  for (Array& output : outputs) {
    if (!recomputing::may_have_gradient(output)) continue;
    output = astype(view(all, output.shape(), Layout::strided(output.size(), 1, offset)), output.dtype());
    offset += output.size();
  }
  return outputs;
}

}  // namespace kiln
