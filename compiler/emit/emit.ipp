#pragma once

#include <algorithm>
#include <unordered_map>

#include "../form/render.hpp"
#include "../kernels/product/geometry.hpp"
#include "chain_kernel.hpp"
#include "describe.hpp"
#include "emit.hpp"
#include "excerpt.hpp"
#include "feeds.hpp"
#include "loop_kernel.hpp"
#include "map_kernel.hpp"
#include "merge.hpp"
#include "product_ends.hpp"
#include "reduction_kernel.hpp"
#include "scope.hpp"

namespace kiln::detail {

namespace emitting {

using Code = Instruction::Code;

/// Each element counted once, however often it is read.
inline Size bytes_moved(const Graph& graph, const Section& section) {
  std::map<int, Size> elements;  // that are read
  Size bytes = 0;
  for (const Access& access : section.reads) elements[access.value] += access.layout.size();
  for (const Instruction& instruction : section.code) {
    if (instruction.code == Code::store) bytes += instruction.access.layout.size() * size_of(instruction.dtype);
    if (instruction.code == Code::load) elements[instruction.access.value] += instruction.access.layout.size();
    if (instruction.code == Code::gather) elements[instruction.access.value] += section.space.elements();
  }
  for (const auto& [value, count] : elements) bytes += lesser(count, graph[value].size) * size_of(graph[value].dtype);
  return bytes;
}

/// A user's code may take any time.
inline Size operations_of(const Section& section, const std::optional<Product>& product) {
  const auto is_custom = [](const Instruction& instruction) { return instruction.snippet != nullptr; };
  const int64_t each = std::ranges::any_of(section.code, is_custom) ? 1 << 24 : std::ssize(section.code);
  return work_of(section.space.elements(), each + (product ? geometry_of(*product).k / product->parts : Size(0)));
}

inline bool reads_what_it_writes(const Section& section) {
  return std::ranges::any_of(section.code, [&](const Instruction& store) {
    const auto reads = [&](const Instruction& other) {
      return other.code != Code::store && other.access.value == store.access.value;
    };
    return store.code == Code::store && (std::ranges::any_of(section.code, reads) ||
                                         std::ranges::count(section.reads, store.access.value, &Access::value) > 0);
  });
}

inline Draft draft_of(const Excerpt& excerpt, const Target& target) {
  const Graph& graph = excerpt.graph();
  const Section section = excerpt.section();
  Writer out(graph, target, needs_wide_positions(graph, section));
  out.no_aliases = !reads_what_it_writes(section);
  out.elements = section.space.elements();
  if (const std::optional<Product>& product = excerpt.product()) {
    write_product(out, section, *product);
  } else if (section.space.length > 1) {
    write_reduction(out, section);
  } else {
    write_map(out, section);
  }
  describe(out, {&section, 1});
  out.draft.launch.command.bytes = bytes_moved(graph, section);
  out.draft.launch.command.operations = operations_of(section, excerpt.product());
  out.draft.likeness = render(out.draft.body);
  return std::move(out.draft);
}

/// A routine's plan, whose launches have handed their sources over to be shared.
struct PlannedRoutine {
  RoutinePlan plan;
  std::vector<std::shared_ptr<const KernelSource>> sources;
};

/// All that has been written for one plan, so that like sections find it there.
class Library {
 public:
  Library(const Graph& graph, const Target& target) : target_(target), excerpt_(graph) {}

  Part part_of(const Section& section) {
    excerpt_.take(section);
    const auto [entry, fresh] = drafts_.try_emplace(excerpt_.digest());
    if (fresh) entry->second = draft_of(excerpt_, target_);
    return excerpt_.bind(entry->second);
  }

  const PlannedRoutine& routine_of(const Operation& routine, std::span<const Draft> feeds) {
    Signature key;
    key.add_operation(routine);
    for (const Draft& feed : feeds) key.add_bytes(feed.likeness.data(), feed.likeness.size());
    const auto [entry, fresh] = routines_.try_emplace(key.digest());
    PlannedRoutine& planned = entry->second;
    if (!fresh) return planned;
    planned.plan = plan_with_feeds(routine.call(), feeds, target_);
    for (RoutineLaunch& launch : planned.plan.launches)
      planned.sources.push_back(std::make_shared<const KernelSource>(std::move(launch.source)));
    return planned;
  }

  std::vector<Launch> merged(const std::vector<Part>& parts) { return merge_parts(parts, target_, kernels_); }

