#pragma once

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "blockers.hpp"
#include "roster.hpp"

namespace kiln::detail {

namespace blocking {

// A smaller array is as soon moved.
inline constexpr int64_t least_bytes = 64 << 10;

// To move so many bytes takes about as long as to look at a node.
inline constexpr int64_t bytes_a_node = 256;

/// For each node, the pending ones outside the walk that use it, once for each edge.
using Users = std::unordered_map<const Node*, std::vector<Node*>>;

/// The first small values on each way up from the base. None if the program holds a large one, or if they add up.
inline std::vector<Node*> cut_above(const Walk::Entry& base, const Walk& walk, Users& users) {
  std::vector<Node*> cut, large{base.node};
  std::unordered_set<const Node*> seen;
  int64_t room = base.node->bytes() / 2;
  while (!large.empty()) {
    const Node* node = large.back();
    large.pop_back();
    const std::vector<Node*>& above = users[node];
    if (node->references.load(std::memory_order_acquire) > above.size() + (walk.find(*node) ? base.edges : 0))
      return {};
    for (Node* user : above) {
      if (!seen.insert(user).second) continue;
      const bool small = !user->operation().has_results() && user->bytes() <= room;
      (small ? cut : large).push_back(user);
      if (small) room -= user->bytes();
    }
  }
  return cut;
}

}  // namespace blocking

KILN_INLINE std::vector<NodeRef> Blockers::find(const Walk& walk) {
  std::vector<const Walk::Entry*> bases;
  for (const int index : walk.contested()) {
    const Walk::Entry& base = walk.entries()[index];
    if (base.node->bytes() < blocking::least_bytes || base.node->traced()) continue;
    if (base.node->context() != walk.context()) continue;  // a guest is never stored, so never overwritten
    bases.push_back(&base);
    debt_ -= base.node->bytes();
  }
  if (bases.empty() || debt_ > 0) return {};

  const Roster::Census census;
  debt_ = blocking::bytes_a_node * std::ssize(census.nodes());
  blocking::Users users;
  for (Node* node : census.nodes()) {
    if (node->context() != walk.context() || node->evaluated() || walk.find(*node) != nullptr) continue;
    if (node->traced() || node->refused) continue;
    for (const NodeRef& input : node->inputs()) users[input.get()].push_back(node);
  }
  std::vector<NodeRef> found;
  for (const Walk::Entry* base : bases) {
    for (Node* node : blocking::cut_above(*base, walk, users)) {
      if (NodeRef alive = NodeRef::try_to_share(*node)) found.push_back(std::move(alive));
    }
  }
  std::ranges::sort(found, {}, [](const NodeRef& node) { return node->serial; });  // for a signature that recurs
  return found;
}

}  // namespace kiln::detail
