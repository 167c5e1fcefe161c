#pragma once

#include <algorithm>
#include <mutex>
#include <span>
#include <vector>

#include "../../compiler/base/hardware.hpp"
#include "../../compiler/fuse/fold_source.hpp"
#include "../../compiler/graph/chain_source.hpp"
#include "../../compiler/rewrite/fold_by_rows.hpp"
#include "../../runtime/eval/evaluate.hpp"
#include "../core/primitives.hpp"
#include "line_runs.hpp"
#include "reductions.hpp"

namespace kiln::detail {

namespace run_finding {

/// What a pending value is made of, element by element, as far as a short walk finds.
struct Ingredients {
  explicit Ingredients(const Array& x) : target(node_of(x).context()->target()) {
    const std::lock_guard lock(graph_mutex());
    add(node_of(x), Layout::identity(x.size()));
  }

  void add(const Node& node, const Layout& layout) {
    if (--steps_left < 0) return;
    const bool pending = !node.evaluated();
    if (pending && node.kind() == Kind::view) {
      const Node& viewed = *node.operands()[0].get();
      const auto both = viewed.size() < node.size() ? std::nullopt : compose(layout, node.operation().layout());
      if (both) add(viewed, *both);
    } else if (pending && node.kind() == Kind::map) {
      for (const NodeRef& input : node.operands()) add(*input.get(), layout);
    } else if (node.kind() != Kind::scalar) {
      middle |= pending && may_start_chain(node.operation(), target);
      layouts.push_back(layout);
    }
  }

  const Target& target;
  int steps_left = 256;
  bool middle = false;  // then a chain does better than runs, since it never stores the value. It takes whole lines
  std::vector<Layout> layouts;
};

/// A divisor of `length` between an eighth of `best` and that, and if possible one that whole vectors fill; else 0.
/// Each of `layouts` must have an axis that ends with such a run of lines. Only `columns` may have other runs: a row's
/// kernel depends on its run, so lengths that change would keep planning and compiling.
inline int64_t run_near(int64_t best, const Space& space, bool columns, std::span<const Layout> layouts) {
  const int64_t length = space.length;
  const auto suits = [&](int64_t run) {
    const auto can_cut = [&](const Layout& layout) { return cut(layout, run * space.inner).has_value(); };
    return length % run == 0 && run < length && std::ranges::all_of(layouts, can_cut);
  };
  for (const int64_t multiple : {8, 4, columns ? 1 : 4}) {
    for (int64_t run = best; run >= best / 8; run -= multiple) {
      if (suits(run)) return run;
    }
  }
  return 0;
}

}  // namespace run_finding

KILN_INLINE bool is_read_again(const Array& x, const Axes& axes) {
  if (x.size() <= 8192 || node_of(x).body != 0) return false;
  return leaves_chip(fold_space(x.shape(), axes), node_of(x).context()->target()) &&
         !run_finding::Ingredients(x).middle;
}

KILN_INLINE std::optional<LineRuns> LineRuns::of(const Array& x, const Axes& axes) {
  // The second read of a small array comes from the cache, and takes less than the host would for the runs' nodes.
  if (x.detail_weak() || x.size() <= hardware::elements_in_a_launch * node_of(x).context()->target().compute_units)
    return std::nullopt;
  if (!is_read_again(x, axes)) return std::nullopt;
  const Array lines = as_lines(x, axes);
  const Space space = fold_space(x.shape(), axes);
  std::vector<Layout> turned = run_finding::Ingredients(lines).layouts;
  std::erase_if(turned, [](const Layout& layout) { return !is_transposing(layout); });
  // Long runs leave little to merge, but there must be enough to fill the device.
  const bool columns = space.inner > 1 || !turned.empty();
  const int64_t best = columns ? 512 : space.length >= 1 << 24 ? 16384 : 8192;
  const int64_t run = run_finding::run_near(best, space, columns, turned);
  if (run == 0) return std::nullopt;
  // The compiler takes each view of a slice in memory for another array. Behind a map it sees that they are one.
  const Array same = node_of(x).kind() == Kind::view ? as_lines(map(Op::copy, x.dtype(), {&x, 1}), axes) : lines;
  return LineRuns{reshaped(same, {space.outer, space.length / run, run, space.inner})};
}

KILN_INLINE Array LineRuns::of_lines(const Array& kept) const {
  return reshaped(kept, {terms.shape()[0], 1, 1, terms.shape()[3]});
}

}  // namespace kiln::detail
