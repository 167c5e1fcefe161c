// A number of like modules, such as the blocks of a transformer, for the program to call as it likes.
#pragma once

#include <concepts>
#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "../../compiler/base/error.hpp"
#include "module.hpp"

namespace kiln::nn {

/// Under the names "0", "1", ... It holds them by value.
template <std::derived_from<Module> M>
class ModuleList : public Module {
 public:
  ModuleList() = default;
  ModuleList(std::initializer_list<M> modules) : modules_(modules) {}

  /// Calls `make` for each, so that each draws its own weights.
  ModuleList(Int count, const std::function<M()>& make) {
    if (count.value < 0) throw ShapeError("ModuleList: there cannot be " + std::to_string(count.value) + " modules.");
    for (int64_t i = 0; i < count.value; ++i) push_back(make());
  }

  Members members() override {
    Members members;
    for (M& module : modules_) members.emplace_back(std::to_string(members.size()), module);
    return members;
  }

  void push_back(M module) { modules_.push_back(std::move(module)); }
  size_t size() const { return modules_.size(); }

  M& operator[](size_t index) { return modules_[checked(index)]; }
  const M& operator[](size_t index) const { return modules_[checked(index)]; }

  auto begin() { return modules_.begin(); }
  auto end() { return modules_.end(); }
  auto begin() const { return modules_.begin(); }
  auto end() const { return modules_.end(); }

 private:
  size_t checked(size_t index) const {
    if (index < size()) return index;
    throw Error("ModuleList: there is no module " + std::to_string(index) + " among " + std::to_string(size()) + ".");
  }

  std::vector<M> modules_;
};

}  // namespace kiln::nn
