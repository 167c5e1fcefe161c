#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "../form/render.hpp"
#include "describe.hpp"
#include "feeds.hpp"
#include "scope.hpp"

namespace kiln::detail {

namespace feeds {

using Code = Instruction::Code;

/// The most additions of a feed, which a kernel has many times over.
inline constexpr int most_cost = 96;

inline bool reads_memory(const Instruction& instruction) {
  return instruction.code == Code::load || instruction.code == Code::gather;
}

inline bool calls_routine(const Graph& graph, const Section& section) {
  return section.hero >= 0 && graph[section.hero].kind == Kind::routine;
}

inline bool is_check(const Instruction& step) { return step.op == Op::check_index || step.op == Op::wrap_index; }

inline bool is_gather(const Instruction& step) { return step.code == Code::gather; }

/// Whether a launch costs little beside its memory.
inline bool is_large(const Section& section, const Target& target) {
  return section.space.elements() > 8 * hardware::filling(target);
}

/// Whether it is a short map with one result. A large transpose is better left to a kernel with tiles.
inline bool may_feed(const Graph& graph, const Section& section, const Target& target) {
  if (section.hero >= 0 || section.space.length > 1 || section.code.empty()) return false;
  const Access& stored = section.code.back().access;
  if (graph[stored.value].has_base() || !stored.layout.is_identity(graph[stored.value].size)) return false;
  int cost = 0;
  for (const Instruction& instruction : std::span(section.code).first(section.code.size() - 1)) {
    if (instruction.code == Code::store || instruction.snippet != nullptr) return false;
    if (instruction.code == Code::load && magnitude(instruction.access.layout.innermost().stride) > 2 &&
        is_large(section, target))
      return false;
    cost += instruction.code == Code::apply ? row_of(instruction.op).cost : 1;
  }
  return cost <= most_cost;
}

/// Values that may come to share their memory have the same origin: a value, or after those one of the graph's buffers.
inline std::vector<int> origins_of(const Graph& graph) {
  std::vector<int> origin(graph.values.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    const bool of_routine = value.kind == Kind::result && !value.inputs.empty() && value.number == 0;
    const bool changes = value.kind == Kind::routine && value.call().routine->updates_first_input();
    origin[id] = value.kind == Kind::buffer ? graph.size() + value.window().buffer : id;
    if (value.has_base() || of_routine || changes) origin[id] = value.inputs[0];
  }
  for (int& first : origin) {
    while (first < graph.size() && origin[first] != first) first = origin[first];
  }
  return origin;
}

inline std::vector<int> count_readers(const Graph& graph, const std::vector<Section>& sections) {
  std::vector<int> readers(graph.values.size());
  for (const int output : graph.outputs) ++readers[output];
  for (const Section& section : sections) {
    for (const Access& access : section.reads) ++readers[access.value];
    for (const Instruction& instruction : section.code) {
      if (reads_memory(instruction)) ++readers[instruction.access.value];
      if (instruction.code == Code::store && graph[instruction.access.value].has_base())
        ++readers[graph[instruction.access.value].inputs[0]];
    }
  }
  return readers;
}

inline std::string declarations_of(const Draft& draft) {
  return listed(draft.parameters.size(), [&](int k) {
    const Parameter& parameter = draft.parameters[k];
    return type_of(parameter) + (parameter.unaliased ? " restrict " : " ") + parameter.name;
  });
}

/// Empty if it has too many arguments.
inline Draft draft_of(const Graph& graph, const Section& section, size_t input, int width, const Target& target) {
  const Instruction& store = section.code.back();
  const std::string name = formatted("input{}", input);
  Writer out(graph, target, needs_wide_positions(graph, section));
  out.prefix = name + "_";
  out.elements = section.space.elements();
  out.set_storage(store.access.value, {name});
  out.write("return {};", Scope(out, section, {{{"i", out.elements}}, width}).stored(store.operands[0]));
  if (out.draft.parameters.empty()) out.size("unused", 0);  // a list of parameters is never empty
  describe(out, {&section, 1});

  Draft& draft = out.draft;
  int bytes = 0;
  for (const Parameter& parameter : draft.parameters) bytes += target.bytes_of_argument(parameter.argument.size);
  if (bytes > target.argument_bytes / 4) return {};
  draft.source.name = name;
  const std::string type = out.stored_type(store.dtype, width);
  draft.likeness = formatted("{} {}({}, {})\n{}", type, name, out.index(), declarations_of(draft), render(draft.body));
  out.function(type, name, {parameter_of(out.index(), "i")}, out.take());
  return std::move(draft);
}

inline void add_to(KernelSource& kernel, const Draft& feed) {
  KernelForm form = *kernel.form;
  form.source.expression += "\n" + feed.source.expression;
  form.source.symbols.push_back(feed.source.name);
  form.functions.push_back(feed.functions[0]);
  take_needs(form.source, feed.source);
  kernel = rendered_kernel(std::move(form));
}

}  // namespace feeds

KILN_INLINE Feeds::Feeds(const Graph& graph, const std::vector<Section>& sections, const Target& target, bool fusion)
    : absorbed_(sections.size()), first_draft_(sections.size() + 1) {
  using namespace feeds;
  if (!fusion || std::ranges::none_of(sections, [&](const Section& s) { return calls_routine(graph, s); })) return;
  const std::vector<int> readers = count_readers(graph, sections), origin = origins_of(graph);
  std::vector<int> writer(graph.values.size(), -1), last_change(graph.values.size() + graph.buffers.size(), -1);

  // The map reads later than it would have, so nothing may have been written over its inputs, nor be by the routine.
  const auto feed_for = [&](const Section& section, size_t input) -> Draft {
    const int value = section.reads[input].value, source = writer[value];
    if (source < 0 || readers[value] != 1) return {};
    const RoutineCall& call = graph[section.hero].call();
    const int width = call.routine->feed_width(input, call.inputs, call.results, target);
    const auto is_stale = [&](const Instruction& instruction) {
      return reads_memory(instruction) && last_change[origin[instruction.access.value]] >= source;
    };
    if (width == 0 || std::ranges::any_of(sections[source].code, is_stale) ||
        !may_feed(graph, sections[source], target))
      return {};
    if (!call.routine->reads_all_of(input) && std::ranges::any_of(sections[source].code, is_check)) return {};
    if (std::ranges::any_of(sections[source].code, is_gather) &&
        call.routine->reads_again(input, call.inputs, call.results, target) && is_large(sections[source], target))
      return {};
    Draft draft = feeds::draft_of(graph, sections[source], input, width, target);
    absorbed_[source] = is_feed(draft);
    return draft;
  };
  for (int k = 0; k < std::ssize(sections); ++k) {
    const Section& section = sections[k];
    for (const Instruction& instruction : section.code) {
      if (instruction.code == Code::store)
        writer[instruction.access.value] = last_change[origin[instruction.access.value]] = k;
    }
    if (calls_routine(graph, section)) {
      last_change[origin[section.hero]] = k;
      for (size_t input = 0; input < section.reads.size(); ++input) drafts_.push_back(feed_for(section, input));
    }
    first_draft_[k + 1] = static_cast<int>(drafts_.size());
  }
}

KILN_INLINE RoutinePlan plan_with_feeds(const RoutineCall& call, std::span<const Draft> drafts, const Target& target) {
  std::vector<Feed> texts;
  for (const Draft& draft : drafts) {
    texts.push_back({draft.source.name, feeds::declarations_of(draft),
                     listed(draft.parameters.size(), [&](int k) { return draft.parameters[k].name; })});
  }
  texts.resize(call.inputs.size());
  RoutinePlan plan = call.routine->fed_plan(call.inputs, call.results, target, texts);
  for (RoutineLaunch& launch : plan.launches) {
    for (const RoutineArgument& argument : launch.arguments) {
      if (const Draft* feed = feed_of(argument, drafts)) feeds::add_to(launch.source, *feed);
    }
  }
  return plan;
}

}  // namespace kiln::detail
