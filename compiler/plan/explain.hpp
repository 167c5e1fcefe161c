// A plan, for people.
#pragma once

#include <string>

#include "plan.hpp"

namespace kiln::detail {

/// Each launch, with what it computes and why it ends there.
KILN_INLINE std::string plan_as_text(const Plan& plan);

/// In Graphviz's language: a cluster for each launch, and an arrow for each result that a later one reads.
KILN_INLINE std::string plan_as_graphviz(const Plan& plan);

}  // namespace kiln::detail
