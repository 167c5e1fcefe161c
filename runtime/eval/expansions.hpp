// What calls of composed functions came to. A norm is dozens of nodes, and a backward pass hundreds, each with its
// checks, its promotion and a search for its recipe. When a call comes again, the same nodes are made from a list.
//
// They are ordinary nodes, equal in every field to those that the function would have made, so nothing else knows.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <memory>
#include <span>

#include "node.hpp"

namespace kiln::detail {

/// The nodes that a call made and still needed at its end, in their order.
struct Expansion final : Recycled {
  struct Step {
    Recipe* recipe;  // it counts as a user
    uint64_t bits;
    uint32_t serial;  // from the call's start
    uint32_t arity;
    uint32_t uses;  // by later steps, and as a result
    bool loose;
    std::shared_ptr<const Rule> rule;
    uint64_t rule_number;
  };

  Expansion() = default;
  Expansion(const Expansion&) = delete;
  Expansion& operator=(const Expansion&) = delete;
  ~Expansion() {
    for (const Step& step : steps) Recipes::release(step.recipe);
  }

  size_t weight() const { return key.size() / 4 + operands.size() / 4 + steps.size(); }

  uint64_t hash = 0;
  Scratch<uint64_t> key;
  Scratch<Step> steps;
  Scratch<int> operands;    // of each step in turn, and then the results. The inputs are numbered before the steps
  Scratch<int> input_uses;  //
  uint64_t serials = 0;     // all that the call took, for the nodes that it dropped too
  std::unique_ptr<Expansion> next;
};

/// One thread's, with a bounded weight.
class Expansions {
 public:
  static constexpr size_t most_weight = 1 << 15;

  /// The first of a list.
  const Expansion* with(uint64_t hash) const { return lists_[hash >> (64 - list_bits)].get(); }

  /// Whether a call with this hash seems to have come lately. Most that come only once so cost no list.
  KILN_INLINE bool note(uint64_t hash);
  KILN_INLINE void add(std::unique_ptr<Expansion> expansion);
  KILN_INLINE void forget();

 private:
  static constexpr int list_bits = 10, noted_bits = 16;

  std::array<std::unique_ptr<Expansion>, 1 << list_bits> lists_;
  std::bitset<1 << noted_bits> noted_;
  size_t weight_ = 0, notes_ = 0;
};

/// One call of a function that only makes nodes. Those may depend on `words`, on the settings for products, and on what
/// its distinct `inputs` show without the graph's lock: their recipes, their bits, and whether they are traced, loose
/// or evaluated scalars.
class Recall {
 public:
  /// The function at hand on this thread depends on more, or does more, so its call is not to be remembered.
  static void spoil() { ++spoilings_; }

  /// Makes the results, if the call is known. Both lists must last until remember().
  KILN_INLINE bool replay(std::span<const uint64_t> words, std::span<Node* const> inputs, std::span<NodeRef> results);

  /// Whether the function's results are wanted, after replay() has failed.
  bool is_recording() const { return recording_; }
  KILN_INLINE void remember(std::span<Node* const> results);

 private:
  template <class Visit>
  void each_word(Visit visit) const;
  inline uint64_t hash() const;
  inline bool matches(const Expansion& expansion) const;
  inline bool expand(const Expansion& expansion, std::span<NodeRef> results) const;
  inline std::unique_ptr<Expansion> list(std::span<Node* const> results) const;

  static inline constinit thread_local uint64_t spoilings_ = 0;

  std::span<const uint64_t> words_;
  std::span<Node* const> inputs_;
  uint64_t hash_ = 0, start_ = 0, spoilings_at_start_ = 0;
  bool recording_ = false;
};

}  // namespace kiln::detail
