// Discrete Fourier transforms, with NumPy's meanings. They are lazy, and have gradients.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "../../compiler/base/format.hpp"
#include "../arrange/rearrange.hpp"
#include "../core/rule.hpp"
#include "../core/views.hpp"
#include "../elementwise/complex.hpp"
#include "../elementwise/elementwise.hpp"
#include "../indexing/concat.hpp"
#include "../transform/batch.hpp"
#include "plans.hpp"

namespace kiln {

namespace fft {

/// Which direction is divided by the length. With `ortho`, both are by its root.
enum class Norm : uint8_t { backward, ortho, forward };

struct Options {
  std::optional<int64_t> length{};  // of the signal: the input is cut, or padded with zeros
  int axis = -1;
  Norm norm = Norm::backward;
};

struct AxesOptions {
  std::vector<int64_t> lengths{};  // one for each axis. If no axes are named, these are of the last ones
  Norm norm = Norm::backward;
};

}  // namespace fft

namespace detail::fourier {

inline Array slice(const Array& x, int axis, const Index& part) {
  std::vector<Index> indices(static_cast<size_t>(axis), _);
  indices.push_back(part);
  return x(indices);
}

/// Cut, or padded with zeros.
inline Array resized(const Array& x, int axis, int64_t length) {
  const int64_t size = x.shape()[axis];
  if (length <= size) return slice(x, axis, range(0, length));
  return concat({x, scalar(0, x.dtype(), spliced(x.shape(), axis, axis + 1, {length - size}), &x)}, axis);
}

/// For vmap(), whose slices are further lines. `transform` works along the middle of [outer, length, inner].
inline std::shared_ptr<const Rule> on_more_lines(const Array& x, int axis,
                                                 std::function<Array(const Array&)> transform) {
  const auto batching = [lines = around(x.shape(), axis), transform = std::move(transform)](const Batched& inputs) {
    const Array all = transform(inputs.rows(0, lines, lines[0], false));
    return Arrays{reshaped(all, {inputs.count, all.size() / inputs.count})};
  };
  return std::make_shared<const Rule>(Rule{{}, batching});
}

inline Array complex_along(const Array& z, int axis, bool inverse) {
  const Shape lines = around(z.shape(), axis);
  const int64_t length = lines[1];
  if (z.size() == 0 || length == 1) return z;
  const Job job = plan_for({lines[0], length, lines[2], z.dtype(), inverse, false}, z);
  const auto rule = on_more_lines(z, axis, [=](const Array& all) { return complex_along(all, 1, inverse); });
  return with_derivative(job(z, {z.shape(), z.dtype()}, rule), {z}, [=](const Backward& back) {
    const Array opposite = complex_along(back.cotangent(), axis, !inverse);
    return Arrays{inverse ? opposite / length : opposite * length};
  });
}

/// How often each of the first frequencies of a real signal stands in the whole spectrum, as an array like `spectrum`.
inline Array multiplicity(const Array& spectrum, int axis, int64_t length) {
  Strides strides{};
  strides[axis] = 1;
  const Array k = view(iota({length / 2 + 1}, i64), spectrum.shape(), strides);
  return where(k == 0 || 2 * k == length, 1.0, 2.0);
}

/// No routine, where the complex transform has to serve.
inline Job real_plan(const Array& like, int axis, int64_t length, bool inverse) {
  const Shape lines = around(like.shape(), axis);
  if (like.size() == 0 || length < 3 || lines[2] > 1) return {};
  return plan_for({lines[0], length, 1, complex_of(like.dtype()), inverse, true}, like);
}

inline Array to_reals(const Array& z, int axis, int64_t length);

inline Array from_reals(const Array& x, int axis) {
  const int64_t length = x.shape()[axis], half = length / 2 + 1;
  const DType dtype = complex_of(x.dtype());
  const Job job = real_plan(x, axis, length, false);
  if (!job.routine) return resized(complex_along(astype(x, dtype), axis, false), axis, half);
  const ArrayType result{spliced(x.shape(), axis, axis + 1, {half}), dtype};
  const auto rule = on_more_lines(x, axis, [](const Array& all) { return from_reals(all, 1); });
  return with_derivative(job(x, result, rule), {x}, [=](const Backward& back) {
    const Array& g = back.cotangent();
    return Arrays{to_reals(g / multiplicity(g, axis, length), axis, length) * length};
  });
}

/// From the first length / 2 + 1 frequencies.
inline Array to_reals(const Array& z, int axis, int64_t length) {
  const Job job = real_plan(z, axis, length, true);
  if (!job.routine) {
    const Array mirrored = conj(slice(z, axis, range((length - 1) / 2, 0, -1)));
    return complex_along(concat({z, mirrored}, axis), axis, true).real();
  }
  const ArrayType result{spliced(z.shape(), axis, axis + 1, {length}), part_of(z.dtype())};
  const auto rule = on_more_lines(z, axis, [=](const Array& all) { return to_reals(all, 1, length); });
  return with_derivative(job(z, result, rule), {z}, [=](const Backward& back) {
    const Array spectrum = from_reals(back.cotangent(), axis);
    return Arrays{spectrum * multiplicity(spectrum, axis, length) / length};
  });
}

enum class Form : uint8_t { forward, inverse, real_forward, real_inverse };

/// The axes of a call, each with the length of its signal.
struct Extent {
  Extent(std::string_view op, Form form, const Shape& shape, const Axes& named, std::vector<int64_t> given)
      : axes(named.resolve(op, shape)), lengths(std::move(given)) {
    if (named.all() && !lengths.empty() && lengths.size() < axes.size())
      axes.erase(axes.begin(), axes.end() - std::ssize(lengths));
    if (axes.empty() && form >= Form::real_forward)
      throw ShapeError(formatted("{}: there is no axis of {} to transform.", op, shape));
    if (lengths.empty()) {
      for (const int axis : axes) lengths.push_back(shape[axis]);
      if (form == Form::real_inverse) lengths.back() = 2 * (lengths.back() - 1);
    }
    if (lengths.size() != axes.size())
      throw ShapeError(
          formatted("{}: there are {} lengths for {} axes of {}.", op, lengths.size(), axes.size(), shape));
    Shape signal = shape;
    for (size_t k = 0; k < axes.size(); ++k) {
      if (lengths[k] < 1) {
        throw ShapeError(formatted("{}: the length along axis {} of {} would be {}, but must be at least 1.", op,
                                   axes[k], shape, lengths[k]));
      }
      signal[axes[k]] = lengths[k];
      points *= static_cast<double>(lengths[k]);
    }
    check_shape(op, signal);
  }

