#pragma once

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "shapes.hpp"
#include "stencil.hpp"

namespace kiln::detail {

namespace stencil_lowering {

using Term = Stencil::Term;
using Code = Term::Code;

inline constexpr size_t most_instances = 1000;

// The cells at an edge among which copies, as of a boundary condition, cost their distance once and not in each step.
inline constexpr int64_t edge_zone = 4;

/// Goes from the next carries back. A value is asked for over a box of the grid, through a layout from its cells.
class Lowerer {
 public:
  explicit Lowerer(const Graph& step) : step_(step), shapes_(guess_shapes(step)) {}

  std::optional<Stencil> run() && {
    for (int id = 0; id < step_.size(); ++id) {
      if (step_[id].size > max_narrow_size || (is_carry(id) && shapes_[id].cells() == 0)) return std::nullopt;
      if (is_carry(id) || is_stage(id))
        stencil_.grid = Point::of([&](int axis) { return std::max(stencil_.grid[axis], shapes_[id][axis]); });
    }
    for (int id = 0; is_carry(id); ++id)
      add({.code = Code::load, .dtype = step_[id].dtype, .input = id, .box = home(id), .by = shapes_[id].strides()});
    for (const int output : step_.outputs) stencil_.next.push_back(whole(output));
    return failed_ ? std::nullopt : std::optional(std::move(stencil_));
  }

 private:
  struct Instance {
    int value;
    Box box;
    Layout layout;
    int term;
  };

  bool is_carry(int id) const { return id < std::ssize(step_.outputs); }

  /// A place that is computed once, and then shifted. One that only copies, as a pad does, is looked through.
  bool is_stage(int id) const {
    const Value& value = step_[id];
    return value.kind == Kind::place &&
           std::any_of(value.inputs.begin() + (value.has_base() ? 1 : 0), value.inputs.end(),
                       [&](int piece) { return step_[piece].kind == Kind::map; });
  }

  /// Where a value lies on the grid: in the middle.
  Box home(int id) const {
    return Box{{}, shapes_[id]} + Point::of([&](int axis) { return (stencil_.grid[axis] - shapes_[id][axis]) / 2; });
  }

  int fail() {
    failed_ = true;
    return 0;
  }

  int add(Term term) {
    std::vector<Term>& terms = stencil_.terms;
    const auto place = static_cast<int>(std::ranges::find(terms, term) - terms.begin());
    if (place == std::ssize(terms)) terms.push_back(std::move(term));
    return place;
  }

  int whole(int id) { return term_of(id, home(id), Layout::identity(step_[id].size)); }

  int term_of(int id, const Box& box, const Layout& layout) {
    if (failed_ || ++asked_ > 4 * most_instances || instances_.size() > most_instances) return fail();
    for (const Instance& known : instances_) {
      if (known.value == id && known.box == box && known.layout == layout) return known.term;
    }
    const int term = lower(id, box, layout);
    instances_.push_back({id, box, layout, term});
    return term;
  }

  int lower(int id, const Box& box, const Layout& layout) {
    const Value& value = step_[id];
    const auto input = static_cast<int>(value.number);
    if (value.kind == Kind::scalar) return add({.code = Code::scalar, .dtype = value.dtype, .input = input});
    if (value.kind == Kind::view) {
      const std::optional<Layout> both = compose(layout, value.layout());
      return both ? term_of(value.inputs[0], box, *both) : fail();
    }
    if (value.kind == Kind::map) {
      // These must not see rubbish.
      if (value.op == Op::custom || value.op == Op::check_index || value.op == Op::wrap_index) return fail();
      Term term{Code::apply, value.dtype, value.op};
      for (const int operand : value.inputs) term.operands.push_back(term_of(operand, box, layout));
      return add(std::move(term));
    }
    if (value.kind == Kind::parameter && !is_carry(id)) {
      const Point shape = box.shape();
      const std::optional<Sizes> strides = strides_along(layout, {shape[0], shape[1], shape[2]});
      if (!strides) return fail();
      const Point by = Point::of([&](int axis) { return int64_t{(*strides)[axis]}; });
      return add(
          {.code = Code::load, .dtype = value.dtype, .input = input, .offset = layout.offset, .box = box, .by = by});
    }
    const std::optional<Box> read = shapes_[id].cells() > 0 ? box_of(layout, shapes_[id]) : std::nullopt;
    if (!read || read->shape() != box.shape()) return fail();
    if (is_carry(id)) return shifted(id, box, home(id).low + read->low - box.low);
    if (is_stage(id) && (box != home(id) || read->low != Point()))
      return shifted(whole(id), box, home(id).low + read->low - box.low);
    return lower_place(id, box, layout, box.low - read->low);
  }

  /// The shorter way round.
  int shifted(int term, const Box& box, Point by) {
    if (by == Point() || failed_) return term;
    for (int axis = 0; axis < grid_axes; ++axis) {
      const int64_t length = stencil_.grid[axis];
      if (2 * std::abs(by[axis]) > length) by[axis] += by[axis] > 0 ? -length : length;
    }
    return add({.code = Code::shift, .dtype = stencil_.terms[term].dtype, .operands = {term}, .box = box, .by = by});
  }

