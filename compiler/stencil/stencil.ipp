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

inline constexpr size_t most_instances = 4000;

// The cells at an edge among which copies, as of a boundary condition, cost their distance once and not in each step.
inline constexpr int64_t edge_zone = 4;

/// Goes from the next carries back. A value is asked for over a box of the grid, through a layout from its cells.
class Lowerer {
 public:
  explicit Lowerer(const SplitStep& split)
      : step_(split.step), carried_(split.carried), shapes_(guess_shapes(step_)), instances_(step_.values.size()) {}

  std::optional<Stencil> run() && {
    for (int id = 0; id < step_.size(); ++id) {
      if (step_[id].size > max_narrow_size || (is_carry(id) && shapes_[id].cells() == 0)) return std::nullopt;
      if (is_carry(id) || is_stage(id))
        stencil_.grid = Point::of([&](int axis) { return std::max(stencil_.grid[axis], shapes_[id][axis]); });
    }
    for (int id = 0; is_carry(id); ++id) {
      const int64_t spacing = std::max<int64_t>(carried_[id].innermost().stride, 1);
      add({.code = Code::load,
           .dtype = step_[id].dtype,
           .input = static_cast<int>(step_[id].number),
           .offset = carried_[id].offset,
           .box = home(id),
           .by = Point::of([&](int axis) { return shapes_[id].strides()[axis] * spacing; })});
    }
    for (const int output : step_.outputs) stencil_.next.push_back(whole(output));
    return failed_ ? std::nullopt : std::optional(std::move(stencil_));
  }

 private:
  struct Instance {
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

  /// A map over most of the grid. If it is read through a view, it too is computed once, and then shifted.
  bool is_field(int id) const {
    return step_[id].kind == Kind::map && 2 * shapes_[id].cells() > stencil_.grid.cells() &&
           std::ranges::min((stencil_.grid - shapes_[id]).along) >= 0;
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
    for (const Instance& known : instances_[id]) {
      if (known.box == box && known.layout == layout) return known.term;
    }
    if (failed_ || ++lowered_ > most_instances) return fail();
    const int term = lower(id, box, layout);
    instances_[id].push_back({box, layout, term});
    return term;
  }

  int lower(int id, const Box& box, const Layout& layout) {
    const Value& value = step_[id];
    const auto input = static_cast<int>(value.number);
    if (value.kind == Kind::scalar) return add({.code = Code::scalar, .dtype = value.dtype, .input = input});
    if (value.kind == Kind::iota) return add({.code = Code::zero, .dtype = value.dtype});  // others come as arrays
    if (value.kind == Kind::view) {
      const int source = value.inputs[0];
      const std::optional<Layout> both = compose(layout, value.layout());
      if (!both) return fail();
      return is_field(source) ? at_shift(source, box, *both) : term_of(source, box, *both);
    }
    if (value.kind == Kind::map) {
      // These must not see rubbish.
      if (value.op == Op::custom || value.op == Op::check_index || value.op == Op::wrap_index) return fail();
      Term term{Code::apply, value.dtype, value.op};
      for (const int operand : value.inputs) term.operands.push_back(term_of(operand, box, layout));
      return add(std::move(term));
    }
    if (value.kind == Kind::parameter && !is_carry(id)) {
      if (layout.uniform())
        return add({.code = Code::element, .dtype = value.dtype, .input = input, .offset = layout.offset});
      const Point shape = box.shape();
      const std::optional<Sizes> strides = strides_along(layout, {shape[0], shape[1], shape[2]});
      if (!strides) return fail();
      const Point by = Point::of([&](int axis) { return int64_t{(*strides)[axis]}; });
      return add(
          {.code = Code::load, .dtype = value.dtype, .input = input, .offset = layout.offset, .box = box, .by = by});
    }
    const std::optional<Point> first = first_read(id, box, layout);
    if (!first) return fail();
    if (is_carry(id)) return at_shift(id, box, layout);
    const std::vector<Box> pieces = pieces_of(id, box.low - *first);
    const auto is_read = [&](const Box& piece) { return !(piece & box).empty(); };
    const bool moved = box != home(id) || *first != Point();
    if (is_stage(id) && moved && std::ranges::any_of(pieces, is_read)) return at_shift(id, box, layout);
    return failed_ ? 0 : lower_place(id, box, layout, pieces);
  }

  /// Where in a value the layout starts, if it goes through a box of it like this one.
  std::optional<Point> first_read(int id, const Box& box, const Layout& layout) const {
    const std::optional<Box> read = shapes_[id].cells() > 0 ? box_of(layout, shapes_[id], box.step) : std::nullopt;
    return read && read->shape() == box.shape() ? std::optional(read->low) : std::nullopt;
  }

