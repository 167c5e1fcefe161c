#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <utility>

#include "recipe.hpp"

namespace kiln::detail {

namespace interning {

// So that the cache's memory is bounded, and not only its entries.
inline constexpr size_t most_parts = 8;

inline bool is_worth_keeping(const Sketch& sketch) {
  if (const auto* pieces = std::get_if<const Sketch::Pieces*>(&sketch.detail))
    return (*pieces)->layouts.size() <= most_parts;
  if (const auto* call = std::get_if<const Sketch::Call*>(&sketch.detail))
    return (*call)->inputs.size() + (*call)->results.size() <= most_parts;
  return !std::holds_alternative<const Operation*>(sketch.detail);
}

struct Hasher {
  uint64_t hash;

  void add(int64_t word) { hash = Recipes::mix(hash, word); }

  void operator()(std::nullptr_t /*none*/) {}
  void operator()(const Operation* /*never kept*/) {}
  void operator()(const Space* space) { add(space->length), add(space->inner); }
  void operator()(const Check* check) { add(check->bound); }
  void operator()(const Layout* layout) {
    add(layout->offset);
    for (const Layout::Axis& axis : layout->axes()) add(axis.stride);
  }
  void operator()(const Sketch::Pieces* pieces) {
    for (const Layout& layout : pieces->layouts) (*this)(&layout);
  }
  void operator()(const Sketch::Factors* factors) { add(factors->a.elements()), add(factors->b.elements()); }
  void operator()(const Sketch::Call* call) {
    for (const ArrayType& type : call->inputs) add(type.shape.elements());
  }
};

/// With an operation of the same kind and shape.
struct Matcher {
  const Operation& known;

  bool operator()(std::nullptr_t /*none*/) const { return true; }
  bool operator()(const Operation* /*never kept*/) const { return false; }
  bool operator()(const Space* space) const { return known.space() == *space; }
  bool operator()(const Layout* layout) const { return known.layout() == *layout; }
  bool operator()(const Check* check) const {
    const Check& other = known.check();
    return other.operation == check->operation && other.bound == check->bound && other.from == check->from &&
           other.to == check->to && other.defect == check->defect;
  }
  bool operator()(const Sketch::Pieces* pieces) const {
    const Placement& other = known.placement();
    return other.has_base == pieces->has_base && std::ranges::equal(other.pieces, pieces->layouts);
  }
  bool operator()(const Sketch::Factors* factors) const {
    const Contraction& other = known.contraction();
    return other.spec == factors->spec && same_sizes(other.a, factors->a) && same_sizes(other.b, factors->b);
  }
  bool operator()(const Sketch::Call* call) const {
    const auto same = [](const ArrayType& a, const ArrayType& b) {
      return a.dtype == b.dtype && same_sizes(a.shape, b.shape);
    };
    const RoutineCall& other = known.call();
    return other.routine == call->routine && std::ranges::equal(other.inputs, call->inputs, same) &&
           std::ranges::equal(other.results, call->results, same);
  }

  static bool same_sizes(const auto& a, const auto& b) { return std::equal(a.begin(), a.end(), b.begin(), b.end()); }
};

struct Copier {
  Operation& fresh;
  const Shape& shape;

  void operator()(std::nullptr_t /*none*/) const {}
  void operator()(const Operation* other) const { fresh.detail = other->detail; }
  void operator()(const auto* plain) const { fresh.detail = *plain; }
  void operator()(const Sketch::Pieces* pieces) const {
    fresh.detail = Placement{pieces->has_base, {pieces->layouts.begin(), pieces->layouts.end()}};
  }
  void operator()(const Sketch::Factors* factors) const {
    fresh.detail = std::make_shared<const Contraction>(Contraction{factors->spec, factors->a, factors->b, shape});
  }
  void operator()(const Sketch::Call* call) const {
    fresh.detail = std::make_shared<const RoutineCall>(RoutineCall{
        call->routine, {call->inputs.begin(), call->inputs.end()}, {call->results.begin(), call->results.end()}});
  }
};

}  // namespace interning

KILN_INLINE Sketch Sketch::of(const Operation& operation) {
  Sketch sketch{operation.kind, operation.op, operation.dtype, operation.number};
  if (operation.detail.index() != 0) sketch.detail = &operation;
  if (operation.kind == Kind::view) sketch.detail = &operation.layout();
  if (operation.kind == Kind::reduce) sketch.detail = &operation.space();
  return sketch;
}

KILN_INLINE uint64_t Recipes::mix_detail(uint64_t hash, const Sketch& sketch) {
  interning::Hasher hasher{hash};
  std::visit(hasher, sketch.detail);
  return hasher.hash;
}

KILN_INLINE bool Recipes::has_detail(const Operation& operation, const Sketch& sketch) {
  return std::visit(interning::Matcher{operation}, sketch.detail);
}

// The number of a scalar's recipe, which has no more to it.
KILN_INLINE uint64_t Recipes::type_of(DType dtype, const Shape& shape, Context& context) {
  Recipe& scalar = share({.dtype = dtype}, shape, context);
  --scalar.users;  // the cache holds it
  return scalar.number;
}

KILN_INLINE Recipe& Recipes::add(const Sketch& sketch, const Shape& shape, Context& context, uint64_t head,
                                 uint32_t hash) {
  const int64_t size = shape.elements(), bytes = size * size_of(sketch.dtype);
  const Operation plain{sketch.kind, sketch.op, sketch.dtype, size, number_of(sketch)};
  static constinit std::atomic<uint64_t> made = 0;
  const uint64_t number = ++made;
  const uint64_t type = sketch.kind == Kind::scalar ? number : type_of(sketch.dtype, shape, context);
  std::unique_ptr<Recipe> fresh(new Recipe{{}, head, hash, 1, &context, size, bytes, {}, plain, shape, number, type});
  std::visit(interning::Copier{fresh->operation, shape}, sketch.detail);
  signature_.clear();
  if (sketch.kind != Kind::buffer) signature_.add_operation(fresh->operation);  // it has no window yet
  fresh->digest = signature_.digest();
  if (interning::is_worth_keeping(sketch)) {
    Set& set = set_of(hash);
    if (set.back() != nullptr) release(set.back());
    std::shift_right(set.begin(), set.end(), 1);
    set.front() = fresh.get();
    ++fresh->users;
  }
  return *fresh.release();
}

KILN_INLINE void Recipes::discard(Recipe* recipe) { delete recipe; }

KILN_INLINE void Recipes::forget() {
  for (Set& set : sets_) {
    for (Recipe* recipe : std::exchange(set, {})) {
      if (recipe != nullptr) release(recipe);
    }
  }
}

}  // namespace kiln::detail
