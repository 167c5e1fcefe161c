#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "../fuse/operand.hpp"
#include "../graph/region.hpp"
#include "copy.hpp"
#include "merge_writes.hpp"

namespace kiln::detail {

namespace write_merging {

// The operations that are written again for a part of a piece, in all and of a value that others use too.
inline constexpr int most_work = 48, most_shared_work = 16;

/// How the old graph uses a value.
struct Usage {
  static constexpr int nowhere = -1, several = -2;

  std::vector<int> users;
  bool output = false;
  bool by_elements = true;  // only maps and views lie between it and the pieces or outputs that it ends in
  int sink = nowhere;       // the one place whose pieces it ends in so
};

inline std::vector<Usage> usage_of(const Graph& graph) {
  std::vector<Usage> all(graph.values.size());
  for (const int output : graph.outputs) all[output] = {{}, true, true, Usage::several};
  for (int id = graph.size(); id-- > 0;) {
    const Value& value = graph[id];
    if (all[id].users.empty() && !all[id].output) continue;
    const bool passes = value.kind == Kind::map || value.kind == Kind::view;
    for (size_t k = 0; k < value.inputs.size(); ++k) {
      const bool piece = value.kind == Kind::place && (k > 0 || !value.has_base());
      const int sink = piece ? id : passes ? all[id].sink : Usage::several;
      Usage& input = all[value.inputs[k]];
      input.users.push_back(id);
      input.by_elements &= piece || (passes && all[id].by_elements);
      input.sink = input.sink == Usage::nowhere || input.sink == sink ? sink : Usage::several;
    }
  }
  return all;
}

inline bool is_concatenation(const Value& value) { return value.kind == Kind::place && !value.has_base(); }

inline void add_piece(Value& place, int piece, const Layout& where) {
  place.inputs.push_back(piece);
  std::get<Placement>(place.detail).pieces.push_back(where);
}

class Merger {
 public:
  explicit Merger(const Graph& graph) : old_(graph), usage_(usage_of(graph)), copy_(graph) {}

  std::optional<Graph> run() && {
    for (int id = 0; id < old_.size(); ++id) {
      if (usage_[id].users.empty() && !usage_[id].output) continue;
      const int value = copy_.renamed[id] = translate(id);
      facts(value).stored |= usage_[id].output;
      facts(value).shared |= usage_[id].users.size() > 1;
      if (old_[id].has_base()) facts(value).dissolves = can_dissolve(id);
    }
    return merged_ ? std::optional(copy_.finish()) : std::nullopt;
  }

 private:
  /// Of a value of the new graph.
  struct Facts {
    int work = 0;  // the operations back to what is stored anyway; too many, if that is through a fold or a product
    bool stored = false, shared = false;
    bool dissolves = false;  // a place that the next one is to take in
    bool straddles = false;  // it follows from a read of such a place, across the border of a piece
    int links = 0;           // of a place: how many pieces follow from others

    bool is_redone() const { return straddles || !(stored || (shared && work > most_shared_work)); }
  };

  /// A value, or else the parts of the positions for which each there may be one.
  struct Found {
    int value = -1;
    std::vector<Layout> parts{};
  };

  const Graph& graph() const { return copy_.built.graph; }

  Facts& facts(int id) {
    while (std::ssize(facts_) <= id) {
      const Value& value = graph().values[facts_.size()];
      Facts own;
      if (value.kind == Kind::product || value.kind == Kind::reduce || value.kind == Kind::gather)
        own.work = most_work + 1;
      if (value.kind == Kind::map || value.kind == Kind::view) {
        own.work = value.kind == Kind::map ? 1 : 0;
        for (const int input : value.inputs) {
          own.work = std::min(own.work + (facts_[input].is_redone() ? facts_[input].work : 0), most_work + 1);
          own.straddles |= facts_[input].straddles || facts_[input].dissolves;
        }
      }
      facts_.push_back(own);
    }
    return facts_[id];
  }

