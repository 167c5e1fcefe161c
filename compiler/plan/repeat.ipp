#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "../base/format.hpp"
#include "repeat.hpp"

namespace kiln::detail {

namespace repeating {

using Takes = PlanArgument::Kind;

inline bool is_read(int value, const std::vector<Section>& sections) {
  const auto reads = [&](const Instruction& step) {
    return step.code != Instruction::Code::store && step.access.value == value;
  };
  return std::ranges::any_of(sections, [&](const Section& section) {
    return std::ranges::count(section.reads, value, &Access::value) > 0 || std::ranges::any_of(section.code, reads);
  });
}

/// The next turn may overwrite its carries, so each needs a buffer to itself.
inline void separate_carries(const StepBlock& block, Plan& plan) {
  const int given = static_cast<int>(block.graph.buffers.size());
  for (int k = 0; k < block.carries; ++k) {
    int& buffer = plan.outputs[k];
    const bool borrowed = buffer >= block.carries && buffer < given;
    if (!borrowed && std::count(plan.outputs.begin(), plan.outputs.begin() + k, buffer) == 0) continue;
    const Size bytes = block.graph.buffers[k].donated_bytes;
    const int own = given + static_cast<int>(plan.buffer_bytes.size());
    plan.buffer_bytes.push_back(bytes);
    plan.commands.push_back({.arguments = {{.kind = Takes::buffer, .index = std::exchange(buffer, own)},
                                           {.kind = Takes::buffer, .index = own}},
                             .bytes = bytes,
                             .reason = "a carry is also another array"});
  }
}

/// A turn finds carry k in buffer k, and leaves it in `left[k]`. Following that gives a cycle, or a chain that ends in
/// a further buffer, which may take the place of the first.
inline std::vector<std::vector<int>> rings_of(std::span<const int> left) {
  const int carries = static_cast<int>(left.size());
  std::vector<std::vector<int>> rings;
  std::vector<bool> seen(left.size());
  for (const bool chains : {true, false}) {
    for (int first = 0; first < carries; ++first) {
      if (seen[first] || (chains && std::ranges::count(left, first) > 0)) continue;
      std::vector<int>& ring = rings.emplace_back();
      int buffer = first;
      for (; buffer < carries && !seen[buffer]; buffer = left[buffer]) ring.push_back(buffer), seen[buffer] = true;
      if (buffer >= carries) ring.push_back(buffer);
    }
  }
  return rings;
}

/// The value of the outer graph that holds each of the block's buffers.
inline std::vector<int> holders_of(Graph& graph, const Launch& whole, const StepBlock& block, const Plan& plan,
                                   const Repeat& repeat) {
  std::vector<int> holders = whole.reads;
  std::fill_n(holders.begin(), block.carries, -1);
  holders.insert(holders.end(), whole.writes.begin() + block.carries, whole.writes.end());
  const size_t given = holders.size();
  holders.resize(given + plan.buffer_bytes.size(), -1);
  for (const std::vector<int>& ring : repeat.rings) {
    for (size_t k = 0; k < ring.size(); ++k) {
      if (ring[k] < block.carries) holders[ring[(k + repeat.turns) % ring.size()]] = whole.writes[ring[k]];
    }
  }
  for (size_t k = 0; k < holders.size(); ++k) {
    if (holders[k] >= 0) continue;
    const Size bytes = k < given ? block.graph.buffers[k].donated_bytes : plan.buffer_bytes[k - given];
    holders[k] = graph.add({{.kind = Kind::result, .dtype = u8, .size = bytes}});
  }
  return holders;
}

/// It counts as touching all the buffers, so that they last through every turn.
inline Launch bracket(const Graph& graph, const Launch& whole, const StepBlock& block,
                      const std::vector<int>& holders) {
  Launch launch;
  for (int k = 0; k < std::ssize(holders); ++k) {
    launch.command.arguments.push_back({.kind = Takes::buffer, .index = holders[k]});
    (k >= block.carries && k < std::ssize(whole.reads) ? launch.reads : launch.writes).push_back(holders[k]);
  }
  for (const StepBlock::Cursor& cursor : block.cursors) {
    const Value& holder = graph[holders[cursor.buffer]];
    launch.command.arguments.push_back({.kind = holder.floating() ? Takes::offset : Takes::constant,
                                        .index = holder.floating() ? static_cast<int>(holder.number) : -1,
                                        .value = cursor.start});
  }
  launch.command.reason = formatted("{} steps of a loop, {} times", block.steps, block.turns);
  return launch;
}

}  // namespace repeating

KILN_INLINE const StepBlock* block_of(const Graph& graph, const Launch& launch) {
  if (launch.source || launch.writes.empty() || graph[launch.writes[0]].kind != Kind::result) return nullptr;
  const Value& hero = graph[graph[launch.writes[0]].inputs[0]];
  return hero.kind == Kind::routine ? dynamic_cast<const StepBlock*>(hero.call().routine.get()) : nullptr;
}

KILN_INLINE void stack_in_place(const StepBlock& block, Graph& graph, std::vector<Section>& sections) {
  const int last_stage = sections.empty() ? 0 : sections.back().stage;
  for (size_t k = block.carries; k < graph.outputs.size(); ++k) {
    int& output = graph.outputs[k];
    const Operation stack = graph[output];
    if (stack.kind != Kind::place || stack.has_base() || std::ranges::count(graph.outputs, output) > 1 ||
        repeating::is_read(output, sections)) {
      const Reading all{output, Layout::identity(stack.size)};
      output = graph.add(
          {{.kind = Kind::place, .dtype = stack.dtype, .size = stack.size, .detail = Placement{false, {all.layout}}},
           {all.value}});
      Section& copy = sections.emplace_back(copy_section(graph, all, output));
      copy.stage = last_stage - 1;
      copy.reason = "it stacks a loop's outputs";
    }
    Value& place = graph.values[output];
    place.number = k - block.carries;
    std::get<Placement>(place.detail).window = {block.cursors[place.number].buffer, false, gcd_of(place.bytes(), 64)};
  }
}

KILN_INLINE void add_repeat(Graph& graph, const Launch& whole, Plan plan, std::vector<Launch>& launches) {
  const StepBlock& block = *block_of(graph, whole);
  repeating::separate_carries(block, plan);
  Repeat repeat{block.turns, repeating::rings_of(std::span(plan.outputs).first(block.carries)), {}};
  for (const StepBlock::Cursor& cursor : block.cursors) repeat.strides.push_back(cursor.stride);
  const std::vector<int> holders = repeating::holders_of(graph, whole, block, plan, repeat);
  graph.notes.merge(plan.notes);

  Launch end = repeating::bracket(graph, whole, block, holders);
  end.command.repeat = std::make_shared<const Repeat>(std::move(repeat));
  launches.push_back(end);
  for (int k = 0; k < block.carries; ++k) launches.back().bases.emplace_back(holders[k], whole.reads[k]);

  std::vector<std::shared_ptr<const KernelSource>> sources;
  sources.reserve(plan.sources.size());
  for (KernelSource& source : plan.sources) sources.push_back(std::make_shared<const KernelSource>(std::move(source)));
  for (int k = 0; k < std::ssize(plan.commands); ++k) {
    Launch& launch = launches.emplace_back();
    Command& command = launch.command = std::move(plan.commands[k]);
    if (command.kernel >= 0) launch.source = sources[command.kernel];
    for (PlanArgument& argument : command.arguments) {
      if (argument.kind == repeating::Takes::buffer && argument.index >= 0) argument.index = holders[argument.index];
    }
    if (command.weights.buffer >= block.carries && command.weights.window < 0)
      launch.reads = {holders[command.weights.buffer]};
    if (command.after.empty()) command.after = {-1};
    for (int& earlier : command.after) earlier -= k;
    command.taken.clear(), command.released.clear();
    command.times *= block.turns;
  }
  end.command.closes = true;
  end.command.after = {-1};
  launches.push_back(std::move(end));
}

}  // namespace kiln::detail
