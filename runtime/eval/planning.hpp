// The compiler as the runtime calls it: watched, if the settings ask for that.
#pragma once

#include <functional>

#include "../../compiler/make_plan.hpp"

namespace kiln::detail {

/// With KILN_LOG=passes each form is printed and verified, and with strict builds verified. `on_start` is an
/// Observer's.
KILN_INLINE Plan watched_plan(const Graph& graph, const Target& target, PlanOptions options,
                              const std::function<void(std::string_view)>& on_start = {});

}  // namespace kiln::detail
