#pragma once

#include <algorithm>
#include <numeric>
#include <utility>

#include "shapes.hpp"

namespace kiln::detail {

namespace shape_guessing {

/// Shows `visit` each array that a layout cuts, the part, and the layout. Constants may lie in any way, and are left
/// out.
template <class Visit>
void each_cut(const Graph& step, Visit visit) {
  for (int id = 0; id < step.size(); ++id) {
    const Value& value = step[id];
    if (value.kind == Kind::view) {
      const int whole = value.inputs[0];
      if (!step[whole].inputs.empty() || whole < std::ssize(step.outputs)) visit(whole, id, value.layout());
    } else if (value.kind == Kind::place) {
      size_t k = value.has_base() ? 1 : 0;
      for (const Layout& piece : value.placement().pieces) visit(id, value.inputs[k++], piece);
    }
  }
}

/// For each value, the first of those that must have its shape.
inline std::vector<int> leaders_of(const Graph& step) {
  std::vector<int> leaders(step.values.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto join = [&](int a, int b) {
    const int first = std::min(leaders[a], leaders[b]), second = std::max(leaders[a], leaders[b]);
    std::ranges::replace(leaders, second, first);
  };
  for (int id = 0; id < step.size(); ++id) {
    if (step[id].has_base()) join(id, step[id].inputs[0]);
    if (step[id].kind != Kind::map) continue;
    for (const int input : step[id].inputs) join(id, input);
  }
  for (int carry = 0; carry < std::ssize(step.outputs); ++carry) join(carry, step.outputs[carry]);
  return leaders;
}

}  // namespace shape_guessing

KILN_INLINE std::vector<Point> guess_shapes(const Graph& step) {
  using shape_guessing::each_cut;
  const std::vector<int> leaders = shape_guessing::leaders_of(step);

  // A pitch is the stride of an axis other than the last.
  std::vector<std::vector<int64_t>> pitches(leaders.size());
  size_t most = 0;
  const auto note = [&](int id, int64_t pitch) {
    std::vector<int64_t>& known = pitches[leaders[id]];
    const auto place = std::ranges::lower_bound(known, pitch);
    if (pitch > 1 && (place == known.end() || *place != pitch)) known.insert(place, pitch);
    most = std::max(most, known.size());
  };
  each_cut(step, [&](int whole, int part, const Layout& layout) {
    int64_t period = layout.size();
    const int step = layout.axes().size() > 1 && layout.innermost().stride == 2 ? 2 : 1;
    for (const Layout::Axis& axis : layout.axes()) note(whole, axis.stride / step), note(part, period /= axis.size);
  });

  std::vector<Point> shapes(leaders.size());
  for (int id = 0; id < step.size() && most < grid_axes; ++id) {
    if (leaders[id] != id || pitches[id].size() < most) continue;
    pitches[id].push_back(step[id].size);
    Point shape{{1, 1, 1}};
    int axis = grid_axes;
    for (const int64_t pitch : pitches[id]) shape[--axis] = pitch / std::max<int64_t>(shape.cells(), 1);
    if (shape.cells() == step[id].size) shapes[id] = shape;
  }
  for (bool more = true; std::exchange(more, false);) {
    each_cut(step, [&](int whole, int part, const Layout& layout) {
      if (shapes[leaders[whole]].cells() == 0 || shapes[leaders[part]].cells() > 0) return;
      if (const auto box = box_of(layout, shapes[leaders[whole]])) shapes[leaders[part]] = box->shape(), more = true;
    });
  }
  for (int id = 0; id < step.size(); ++id) {
    // What is left is most likely shaped as another value of its size.
    const auto other = std::ranges::find(shapes, int64_t{step[id].size}, &Point::cells);
    shapes[id] = shapes[leaders[id]].cells() > 0 || other == shapes.end() ? shapes[leaders[id]] : *other;
  }
  return shapes;
}

}  // namespace kiln::detail
