// AddressSanitizer sees only malloc and free. Memory that Kiln uses again without those would hide a use after its end.
#pragma once

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace kiln::detail {

#ifdef __SANITIZE_ADDRESS__
inline constexpr bool address_sanitized = true;
#else
inline constexpr bool address_sanitized = false;
#endif

/// Of an object within a larger allocation.
template <class T>
void mark_in_use([[maybe_unused]] T* object, [[maybe_unused]] bool in_use) {
#ifdef __SANITIZE_ADDRESS__
  (in_use ? __asan_unpoison_memory_region : __asan_poison_memory_region)(object, sizeof(T));
#endif
}

}  // namespace kiln::detail
