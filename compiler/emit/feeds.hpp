// A map that only a routine reads becomes a function, which the routine's kernels call in place of a load.
#pragma once

#include <span>
#include <vector>

#include "writer.hpp"

namespace kiln::detail {

/// The feeds of a plan's routines. Each is a draft with `functions` and no body.
class Feeds {
 public:
  KILN_INLINE Feeds(const Graph& graph, const std::vector<Section>& sections, const Target& target, bool fusion);

  /// Whether a section has become one, and so takes no launch.
  bool absorbs(size_t section) const { return absorbed_[section]; }

  /// By input of a routine's section, with empty drafts for those in memory. Empty without fusion.
  std::span<const Draft> of(size_t section) const {
    return {drafts_.data() + first_draft_[section], drafts_.data() + first_draft_[section + 1]};
  }

 private:
  std::vector<bool> absorbed_;
  std::vector<Draft> drafts_;
  std::vector<int> first_draft_;  // by section, and one more
};

inline bool is_feed(const Draft& draft) { return !draft.functions.empty(); }

/// The one that an argument stands for, or null.
inline const Draft* feed_of(const RoutineArgument& argument, std::span<const Draft> drafts) {
  const bool input = argument.kind == RoutineArgument::Kind::input && argument.value < std::ssize(drafts);
  return input && is_feed(drafts[argument.value]) ? &drafts[argument.value] : nullptr;
}

/// The call's plan, whose kernels have the feeds that they take.
KILN_INLINE RoutinePlan plan_with_feeds(const RoutineCall& call, std::span<const Draft> drafts, const Target& target);

}  // namespace kiln::detail
