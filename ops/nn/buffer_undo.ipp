#pragma once

#include <algorithm>
#include <utility>

#include "../../runtime/eval/evaluate.hpp"
#include "../core/primitives.hpp"
#include "buffer_undo.hpp"

namespace kiln::detail {

KILN_INLINE bool BufferUndo::is_pending(size_t k, const Array& buffer) const {
  const Node* node = buffer.detail_node().get();
  return k < changes_.size() && node != nullptr && node == changes_[k].after && node->serial == changes_[k].serial &&
         node->pending > 0;
}

KILN_INLINE void BufferUndo::record(const std::vector<Array*>& buffers, Arrays before, uint64_t since) {
  // A pass that changes nothing writes nothing, so threads may share a module for inference.
  const auto same = [](const Array* now, const Array& old) { return now->detail_node() == old.detail_node(); };
  if (std::ranges::equal(buffers, before, same)) return;
  std::vector<Change> changes(buffers.size() == before.size() ? buffers.size() : 0);
  for (size_t k = 0; k < changes.size(); ++k) {
    const Node* after = buffers[k]->detail_node().get();
    if (is_pending(k, before[k])) before[k] = changes_[k].before;
    if (after != nullptr && after != before[k].detail_node().get()) changes[k] = {before[k], after, after->serial};
  }
  changes_ = std::move(changes);
  refusals_ = since;
}

KILN_INLINE bool BufferUndo::in_doubt() {
  if (changes_.empty() || refusals_ == refusals()) return false;
  refusals_ = refusals();
  return true;
}

KILN_INLINE void BufferUndo::recover(const std::vector<Array*>& buffers) {
  bool lost = false;
  for (size_t k = 0; k < buffers.size(); ++k)
    lost = lost || (is_pending(k, *buffers[k]) && awaits_refused(node_of(*buffers[k])));
  if (!lost) return;
  for (size_t k = 0; k < buffers.size(); ++k) {
    if (is_pending(k, *buffers[k])) *buffers[k] = changes_[k].before;
  }
  changes_.clear();
}

}  // namespace kiln::detail
