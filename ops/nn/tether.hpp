// A reference to a module that never dangles, and that never comes to mean another module in silence.
//
// Like a C++ reference it means a place, so `net = best` changes what is trained. But it follows a module that is moved
// away, as when a vector grows. Where a program could mean either the place or the module that left it, it throws
// until the module is back.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "../../compiler/base/linkage.hpp"

namespace kiln::nn {
class Module;
}

namespace kiln::detail {

struct ModulePlace;

/// The module's end, which hears what becomes of it. It is empty until a tether is tied to it.
class Mooring {
 public:
  Mooring() = default;
  Mooring(const Mooring&) = delete;
  Mooring& operator=(const Mooring&) = delete;
  KILN_INLINE ~Mooring();

  KILN_INLINE const std::shared_ptr<ModulePlace>& place_of(nn::Module& owner);

  KILN_INLINE void copied_to(const Mooring& other) const;
  KILN_INLINE void moved_to(Mooring& other, nn::Module& its_owner);
  KILN_INLINE void overwritten();

 private:
  std::shared_ptr<ModulePlace> place_;
};

class Tether {
 public:
  KILN_INLINE explicit Tether(nn::Module& module);
  Tether(Tether&& other) noexcept { *this = std::move(other); }
  KILN_INLINE Tether& operator=(Tether&& other) noexcept;
  ~Tether() = default;

  /// Throws an Error that says what became of the module.
  KILN_INLINE nn::Module& module() const;

 private:
  KILN_INLINE bool went_with_copy(const ModulePlace* place) const;

  mutable std::shared_ptr<ModulePlace> place_;
  mutable std::atomic<uintptr_t> went_ = 0;  // how far through memory, if it was moved since it was last used
  mutable bool in_doubt_ = false;
};

}  // namespace kiln::detail
