// What a node computes, apart from its inputs. A program makes the same few kinds of node over and over, so nodes share
// this part: it is written, and hashed for the signature, only once.
#pragma once

#include <array>
#include <cstdint>

#include "../../compiler/graph/signature.hpp"
#include "../host/recycler.hpp"
#include "sketch.hpp"

namespace kiln::detail {

class Context;

struct Recipe final : Recycled {
  uint64_t head;   // the operation's kind, op, dtype and number
  uint32_t hash;   // of enough to tell most recipes apart
  uint32_t users;  // nodes, and the cache
  Context* context;
  int64_t size, bytes;
  Digest digest;        // of the operation's signature
  Operation operation;  // without a scalar's bits, which are the node's
  Shape shape;
  uint64_t number;  // no other recipe ever has it
  uint64_t type;    // equal only for one dtype, shape and device, and then nearly always

  // Its part of an outline, once one has asked. Under the graph's lock.
  Digest structure{};
  Scratch<int64_t> numbers{};
};

/// Makes one thread's recipes, and remembers a bounded number of recent ones. Any thread may read a recipe, but only
/// that one counts its users, so the count needs no atomic.
class Recipes {
 public:
  Recipes() = default;
  Recipes(const Recipes&) = delete;
  Recipes& operator=(const Recipes&) = delete;
  ~Recipes() { forget(); }

  /// For one more user.
  Recipe& share(const Sketch& sketch, const Shape& shape, Context& context) {
    const uint64_t head = static_cast<uint64_t>(sketch.kind) | static_cast<uint64_t>(sketch.op) << 8 |
                          static_cast<uint64_t>(sketch.dtype) << 16 | number_of(sketch) << 24;
    uint64_t mixed = mix(0, head);
    for (const int64_t size : shape) mixed = mix(mixed, size);
    const auto hash = static_cast<uint32_t>((sketch.has_detail() ? mix_detail(mixed, sketch) : mixed) >> 32);
    for (Recipe* known : set_of(hash)) {
      if (known == nullptr || known->hash != hash || known->head != head || known->context != &context) continue;
      if (known->shape != shape || (sketch.has_detail() && !has_detail(known->operation, sketch))) continue;
      ++known->users;
      return *known;
    }
    return add(sketch, shape, context, head, hash);
  }

  static void release(Recipe* recipe) {
    if (--recipe->users == 0) discard(recipe);
  }

  KILN_INLINE void forget();

  static uint64_t mix(uint64_t hash, uint64_t word) { return (hash + word) * 0x9e3779b97f4a7c15; }

 private:
  using Set = std::array<Recipe*, 4>;  // the newest first
  static constexpr int set_bits = 11;

  static uint64_t number_of(const Sketch& sketch) { return sketch.kind == Kind::scalar ? 0 : sketch.number; }
  Set& set_of(uint32_t hash) { return sets_[hash >> (32 - set_bits)]; }

  KILN_INLINE static uint64_t mix_detail(uint64_t hash, const Sketch& sketch);
  KILN_INLINE static bool has_detail(const Operation& operation, const Sketch& sketch);
  KILN_INLINE uint64_t type_of(DType dtype, const Shape& shape, Context& context);
  KILN_INLINE Recipe& add(const Sketch& sketch, const Shape& shape, Context& context, uint64_t head, uint32_t hash);
  KILN_INLINE static void discard(Recipe* recipe);

  std::array<Set, 1 << set_bits> sets_{};
  Signature signature_;
};

}  // namespace kiln::detail
