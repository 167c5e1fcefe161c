#pragma once

#include <utility>

#include "../../compiler/base/error.hpp"
#include "evaluation.hpp"
#include "memos.hpp"
#include "relief.hpp"

namespace kiln::detail {

namespace relief {

// After so many that do not fit, the rest are not tried: a refusal is to be quick.
inline constexpr int most_failures = 8;

/// What has to be evaluated to free a hoard. A slice that has its value already is copied out of its array.
class Remedy {
 public:
  explicit Remedy(NodeRef hoarder) : root_(std::move(hoarder)) {
    if (!root_->evaluated()) return;
    slice_ = std::move(root_);
    NodeRef input = slice_;
    root_ = Node::make({.kind = Kind::map, .dtype = slice_->dtype()}, slice_->shape(), {&input, 1});
  }

  Node* root() const { return root_.get(); }

  /// After an attempt, whatever came of it.
  void settle(GraphLock& lock) {
    if (slice_) Lane::await(lock, *slice_->context());  // a run may be reading the buffer that it is about to drop
    if (!root_->evaluated()) (slice_ ? slice_ : root_)->refused = true;
    if (slice_ && root_->evaluated() && root_->unfinished() == nullptr) {
      slice_->buffer = root_->buffer;
      slice_->add_extras().window.reset();
    }
    root_ = slice_ = {};
  }

 private:
  NodeRef root_, slice_;
};

/// Together, or else in turn.
inline bool relieve(GraphLock& lock, std::vector<NodeRef> hoarders) {
  std::vector<Remedy> remedies;
  Scratch<Node*> roots;
  for (NodeRef& node : hoarders) roots.push_back(remedies.emplace_back(std::move(node)).root());
  if (roots.size() > 1) succeeds(lock, roots, false);
  bool relieved = false;
  int failures = 0;
  for (Remedy& remedy : remedies) {
    const bool done = succeeds(lock, {remedy.root()}, false) || succeeds(lock, {remedy.root()}, true);
    remedy.settle(lock);
    relieved |= done;
    if (!done && ++failures == most_failures) break;
  }
  return relieved;
}

}  // namespace relief

KILN_INLINE bool succeeds(GraphLock& lock, Scratch<Node*> roots, bool sparing) {
  try {
    Evaluation(lock, std::move(roots)).attempt(sparing);
    return true;
  } catch (const Error&) {
    return false;
  }
}

KILN_INLINE void relieve_in_passing(GraphLock& lock) {
  Hoards& hoards = Evaluator::only().hoards;
  relief::relieve(lock, hoards.find_lasting());
  hoards.mark_level();
}

KILN_INLINE bool relieve_now(GraphLock& lock, const Walk* refused) {
  const bool forgot = forget_memos();
  return relief::relieve(lock, Hoards::find_all(refused)) || forgot;
}

}  // namespace kiln::detail
