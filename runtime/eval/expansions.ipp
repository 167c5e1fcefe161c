#pragma once

#include <algorithm>
#include <mutex>
#include <utility>

#include "../device/tuning.hpp"
#include "../host/fork.hpp"
#include "estimate.hpp"
#include "evaluate.hpp"
#include "evaluation.hpp"
#include "expansions.hpp"
#include "roster.hpp"

namespace kiln::detail {

namespace recalling {

inline constexpr auto relaxed = std::memory_order_relaxed;

/// Nodes for all the steps, with all the memory that they need, so that nothing can throw while they are linked.
inline void make_blanks(const Expansion& expansion, Node** first) {
  Roster& roster = *Roster::own();
  Node** next = first;
  try {
    for (const Expansion::Step& step : expansion.steps) {
      Node& node = roster.make(*step.recipe);
      *next++ = &node;
      if (step.arity >= Node::many) node.add_extras().inputs.resize(step.arity);
      if (!step.rule) continue;
      node.add_extras().rule = step.rule;
      node.extras()->rule_number = step.rule_number;
    }
  } catch (...) {
    while (next != first) destroy(*--next);
    throw;
  }
}

}  // namespace recalling

KILN_INLINE bool Expansions::note(uint64_t hash) {
  const size_t bit = hash >> (64 - noted_bits);
  if (noted_[bit]) return true;
  if (++notes_ % (noted_.size() / 32) == 0) noted_.reset();
  noted_[bit] = true;
  return false;
}

KILN_INLINE void Expansions::add(std::unique_ptr<Expansion> expansion) {
  if (weight_ + expansion->weight() > most_weight) forget();
  weight_ += expansion->weight();
  std::unique_ptr<Expansion>& first = lists_[expansion->hash >> (64 - list_bits)];
  expansion->next = std::move(first);
  first = std::move(expansion);
}

KILN_INLINE void Expansions::forget() {
  for (std::unique_ptr<Expansion>& first : lists_) first.reset();
  weight_ = 0;
}

template <class Visit>
void Recall::each_word(Visit visit) const {
  visit(product_settings.load(recalling::relaxed) << 32 | words_.size());
  for (const uint64_t word : words_) visit(word);
  for (const Node* input : inputs_) {
    const bool scalar = input->kind() == Kind::scalar;
    visit(input->recipe->number << 3 | (input->traced() ? 4U : 0U) | (input->loose.load(recalling::relaxed) ? 2U : 0U) |
          (scalar && input->pending.load(recalling::relaxed) == 0 ? 1U : 0U));
    if (scalar) visit(input->bits);
  }
}

inline uint64_t Recall::hash() const {
  uint64_t hash = 0;
  each_word([&](uint64_t word) { hash = Recipes::mix(hash ^ hash >> 32, word); });
  return hash;
}

inline bool Recall::matches(const Expansion& expansion) const {
  if (expansion.hash != hash_) return false;
  const uint64_t *next = expansion.key.data(), *const end = next + expansion.key.size();
  bool equal = true;
  each_word([&](uint64_t word) { equal = equal && next != end && *next++ == word; });
  return equal && next == end;
}

KILN_INLINE bool Recall::replay(std::span<const uint64_t> words, std::span<Node* const> inputs,
                                std::span<NodeRef> results) {
  if (Roster::own() == nullptr) return false;
  words_ = words, inputs_ = inputs, start_ = Node::last_serial;
  for (const Node* input : inputs) {
    if (input->body != 0) return false;
    start_ = std::max(start_, input->serial);
  }
  hash_ = hash();
  Expansions& known = Roster::own()->expansions();
  for (const Expansion* expansion = known.with(hash_); expansion != nullptr; expansion = expansion->next.get()) {
    if (matches(*expansion)) return expand(*expansion, results);
  }
  recording_ = known.note(hash_);
  spoilings_at_start_ = spoilings_;
  Node::last_serial = start_;  // so the call's nodes are those with higher numbers
  return false;
}

// Each node starts with all its references, so its edges need no atomic operation.
inline bool Recall::expand(const Expansion& expansion, std::span<NodeRef> results) const {
  using recalling::relaxed;
  refuse_if_forked();
  Scratch<Node*> nodes(inputs_.size() + expansion.steps.size());
  Node** next = std::copy(inputs_.begin(), inputs_.end(), nodes.data());
  recalling::make_blanks(expansion, next);
  bool has_traces = false;
  for (size_t k = 0; k < inputs_.size(); ++k) {
    if (expansion.input_uses[k] > 0) inputs_[k]->references.fetch_add(expansion.input_uses[k], relaxed);
    has_traces |= inputs_[k]->traces.latest != 0;
  }
  const int* operand = expansion.operands.data();
  uint32_t most_pending = 0;
  for (const Expansion::Step& step : expansion.steps) {
    Node& node = **next++;
    NodeRef* const edges = step.arity < Node::many ? node.few_inputs.data() : node.extras()->inputs.data();
    const uint32_t operands = node.kind() == Kind::view ? 1 : step.arity;
    Estimate estimate;
    for (uint32_t k = 0; k < step.arity; ++k) {
      Node& input = *nodes[*operand++];
      new (edges + k) NodeRef(&input);  // over a null
      if (has_traces) node.traces.inherit(input.traces);
      if (k < operands) estimate.add(input);
    }
    node.arity = static_cast<uint8_t>(std::min<uint32_t>(step.arity, Node::many));
    if (step.rule && node.kind() == Kind::view) node.follow_rule();
    node.bits = step.bits, node.serial = start_ + step.serial;
    const uint32_t pending = estimate.pending(node.serial);
    most_pending = std::max(most_pending, pending);
    node.pending.store(pending, relaxed);
    node.loose.store(step.loose, relaxed);
    node.references.store(step.uses, relaxed);
    if (step.arity > 0) Roster::list(node);
  }
  for (NodeRef& result : results) result = NodeRef(nodes[*operand++]);

  // The function itself is to meet the limit, so that where a long graph is cut does not depend on what is known.
  const bool within = most_pending <= pending_limit.load(relaxed);
  if (within) Node::last_serial = start_ + expansion.serials;
  if (!within) std::fill(results.begin(), results.end(), NodeRef());
  return within;
}

// Null unless the results follow from the inputs alone, on their device.
inline std::unique_ptr<Expansion> Recall::list(std::span<Node* const> results) const {
  const auto is_bound = [](const Node* input) { return !input->loose.load(recalling::relaxed); };
  const auto bound = std::find_if(inputs_.begin(), inputs_.end(), is_bound);
  if (bound == inputs_.end()) return nullptr;
  auto expansion = std::make_unique<Expansion>();
  expansion->serials = Node::last_serial - start_;
  expansion->input_uses.resize(inputs_.size());
  Scratch<Node*> needed(expansion->serials);  // by serial

  refuse_if_forked();
  const std::lock_guard lock(Evaluator::only().mutex);
  const uint64_t visit = next_visit();
  int count = 0;
  for (Node* input : inputs_) input->visit = visit, input->index = count++;
  const auto need = [&](Node* node) {
    if (node->serial > start_) needed[node->serial - start_ - 1] = node;
    return node->serial > start_ || node->visit == visit;
  };
  if (!std::all_of(results.begin(), results.end(), need)) return nullptr;
  for (size_t k = needed.size(); k-- > 0;) {
    if (needed[k] == nullptr) continue;
    if (needed[k]->evaluated() || needed[k]->context() != (*bound)->context()) return nullptr;
    for (const NodeRef& input : needed[k]->inputs()) {
      if (!need(input.get())) return nullptr;
    }
  }

  const auto use = [&](const Node& node) {
    const auto place = static_cast<size_t>(node.index);
    if (place < inputs_.size()) ++expansion->input_uses[place];
    if (place >= inputs_.size()) ++expansion->steps[place - inputs_.size()].uses;
    expansion->operands.push_back(node.index);
  };
  for (Node* node : needed) {
    if (node == nullptr) continue;
    node->visit = visit, node->index = count++;
    for (const NodeRef& input : node->inputs()) use(*input.get());
    Expansion::Step step{node->recipe,
                         node->bits,
                         static_cast<uint32_t>(node->serial - start_),
                         static_cast<uint32_t>(node->inputs().size()),
                         0,
                         node->loose.load(),
                         nullptr,
                         0};
    if (node->rule() != nullptr) {
      Node::Extras& extras = *node->extras();
      if (extras.rule_number == 0) extras.rule_number = next_visit();
      step.rule = extras.rule, step.rule_number = extras.rule_number;
    }
    expansion->steps.push_back(std::move(step));
    ++node->recipe->users;
  }
  for (const Node* result : results) use(*result);
  return expansion;
}

KILN_INLINE void Recall::remember(std::span<Node* const> results) {
  // One call must not push out all the others.
  const size_t weight = Node::last_serial - start_ + (words_.size() + inputs_.size()) / 4;
  if (spoilings_ != spoilings_at_start_ || weight > Expansions::most_weight / 2) return;
  std::unique_ptr<Expansion> expansion = list(results);
  if (!expansion) return;
  each_word([&](uint64_t word) { expansion->key.push_back(word); });
  expansion->hash = hash();
  // Another thread may have ended a trace or evaluated an input meanwhile.
  if (expansion->hash == hash_) Roster::own()->expansions().add(std::move(expansion));
}

}  // namespace kiln::detail
