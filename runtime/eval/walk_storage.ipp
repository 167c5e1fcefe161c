// What an evaluation stores, and which of its inputs it may overwrite.
#pragma once

#include <algorithm>

#include "walk.hpp"

namespace kiln::detail {

namespace storing {

// A smaller array that a step replaces is not worth a search for what would keep it.
inline constexpr int64_t least_replaced = 256 << 10;

/// A sliver of a large value, which left lazy would keep all of that value in memory.
inline bool is_probe(const Node& view) {
  const Node& source = *view.inputs()[0].get();
  return source.kind() != Kind::iota && source.size() >= 4096 && view.size() <= source.size() / 256;
}

/// A dear value under a rule that no gradient can ask for any more. It has that value's buffer, and left lazy would
/// keep all the rule's inputs.
inline bool is_spent_alias(const Node& view) {
  return view.inputs().size() > 1 && !view.traced() && Walk::is_dear(*view.inputs()[0].get(), *view.context());
}

/// Whether leaving it lazy would store much more than itself, as a running total of products would.
inline bool keeps_much(const Walk::Entry& entry, bool sparing) {
  const auto bytes = static_cast<float>(entry.node->bytes());
  return entry.kept > (sparing ? bytes : 4 * bytes + (1 << 20));
}

/// Whether it is cheaper to store than to copy the array that it follows from, before that is overwritten.
inline bool is_in_the_way(const Walk::Entry& entry) {
  return entry.blocks > 0 && entry.blocks >= 2 * static_cast<float>(entry.node->bytes());
}

}  // namespace storing

KILN_INLINE void Walk::find_blockers() {
  for (const int base : bases_) {
    Entry& entry = entries_[base];
    if (entry.root) continue;
    if (entry.node->references.load(std::memory_order_acquire) > entry.edges) {
      contested_.push_back(base);
      continue;
    }
    entry.blocks = static_cast<float>(entry.node->bytes());
    if (entry.window >= 0 && windows_[entry.window].plain()) buffers_[windows_[entry.window].buffer].base = true;
  }
  for (const Memory& memory : windows_) {
    Entry& entry = entries_[memory.entry];
    const InputBuffer& input = buffers_[memory.buffer];
    if (input.replaced || (input.base && !entry.node->holder().buffer))
      entry.blocks = static_cast<float>((*input.buffer)->bytes);
  }
}

KILN_INLINE void Walk::spread_blockers(size_t end) {
  for (Entry& entry : std::span(entries_).first(end)) {
    if (entry.window >= 0 || entry.dear || entry.node->operation().has_results()) continue;
    for (const NodeRef& input : entry.node->operands())
      entry.blocks = std::max(entry.blocks, entries_[input->index].blocks);
  }
}

// A named temporary that was fused away stays lazy, until it has to be computed a second time. What is dear, or could
// get other bits from another kernel, is stored the first time, even if only a gradient may ask for it.
inline bool Walk::should_store(const Entry& entry, bool sparing) const {
  const Node& node = *entry.node;
  if (node.context() != context_) return false;
  if (entry.wanted && storing::is_in_the_way(entry)) return true;
  if (entry.window >= 0) return false;
  if (entry.root) return true;
  switch (node.kind()) {
    case Kind::reduce:  // the statistics of a middle's rows are found again with it, so that the two agree
    case Kind::product:
      if (entry.dear && !(node.kind() == Kind::reduce && entry.folds && entry.spread)) return entry.alive;
      [[fallthrough]];
    case Kind::map:
    case Kind::gather: return entry.wanted && (node.computed_before || storing::keeps_much(entry, sparing));
    case Kind::scalar:
    case Kind::check:
    case Kind::iota: return false;
    case Kind::view: return entry.wanted && (storing::is_probe(node) || storing::is_spent_alias(node));
    case Kind::place:
    case Kind::result: return entry.wanted;
    default: return entry.alive;
  }
}

KILN_INLINE void Walk::want_memos(size_t most) {
  for (const Memorable& call : memorable_) {
    if (to_remember_.size() == most || std::ranges::count(to_remember_, call.place, &Memorable::place) > 0) continue;
    to_remember_.push_back(call);
    entries_[call.entry].wanted = true;
  }
}

KILN_INLINE void Walk::decide(bool sparing, std::span<Node* const> dropped) {
  spilt_bytes_ = 0, lasting_.clear();
  bool replaces = false;
  for (const Node* node : dropped) {
    if (node->visit != visit_) continue;
    Entry& entry = entries_[node->index];
    ++entry.edges;
    if (entry.window >= 0 && windows_[entry.window].plain() && node->bytes() >= storing::least_replaced)
      replaces = buffers_[windows_[entry.window].buffer].replaced = true;
  }
  bool to_spread = !bases_.empty() || replaces;
  if (to_spread) find_blockers();
  for (size_t k = entries_.size(); k-- > 0;) {
    Entry& entry = entries_[k];
    const Node& node = *entry.node;
    entry.wanted |= entry.root || node.references.load(std::memory_order_acquire) > entry.edges;
    entry.alive |= entry.wanted;
    if (has_middles_ && !entry.dear && entry.window < 0) {
      for (const NodeRef& input : node.operands())
        entries_[input->index].spread |= entry.spread || (node.kind() == Kind::view && node.size() > input->size());
    }
    if (!entry.alive) continue;
    lasting_.push_back(static_cast<int>(k));
    if (entry.wanted && !entry.root && entry.window < 0 && std::exchange(to_spread, false)) spread_blockers(k + 1);
    entry.stored = should_store(entry, sparing);
    if (entry.stored && !entry.root) spilt_bytes_ += node.bytes();
    if (entry.window >= 0 && !entry.stored) buffers_[windows_[entry.window].buffer].needed = true;
    if (entry.stored && !node.traced()) continue;
    for (const NodeRef& input : node.inputs()) {
      if (input->visit != visit_) continue;
      Entry& source = entries_[input->index];
      source.alive = true;
      source.wanted |= entry.wanted && !entry.stored;
    }
  }
  for (InputBuffer& input : buffers_) {
    const BufferRef& buffer = *input.buffer;
    if (!input.needed && !buffer->foreign && buffer.use_count() == input.owners) input.donated_bytes = buffer->bytes;
  }
}

}  // namespace kiln::detail
