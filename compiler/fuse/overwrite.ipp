#pragma once

#include <algorithm>
#include <climits>
#include <functional>
#include <utility>

#include "../base/sort_stably.hpp"
#include "../graph/region.hpp"
#include "overwrite.hpp"

namespace kiln::detail {

namespace overwriting {

using Code = Instruction::Code;

// Each read is compared with each piece, of no more than so many.
inline constexpr size_t most_pieces = 64;

// The rest of a base is given so many kernels' worth of text at most.
inline constexpr size_t most_fillers = 8;

// Stages are spread so far apart, which leaves a free one before and after each.
inline constexpr int spacing = 3;

// A product's loads were chosen for where its operands start, within so many elements.
inline constexpr int operand_alignment = 64;

/// One access of a section.
struct Use {
  int section;
  int number;    // in its code, or in its reads
  bool operand;  // of the hero
};

/// A copy of the elements that `from` picks, and where an access finds its own among them.
struct Saving {
  Layout from, within;
};

/// Of a load: each element once, however often it is repeated.
inline Saving packed(const Layout& layout) {
  Saving saving{Layout(layout.offset), Layout()};
  std::vector<Layout::Axis> axes(layout.axes().begin(), layout.axes().end());
  for (const Layout::Axis axis : axes) {
    if (axis.stride != 0) saving.from.append(axis);
  }
  Size period = 1;
  for (size_t k = axes.size(); k-- > 0;) {
    if (axes[k].stride != 0) axes[k].stride = std::exchange(period, period * axes[k].size);
  }
  for (const Layout::Axis axis : axes) saving.within.append(axis);
  return saving;
}

/// Of a product's operand, which must keep its strides.
inline Saving spanned(Layout layout) {
  const auto [low, high] = layout.bounds();
  const Size start = low - low % operand_alignment;
  layout.offset -= start;
  return {Layout::strided(high - start + 1, 1, start), layout};
}

/// Whether its kernel may store where it loads. One that goes by rows may pass over a row again after any store but its
/// last. Its idle work-items may load too late, and though they store nothing, they would report bad indices.
inline bool may_update(const Section& section) {
  const auto reports = [](const Instruction& step) { return step.op == Op::check_index || step.op == Op::wrap_index; };
  return section.space.length == 1 || (std::ranges::count(section.code, Code::store, &Instruction::code) == 1 &&
                                       std::ranges::none_of(section.code, reports));
}

class Overwriter {
 public:
  Overwriter(Graph& graph, std::vector<Section>& sections, bool sparing)
      : graph_(graph), sections_(sections), sparing_(sparing), memories_(graph.buffers.size() + graph.values.size()) {
    for (size_t k = 0; k < graph.buffers.size(); ++k) memories_[k].kept = graph.buffers[k].donated_bytes == 0;
    for (const int output : graph.outputs) memory(output).kept = true;
    for (int k = 0; k < std::ssize(sections); ++k) {
      sections[k].stage = spacing * sections[k].stage + 1;
      note_uses(k);
    }
  }

  void run() && {
    std::vector<int> places;
    for (int id = 0; id < graph_.size(); ++id) {
      if (!graph_[id].has_base() || memory(id).stores.empty()) continue;
      places.push_back(id);
      ++memory(graph_[id].inputs[0]).heirs;
    }
    sort_stably(places, std::greater{}, [&](int place) { return memory(place).first; });
    for (const int place : places) settle(place);
    std::erase_if(sections_, [](const Section& section) { return section.code.empty() && section.hero < 0; });
    sort_stably(sections_, std::greater{}, &Section::stage);
  }

 private:
  /// A stored value, or one of the graph's buffers with all the windows on it.
  struct Memory {
    std::vector<Use> reads, stores;
    int first = -1, last = INT_MAX;  // the stages that store it
    int heirs = 0;                   // the places over it that are not yet settled
    bool copied = false;             // for one of them
    bool kept = false;               // after the plan
  };

  /// A read of a base, no earlier than the first write over it.
  struct Hazard {
    Use use;
    bool harmless;  // the place holds the same, as long as it lasts
    bool urgent;    // it cannot read the place where it stands
    bool movable;   // its section can run before the place
  };

  Memory& memory(int id) {
    const Value& value = graph_[id];
    if (value.kind == Kind::buffer) return memories_[value.window().buffer];
    return memories_[graph_.buffers.size() + id];
  }

