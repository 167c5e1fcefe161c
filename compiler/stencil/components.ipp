#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "../fuse/builder.hpp"
#include "../fuse/operand.hpp"
#include "components.hpp"

namespace kiln::detail {

namespace component_splitting {

/// A guess at how the arrays lie.
struct Stacking {
  int64_t cells;  // of a component of the largest carry
  bool trailing;  // the components of a cell are neighbours in memory
  bool operator==(const Stacking&) const = default;
};

/// A short axis at either end of a layout betrays one, as do a short stride and a layout within a fraction of its
/// array.
inline std::vector<Stacking> guess_stackings(const Graph& step) {
  int64_t largest = 0;
  for (const int output : step.outputs) largest = std::max<int64_t>(largest, step[output].size);
  std::vector<Stacking> guesses;
  const auto suggest = [&](int64_t size, int64_t count, bool trailing) {
    if (count < 2 || count > most_components || size % count != 0) return;
    const Stacking guess{size / count, trailing};
    if (largest % guess.cells == 0 && largest / guess.cells <= most_components &&
        std::ranges::count(guesses, guess) == 0)
      guesses.push_back(guess);
  };
  const auto inspect = [&](const Layout& layout, int64_t whole) {
    const int64_t size = std::max<int64_t>(whole, layout.size());
    const auto [low, high] = layout.bounds();
    suggest(whole, whole / int64_t{high - low + 1}, false);
    suggest(whole, layout.innermost().stride, true);
    if (layout.axes().size() < 2) return;
    suggest(size, layout.axes().front().size, false);
    suggest(size, layout.innermost().size, true);
  };
  for (const Value& value : step.values) {
    if (value.kind == Kind::view) inspect(value.layout(), step[value.inputs[0]].size);
    if (value.kind != Kind::place) continue;
    for (const Layout& piece : value.placement().pieces) inspect(piece, value.size);
  }
  return guesses;
}

/// Goes forward, and gives each value its components. A constant stays whole, since any part of it is a view.
class Splitter {
 public:
  Splitter(const Graph& step, Stacking stacking) : old_(step), stacking_(stacking), parts_(step.values.size()) {}

  std::optional<SplitStep> run() && {
    for (int id = 0; id < old_.size(); ++id) {
      parts_[id] = split(id);
      if (parts_[id].empty()) return std::nullopt;
    }
    for (size_t carry = 0; carry < old_.outputs.size(); ++carry) {
      const std::vector<int>& next = parts_[old_.outputs[carry]];
      if (next.size() != parts_[carry].size()) return std::nullopt;
      built_.graph.outputs.insert(built_.graph.outputs.end(), next.begin(), next.end());
    }
    return SplitStep{std::move(built_.graph), std::move(carried_)};
  }

 private:
  int count_of(int id) const { return static_cast<int>(parts_[id].size()); }
  bool is_carry(int id) const { return id < std::ssize(old_.outputs); }

  bool is_constant(int id) const {
    const Value& value = old_[id];
    return value.kind == Kind::view ? is_constant(value.inputs[0]) : value.inputs.empty() && !is_carry(id);
  }

  /// How many grids an array of this size holds, though they have a rim more or less.
  int grids_in(int64_t size) const { return static_cast<int>((size + stacking_.cells / 2) / stacking_.cells); }

  /// The elements of component `k` of so many.
  Layout component(int64_t size, int count, int k) const {
    const int64_t each = size / count;
    return stacking_.trailing ? Layout::strided(each, count, k) : Layout::strided(each, 1, k * each);
  }

  /// The one component of an array that has all of these elements, and where in it they are.
  std::optional<Reading> locate(const Layout& layout, int64_t size, int count) const {
    const int64_t each = size / count, first = layout.offset, spacing = stacking_.trailing ? count : 1;
    const auto k = static_cast<int>(stacking_.trailing ? first % count : first / each);
    Layout within(stacking_.trailing ? first / count : first % each);
    for (const auto [length, stride] : layout.axes()) {
      if (stride % spacing != 0) return std::nullopt;
      within.append({length, stride / spacing});
    }
    const auto [low, high] = within.bounds();
    return low >= 0 && high < each ? std::optional(Reading{k, within}) : std::nullopt;
  }

  /// The same for each component of a view or a piece, if it is cut into `parts`. None may be a broadcast.
  std::vector<Reading> locate_all(const Layout& layout, int parts, int64_t size, int count) const {
    std::vector<Reading> all;
    for (int k = 0; k < parts && layout.size() % parts == 0; ++k) {
      const std::optional<Layout> part = compose(component(layout.size(), parts, k), layout);
      const std::optional<Reading> found = part ? locate(*part, size, count) : std::nullopt;
      if (!found || std::ranges::count(found->layout.axes(), Size(), &Layout::Axis::stride) > 0) return {};
      all.push_back(*found);
    }
    return all;
  }

