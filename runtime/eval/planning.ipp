#pragma once

#include "../../compiler/base/format.hpp"
#include "../../compiler/inspect/print.hpp"
#include "../../compiler/inspect/verify.hpp"
#include "../profile/stage.hpp"
#include "../settings/settings.hpp"
#include "planning.hpp"

namespace kiln::detail {

KILN_INLINE Plan watched_plan(const Graph& graph, const Target& target, PlanOptions options,
                              const std::function<void(std::string_view)>& on_start) {
  const bool logged = logs(Topic::passes);
  if (!logged && !strict_builds()) return make_plan(graph, target, options, {on_start});

  std::string_view pass;
  int64_t start = 0;
  const auto note_start = [&](std::string_view next) {
    if (on_start) on_start(next);
    pass = next;
    start = now_nanoseconds();
  };
  const auto inspect = [&](const Form& form) {
    const SizeTape::Aside aside(graph.tape.get());
    const double seconds = seconds_since(start);
    if (logged) log_line(formatted("pass {}, {:.3f} ms\n{}", pass, seconds * 1e3, print(form)));
    verify(pass, form, target);
  };
  return make_plan(graph, target, options, {note_start, inspect});
}

}  // namespace kiln::detail
