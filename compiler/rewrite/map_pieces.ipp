#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "../base/hardware.hpp"
#include "../graph/region.hpp"
#include "copy.hpp"
#include "map_pieces.hpp"

namespace kiln::detail {

namespace piece_mapping {

// Each piece has a copy of the maps' code, and no result can take the buffer of an operand.
inline constexpr size_t most_pieces = 4;
inline constexpr int most_maps = 48, most_results = 2;

// With shorter runs, several pieces would each move the same cache lines.
inline constexpr int shortest_run = 32;

struct Facts {
  int place = -1;       // that it is, or follows from through maps alone
  bool free = false;    // it is in memory or follows from there element by element, so parts of it cost their share
  bool result = false;  // it follows from a place, and is stored anyway

  // Of a place:
  bool stays = false;
  int maps = 0, results = 0;
};

/// A place of a few thick pieces, with at most one number around them, that is too large to stay in a cache. That
/// limit is guarded exactly, since the kernels of products and folds may change with it.
inline bool is_candidate(const Graph& graph, const Value& value, const Target& target) {
  if (value.kind != Kind::place || (value.has_base() && graph[value.inputs[0]].kind != Kind::scalar)) return false;
  const std::vector<Layout>& pieces = value.placement().pieces;
  const auto thick = [](const Layout& piece) {
    return piece.innermost().stride == 1 && piece.innermost().size >= shortest_run;
  };
  return pieces.size() <= (value.has_base() ? 1 : most_pieces) &&
         value.bytes() >= int64_t{hardware::cached_bytes(target.gpu)} * target.compute_units / 4 &&
         std::ranges::all_of(pieces, thick);
}

inline std::vector<Facts> survey(const Graph& graph, const Target& target) {
  std::vector<Facts> facts(graph.values.size());
  const auto store = [&](int id) {
    if (!std::exchange(facts[id].result, true)) ++facts[facts[id].place].results;
    facts[id].stays = true;  // if it is the place itself
  };
  for (int id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    Facts& own = facts[id];
    const auto is_free = [&](int input) { return facts[input].free; };
    const bool passes = value.kind == Kind::map || value.kind == Kind::view;
    own.free = passes ? std::ranges::all_of(value.inputs, is_free)
                      : value.kind != Kind::gather && value.kind != Kind::reduce && value.kind != Kind::product;
    if (is_candidate(graph, value, target)) own.place = id;
    for (const int input : value.inputs) {
      const int place = facts[input].place;
      if (place < 0) continue;
      if (value.kind == Kind::product) {
        store(input);
      } else if (value.kind != Kind::map) {
        facts[place].stays = true;
      } else if (own.place < 0) {
        const auto suits = [&](int operand) { return facts[operand].place == place || is_free(operand); };
        own.place = place;
        facts[place].stays |= ++facts[place].maps > most_maps || !std::ranges::all_of(value.inputs, suits);
      } else if (own.place != place) {
        facts[place].stays = facts[own.place].stays = true;
      }
    }
  }
  for (const int output : graph.outputs) {
    if (facts[output].place >= 0) store(output);
  }
  for (Facts& place : facts) place.stays |= place.results > most_results;
  return facts;
}

class Mapper {
 public:
  Mapper(const Graph& graph, std::vector<Facts> facts)
      : old_(graph), facts_(std::move(facts)), copy_(graph), cut_(graph.values.size()) {}

  std::optional<Graph> run() && {
    bool changed = false;
    for (int id = 0; id < old_.size(); ++id) {
      const int place = facts_[id].place;
      if (place == id && !facts_[id].stays) facts_[id].stays = !cut_place(id);
      if (place < 0 || facts_[place].stays) {
        copy_.keep(id);
      } else if (place != id) {
        cut_map(id, place);
        changed = true;
      }
    }
    return changed ? std::optional(copy_.finish()) : std::nullopt;
  }

 private:
  /// A value as pieces of the new graph.
  struct Pieces {
    std::vector<int> values;
    std::vector<Layout> layouts;  // of a place
  };

  bool cut_place(int id) {
    const Value place = copy_.translated(id);
    Pieces& own = cut_[id] = {place.inputs, place.placement().pieces};
    if (!place.has_base()) return true;
    const auto border = complement(own.layouts, place.size);
    if (!border) return false;
    own.values.erase(own.values.begin());
    for (const Layout& where : *border) {
      own.values.push_back(copy_.built.view(place.inputs[0], where));
      own.layouts.push_back(where);
    }
    return true;
  }

  void cut_map(int id, int place) {
    const std::vector<Layout>& layouts = cut_[place].layouts;
    for (size_t k = 0; k < layouts.size(); ++k) {
      Value piece = old_[id];
      piece.size = layouts[k].size();
      for (int& input : piece.inputs)
        input =
            facts_[input].place == place ? cut_[input].values[k] : copy_.built.view(copy_.renamed[input], layouts[k]);
      cut_[id].values.push_back(copy_.built.add(std::move(piece)));
    }
    if (!facts_[id].result) return;
    Value placed{
        {.kind = Kind::place, .dtype = old_[id].dtype, .size = old_[id].size, .detail = Placement{false, layouts}},
        cut_[id].values};
    copy_.renamed[id] = copy_.built.add_distinct(std::move(placed));
  }

  const Graph& old_;
  std::vector<Facts> facts_;
  Copy copy_;
  std::vector<Pieces> cut_;  // by old value
};

}  // namespace piece_mapping

KILN_INLINE std::optional<Graph> map_pieces(const Graph& graph, const Target& target) {
  const auto is_candidate = [&](const Value& value) { return piece_mapping::is_candidate(graph, value, target); };
  if (std::ranges::none_of(graph.values, is_candidate)) return std::nullopt;
  return piece_mapping::Mapper(graph, piece_mapping::survey(graph, target)).run();
}

}  // namespace kiln::detail
