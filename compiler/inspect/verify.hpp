// What each form promises the passes after it. A fault in a pass would otherwise show much later, as a wrong number or
// a stray access on some device. Each function throws BrokenForm, with the place and the first rule that is broken.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "../base/error.hpp"
#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../fuse/groups.hpp"
#include "../fuse/section.hpp"
#include "observer.hpp"

namespace kiln::detail {

struct BrokenForm : Error {
  using Error::Error;
};

/// With the bodies of its scans, and their phases.
KILN_INLINE void verify(const Graph& graph);

/// These take the graph as sound. The `phases` of a loop copy the base of a place themselves.
KILN_INLINE void verify(const Graph& graph, const Groups& groups);
KILN_INLINE void verify(const Graph& graph, std::span<const Section> sections, bool phases = false);
KILN_INLINE void verify(const Graph& graph, const Plan& plan, const Target& target);

/// With the forms of their kernels.
KILN_INLINE void verify(const std::vector<Launch>& launches, const Target& target);

/// Its message names the pass too.
KILN_INLINE void verify(std::string_view pass, const Form& form, const Target& target);

}  // namespace kiln::detail