  Access& access(Use use) {
    Section& section = sections_[use.section];
    return use.operand ? section.reads[use.number] : section.code[use.number].access;
  }
  int& stage(Use use) { return sections_[use.section].stage; }
  bool is_load(Use use) const { return !use.operand && sections_[use.section].code[use.number].code == Code::load; }

  /// A routine or a scan finds its inputs through the graph, and a window may start anywhere.
  bool is_opaque(Use use) { return sections_[use.section].code.empty() || graph_[access(use).value].floating(); }

  void note_stage(int id, int stage) {
    Memory& stored = memory(id);
    stored.first = std::max(stored.first, stage);
    stored.last = std::min(stored.last, stage);
  }

  void note_uses(int k) {
    const Section& section = sections_[k];
    if (section.code.empty() && section.hero >= 0) note_stage(section.hero, section.stage);
    for (int n = 0; n < std::ssize(section.reads); ++n) memory(section.reads[n].value).reads.push_back({k, n, true});
    for (int n = 0; n < std::ssize(section.code); ++n) {
      const Instruction& instruction = section.code[n];
      if (instruction.code == Code::load || instruction.code == Code::gather)
        memory(instruction.access.value).reads.push_back({k, n, false});
      if (instruction.code != Code::store) continue;
      memory(instruction.access.value).stores.push_back({k, n, false});
      note_stage(instruction.access.value, section.stage);
    }
  }

  int add_view(int id, const Layout& layout) {
    memories_.emplace_back();
    return graph_.add({{.kind = Kind::view, .dtype = graph_[id].dtype, .size = layout.size(), .detail = layout}, {id}});
  }

  void add_copy(const Access& from, const Access& to, int stage, std::string_view reason) {
    Section& copy = sections_.emplace_back(copy_section(graph_, {from.value, from.layout}, to));
    copy.stage = stage;
    copy.reason = reason;
    note_uses(static_cast<int>(sections_.size()) - 1);
  }

  /// Whether each element that the load reads is then written by the same work-item, and not read again.
  bool is_then_written(Use load, int place) {
    const Section& section = sections_[load.section];
    if (!is_load(load) || !may_update(section)) return false;
    const Access same{place, access(load).layout};
    return std::ranges::any_of(
        section.code, [&](const Instruction& other) { return other.code == Code::store && other.access == same; });
  }

  bool is_harmless(Use read, int place) {
    if (is_opaque(read)) return false;
    const std::vector<Layout>& pieces = graph_[place].placement().pieces;
    const auto misses = [&](const Layout& piece) { return disjoint(access(read).layout, piece); };
    return is_then_written(read, place) || (pieces.size() <= most_pieces && std::ranges::all_of(pieces, misses));
  }

  /// One that writes over a base stays, for the reads of that base have been or will be settled by its stage.
  bool can_run_at(const Section& section, int stage) {
    const auto ready = [&](const Access& read) {
      const Value& value = graph_[read.value];
      return memory(value.kind == Kind::result ? value.inputs[0] : read.value).last > stage;
    };
    return std::ranges::all_of(section.reads, ready) &&
           std::ranges::all_of(section.code, [&](const Instruction& instruction) {
             if (instruction.code == Code::store) return !graph_[instruction.access.value].has_base();
             return (instruction.code != Code::load && instruction.code != Code::gather) || ready(instruction.access);
           });
  }

  std::vector<Hazard> hazards_of(int place) {
    const Memory& written = memory(place);
    std::vector<Hazard> hazards;
    for (const Use read : memory(graph_[place].inputs[0]).reads) {
      if (stage(read) > written.first) continue;
      const bool harmless = is_harmless(read, place), lasts = stage(read) >= written.last || written.heirs == 0;
      const bool urgent = !harmless || !lasts;
      hazards.push_back({read, harmless, urgent, urgent && can_run_at(sections_[read.section], written.first + 1)});
    }
    return hazards;
  }

  /// Whether it is one number, stored by a section of its own only to be overwritten.
  bool is_mere_filling(int base) {
    const Memory& filled = memory(base);
    return graph_[base].kind == Kind::scalar && filled.reads.empty() && !filled.copied &&
           sections_[filled.stores[0].section].code.size() == 2;
  }

