// Moving an array's elements to another device, or into the caller's memory.
#pragma once

#include <span>

#include "../../runtime/device/device.hpp"
#include "array.hpp"

namespace kiln {

/// Where the array lives; for a weak number, the current device.
KILN_INLINE Device device_of(const Array& array);

/// The array on `device`. Unless it is there already, it is evaluated, waited for, and copied through the host.
/// Gradients flow back the same way.
KILN_INLINE Array to_device(const Array& array, Device device);

namespace detail {
KILN_INLINE void copy_to(const Array& array, DType dtype, void* target, size_t count);
}

/// As to_vector(), into memory with room for exactly the array's elements.
template <detail::HostElement T, size_t N>
  requires(!std::is_const_v<T> && !std::same_as<T, long double>)
void copy_to(const Array& array, std::span<T, N> target) {
  detail::copy_to(array, detail::host_dtype<T>(array.dtype()), target.data(), target.size());
}

}  // namespace kiln
