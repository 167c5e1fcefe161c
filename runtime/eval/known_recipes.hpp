// A loop does the same in each step, and working out a recipe costs more than making its node.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "recipe.hpp"

namespace kiln::detail {

/// One thread's recent ones, by words that say all that they follow from. Each takes the place of any other with the
/// same hash.
template <size_t Words>
class KnownRecipes {
 public:
  using Key = std::array<uint64_t, Words>;

  KnownRecipes() = default;
  KnownRecipes(const KnownRecipes&) = delete;
  KnownRecipes& operator=(const KnownRecipes&) = delete;
  ~KnownRecipes() { forget(); }

  /// Null if it is not known.
  Recipe* find(const Key& key) const { return find(key, std::make_index_sequence<Words>()); }

  void add(const Key& key, Recipe& recipe) {
    ++recipe.users;
    replace(entries_[place_of(key, std::make_index_sequence<Words>())], {key, &recipe});
  }

  void forget() {
    for (Entry& entry : entries_) replace(entry, {});
  }

 private:
  struct Entry {
    Key key;
    Recipe* recipe;  // it counts as a user
  };
  static constexpr int place_bits = 10;

  template <size_t... K>
  Recipe* find(const Key& key, std::index_sequence<K...> all) const {
    const Entry& entry = entries_[place_of(key, all)];
    return ((entry.key[K] == key[K]) && ...) ? entry.recipe : nullptr;
  }

  template <size_t... K>
  static size_t place_of(const Key& key, std::index_sequence<K...> /*all*/) {
    const uint64_t sum = ((key[K] * (0x2545f491 * K * 2 + 1)) + ...);
    return Recipes::mix(sum, sum >> 32) >> (64 - place_bits);
  }

  static void replace(Entry& entry, const Entry& other) {
    if (Recipe* old = std::exchange(entry, other).recipe) Recipes::release(old);
  }

  std::array<Entry, 1 << place_bits> entries_{};
};

/// Of slices, and of writes to them: see ops/indexing/part_key.hpp.
using KnownParts = KnownRecipes<6>;

/// Of element-wise operations on operands of one type, and of numbers of that type.
using KnownMaps = KnownRecipes<1>;

}  // namespace kiln::detail
