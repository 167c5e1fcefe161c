// What a node computes, apart from its inputs. A program makes the same few kinds of node over and over, so nodes share
// this part: it is written, and hashed for the signature, only once.
#pragma once

#include <array>
#include <cstdint>

#include "../../compiler/graph/operation.hpp"
#include "../../compiler/graph/signature.hpp"

namespace kiln::detail {

class Context;

struct Recipe {
  Context* context;
  int64_t size, bytes;
  Digest digest;        // of the operation's signature
  uint32_t hash;        // of all of it, roughly
  uint32_t users = 0;   // nodes, and the cache
  Operation operation;  // without a scalar's bits, which are the node's
  Shape shape;
};

/// Makes one thread's recipes, and remembers a bounded number of recent ones. Any thread may read a recipe, but only
/// that one counts its users, so the count needs no atomic.
class Recipes {
 public:
  Recipes() = default;
  Recipes(const Recipes&) = delete;
  Recipes& operator=(const Recipes&) = delete;
  ~Recipes() { forget(); }

  /// For one more user. A product's Contraction is only borrowed.
  KILN_INLINE Recipe& share(Operation&& operation, const Shape& shape, Context& context);

  static void release(Recipe* recipe) {
    if (recipe != nullptr && --recipe->users == 0) delete recipe;
  }

  KILN_INLINE void forget();

 private:
  static constexpr int set_bits = 11;

  KILN_INLINE Recipe& make(Operation&& operation, const Shape& shape, Context& context, uint32_t hash);

  std::array<std::array<Recipe*, 4>, 1 << set_bits> sets_{};  // by hash, the newest first
  Signature signature_;
};

}  // namespace kiln::detail
