#pragma once

#include <utility>

#include "../primitives.hpp"
#include "buffer_undo.hpp"

namespace kiln::detail {

KILN_INLINE bool BufferUndo::is_pending(size_t k, const Array& buffer) const {
  const Node* node = buffer.detail_node().get();
  return k < changes_.size() && node != nullptr && node == changes_[k].after && node->serial == changes_[k].serial &&
         node->pending > 0;
}

KILN_INLINE void BufferUndo::record(const std::vector<Array*>& buffers, Arrays before) {
  std::vector<Change> changes(buffers.size() == before.size() ? buffers.size() : 0);
  for (size_t k = 0; k < changes.size(); ++k) {
    const Node* after = buffers[k]->detail_node().get();
    if (is_pending(k, before[k])) before[k] = changes_[k].before;
    if (after != nullptr && after != before[k].detail_node().get()) changes[k] = {before[k], after, after->serial};
  }
  changes_ = std::move(changes);
}

KILN_INLINE void BufferUndo::undo(const std::vector<Array*>& buffers) {
  for (size_t k = 0; k < buffers.size(); ++k) {
    if (is_pending(k, *buffers[k])) *buffers[k] = changes_[k].before;
  }
  clear();
}

KILN_INLINE std::vector<Node*> BufferUndo::kept() const {
  std::vector<Node*> nodes;
  for (const Change& change : changes_) {
    if (change.before.detail_node()) nodes.push_back(change.before.detail_node().get());
  }
  return nodes;
}

}  // namespace kiln::detail
