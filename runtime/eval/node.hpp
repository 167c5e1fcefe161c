// The lazy graph that arrays refer to.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "../../compiler/graph/operation.hpp"
#include "node_ref.hpp"
#include "traces.hpp"

namespace kiln::detail {

class Context;
struct Buffer;
struct Roster;
struct Rule;
struct UnfinishedRun;

/// A node's inputs. Nearly all nodes have at most three, which then cost no allocation.
class Inputs {
 public:
  void push_back(NodeRef input) {
    if (count_ < few_.size()) {
      few_[count_++] = std::move(input);
      return;
    }
    if (many_.empty()) many_.assign(std::make_move_iterator(few_.begin()), std::make_move_iterator(few_.end()));
    many_.push_back(std::move(input));
    ++count_;
  }
  const NodeRef* begin() const { return many_.empty() ? few_.data() : many_.data(); }
  const NodeRef* end() const { return begin() + count_; }
  const NodeRef& operator[](size_t k) const { return begin()[k]; }
  size_t size() const { return count_; }

 private:
  std::array<NodeRef, 3> few_;
  std::vector<NodeRef> many_;
  size_t count_ = 0;
};

/// A node's value never changes, and threads share nodes. Evaluation gives a node a buffer and drops its inputs.
struct Node final : Counted {
  Node(Operation&& what, const Shape& sizes) : operation(std::move(what)), shape(sizes) {}

  // A training step makes and frees thousands of nodes, so each thread keeps the memory of some for its next ones.
  KILN_INLINE static void* operator new(size_t bytes);
  KILN_INLINE static void operator delete(void* memory) noexcept;

  // Fixed before any other thread can see the node.
  Operation operation;
  Shape shape;
  Context* context = nullptr;
  Traces traces;
  uint64_t body = 0;    // the innermost scan whose placeholders it descends from
  uint64_t serial = 0;  // how many nodes its thread had made, and more than any input's

  std::atomic<uint32_t> pending{0};  // an estimate of the nodes that evaluating it would take; 0 once evaluated
  std::atomic<bool> loose{false};    // it is made of numbers alone, so any device can compute it

  // Under the evaluator's lock.
  bool computed_before = false;               // inside some kernel, without being stored
  bool refused = false;                       // an evaluation that needed it did not fit
  int32_t index = 0;                          // its place in the order of
  uint64_t visit = 0;                         // the last walk that came here
  Inputs inputs;                              // a view may have further ones, which only its rule uses
  std::shared_ptr<const Rule> rule;           // a derivative that replaces the operation's own
  std::shared_ptr<Buffer> buffer;             // once evaluated
  std::unique_ptr<const Layout> window;       // where in the buffer, unless the value is all of it
  std::shared_ptr<UnfinishedRun> unfinished;  // must be resumed before the buffer is filled
  std::vector<NodeRef> results;               // of an evaluated routine or scan

  Roster* roster = nullptr;                   // which it is on
  Node *previous = nullptr, *next = nullptr;  // there, under that one's lock; at its end, the next to free

  Kind kind() const { return operation.kind; }
  DType dtype() const { return operation.dtype; }
  bool evaluated() const { return buffer != nullptr || !results.empty(); }

  /// Whether a gradient may yet be asked to flow through it.
  bool traced() const { return traces.lasting() != 0; }

  /// Asks for all of the node's memory at once. A large graph has left the cache by the time that it is walked.
  void prefetch() const {
#ifdef __GNUC__
    for (size_t at = 0; at < sizeof *this; at += 64) __builtin_prefetch(reinterpret_cast<const char*>(this) + at);
#endif
  }

  /// Takes no more part in computing, or in differentiating.
  void drop_inputs() {
    inputs = {};
    rule.reset();
  }

  /// The inputs that the value is computed from.
  std::span<const NodeRef> operands() const {
    return {inputs.begin(), kind() == Kind::view && inputs.size() > 1 ? 1 : inputs.size()};
  }
};

}  // namespace kiln::detail
