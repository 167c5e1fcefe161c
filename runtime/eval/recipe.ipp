#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "recipe.hpp"

namespace kiln::detail {

namespace interning {

// So that the cache's memory is bounded, and not only its entries.
inline constexpr size_t most_pieces = 8;

inline bool is_worth_keeping(const Operation& operation) {
  return operation.kind == Kind::place ? operation.placement().pieces.size() <= most_pieces : !operation.has_results();
}

/// Enough to spread a program's recipes over the sets.
inline uint32_t hash_of(const Operation& operation, const Shape& shape) {
  uint64_t hash = 0;
  const auto mix = [&](auto word) { hash = (hash + static_cast<uint64_t>(word)) * 0x9e3779b97f4a7c15; };
  const auto mix_layout = [&](const Layout& layout) {
    mix(layout.offset);
    for (const Layout::Axis& axis : layout.axes()) mix(axis.stride);
  };
  mix(static_cast<uint64_t>(operation.kind) | static_cast<uint64_t>(operation.op) << 8 |
      static_cast<uint64_t>(operation.dtype) << 16 | operation.number << 24);
  for (const int64_t size : shape) mix(size);
  switch (operation.kind) {
    case Kind::view: mix_layout(operation.layout()); break;
    case Kind::place: std::ranges::for_each(operation.placement().pieces, mix_layout); break;
    case Kind::reduce: mix(operation.space().length); break;
    case Kind::check: mix(operation.check().bound); break;
    case Kind::product: std::ranges::for_each(operation.contraction().b, mix); break;
    default: break;
  }
  return static_cast<uint32_t>(hash >> 32);
}

/// But for their sizes, which follow from the shapes.
inline bool are_same(const Operation& a, const Operation& b) {
  if (a.kind != b.kind || a.op != b.op || a.dtype != b.dtype || a.number != b.number) return false;
  switch (a.kind) {
    case Kind::map: return a.op != Op::custom || &a.snippet() == &b.snippet();
    case Kind::view: return a.layout() == b.layout();
    case Kind::place:
      return a.placement().has_base == b.placement().has_base && a.placement().pieces == b.placement().pieces;
    case Kind::reduce: return a.space() == b.space();
    case Kind::check: {
      const Check &x = a.check(), &y = b.check();
      return x.operation == y.operation && x.bound == y.bound && x.from == y.from && x.to == y.to;
    }
    case Kind::product: {
      const Contraction &x = a.contraction(), &y = b.contraction();
      return x.spec == y.spec && x.a == y.a && x.b == y.b && x.result == y.result;
    }
    default: return true;
  }
}

}  // namespace interning

KILN_INLINE Recipe& Recipes::share(Operation&& operation, const Shape& shape, Context& context) {
  if (!interning::is_worth_keeping(operation)) return make(std::move(operation), shape, context, 0);
  const uint32_t hash = interning::hash_of(operation, shape);
  auto& set = sets_[hash >> (32 - set_bits)];
  for (Recipe* known : set) {
    if (known == nullptr || known->hash != hash || known->context != &context) continue;
    if (known->shape != shape || !interning::are_same(known->operation, operation)) continue;
    ++known->users;
    return *known;
  }
  Recipe& fresh = make(std::move(operation), shape, context, hash);
  release(set.back());
  std::shift_right(set.begin(), set.end(), 1);
  set.front() = &fresh;
  ++fresh.users;
  return fresh;
}

KILN_INLINE Recipe& Recipes::make(Operation&& operation, const Shape& shape, Context& context, uint32_t hash) {
  const int64_t size = shape.elements(), bytes = size * size_of(operation.dtype);
  operation.size = size;
  if (operation.kind == Kind::product) operation.detail = std::make_shared<const Contraction>(operation.contraction());
  signature_.clear();
  if (operation.kind != Kind::buffer) signature_.add_operation(operation);  // it has no window yet
  return *new Recipe{&context, size, bytes, signature_.digest(), hash, 1, std::move(operation), shape};
}

KILN_INLINE void Recipes::forget() {
  for (auto& set : sets_) std::ranges::for_each(std::exchange(set, {}), release);
}

}  // namespace kiln::detail
