#pragma once

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <utility>

#include "../device/context.hpp"
#include "../settings/settings.hpp"
#include "hoards.hpp"
#include "lane.hpp"
#include "roster.hpp"

namespace kiln::detail {

namespace hoarding {

// What a value keeps must be so many times its own size.
inline constexpr double worthwhile = 1.5;

// The looks that a hoard is left alone for. A program may read a loss, and a metric, before it uses their gradients.
inline constexpr int patience = 2;

// A look at so many nodes costs about as much as a tenth of a launch.
inline constexpr int64_t nodes_a_call = 32;

/// How far the memory in use may rise above `bytes` unexamined. It is a power of two, so that a loop's hoards have few
/// lengths and need few plans.
inline int64_t leeway(int64_t bytes, int64_t nodes) {
  const int64_t wanted = std::max({bytes / 8, 256 * nodes, slack_bytes / 4});
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::min(wanted, room_beside(bytes) / 4))));
}

enum class Quarry : uint8_t { lasting, all, dependants };

/// Each buffer that only pending nodes keep is shared out equally among its users, and theirs, up to the nodes that the
/// program holds. No node is freed while this lasts.
class Survey {
 public:
  Survey(Quarry quarry, const Walk* walk) : quarry_(quarry), walk_(walk), visit_(next_visit()) {
    for (Node* node : census_.nodes()) {
      if (Lane::is_busy(*node->context())) continue;
      if (node->traced() || (node->refused && quarry == Quarry::lasting)) continue;
      if (node->window() && quarry != Quarry::dependants) slices_.push_back(node);
      if (!node->evaluated() && !in_walk(*node)) facts_.push_back({node});
    }
    std::ranges::sort(facts_, {}, [](const Facts& facts) { return facts.node->serial; });
    pending_ = facts_.size();
    for (size_t k = 0; k < pending_; ++k) number(k);
    for (size_t k = 0; k < pending_; ++k) count_edges(*facts_[k].node);
    for (size_t k = pending_; k < facts_.size(); ++k) weigh_memory(facts_[k]);
    for (size_t k = 0; k < pending_; ++k) weigh_pending(facts_[k]);
  }

  int64_t nodes() const { return std::ssize(census_.nodes()); }

  /// From each node that the program holds, the way leads down to where the least has to be stored.
  std::vector<NodeRef> hoarders() {
    std::vector<NodeRef> found;
    for (size_t k = pending_; k-- > 0;) {
      const Facts& facts = facts_[k];
      if (facts.kept == 0 || !(facts.examined || facts.held())) continue;
      Node& node = *facts.node;
      const auto bytes = static_cast<double>(node.bytes());
      if (may_store(facts) && facts.kept >= worthwhile * bytes && bytes <= facts.least) {
        if (NodeRef alive = NodeRef::try_to_share(node)) found.push_back(std::move(alive));
        continue;
      }
      for (const NodeRef& input : node.operands()) facts_[input->index].examined = true;
    }
    std::ranges::reverse(found);
    add_slices(found);
    return found;
  }

 private:
  struct Facts {
    Node* node;
    const Walk::Entry* entry = nullptr;
    uint32_t edges = 0;  // from pending nodes
    double kept = 0;     // its share of the bytes that nothing else keeps
    double least = 0;    // the same, if its ancestors were evaluated where that saves most
    bool examined = false;

    bool held() const {
      return node->references.load(std::memory_order_relaxed) > edges + (entry != nullptr ? entry->edges : 0);
    }
  };

  /// A view is left to its users, and a routine or a scan to its results.
  static bool may_store(const Facts& facts) {
    return facts.node->kind() == Kind::view ? facts.held() : !facts.node->operation().has_results();
  }

  /// Those of buffers that nothing else has, and that they cover little of.
  void add_slices(std::vector<NodeRef>& found) const {
    std::unordered_map<const Buffer*, std::pair<long, int64_t>> uses;  // how many, and their bytes
    for (const Node* slice : slices_) {
      auto& [count, bytes] = uses[slice->buffer.get()];
      ++count, bytes += slice->bytes();
    }
    for (Node* slice : slices_) {
      const BufferRef& buffer = slice->buffer;
      const auto [count, bytes] = uses.at(buffer.get());
      if (count != buffer.use_count() || buffer->foreign || 4 * bytes > buffer->bytes) continue;
      if (NodeRef alive = NodeRef::try_to_share(*slice)) found.push_back(std::move(alive));
    }
  }

