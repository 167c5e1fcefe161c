#pragma once

#include <atomic>
#include <string>
#include <utility>

#include "../../compiler/graph/error.hpp"
#include "module.hpp"
#include "tether.hpp"

namespace kiln::detail {

struct ModulePlace {
  explicit ModulePlace(nn::Module& module) : module(&module) {}

  nn::Module* module;                     // null once no tether may use the place
  const char* fate = nullptr;             // and why
  std::shared_ptr<ModulePlace> next;      // where the module was moved to
  std::atomic<bool> just_copied = false;  // since a tether was last used

  void close(const char* why) {
    module = nullptr;
    fate = why;
  }
};

KILN_INLINE Mooring::~Mooring() {
  if (place_) place_->close("its module has been destroyed");
}

KILN_INLINE const std::shared_ptr<ModulePlace>& Mooring::place_of(nn::Module& owner) {
  if (!place_) place_ = std::make_shared<ModulePlace>(owner);
  return place_;
}

KILN_INLINE void Mooring::copied() const {
  if (place_) place_->just_copied = true;
}

KILN_INLINE void Mooring::moved_to(Mooring& other, nn::Module& its_owner) {
  if (place_) place_->next = other.place_of(its_owner);
}

KILN_INLINE void Mooring::overwritten() {
  if (!place_ || !place_->next) return;
  place_->close("its module was moved away and another was put in its place, so it could mean either");
  std::exchange(place_, nullptr)->next = nullptr;
}

KILN_INLINE Tether::Tether(nn::Module& module) : place_(module.mooring_.place_of(module)) {
  place_->just_copied = false;
}

// A module that declares a destructor is copied where others are moved. So a tether that moves right after a copy may
// be part of one object with the module, and belong to the copy.
KILN_INLINE Tether& Tether::operator=(Tether&& other) noexcept {
  place_ = std::exchange(other.place_, nullptr);
  while (place_ && place_->next) place_ = place_->next;
  in_doubt_ = other.in_doubt_ || (place_ && place_->just_copied);
  return *this;
}

KILN_INLINE nn::Module& Tether::module() const {
  const auto refusal = [](const std::string& why) {
    return Error("the optimiser cannot be used: " + why + ". Make a new one for the module that is to be trained.");
  };
  if (!place_) throw refusal("it has been moved from");
  if (in_doubt_)
    throw refusal("it was moved just after its module was copied, so it could mean the module or the copy");
  ModulePlace* place = place_.get();
  while (place->next) place = place->next.get();
  if (place->module == nullptr) throw refusal(place->fate);
  place->just_copied = false;
  return *place->module;
}

}  // namespace kiln::detail
