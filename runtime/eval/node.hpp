// The lazy graph that arrays refer to.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <span>

#include "../host/recycler.hpp"
#include "node_ref.hpp"
#include "recipe.hpp"
#include "traces.hpp"

namespace kiln::detail {

struct Buffer;
struct Memo;
struct Rule;
struct UnfinishedRun;

/// A node's value never changes, and threads share nodes. Evaluation gives a node a buffer and drops its inputs.
struct Node final : Counted {
  /// What few nodes have.
  struct Extras final : Recycled {
    Scratch<NodeRef> inputs;                    // all of them, if they are more than three
    std::shared_ptr<const Rule> rule;           // a derivative that replaces the operation's own
    std::optional<Layout> window;               // where in the buffer, unless the value is all of it
    std::shared_ptr<UnfinishedRun> unfinished;  // must be resumed before the buffer is filled
    Scratch<NodeRef> results;                   // of an evaluated routine or scan
    Scratch<std::shared_ptr<Memo>> memos;       // of an evaluated array
    uint64_t rule_number = 0;                   // rules with the same one are equal, unless it is 0
  };

  /// Takes over the inputs, and has their device, traces and scan body. Without any, it is on `context` if that
  /// is given, and loose unless it is a buffer. Throws if they are on two devices, or the device lacks the dtype.
  KILN_INLINE static NodeRef make(const Sketch& sketch, const Shape& shape, std::span<NodeRef> inputs,
                                  Context* context = nullptr);

  static constexpr uint8_t many = 4;
  static inline constinit thread_local uint64_t last_serial = 0;

  Node(Recipe& what, uint8_t place) : cell(place), recipe(&what) {}

  std::atomic<uint32_t> pending{0};  // an estimate of the nodes that evaluating it would take; 0 once evaluated
  std::atomic<bool> loose{false};    // it is made of numbers alone, so any device can compute it
  const uint8_t cell;                // in its slab

  // Under the evaluator's lock.
  bool computed_before : 1 = false;      // inside some kernel, without being stored
  bool refused : 1 = false;              // an evaluation that needed it did not fit
  uint8_t arity = 0;                     // how many inputs, up to `many`
  int32_t index = 0;                     // its place in the order of
  uint64_t visit = 0;                    // the last walk that came here
  std::array<NodeRef, 3> few_inputs;     // and nulls after them
  std::atomic<Extras*> extras_if_any{};  // its own. A gradient reads the rule while another thread adds a window
  std::shared_ptr<Buffer> buffer;        // once evaluated

  // Fixed before any other thread can see the node.
  Recipe* const recipe;
  Traces traces;
  uint64_t body = 0;    // the innermost scan whose placeholders it descends from
  uint64_t serial = 0;  // how many nodes its thread had made, and more than any input's
  union {
    uint64_t bits = 0;  // of a scalar
    Node* next;         // at its end, the next to free
  };

  const Operation& operation() const { return recipe->operation; }
  const Shape& shape() const { return recipe->shape; }
  Context* context() const { return recipe->context; }
  Kind kind() const { return operation().kind; }
  DType dtype() const { return operation().dtype; }
  int64_t size() const { return recipe->size; }
  int64_t bytes() const { return recipe->bytes; }

  /// Null if it has none.
  Extras* extras() const { return extras_if_any.load(std::memory_order_acquire); }
  Extras& add_extras() {
    if (extras() == nullptr) extras_if_any.store(new Extras, std::memory_order_release);
    return *extras();
  }

  const Rule* rule() const { return extras() != nullptr ? extras()->rule.get() : nullptr; }
  const Layout* window() const { return extras() != nullptr && extras()->window ? &*extras()->window : nullptr; }
  UnfinishedRun* unfinished() const { return extras() != nullptr ? extras()->unfinished.get() : nullptr; }
  std::span<const NodeRef> results() const { return extras() != nullptr ? extras()->results : std::span<NodeRef>(); }

  bool evaluated() const { return buffer != nullptr || !results().empty(); }

  /// The node that stands for this one: a result of an evaluated routine or scan is in that node's keeping.
  Node& holder() {
    const bool kept_by_input = kind() == Kind::result && !buffer && inputs()[0]->evaluated();
    return kept_by_input ? *inputs()[0]->results()[operation().number].get() : *this;
  }

  /// Whether a gradient may yet be asked to flow through it.
  bool traced() const { return traces.lasting() != 0; }

  /// A view may have further ones, which only its rule uses.
  std::span<const NodeRef> inputs() const {
    return arity < many ? std::span(few_inputs.data(), arity) : extras()->inputs;
  }

  /// The inputs that the value is computed from.
  std::span<const NodeRef> operands() const { return arity > 1 && kind() == Kind::view ? inputs().first(1) : inputs(); }

  /// Of a new view with a rule: no gradient flows to its value, only to its further inputs.
  void follow_rule() {
    traces.slots = 0;
    for (const NodeRef& input : inputs().subspan(1)) traces.inherit(input->traces);
  }

  /// Takes no more part in computing, or in differentiating.
  void drop_inputs() {
    few_inputs = {};
    arity = 0;
    if (extras() == nullptr) return;
    extras()->inputs = Scratch<NodeRef>();
    extras()->rule.reset();
  }
};

static_assert(sizeof(Node) <= 120, "with its share of a slab, a node is to take at most 128 bytes");

}  // namespace kiln::detail
