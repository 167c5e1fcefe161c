// An operation that only points to its details. Most operations have a recipe already, and finding that costs less than
// building an Operation would.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <variant>

#include "../../compiler/graph/operation.hpp"

namespace kiln::detail {

struct Sketch {
  struct Pieces {
    bool has_base;
    std::span<const Layout> layouts;
  };
  struct Factors {
    const ProductSpec& spec;
    const Shape &a, &b;
  };
  struct Call {
    std::shared_ptr<const Routine> routine;
    std::span<const ArrayType> inputs, results;
  };

  /// But for its size, which follows from a node's shape.
  KILN_INLINE static Sketch of(const Operation& operation);

  bool has_detail() const { return detail.index() != 0; }

  Kind kind = Kind::scalar;
  Op op = Op::copy;
  DType dtype = f32;
  uint64_t number = 0;
  std::variant<std::nullptr_t, const Layout*, const Space*, const Check*, const Pieces*, const Factors*, const Call*,
               const Operation*>  // the last for any other detail, which that one has
      detail{};
};

}  // namespace kiln::detail