  /// With the fewest parts, from `least` to `most`, for which that works.
  std::vector<Reading> cut_up(const Layout& layout, int least, int most, int64_t size, int count) const {
    std::vector<Reading> all;
    for (int parts = least; parts <= most && all.empty(); ++parts) all = locate_all(layout, parts, size, count);
    return all;
  }

  /// Component `k` of an old value that is taken to have `count`; -1 if its own do not allow that.
  int part_of(int id, int count, int k) {
    const int64_t size = old_[id].size;
    const std::optional<Reading> found = locate(component(size, count, k), size, count_of(id));
    return found ? built_.view(parts_[id][found->value], found->layout) : -1;
  }

  /// None if the guess was wrong.
  std::vector<int> split(int id) {
    const Value& value = old_[id];
    if (is_carry(id)) return split_carry(value);
    if (value.inputs.empty()) return {built_.add(value)};
    if (is_constant(id)) return {built_.view(parts_[value.inputs[0]][0], value.layout())};
    if (value.kind == Kind::view) return split_view(value);
    int most = 1;
    for (const int input : value.inputs) most = std::max(most, count_of(input));
    if (value.kind == Kind::map) return split_map(value, most);
    std::vector<int> parts = split_place(value, grids_in(value.size));
    return parts.empty() ? split_place(value, most) : parts;
  }

  std::vector<int> split_carry(Value carry) {
    const int64_t size = carry.size;
    const int count = std::max(grids_in(size), 1);
    std::vector<int> parts;
    carry.size = size / count;
    for (int k = 0; k < count && size % count == 0; ++k) {
      parts.push_back(built_.add_distinct(carry));
      carried_.push_back(component(size, count, k));
    }
    return parts;
  }

  std::vector<int> split_view(const Value& view) {
    const int source = view.inputs[0];
    std::vector<int> parts;
    for (const Reading& part : cut_up(view.layout(), 1, 3 * most_components, old_[source].size, count_of(source)))
      parts.push_back(built_.view(parts_[source][part.value], part.layout));
    return parts;
  }

  std::vector<int> split_map(const Value& map, int count) {
    std::vector<int> parts;
    for (int k = 0; k < count; ++k) {
      Value part = map;
      part.size = map.size / count;
      for (int& input : part.inputs) input = part_of(input, count, k);
      if (std::ranges::count(part.inputs, -1) > 0) return {};
      parts.push_back(built_.add(std::move(part)));
    }
    return parts;
  }

  std::vector<int> split_place(const Value& place, int count) {
    if (count == 0 || place.size % count != 0) return {};
    const Size each = place.size / count;
    std::vector<Value> places(
        count, {{.kind = Kind::place, .dtype = place.dtype, .size = each, .detail = Placement{place.has_base(), {}}}});
    for (int k = 0; k < count && place.has_base(); ++k) places[k].inputs = {part_of(place.inputs[0], count, k)};
    size_t next = place.has_base() ? 1 : 0;
    for (const Layout& where : place.placement().pieces) {
      const int piece = place.inputs[next++], own = count_of(piece);
      const std::vector<Reading> targets = cut_up(where, own, own > 1 ? own : count, place.size, count);
      if (targets.empty()) return {};
      for (int k = 0; k < std::ssize(targets); ++k) {
        Value& target = places[targets[k].value];
        target.inputs.push_back(part_of(piece, static_cast<int>(targets.size()), k));
        std::get<Placement>(target.detail).pieces.push_back(targets[k].layout);
      }
    }
    std::vector<int> parts;
    for (Value& part : places) {
      if (std::ranges::count(part.inputs, -1) > 0) return {};
      const std::vector<Layout>& pieces = part.placement().pieces;
      const bool one_input = pieces.empty() || pieces[0].is_identity(each);
      parts.push_back(one_input ? part.inputs.back() : built_.add_distinct(std::move(part)));
    }
    return parts;
  }

  const Graph& old_;
  Stacking stacking_;
  std::vector<std::vector<int>> parts_;  // by old value
  Builder built_;
  std::vector<Layout> carried_;
};

}  // namespace component_splitting

KILN_INLINE std::vector<SplitStep> split_components(const Graph& step) {
  std::vector<SplitStep> ways{{step, {}}};
  for (const int output : step.outputs) ways[0].carried.push_back(Layout::identity(step[output].size));
  for (const component_splitting::Stacking stacking : component_splitting::guess_stackings(step)) {
    if (auto split = component_splitting::Splitter(step, stacking).run()) ways.push_back(*std::move(split));
  }
  return ways;
}

}  // namespace kiln::detail
