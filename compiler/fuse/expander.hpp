// An instance starts as a load. Once its value is placed in the group it is expanded: it is computed from instances of
// the value's operands, which are loads in their turn. This does that, and counts the group's operations and arguments.
#pragma once

#include <vector>

#include "../base/linkage.hpp"
#include "groups.hpp"

namespace kiln::detail {

class Expander {
 public:
  KILN_INLINE Expander(const Graph& graph, const Target& target, bool fusion, Groups& state);

  /// The instances that have asked for the value.
  std::vector<int>& uses(int id) { return uses_[id]; }
  const std::vector<int>& uses(int id) const { return uses_[id]; }

  /// Adds an instance that is loaded, until its value is placed.
  KILN_INLINE int add_use(Instance instance);

  /// Computes an instance in its group.
  KILN_INLINE void expand(int instance, const Layout& layout);

  /// Computes these uses where they are, equal ones once, and returns the first.
  KILN_INLINE int expand_all(const std::vector<int>& uses);

  /// What a group would be, lists apart, with the value computed in it through `layout`.
  KILN_INLINE Group with_value(Group group, int id, const Layout& layout) const;

  /// Of the arguments that a load of it takes.
  KILN_INLINE int bytes_of(const Instance& instance) const;

 private:
  /// What computing the value through `layout` reads.
  KILN_INLINE std::vector<Instance> operands_of(int id, int group, const Layout& layout) const;
  KILN_INLINE Instance table_of(const Value& gather, int group) const;

  const Graph& graph_;
  const Target& target_;
  bool fusion_;
  Groups& state_;
  std::vector<std::vector<int>> uses_;  // by value
};

}  // namespace kiln::detail
