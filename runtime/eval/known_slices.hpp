// A loop takes the same slices in each step, and working out a slice's recipe costs more than making its node.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "recipe.hpp"

namespace kiln::detail {

/// One thread's recent ones. A slice takes the place of any other with the same hash.
class KnownSlices {
 public:
  /// The number of the source's recipe, a word for each index, and then zeros.
  using Key = std::array<uint64_t, 6>;

  KnownSlices() = default;
  KnownSlices(const KnownSlices&) = delete;
  KnownSlices& operator=(const KnownSlices&) = delete;
  ~KnownSlices() { forget(); }

  /// Null if it is not known.
  Recipe* find(const Key& key) const {
    const Slice& slice = slices_[place_of(key)];
    return slice.key == key ? slice.recipe : nullptr;
  }

  void add(const Key& key, Recipe& recipe) {
    ++recipe.users;
    replace(slices_[place_of(key)], {key, &recipe});
  }

  void forget() {
    for (Slice& slice : slices_) replace(slice, {});
  }

 private:
  struct Slice {
    Key key;
    Recipe* recipe;  // it counts as a user
  };
  static constexpr int place_bits = 10;

  static size_t place_of(const Key& key) {
    uint64_t hash = 0;
    for (const uint64_t word : key) hash = Recipes::mix(hash ^ hash >> 32, word);
    return hash >> (64 - place_bits);
  }

  static void replace(Slice& slice, const Slice& other) {
    if (Recipe* old = std::exchange(slice, other).recipe) Recipes::release(old);
  }

  std::array<Slice, 1 << place_bits> slices_{};
};

}  // namespace kiln::detail
