// Making arrays.
#pragma once

#include <initializer_list>
#include <span>
#include <vector>

#include "array.hpp"

namespace kiln {

namespace detail {

/// Copies `count` values of type `given` to the current device, as `dtype`.
KILN_INLINE Array upload(const void* values, size_t count, DType given, const Shape& shape, DType dtype);
KILN_INLINE Array filled(std::string_view op, const Shape& shape, Constant value, DType dtype);

template <HostElement T, class Values>
Array upload_all(const Values& values, const Shape& shape, DType dtype) {
  if constexpr (std::same_as<Values, std::vector<bool>>) {
    return upload(std::vector<uint8_t>(values.begin(), values.end()).data(), values.size(), boolean, shape, dtype);
  } else if constexpr (std::same_as<T, long double>) {
    return upload(std::vector<double>(values.begin(), values.end()).data(), values.size(), f64, shape, dtype);
  } else {
    return upload(std::data(values), values.size(), host_dtype<T>(dtype), shape, dtype);
  }
}

}  // namespace detail

// These copy the caller's data, and do not wait for earlier kernels. Unless it is given, the dtype is that of T.
// A value outside its range throws TypeError.
template <detail::HostElement T>
Array array(const std::vector<T>& values, const Shape& shape, DType dtype = dtype_of<T>) {
  return detail::upload_all<T>(values, shape, dtype);
}
template <detail::HostElement T>
Array array(const std::vector<T>& values, DType dtype = dtype_of<T>) {
  return detail::upload_all<T>(values, {values.size()}, dtype);
}
template <detail::HostElement T, size_t N>
Array array(std::span<T, N> values, const Shape& shape, DType dtype = dtype_of<std::remove_cv_t<T>>) {
  return detail::upload_all<std::remove_cv_t<T>>(values, shape, dtype);
}
template <detail::HostElement T, size_t N>
Array array(std::span<T, N> values, DType dtype = dtype_of<std::remove_cv_t<T>>) {
  return array(values, {values.size()}, dtype);
}
template <detail::HostElement T>
Array array(std::initializer_list<T> values, const Shape& shape, DType dtype = dtype_of<T>) {
  return detail::upload_all<T>(values, shape, dtype);
}
template <detail::HostElement T>
Array array(std::initializer_list<T> values, DType dtype = dtype_of<T>) {
  return detail::upload_all<T>(values, {values.size()}, dtype);
}

/// No axes, and not weak.
template <detail::HostElement T>
Array array(T value, DType dtype) {
  return detail::filled("array", {}, detail::Constant(value), dtype);
}

// These are lazy, and take no memory until they are evaluated.
KILN_INLINE Array zeros(const Shape& shape, DType dtype = f32);
KILN_INLINE Array ones(const Shape& shape, DType dtype = f32);

template <detail::HostElement T>
Array full(const Shape& shape, T value, DType dtype = f32) {
  return detail::filled("full", shape, detail::Constant(value), dtype);
}

/// 0, 1, ... stop - 1.
KILN_INLINE Array arange(int64_t stop, DType dtype = i32);
template <std::floating_point T>
Array arange(T stop, DType dtype = i32) = delete;  // it would be cut to an integer

}  // namespace kiln