 private:
  const Target& target_;
  Excerpt excerpt_;
  std::unordered_map<Digest, Draft, Digest::Hash> drafts_;
  std::unordered_map<Digest, PlannedRoutine, Digest::Hash> routines_;
  MergedKernels kernels_;
};

/// Each of a routine's launches counts as touching all its arrays.
inline void add_routine(Graph& graph, const Section& section, std::span<const Draft> feeds, Library& library,
                        std::vector<int> results, std::vector<Launch>& launches) {
  using From = RoutineArgument::Kind;
  const PlannedRoutine& planned = library.routine_of(graph[section.hero], feeds);
  const RoutinePlan& plan = planned.plan;
  Launch effects;
  for (const Access& access : section.reads) effects.reads.push_back(access.value);
  const std::vector<int> inputs = effects.reads;
  effects.command.bytes = bytes_moved(graph, section);
  for (const int result : results) effects.command.bytes += graph[result].bytes();
  effects.command.reason = section.reason;
  if (graph[section.hero].call().routine->updates_first_input() && !plan.rewrites) {
    effects.bases.emplace_back(results[0], inputs[0]);
    effects.reads.erase(effects.reads.begin());
  }
  for (size_t input = 0; input < feeds.size(); ++input) {
    if (!is_feed(feeds[input])) continue;
    std::erase(effects.reads, inputs[input]);
    effects.reads.insert(effects.reads.end(), feeds[input].launch.reads.begin(), feeds[input].launch.reads.end());
  }
  effects.writes = results;
  for (const Size bytes : plan.scratch_bytes)
    effects.writes.push_back(graph.add({{.kind = Kind::result, .dtype = u8, .size = bytes}}));
  if (plan.launches.empty()) launches.push_back(effects);
  for (size_t k = 0; k < plan.launches.size(); ++k) {
    const RoutineLaunch& own = plan.launches[k];
    Launch launch = effects;
    launch.source = planned.sources[k];
    launch.command.groups = own.groups;
    launch.command.operations = own.operations;
    if (own.operations > 0) launch.command.bytes = own.bytes;
    if (plan.rewrites && k + 1 < plan.launches.size()) launch.writes.erase(launch.writes.begin());
    if (plan.rewrites && k + 1 == plan.launches.size()) launch.in_place.emplace_back(results[0], inputs[0]);
    for (const auto [from, number, size] : own.arguments) {
      if (const Draft* feed = feed_of({from, number}, feeds)) {
        for (const Parameter& parameter : feed->parameters) launch.command.arguments.push_back(parameter.argument);
        continue;
      }
      PlanArgument argument{.kind = PlanArgument::Kind::buffer};
      if (from == From::input) argument.index = inputs[number];
      if (from == From::result) argument.index = results[number];
      if (from == From::scratch) argument.index = effects.writes[results.size() + number];
      if (from == From::reports) argument = {.kind = PlanArgument::Kind::reports};
      if (from == From::check) {
        const Reading check = through_views(graph, graph[section.hero].inputs.back(), Layout());
        argument = {.kind = PlanArgument::Kind::check, .value = check.layout.offset};
      }
      if (from == From::scalar) argument = scalar_argument(graph[graph[section.hero].inputs[number]]);
      if (from == From::size) argument = {.value = size};
      if (from == From::number) argument = {.kind = PlanArgument::Kind::number, .bits = number};
      launch.command.arguments.push_back(argument);
    }
    launches.push_back(std::move(launch));
  }
}

/// The result values of each routine, scan and chain. Those that nothing uses are added, for they are written all the
/// same.
inline std::map<int, std::vector<int>> results_by_hero(Graph& graph) {
  std::map<int, std::vector<int>> results;
  const int count = graph.size();
  for (int id = 0; id < count; ++id) {
    if (graph[id].kind == Kind::result) results[graph[id].inputs[0]][graph[id].number] = id;
    if (!graph[id].has_results()) continue;
    for (const Operation& result : graph[id].results()) results[id].push_back(graph.add({result, {id}}));
  }
  return results;
}

}  // namespace emitting

KILN_INLINE std::vector<Launch> emit(Graph& graph, const std::vector<Section>& sections, const Target& target,
                                     bool fusion) {
  const std::map<int, std::vector<int>> results = emitting::results_by_hero(graph);
  emitting::Library library(graph, target);
  const Feeds feeds(graph, sections, target, fusion);
  std::vector<Launch> launches;
  std::vector<Part> stage;
  for (size_t k = 0; k < sections.size(); ++k) {
    const Section& section = sections[k];
    if (!results.contains(section.hero)) {
      if (!section.code.empty() && !feeds.absorbs(k)) stage.push_back(library.part_of(section));
    } else if (graph[section.hero].kind == Kind::scan) {
      launches.push_back(loop_launch(graph, graph[section.hero], results.at(section.hero), target));
    } else if (graph[section.hero].kind == Kind::chain) {
      for (Launch& launch : chain_launches(graph, section.hero, results.at(section.hero), target))
        launches.push_back(std::move(launch));
    } else {
      emitting::add_routine(graph, section, feeds.of(k), library, results.at(section.hero), launches);
    }
    if (fusion && k + 1 < sections.size() && sections[k + 1].stage == section.stage) continue;
    for (Launch& launch : library.merged(stage)) launches.push_back(std::move(launch));
    stage.clear();
  }
  return launches;
}

}  // namespace kiln::detail