  /// The place's first element is at `origin`.
  int lower_place(int id, const Box& box, const Layout& layout, const Point& origin) {
    const Value& place = step_[id];
    size_t k = place.has_base() ? 1 : 0;
    int result = -1;
    for (const Layout& where : place.placement().pieces) {
      const int piece = place.inputs[k++];
      const std::optional<Box> own = box_of(where, shapes_[id]);
      if (!own) return fail();
      const Box common = (*own + origin) & box;
      if (common.empty()) continue;
      const int term = term_of(piece, common, layout_of(common, *own + origin));
      if (common == box) return term;
      if (result < 0 && place.has_base()) result = term_of(place.inputs[0], box, layout);
      // Beyond the box nothing matters, so those sides need no test.
      const Box tested{Point::of([&](int axis) { return common.low[axis] > box.low[axis] ? common.low[axis] : 0; }),
                       Point::of([&](int axis) {
                         return common.high[axis] < box.high[axis] ? common.high[axis] : stencil_.grid[axis];
                       })};
      result = result < 0
                   ? term
                   : add({.code = Code::select, .dtype = place.dtype, .operands = {term, result}, .box = tested});
    }
    return result >= 0 ? result : term_of(place.inputs[0], box, layout);
  }

  const Graph& step_;
  std::vector<Point> shapes_;
  Stencil stencil_;
  std::vector<Instance> instances_;
  size_t asked_ = 0;
  bool failed_ = false;
};

/// An inward shift within an edge's zone stays there. So a tile that has all of the zone needs no further cell for it,
/// unless the tile can also come at the zone from beyond the edge.
inline void measure_reach(Stencil& stencil, int axis) {
  const int64_t length = stencil.grid[axis];
  const bool wraps = std::ranges::any_of(stencil.terms, [&](const Term& term) {
    return term.code == Code::shift &&
           (term.box.low[axis] + term.by[axis] < 0 || term.box.high[axis] + term.by[axis] > length);
  });
  for (const int way : {-1, 1}) {
    std::vector<int64_t> reaches;
    for (const Term& term : stencil.terms) {
      int64_t reach = 0;
      for (const int operand : term.operands) reach = std::max(reach, reaches[operand]);
      if (const int64_t distance = way * term.by[axis]; term.code == Code::shift && distance > 0) {
        const int64_t zone = distance + (way > 0 ? term.box.high[axis] : length - term.box.low[axis]);
        if (wraps || zone > edge_zone) {
          reach += distance;
        } else {
          stencil.margin[axis] = std::max(stencil.margin[axis], zone - 1);
        }
      }
      reaches.push_back(reach);
    }
    for (const int next : stencil.next) stencil.reach[axis] = std::max(stencil.reach[axis], reaches[next]);
  }
}

inline Box core_of(const Stencil& stencil) {
  const std::vector<bool> used = stencil.used(true);
  const Point centre = stencil.centre();
  Box core{{}, stencil.grid};
  for (size_t k = 0; k < used.size(); ++k) {
    const Term& term = stencil.terms[k];
    if (!used[k] || (term.code != Code::load && term.code != Code::select)) continue;
    if (term.code == Code::load || term.box.holds(centre)) {
      core = core & term.box;
      continue;
    }
    int axis = 0;
    while (term.box.low[axis] <= centre[axis] && centre[axis] < term.box.high[axis]) ++axis;
    if (centre[axis] < term.box.low[axis]) core.high[axis] = std::min(core.high[axis], term.box.low[axis]);
    if (centre[axis] >= term.box.high[axis]) core.low[axis] = std::max(core.low[axis], term.box.high[axis]);
  }
  return core;
}

}  // namespace stencil_lowering

KILN_INLINE std::vector<bool> Stencil::used(bool core_only) const {
  std::vector<bool> marks(terms.size());
  for (int carry = 0; carry < carries(); ++carry) {
    marks[next[carry]] = true;
    if (!core_only) marks[carry] = true;
  }
  for (size_t k = terms.size(); k-- > 0;) {
    if (!marks[k]) continue;
    for (const int operand : terms[k].operands) {
      if (!core_only || terms[k].code != Term::Code::select || operand == in_core(terms[k])) marks[operand] = true;
    }
  }
  return marks;
}

KILN_INLINE Stencil Stencil::repeated(int steps) const {
  Stencil all = *this;
  for (int step = 1; step < steps; ++step) {
    std::vector<int> renamed = all.next;
    for (auto k = static_cast<int>(renamed.size()); k < std::ssize(terms); ++k) {
      Term term = terms[k];
      for (int& operand : term.operands) operand = renamed[operand];
      renamed.push_back(term.operands.empty() ? k : static_cast<int>(all.terms.size()));
      if (!term.operands.empty()) all.terms.push_back(std::move(term));
    }
    for (int carry = 0; carry < carries(); ++carry) all.next[carry] = renamed[next[carry]];
  }
  return all;
}

KILN_INLINE std::optional<Stencil> stencil_of(const StepSeries& series) {
  std::optional<Stencil> stencil = stencil_lowering::Lowerer(series.step).run();
  if (!stencil) return std::nullopt;
  for (int axis = 0; axis < grid_axes; ++axis) stencil_lowering::measure_reach(*stencil, axis);
  stencil->core = stencil_lowering::core_of(*stencil);
  const std::vector<bool> used = stencil->used(true);
  for (int carry = 0; carry < stencil->carries(); ++carry) stencil->keeps_a_rim.push_back(!used[carry]);
  return stencil->reach == Point() ? std::nullopt : std::move(stencil);
}

}  // namespace kiln::detail