  Saving saving_for(Use read) { return read.operand ? spanned(access(read).layout) : packed(access(read).layout); }

  /// Costs are the elements that are moved in vain.
  void settle(int place) {
    const int base = graph_[place].inputs[0];
    if (--memory(base).heirs > 0 || memory(base).kept) {
      if (!fill_rest(place)) memory(base).copied = true;
      return;
    }
    const Size size = graph_[place].size;
    Size covered = 0, saved = 0;
    for (const Layout& piece : graph_[place].placement().pieces) covered += piece.size();
    if (is_mere_filling(base) && 2 * covered >= size && fill_rest(place))
      return sections_[memory(base).stores[0].section].code.clear();

    std::vector<Hazard> hazards = hazards_of(place);
    Size aside = covered;
    for (const Hazard& hazard : hazards) {
      if (!hazard.urgent || hazard.movable) continue;
      const Size cost = is_opaque(hazard.use) ? size : saving_for(hazard.use).from.size();
      saved += cost;
      if (stage(hazard.use) < memory(place).last) aside += cost;
    }
    if (std::ranges::any_of(hazards, &Hazard::urgent)) {
      // The launch that it saves is worth a little more.
      const Size in_place = lesser(saved, aside);
      if (!sparing_ && size - covered <= in_place + covered / 8 && fill_rest(place)) return;
      if (in_place >= size) return;
      if (aside < saved) {
        store_aside(place);
        hazards = hazards_of(place);
      }
    }
    resolve(hazards, place);
  }

  void resolve(const std::vector<Hazard>& hazards, int place) {
    const int first = memory(place).first;
    const auto in_time = [&](const Hazard& hazard) { return hazard.harmless ? first : first + 1; };
    for (const Hazard& hazard : hazards) {
      if (hazard.movable) stage(hazard.use) = std::max(stage(hazard.use), in_time(hazard));
    }
    for (const Hazard& hazard : hazards) {
      if (stage(hazard.use) > first) continue;
      if (hazard.harmless && (!hazard.urgent || stage(hazard.use) == first)) {
        access(hazard.use).value = place;
        continue;
      }
      const auto [from, within] = saving_for(hazard.use);
      const int source = hazard.harmless && !hazard.use.operand ? place : access(hazard.use).value;
      const int temporary = add_view(source, from);
      add_copy({source, from}, {temporary, Layout::identity(from.size())}, source == place ? first : first + 1,
               "it saves what is about to be overwritten");
      access(hazard.use) = {temporary, within};
    }
  }

  void store_aside(int place) {
    const int later = memory(place).last - 1;
    for (const Use store : std::exchange(memory(place).stores, {})) {
      const Access piece = access(store);
      const Access temporary{add_view(place, piece.layout), Layout::identity(piece.layout.size())};
      access(store) = temporary;
      sections_[store.section].reason = "it reads the part of an array that it will replace";
      note_stage(temporary.value, stage(store));
      add_copy(temporary, piece, later, "writes part of an array");
    }
    memory(place).first = later;
  }

  /// Makes the place one without a base, if a few pieces can say what the others leave.
  bool fill_rest(int place) {
    Placement placement = graph_[place].placement();
    if (placement.pieces.size() > most_pieces) return false;
    const auto rest = complement(placement.pieces, graph_[place].size);
    if (!rest || rest->size() > most_fillers) return false;
    const int base = graph_[place].inputs[0];
    std::vector<int> inputs(graph_[place].inputs.begin() + 1, graph_[place].inputs.end());
    for (const Layout& part : *rest) {
      placement.pieces.push_back(part);
      inputs.push_back(add_view(base, part));
      add_copy({base, part}, {place, part}, memory(place).first, "writes part of an array");
    }
    placement.has_base = false;
    graph_.values[place].detail = std::move(placement);
    graph_.values[place].inputs = std::move(inputs);
    return true;
  }

  Graph& graph_;
  std::vector<Section>& sections_;
  bool sparing_;
  std::vector<Memory> memories_;
};

}  // namespace overwriting

KILN_INLINE bool overwrite(Graph& graph, std::vector<Section>& sections, bool sparing) {
  if (std::ranges::none_of(graph.values, &Value::has_base)) return false;
  overwriting::Overwriter(graph, sections, sparing).run();
  return true;
}

}  // namespace kiln::detail