  std::vector<int> axes;
  std::vector<int64_t> lengths;
  double points = 1;
};

/// `y` has NumPy's default scale.
inline Array scaled(const Array& y, bool inverse, fft::Norm norm, double points) {
  if (norm == fft::Norm::backward) return y;
  const double factor = norm == fft::Norm::ortho ? std::sqrt(points) : points;
  return inverse ? y * factor : y / factor;
}

/// The reals go with the last of the axes.
inline Array transformed(std::string_view op, Form form, const Array& x, const Axes& named, fft::AxesOptions options) {
  const auto [axes, lengths, points] = Extent(op, form, x.shape(), named, std::move(options.lengths));
  const bool inverse = form == Form::inverse || form == Form::real_inverse, real = form >= Form::real_forward;
  const DType dtype = complex_of(x.dtype());
  if (form == Form::real_forward) require_real(op, x.dtype());
  Array y = astype(x, form == Form::real_forward ? part_of(dtype) : dtype);
  if (form == Form::real_forward) y = from_reals(resized(y, axes.back(), lengths.back()), axes.back());
  if (form == Form::real_inverse) y = resized(y, axes.back(), lengths.back() / 2 + 1);
  for (size_t k = axes.size() - (real ? 1 : 0); k-- > 0;)
    y = complex_along(resized(y, axes[k], lengths[k]), axes[k], inverse);
  if (form == Form::real_inverse) y = to_reals(y, axes.back(), lengths.back());
  return scaled(y, inverse, options.norm, points);
}

inline Array transformed(std::string_view op, Form form, const Array& x, const fft::Options& options) {
  return transformed(op, form, x, options.axis,
                     {options.length ? std::vector{*options.length} : std::vector<int64_t>(), options.norm});
}

/// A Hermitian signal's transform is a real one, in the other direction.
inline fft::Options reversed(fft::Options options) {
  using enum fft::Norm;
  options.norm = options.norm == backward ? forward : options.norm == forward ? backward : ortho;
  return options;
}

}  // namespace detail::fourier

// f64 and complex128 are transformed in double precision, and all else in single.
namespace fft {

inline Array fft(const Array& x, Options options = {}) {
  return detail::fourier::transformed("fft", detail::fourier::Form::forward, x, options);
}
inline Array ifft(const Array& x, Options options = {}) {
  return detail::fourier::transformed("ifft", detail::fourier::Form::inverse, x, options);
}

/// The first length / 2 + 1 frequencies of a real signal, and back. By default irfft gives an even length.
inline Array rfft(const Array& x, Options options = {}) {
  return detail::fourier::transformed("rfft", detail::fourier::Form::real_forward, x, options);
}
inline Array irfft(const Array& x, Options options = {}) {
  return detail::fourier::transformed("irfft", detail::fourier::Form::real_inverse, x, options);
}

/// The real spectrum of a Hermitian signal, from its first half, and back.
inline Array hfft(const Array& x, Options options = {}) {
  using namespace detail::fourier;
  return transformed("hfft", Form::real_inverse, conj(x), reversed(options));
}
inline Array ihfft(const Array& x, Options options = {}) {
  using namespace detail::fourier;
  return conj(transformed("ihfft", Form::real_forward, x, reversed(options)));
}

// Over several axes: by default, all.
inline Array fftn(const Array& x, const Axes& axes = {}, const AxesOptions& options = {}) {
  return detail::fourier::transformed("fftn", detail::fourier::Form::forward, x, axes, options);
}
inline Array ifftn(const Array& x, const Axes& axes = {}, const AxesOptions& options = {}) {
  return detail::fourier::transformed("ifftn", detail::fourier::Form::inverse, x, axes, options);
}
inline Array rfftn(const Array& x, const Axes& axes = {}, const AxesOptions& options = {}) {
  return detail::fourier::transformed("rfftn", detail::fourier::Form::real_forward, x, axes, options);
}
inline Array irfftn(const Array& x, const Axes& axes = {}, const AxesOptions& options = {}) {
  return detail::fourier::transformed("irfftn", detail::fourier::Form::real_inverse, x, axes, options);
}

}  // namespace fft
}  // namespace kiln
