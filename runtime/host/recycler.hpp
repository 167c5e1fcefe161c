// Memory for the small things that each step of a program makes and frees again. A thread keeps what it has freed for
// its next requests, so a step in steady state does not go to malloc for them.
#pragma once

#include <cstddef>
#include <vector>

#include "../../compiler/base/linkage.hpp"

namespace kiln::detail {

/// Any thread may free it.
KILN_INLINE void* allocate_recycled(size_t bytes);
KILN_INLINE void free_recycled(void* memory, size_t bytes) noexcept;

template <class T>
struct Recycler {
  using value_type = T;

  Recycler() = default;
  template <class Other>
  Recycler(const Recycler<Other>& /*other*/) {}
  bool operator==(const Recycler&) const = default;

  // NOLINTBEGIN(bugprone-sizeof-expression): T may be a pointer
  T* allocate(size_t count) { return static_cast<T*>(allocate_recycled(count * sizeof(T))); }
  void deallocate(T* memory, size_t count) { free_recycled(memory, count * sizeof(T)); }
  // NOLINTEND(bugprone-sizeof-expression)
};

/// The base of a class whose objects are made with new.
struct Recycled {
  static void* operator new(size_t bytes) { return allocate_recycled(bytes); }
  static void operator delete(void* memory, size_t bytes) { free_recycled(memory, bytes); }
};

template <class T>
using Scratch = std::vector<T, Recycler<T>>;

}  // namespace kiln::detail
