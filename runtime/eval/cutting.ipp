#pragma once

#include <algorithm>

#include "../../compiler/base/sort_stably.hpp"
#include "cutting.hpp"
#include "roster.hpp"
#include "walk.hpp"

namespace kiln::detail {

namespace cutting {

// The nodes of a step are taken to be at most this share of the limit.
inline constexpr uint32_t steps_in_limit = 16;

// More than so many are a history that the program keeps, and no state.
inline constexpr size_t most_carries = 64;

/// Alike for the nodes that play one part in the steps of a loop, and for few others.
inline uint64_t likeness_of(const Node& root) {
  constexpr int depth = 6;
  uint64_t likeness = 0;
  const Node* node = &root;
  for (int k = 0; k < depth && node != nullptr && !node->evaluated(); ++k) {
    const uint64_t word = static_cast<uint64_t>(node->kind()) << 8 | static_cast<uint64_t>(node->operation().op);
    likeness = (likeness + word) * 0x9e3779b97f4a7c15;
    const Node* latest = nullptr;
    for (const NodeRef& operand : node->operands()) {
      if (operand->arity > 0 && (latest == nullptr || operand->serial > latest->serial)) latest = operand.get();
    }
    node = latest;
  }
  return likeness;
}

}  // namespace cutting

KILN_INLINE bool Cutting::is_due(const Node& node, uint32_t limit) {
  const uint32_t excess = node.pending.load(std::memory_order_relaxed) - limit, step = limit / cutting::steps_in_limit;
  const uint64_t likeness = cutting::likeness_of(node);
  const bool due = excess > 2 * step || (excess > step && likeness <= least_);
  least_ = due ? UINT64_MAX : std::min(least_, likeness);
  return due;
}

KILN_INLINE std::vector<NodeRef> Cutting::carries_beside(Node& cut, uint32_t limit) {
  const uint64_t visit = next_visit();
  const Roster::Census census;
  std::vector<Node*> recent;
  for (Node* node : census.nodes()) {
    if (&Roster::of(*node) != &Roster::of(cut) || node->context() != cut.context() || node->evaluated()) continue;
    if (node->serial + limit / cutting::steps_in_limit < cut.serial) continue;
    node->visit = visit, node->index = 0;  // counts the edges to it
    recent.push_back(node);
  }
  for (const Node* node : recent) {
    for (const NodeRef& input : node->inputs()) input->index += input->visit == visit ? 1 : 0;
  }
  std::erase_if(recent, [&](const Node* node) {
    const bool held = node->references.load(std::memory_order_relaxed) > static_cast<uint32_t>(node->index);
    return !held || node->pending.load(std::memory_order_relaxed) < limit / 2 || node->traced() || node->refused ||
           node->kind() == Kind::view || node->operation().has_results();
  });
  std::vector<NodeRef> carries;
  if (recent.size() > cutting::most_carries) return carries;
  sort_stably(recent, {}, [](const Node* node) { return node->serial; });
  carries.reserve(recent.size());
  for (Node* node : recent) {
    if (NodeRef alive = NodeRef::try_to_share(*node)) carries.push_back(std::move(alive));
  }
  return carries;
}

}  // namespace kiln::detail
