// Arrays that follow a rule. They are lazy, and take no memory until they are evaluated.
#pragma once

#include <array>
#include <optional>
#include <type_traits>

#include "../core/creation.hpp"

namespace kiln {

namespace detail {

KILN_INLINE Array filled_like(std::string_view op, const Array& like, Constant value, std::optional<DType> dtype);
KILN_INLINE Array whole_steps(Int from, Int to, Int by, DType dtype);
KILN_INLINE Array real_steps(double start, double stop, double step, double count, DType dtype);

}  // namespace detail

// With the shape of `like` and, unless one is given, its dtype.
template <detail::HostElement T>
Array full_like(const Array& like, T value, std::optional<DType> dtype = {}) {
  return detail::filled_like("full_like", like, detail::Constant(value), dtype);
}
inline Array zeros_like(const Array& like, std::optional<DType> dtype = {}) { return full_like(like, 0, dtype); }
inline Array ones_like(const Array& like, std::optional<DType> dtype = {}) { return full_like(like, 1, dtype); }

/// start, start + step, ... short of stop. Integers give i32 and floats f32, unless a dtype is given.
template <Number A, Number B, Number C = int>
Array arange(A start, B stop, C step = 1, std::optional<DType> dtype = {}) {
  if constexpr (std::floating_point<std::common_type_t<A, B, C>>) {
    // Counted in the arguments' own precision, in which 0.3F is three times 0.1F.
    using Real = std::common_type_t<A, B, C>;
    using Wide = std::common_type_t<Real, double>;  // a bound may be an integer that no float holds
    const Real count = static_cast<Real>(static_cast<Wide>(stop) - static_cast<Wide>(start)) / static_cast<Real>(step);
    return detail::real_steps(start, stop, step, count, dtype.value_or(f32));
  } else {
    return detail::whole_steps(start, stop, step, dtype.value_or(i32));
  }
}
template <Number A, Number B>
Array arange(A start, B stop, DType dtype) {
  return arange(start, stop, 1, dtype);
}

/// `count` evenly spaced floats. The first is exactly `start`, and the last exactly `stop`.
KILN_INLINE Array linspace(double start, double stop, Int count, DType dtype = f32);

/// Ones on a diagonal: the main one, or so many places above it.
KILN_INLINE Array eye(Int rows, Int columns, Int diagonal = 0, DType dtype = f32);
inline Array eye(Int rows, Int columns, DType dtype) { return eye(rows, columns, 0, dtype); }
inline Array eye(Int size, DType dtype = f32) { return eye(size, size, 0, dtype); }

/// With ij, vector k runs along axis k of the grid. With xy the first two are swapped, as in a picture.
enum class Indexing : uint8_t { xy, ij };

/// Each vector, broadcast over the grid that they span.
KILN_INLINE Arrays meshgrid(const Arrays& vectors, Indexing indexing = Indexing::xy);

/// For structured bindings: auto [x, y] = meshgrid(columns, rows).
inline std::array<Array, 2> meshgrid(const Array& first, const Array& second, Indexing indexing = Indexing::xy) {
  const Arrays grids = meshgrid(Arrays{first, second}, indexing);
  return {grids[0], grids[1]};
}

}  // namespace kiln