  /// From where the value lies, the shorter way round.
  int at_shift(int id, const Box& box, const Layout& layout) {
    const std::optional<Point> first = first_read(id, box, layout);
    if (!first) return fail();
    const int term = is_carry(id) ? id : whole(id);
    Point by = home(id).low + *first - box.low;
    if (by == Point() || failed_) return term;
    for (int axis = 0; axis < grid_axes; ++axis) {
      const int64_t length = stencil_.grid[axis];
      if (2 * std::abs(by[axis]) > length) by[axis] += by[axis] > 0 ? -length : length;
    }
    return add({.code = Code::shift, .dtype = stencil_.terms[term].dtype, .operands = {term}, .box = box, .by = by});
  }

  /// The pieces of a roll are one shift.
  int select(const Box& tested, int inside, int outside) {
    Term first = stencil_.terms[inside];
    const Term& second = stencil_.terms[outside];
    if (first.code != Code::shift || second.code != Code::shift || first.operands != second.operands ||
        first.by != second.by)
      return add({.code = Code::select, .dtype = first.dtype, .operands = {inside, outside}, .box = tested});
    first.box = first.box | second.box;
    return add(std::move(first));
  }

  /// On the grid, where the place's first element is at `origin`.
  std::vector<Box> pieces_of(int id, const Point& origin) {
    std::vector<Box> pieces;
    for (const Layout& where : step_[id].placement().pieces) {
      const std::optional<Box> own =
          box_of(where, shapes_[id], where.innermost().stride == 2 && shapes_[id][last_axis] > 2 ? 2 : 1);
      if (own) pieces.push_back(*own + origin);
      failed_ |= !own;
    }
    return pieces;
  }

  int lower_place(int id, const Box& box, const Layout& layout, const std::vector<Box>& pieces) {
    const Value& place = step_[id];
    size_t k = place.has_base() ? 1 : 0;
    int result = -1;
    for (const Box& own : pieces) {
      const int piece = place.inputs[k++];
      const Box common = own & box;
      if (common.empty()) continue;
      const int term = term_of(piece, common, layout_of(common, own));
      if (common == box) return term;
      if (result < 0 && place.has_base()) result = term_of(place.inputs[0], box, layout);
      // Beyond the box nothing matters, so those sides need no test.
      Box tested{common.low, common.high, common.step / box.step};
      for (int axis = 0; axis < grid_axes; ++axis) {
        if (common.low[axis] == box.low[axis]) tested.low[axis] %= tested.step;
        if (common.high[axis] == box.high[axis]) tested.high[axis] = stencil_.grid[axis];
      }
      result = result < 0 ? term : select(tested, term, result);
    }
    return result >= 0 ? result : term_of(place.inputs[0], box, layout);
  }

  const Graph& step_;
  const std::vector<Layout>& carried_;
  std::vector<Point> shapes_;
  Stencil stencil_;
  std::vector<std::vector<Instance>> instances_;  // by value
  size_t lowered_ = 0;
  bool failed_ = false;
};

/// An inward shift within an edge's zone stays there. So a tile that has all of the zone needs no further cell for it,
/// unless the tile can also come at the zone from beyond the edge.
inline void measure_reach(Stencil& stencil, int axis) {
  const int64_t length = stencil.grid[axis];
  const bool wraps = stencil.wraps(axis);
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
    if (term.code == Code::load || term.box.spans(centre)) {
      core = core & term.box.filled();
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
    const int only = core_only && terms[k].code == Term::Code::select ? in_core(terms[k]) : -1;
    for (const int operand : terms[k].operands) {
      if (only < 0 || operand == only) marks[operand] = true;
    }
  }
  return marks;
}

KILN_INLINE bool Stencil::wraps(int axis) const {
  return std::ranges::any_of(terms, [&](const Term& term) {
    return term.code == Term::Code::shift &&
           (term.box.low[axis] + term.by[axis] < 0 || term.box.high[axis] + term.by[axis] > grid[axis]);
  });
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

KILN_INLINE std::optional<Stencil> stencil_of(const SplitStep& split) {
  std::optional<Stencil> stencil = stencil_lowering::Lowerer(split).run();
  if (!stencil) return std::nullopt;
  for (int axis = 0; axis < grid_axes; ++axis) stencil_lowering::measure_reach(*stencil, axis);
  stencil->core = stencil_lowering::core_of(*stencil);
  const std::vector<bool> used = stencil->used(true);
  for (int carry = 0; carry < stencil->carries(); ++carry) stencil->keeps_a_rim.push_back(!used[carry]);
  return stencil->reach == Point() ? std::nullopt : std::move(stencil);
}

}  // namespace kiln::detail
