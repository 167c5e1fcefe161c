// What the compiler makes of some arrays, on a real device or on paper, so that tests can assert on what it decided.
// Nothing is built or run, and every form is verified on the way.
#pragma once

#include <algorithm>
#include <compiler/inspect/print.hpp>
#include <compiler/inspect/verify.hpp>
#include <compiler/loop/schedule.hpp>
#include <compiler/make_plan.hpp>
#include <kiln/kiln.hpp>
#include <ops/core/primitives.hpp>
#include <runtime/eval/walk.hpp>
#include <vector>

namespace kiln::test {

/// What eval(outputs) would give the compiler. The outputs are of the current device.
inline detail::Graph graph_for(const Arrays& outputs) {
  std::vector<detail::Node*> roots;
  for (const Array& output : outputs) {
    if (output.detail_weak() || output.size() == 0 || detail::node_of(output).evaluated()) continue;
    roots.push_back(&detail::node_of(output));
  }
  detail::Walk walk;
  walk.start(roots, detail::current_context());
  walk.decide();
  return walk.graph();
}

struct Forms {
  detail::Graph graph;  // as the emitter left it
  std::vector<detail::Section> sections;
  detail::Plan plan;
  std::vector<std::string_view> passes;  // those that changed something

  bool changed_by(std::string_view pass) const { return std::ranges::count(passes, pass) > 0; }

  /// The values of this kind that shape a kernel, in the order in which they run.
  std::vector<const detail::Value*> heroes(detail::Kind kind) const {
    std::vector<const detail::Value*> found;
    for (const detail::Section& section : sections) {
      if (section.hero >= 0 && graph[section.hero].kind == kind) found.push_back(&graph[section.hero]);
    }
    return found;
  }

  /// Of each scan that is one kernel.
  std::vector<const detail::Schedule*> schedules() const {
    std::vector<const detail::Schedule*> found;
    for (const detail::Value* scan : heroes(detail::Kind::scan)) found.push_back(scan->loop().schedule.get());
    return found;
  }
};

inline Forms forms_of(const detail::Graph& graph, const detail::Target& target, detail::PlanOptions options = {}) {
  Forms forms;
  std::string_view pass;
  const auto note = [&](const detail::Form& form) {
    detail::verify(pass, form, target);
    forms.passes.push_back(pass);
    if (form.launches == nullptr) return;
    forms.graph = *form.graph;
    forms.sections = *form.sections;
  };
  forms.plan = detail::make_plan(graph, target, options, {[&](std::string_view next) { pass = next; }, note});
  return forms;
}

inline Forms forms_for(const Arrays& outputs, detail::PlanOptions options = {}) {
  return forms_of(graph_for(outputs), detail::current_context().target(), options);
}

inline detail::Plan plan_for(const Arrays& outputs, detail::PlanOptions options = {}) {
  return forms_for(outputs, options).plan;
}

}  // namespace kiln::test
