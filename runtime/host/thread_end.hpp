// Work for the end of a thread. MinGW frees a thread's variables before it runs their destructors. Those then find each
// thread_local with its first value, and their own members gone.
#pragma once

#include <version>

#if defined(_WIN32) && defined(__GLIBCXX__)
#include <cxxabi.h>
#endif

namespace kiln::detail {

// call_at_thread_end() is called once by a thread, for each `end`. `state` must not be a thread_local.

#if defined(_WIN32) && defined(__GLIBCXX__)

inline constexpr bool thread_locals_reach_the_end = false;

extern "C" void* __dso_handle;  // this program or DLL

template <auto end, class T>
void call_at_thread_end(T& state) {
  abi::__cxa_thread_atexit([](void* kept) { end(*static_cast<T*>(kept)); }, &state, &__dso_handle);
}

#else

inline constexpr bool thread_locals_reach_the_end = true;

template <auto end, class T>
void call_at_thread_end(T& state) {
  [[maybe_unused]] thread_local const struct Guard {
    T* kept;
    ~Guard() { end(*kept); }
  } guard{&state};
}

#endif

}  // namespace kiln::detail
