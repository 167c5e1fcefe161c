// AddressSanitizer sees only malloc and free. Memory that Kiln uses again without those would hide a use after its end.
#pragma once

// GCC says so by a macro, and Clang by a feature.
#if defined(__SANITIZE_ADDRESS__)
#define KILN_ADDRESS_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define KILN_ADDRESS_SANITIZED
#endif
#endif

#ifdef KILN_ADDRESS_SANITIZED
#include <sanitizer/asan_interface.h>
#endif

namespace kiln::detail {

#ifdef KILN_ADDRESS_SANITIZED
inline constexpr bool address_sanitized = true;
#else
inline constexpr bool address_sanitized = false;
#endif

/// Of an object within a larger allocation.
template <class T>
void mark_in_use([[maybe_unused]] T* object, [[maybe_unused]] bool in_use) {
#ifdef KILN_ADDRESS_SANITIZED
  (in_use ? __asan_unpoison_memory_region : __asan_poison_memory_region)(object, sizeof(T));
#endif
}

}  // namespace kiln::detail