  const Walk::Entry* in_walk(const Node& node) const { return walk_ != nullptr ? walk_->find(node) : nullptr; }

  void number(size_t k) {
    facts_[k].node->visit = visit_;
    facts_[k].node->index = static_cast<int32_t>(k);
  }

  void count_edges(const Node& node) {
    for (const NodeRef& input : node.inputs()) {
      if (input->visit != visit_) {
        facts_.push_back({input.get(), quarry_ == Quarry::dependants ? in_walk(*input.get()) : nullptr});
        number(facts_.size() - 1);
      }
      ++facts_[input->index].edges;
    }
  }

  void weigh_memory(Facts& facts) const {
    const auto add = [&](const BufferRef& buffer) {
      if (!buffer || buffer->foreign) return;
      if (std::exchange(buffer->visit, visit_) != visit_) ++buffer->looks;
      if (patient_ && buffer->looks <= patience) return;
      facts.least = facts.kept += static_cast<double>(buffer->bytes) / static_cast<double>(buffer.use_count());
    };
    if (facts.held()) return;
    if (quarry_ == Quarry::dependants) {
      if (const Walk::Entry* entry = facts.entry; entry != nullptr && !entry->root)
        facts.least = facts.kept = entry->stored ? static_cast<double>(facts.node->bytes()) : entry->kept;
      return;
    }
    add(facts.node->buffer);
    for (const NodeRef& result : facts.node->results()) add(result->buffer);
  }

  void weigh_pending(Facts& facts) const {
    for (const NodeRef& input : facts.node->inputs()) {
      const Facts& from = facts_[input->index];
      if (from.held()) continue;
      const bool shrinks = std::cmp_less(input->index, pending_) && may_store(from);
      facts.kept += from.kept / from.edges;
      facts.least += std::min(from.least, shrinks ? static_cast<double>(input->bytes()) : from.least) / from.edges;
    }
  }

  Quarry quarry_;
  bool patient_ = quarry_ == Quarry::lasting && room_beside(bytes_in_use()) > bytes_in_use();
  const Walk* walk_;
  uint64_t visit_;
  Roster::Census census_;
  std::vector<Facts> facts_;   // of the pending nodes, inputs first, and then of their other inputs
  std::vector<Node*> slices_;  // evaluated views
  size_t pending_ = 0;
};

}  // namespace hoarding

KILN_INLINE int64_t room_beside(int64_t bytes) {
  return std::max<int64_t>(memory_limit().value_or(INT64_MAX) - bytes, 0);
}

KILN_INLINE bool Hoards::worth_a_look() {
  constexpr auto relaxed = std::memory_order_relaxed;
  const int64_t in_use = bytes_in_use(), lowest = lowest_.load(relaxed), debt = debt_.load(relaxed);
  if (debt > 0) debt_.store(debt - 1, relaxed);
  if (in_use <= lowest) {
    lowest_.store(in_use, relaxed);
    return false;
  }
  const int64_t mark = debt > 0 ? at_look_.load(relaxed) : lowest;
  return in_use - mark > hoarding::leeway(mark, nodes_.load(relaxed));
}

KILN_INLINE std::vector<NodeRef> Hoards::find_lasting() {
  hoarding::Survey survey(hoarding::Quarry::lasting, nullptr);
  nodes_ = survey.nodes();
  debt_ = survey.nodes() / hoarding::nodes_a_call;
  return survey.hoarders();
}

KILN_INLINE void Hoards::mark_level() { at_look_ = lowest_ = bytes_in_use(); }

KILN_INLINE std::vector<NodeRef> Hoards::find_all(const Walk* walk) {
  return hoarding::Survey(hoarding::Quarry::all, walk).hoarders();
}

KILN_INLINE std::vector<NodeRef> Hoards::find_dependants(const Walk& walk) {
  return hoarding::Survey(hoarding::Quarry::dependants, &walk).hoarders();
}

}  // namespace kiln::detail