  bool is_light(int id) { return !facts(id).is_redone() || facts(id).work <= most_work; }

  int translate(int id) {
    Value value = copy_.translated(id);
    if (value.kind == Kind::view) {
      const int source = value.inputs[0];
      const int forwarded = facts(source).dissolves ? read(source, value.layout()).value : -1;
      return forwarded >= 0 ? forwarded : copy_.built.add(std::move(value));
    }
    if (value.has_base()) take_in_concatenations(id, value);
    if (value.has_base() && facts(value.inputs[0]).dissolves) {
      if (std::optional<Value> both = merged(value)) {
        merged_ = true;
        const int links = facts(value.inputs[0]).links, place = copy_.built.add(*std::move(both));
        facts(place).links = links;
        return place;
      }
      facts(value.inputs[0]).dissolves = false;
    }
    return copy_.built.add_distinct(std::move(value));
  }

  /// A concatenation that is only written somewhere leaves its pieces to be written there.
  void take_in_concatenations(int id, Value& place) {
    Value flat = place;
    flat.inputs.resize(1);
    flat.detail = Placement{true, {}};
    for (size_t k = 1; k < place.inputs.size(); ++k) {
      const Value& piece = graph()[place.inputs[k]];
      const Layout& where = place.placement().pieces[k - 1];
      if (!is_concatenation(old_[old_[id].inputs[k]]) || !is_concatenation(piece) || facts(place.inputs[k]).stored ||
          facts(place.inputs[k]).shared) {
        add_piece(flat, place.inputs[k], where);
        continue;
      }
      for (size_t own = 0; own < piece.inputs.size(); ++own) {
        const auto target = compose(piece.placement().pieces[own], where);
        if (!target || flat.inputs.size() > most_merged_pieces) return;
        add_piece(flat, piece.inputs[own], *target);
      }
    }
    merged_ |= flat.inputs != place.inputs;
    place = std::move(flat);
  }

  /// Whether one later place and some views are all that use this one, and little would be computed twice.
  bool can_dissolve(int id) {
    const std::vector<int>& users = usage_[id].users;
    const auto is_view = [&](int user) { return old_[user].kind == Kind::view; };
    if (usage_[id].output || std::ssize(users) - std::ranges::count_if(users, is_view) != 1) return false;
    const int next = *std::ranges::find_if_not(users, is_view), own = copy_.renamed[id];
    if (!old_[next].has_base() || old_[next].inputs[0] != id) return false;
    const std::vector<Layout>& pieces = graph()[own].placement().pieces;
    if (pieces.size() + old_[next].placement().pieces.size() > most_merged_pieces) return false;

    Size covered = 0, redone = 0;
    for (const Layout& piece : old_[next].placement().pieces) covered += piece.size();
    bool linked = false;
    for (size_t k = 0; k < pieces.size(); ++k) {
      const bool light = is_light(graph()[own].inputs[k + 1]);
      covered += pieces[k].size();
      for (const Layout& later : old_[next].placement().pieces) {
        const auto both = overlap(pieces[k], later);
        if (!both || (both->common && !both->rest.empty() && !light)) return false;
      }
      for (const int view : users) {
        if (view == next) continue;
        const auto both = overlap(old_[view].layout(), pieces[k]);
        if (!both) return false;
        if (!both->common) continue;
        if (!light || !usage_[view].by_elements || (!both->rest.empty() && usage_[view].sink != next)) return false;
        const bool whole = both->rest.empty() && both->common->there.is_identity(pieces[k].size());
        linked |= whole;
        if (!whole && facts(graph()[own].inputs[k + 1]).work > 0) redone += both->common->there.size();
      }
    }
    facts(own).links += linked ? 1 : 0;
    return facts(own).links < most_linked_pieces && 2 * redone <= covered;
  }

