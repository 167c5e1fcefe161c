// Complex numbers. Their arithmetic is composed on their parts, so it fuses, and has PyTorch's gradient: that of the
// real part, plus i times that of the imaginary part.
#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "../../compiler/graph/op.hpp"
#include "../core/array.hpp"

namespace kiln {

/// Of real arrays, which broadcast. It is complex128 if they promote to f64.
KILN_INLINE Array to_complex(const Array& real, const Array& imaginary);

/// A real array is its own.
KILN_INLINE Array conj(const Array& z);

/// From -pi to pi. Its gradient at 0 is 0.
KILN_INLINE Array angle(const Array& z);

namespace detail {

/// As apply(), for operands that promote to the complex `dtype` and broadcast to `shape`.
KILN_INLINE Array apply_complex(Op op, std::string_view name, std::span<const Array* const> operands, DType dtype,
                                const Shape& shape);

/// As astype(), where either dtype is complex.
KILN_INLINE Array cast_complex(const Array& x, DType dtype);

/// `x` as a `dtype`; or as its parts are, if it is real, since a product then has half the terms.
KILN_INLINE Array as_factor(const Array& x, DType dtype);

/// What `times`, which is linear in each of two real arrays, gives for these, of which one at least is complex.
KILN_INLINE Array bilinear(const Array& a, const Array& b,
                           const std::function<Array(const Array&, const Array&)>& times);

}  // namespace detail
}  // namespace kiln
