#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <utility>

#include "../../compiler/base/error.hpp"
#include "module.hpp"
#include "tether.hpp"

namespace kiln::detail {

struct ModulePlace {
  explicit ModulePlace(nn::Module& module) : module(&module) {}

  nn::Module* module;                    // null once it is destroyed
  std::shared_ptr<ModulePlace> next;     // where it was moved to
  bool refilled = false;                 // another module was then put here
  std::atomic<uintptr_t> copy_went = 0;  // how far through memory, if it was copied since a tether was last used

  static uintptr_t distance(const void* from, const void* to) {
    return reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from);
  }
};

KILN_INLINE Mooring::~Mooring() {
  if (place_) place_->module = nullptr;
}

KILN_INLINE const std::shared_ptr<ModulePlace>& Mooring::place_of(nn::Module& owner) {
  if (!place_) place_ = std::make_shared<ModulePlace>(owner);
  return place_;
}

KILN_INLINE void Mooring::copied_to(const Mooring& other) const {
  if (place_) place_->copy_went = ModulePlace::distance(this, &other);
}

KILN_INLINE void Mooring::moved_to(Mooring& other, nn::Module& its_owner) {
  if (place_) place_->next = other.place_of(its_owner);
}

KILN_INLINE void Mooring::overwritten() {
  if (place_ && place_->next) std::exchange(place_, nullptr)->refilled = true;
}

KILN_INLINE Tether::Tether(nn::Module& module) : place_(module.mooring_.place_of(module)) { place_->copy_went = 0; }

KILN_INLINE Tether& Tether::operator=(Tether&& other) noexcept {
  if (this == &other) return *this;
  place_ = std::exchange(other.place_, nullptr);
  while (place_ && place_->next && !place_->refilled) place_ = place_->next;
  went_ = ModulePlace::distance(&other, this);
  in_doubt_ = other.in_doubt_ || other.went_with_copy(place_.get()) || went_with_copy(place_.get());
  return *this;
}

// A module that declares a destructor is copied where others are moved. So a tether that went exactly as far as a copy
// may be part of one object with it.
KILN_INLINE bool Tether::went_with_copy(const ModulePlace* place) const {
  return place != nullptr && went_ != 0 && went_ == place->copy_went;
}

KILN_INLINE nn::Module& Tether::module() const {
  const auto refusal = [](const std::string& why) {
    return Error("the optimiser cannot be used: " + why + ". Make a new one for the module that is to be trained.");
  };
  if (!place_) throw refusal("it has been moved from");
  std::shared_ptr<ModulePlace> last = place_;
  const nn::Module* left = nullptr;  // the first place that has another module now
  for (; last->next; last = last->next) {
    if (last->refilled && left == nullptr) left = last->module;
  }
  if (left != nullptr && left != last->module)
    throw refusal("its module was moved away and another was put in its place, so it could mean either");
  if (last->module == nullptr) throw refusal("its module has been destroyed");
  if (went_with_copy(last.get())) in_doubt_ = true;
  if (in_doubt_) throw refusal("it was moved as its module was copied, so it could mean the module or the copy");
  last->copy_went = 0;
  went_ = 0;
  if (left != nullptr) place_ = last;
  return *last->module;
}

}  // namespace kiln::detail