  /// The elements of a place that dissolves.
  Found read(int place, const Layout& layout) {
    for (size_t k = 0; k < graph()[place].placement().pieces.size(); ++k) {
      auto both = overlap(layout, graph()[place].placement().pieces[k]);
      if (!both) return {};
      if (!both->common) continue;
      if (both->rest.empty()) return part_of(graph()[place].inputs[k + 1], both->common->there);
      both->rest.push_back(both->common->here);
      return {.parts = std::move(both->rest)};
    }
    return {copy_.built.view(graph()[place].inputs[0], layout)};
  }

  /// The elements of a light value. Its maps are written again for just those, or the fuser would store all of it.
  Found part_of(int id, const Layout& layout) {
    const auto [source, through] = through_views(graph(), id, layout);
    const Facts known = facts(source);
    if (known.dissolves && facts(id).straddles) return read(source, through);
    Value value = graph()[source];
    const bool redone = known.straddles || (known.is_redone() && !through.is_identity(value.size));
    if (value.kind != Kind::map || !redone) return known.straddles ? Found() : Found{copy_.built.view(source, through)};
    for (int& input : value.inputs) {
      Found found = part_of(input, through);
      if (found.value < 0) return found;
      input = found.value;
    }
    value.size = through.size();
    return {copy_.built.add(std::move(value))};
  }

  /// Adds to `place` the given positions of a piece, cut as often as its reads demand.
  bool add_part(Value& place, int piece, const Layout& where, const Layout& part) {
    const auto target = compose(part, where);
    if (!target || place.placement().pieces.size() == most_merged_pieces) return false;
    if (!is_light(piece) && (facts(piece).straddles || *target != where)) return false;
    const Found found = part_of(piece, part);
    if (found.value >= 0) add_piece(place, found.value, *target);
    const auto add_smaller = [&](const Layout& positions) {
      const auto smaller = compose(positions, part);
      return smaller && add_part(place, piece, where, *smaller);
    };
    return found.value >= 0 || (!found.parts.empty() && std::ranges::all_of(found.parts, add_smaller));
  }

  /// Adds to `place` what the `later` pieces leave of the given positions of a piece.
  bool add_remains(Value& place, int piece, const Layout& where, const Layout& part, std::span<const Layout> later) {
    if (later.empty()) return add_part(place, piece, where, part);
    const auto target = compose(part, where);
    const auto both = target ? overlap(*target, later.front()) : std::nullopt;
    return both && std::ranges::all_of(both->rest, [&](const Layout& positions) {
             const auto smaller = compose(positions, part);
             return smaller && add_remains(place, piece, where, *smaller, later.subspan(1));
           });
  }

  std::optional<Value> merged(const Value& later) {
    const Value earlier = graph()[later.inputs[0]];
    Value both = later;
    both.inputs = {earlier.inputs[0]};
    both.detail = Placement{true, {}};
    for (const Value* place : {&earlier, &later}) {
      const auto over = place == &earlier ? std::span(later.placement().pieces) : std::span<const Layout>();
      for (size_t k = 1; k < place->inputs.size(); ++k) {
        const Layout& where = place->placement().pieces[k - 1];
        if (!add_remains(both, place->inputs[k], where, Layout::identity(where.size()), over)) return std::nullopt;
      }
    }
    return both;
  }

  const Graph& old_;
  std::vector<Usage> usage_;  // by old value
  Copy copy_;
  std::vector<Facts> facts_;  // by new value
  bool merged_ = false;
};

}  // namespace write_merging

KILN_INLINE std::optional<Graph> merge_writes(const Graph& graph) {
  const auto follows_a_write = [&](const Value& value) {
    const auto is_concatenation = [&](int piece) { return write_merging::is_concatenation(graph[piece]); };
    return value.has_base() && (graph[value.inputs[0]].has_base() ||
                                std::ranges::any_of(std::span(value.inputs).subspan(1), is_concatenation));
  };
  if (std::ranges::none_of(graph.values, follows_a_write)) return std::nullopt;
  return write_merging::Merger(graph).run();
}

}  // namespace kiln::detail
