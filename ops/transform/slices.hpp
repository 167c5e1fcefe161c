// Records what is done to one slice, on placeholders, and then makes each of those nodes again for all the slices.
//
// The graph is transformed only once it is whole, so no operation needs to know of it, and a gradient that was taken
// meanwhile is a graph like any other. A derivative of an operation's own is transformed when a gradient asks for it.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "../core/array.hpp"
#include "../core/open_body.hpp"
#include "batch.hpp"

namespace kiln::detail {

class Slices {
 public:
  explicit Slices(int64_t count) : count_(count) {}

  /// With the dtype and device of `like`. It must be bound before anything that follows from it is resolved.
  Array placeholder(const Array& like, const Shape& shape) const { return body_.placeholder(like, shape); }

  /// Says that the placeholder stands for each of the equal parts of `all`.
  KILN_INLINE void bind(const Array& placeholder, const Array& all);

  /// Both of the above.
  KILN_INLINE Array slice(const Array& all, const Shape& shape);

  /// The values for all the slices. Those that follow from no placeholder are shared, as is an Array().
  KILN_INLINE Batched resolve(const Arrays& values) const;

 private:
  struct Binding {
    Array inside, outside;
  };

  OpenBody body_{OpenBody::Use::slices};
  int64_t count_;
  std::unordered_map<const Node*, Binding> bindings_;
};

}  // namespace kiln::detail
