#pragma once

#include <algorithm>
#include <optional>

#include "../base/cost.hpp"
#include "../base/hardware.hpp"
#include "../base/sort_stably.hpp"
#include "../form/cpu_vectors.hpp"
#include "orient.hpp"
#include "passes.hpp"
#include "untangle.hpp"

namespace kiln::detail {

namespace untangling {

// The least bytes of an array that a warp should take together: in general, and of each row where teams are
// interleaved. On an H200, such rows of 52 bytes reached 15% of a copy's speed, and rows of 96 bytes 55%.
inline constexpr int short_run = hardware::sector_bytes / 2, short_row = 80;

// A copy serves this many of the later sections that want it. It would keep its memory for long otherwise.
inline constexpr int most_later_sections = 8;

/// Whether the access takes fewer than `least` bytes together, though more lie next to them. What lies a warp's
/// positions apart counts as together, and so does what lies `row` apart.
inline bool is_scattered(const Instruction& instruction, int least, Size row = 0) {
  const Layout& layout = instruction.access.layout;
  for (Size run = 1; run * size_of(instruction.dtype) < least;) {
    Size period = layout.size();
    const auto next = std::ranges::find_if(layout.axes(), [&](Layout::Axis axis) {
      period /= axis.size;
      return magnitude(axis.stride) >= run && magnitude(axis.stride) <= 2 * run;
    });
    if (next == layout.axes().end()) return false;
    if (period > hardware::warp && period != row) return true;
    run = magnitude(next->stride) * next->size;
  }
  return false;
}

/// What the scattered accesses of the fold's kernel would move for each element.
inline Size scattered_bytes(const Section& given) {
  const std::optional<Section> turned = oriented(given);
  const Section& section = turned ? *turned : given;
  const Space& space = section.space;
  const auto is_across = [&](const Instruction& instruction) {
    return space.inner == 1 && streams_elements(instruction, space) && lies_across(instruction.access.layout, space);
  };
  const int least = std::ranges::any_of(section.code, is_across) ? short_row : short_run;
  Size bytes = 0;
  for (const Instruction& instruction : section.code) {
    if (!streams_elements(instruction, space)) continue;
    if (!(is_across(instruction) ? is_scattered(instruction, short_run, space.length)
                                 : is_scattered(instruction, least)))
      continue;
    const Size step = magnitude(instruction.access.layout.innermost().stride);
    bytes +=
        step > 2 ? lesser(step * size_of(instruction.dtype), hardware::sector_bytes) : Size(hardware::sector_bytes);
  }
  return bytes;
}

/// Whether a map can turn the array for the instruction.
inline bool can_be_copied(const Graph& graph, const Instruction& instruction) {
  const Value& value = graph[instruction.access.value];
  return instruction.code != Instruction::Code::store ||
         (value.kind != Kind::place && instruction.access.layout.permutes(value.size));
}

/// The positions after which a layout comes to the next element in memory, or 0 if it never does.
inline Size return_of(const Layout& layout) {
  Size period = layout.size();
  for (const auto [size, stride] : layout.axes()) {
    period /= size;
    if (stride != 0 && magnitude(stride) <= 2) return period;
  }
  return 0;
}

/// On a CPU: those that take a cache line for each lane, and lose it from the nearest cache before they come back to
/// it; and those that a fold of columns takes lane by lane in each of several passes.
inline std::vector<int> tangled_for_vectors(const Graph& graph, const Section& section) {
  const Space& space = section.space;
  const auto is_by_lanes = [&](const Instruction& instruction) {
    return streams_elements(instruction, space) &&
           magnitude(instruction.access.layout.innermost().stride) > CpuVectors::near_stride;
  };
  const auto is_apart = [&](const Instruction& instruction) {
    const Layout& layout = instruction.access.layout;
    const Size apart = magnitude(layout.innermost().stride) * size_of(instruction.dtype);
    // Lines that lie a power of two apart can take only some of the cache's places.
    const Size each = greater(gcd_of(apart, hardware::page_bytes), hardware::line_bytes);
    return apart >= hardware::line_bytes && return_of(layout) * each > hardware::nearest_cache_bytes;
  };
  std::vector<int> found;
  const bool consumes = section.hero >= 0 && graph[section.hero].kind == Kind::product;
  if ((space.length == 1 && !consumes) || std::ranges::none_of(section.code, is_by_lanes)) return found;
  if (space.elements() < hardware::most_cpu_share / 4) return found;
  const Section turned = consumes ? section : oriented_for_vectors(section).value_or(section);
  const std::vector<Pass> passes = consumes ? std::vector<Pass>() : order_passes(turned, false).passes;
  for (int id = 0; id < std::ssize(section.code); ++id) {
    if (!is_by_lanes(section.code[id]) || !is_by_lanes(turned.code[id])) continue;
    const auto loads = [&](const Pass& pass) { return std::ranges::count(pass.loads, id) > 0; };
    const bool again = turned.space.inner > 1 && std::ranges::count_if(passes, loads) > 1;
    if ((again || (is_apart(section.code[id]) && is_apart(turned.code[id]))) && can_be_copied(graph, section.code[id]))
      found.push_back(id);
  }
  return found;
}

/// The instructions that are to go through copies.
inline std::vector<int> tangled(const Graph& graph, const Section& section, const Target& target) {
  if (!target.gpu) return tangled_for_vectors(graph, section);
  const Size elements = section.space.elements();
  std::vector<int> found;
  if (section.space.length == 1 || elements < hardware::filling(target)) return found;
  Summary copies;
  for (int id = 0; id < std::ssize(section.code); ++id) {
    const Instruction& instruction = section.code[id];
    if (!streams_elements(instruction, section.space) || !is_scattered(instruction, short_run)) continue;
    if (!can_be_copied(graph, instruction)) return {};
    found.push_back(id);
    copies.launches += 1, copies.bytes += 3 * elements * size_of(instruction.dtype);
  }
  if (found.empty()) return found;
  const Summary wasted{.bytes = elements * scattered_bytes(section)};
  if (cost(wasted, target) <= cost(copies, target)) found.clear();
  return found;
}

/// Lets an instruction of the section go through a new array in the section's own order, and gives the copy for that.
inline Section set_aside(Graph& graph, const Section& section, Instruction& instruction) {
  const auto [value, layout] = instruction.access;
  const bool stores = instruction.code == Instruction::Code::store;
  const Operation view{.kind = Kind::view, .dtype = instruction.dtype, .size = layout.size(), .detail = layout};
  const int aside = graph.add({view, {value}, 0, graph[value].made});
  instruction.access = {aside, Layout::identity(layout.size())};
  Section copy =
      stores ? copy_section(graph, {aside, inverse(layout)}, value) : copy_section(graph, {value, layout}, aside);
  copy.stage = 3 * section.stage + (stores ? 0 : 2);
  copy.reason = stores                     ? section.reason
                : section.space.length > 1 ? "a fold needs it in its own order"
                                           : "a product needs it in its own order";
  copy.made = section.made;
  return copy;
}

/// Lets a later section load the copy of an array, where that lies in its own order or as another of its arrays does.
inline void read_from(const Section& copy, Section& section) {
  const Access &from = copy.code[0].access, &to = copy.code[1].access;
  for (Instruction& load : section.code) {
    if (load.code != Instruction::Code::load || load.access.value != from.value) continue;
    std::optional<Layout> layout = to.layout;
    if (load.access.layout != from.layout)
      layout = from.layout.permutes(to.layout.size()) && load.access.layout.permutes(to.layout.size())
                   ? compose(load.access.layout, inverse(from.layout))
                   : std::nullopt;
    const auto agrees = [&](const Instruction& other) { return &other != &load && other.access.layout == *layout; };
    if (layout && (layout->contiguous() || std::ranges::any_of(section.code, agrees)))
      load.access = {to.value, *layout};
  }
}

}  // namespace untangling

KILN_INLINE bool untangle(Graph& graph, std::vector<Section>& sections, const Target& target) {
  std::vector<Section> copies;
  std::vector<int> copiers;  // by copy: the section that it was made for
  size_t recent = 0;         // the first copy that may serve again
  for (int k = 0; k < std::ssize(sections); ++k) {
    Section& section = sections[k];
    while (recent < copies.size() && k - copiers[recent] > untangling::most_later_sections) ++recent;
    for (size_t copy = recent; copy < copies.size(); ++copy) untangling::read_from(copies[copy], section);
    for (const int id : untangling::tangled(graph, section, target)) {
      copiers.push_back(k);
      copies.push_back(untangling::set_aside(graph, section, section.code[id]));
    }
  }
  if (copies.empty()) return false;
  // Each stage has become three: of the copies that it reads, its own, and of those that it writes.
  for (Section& section : sections) section.stage = 3 * section.stage + 1;
  sections.insert(sections.end(), copies.begin(), copies.end());
  sort_stably(sections, std::greater{}, &Section::stage);
  return true;
}

}  // namespace kiln::detail
