#pragma once

#include <algorithm>
#include <vector>

#include "../base/hardware.hpp"
#include "../base/sort_stably.hpp"
#include "../fuse/fold_source.hpp"
#include "orient.hpp"
#include "scope.hpp"

namespace kiln::detail {

namespace orienting {

// A CPU folds longer rows sooner one by one, each in part of a vector.
inline constexpr int short_row = 7;

/// An axis of a space, as one array has it.
struct Factor {
  Size size, distance;      // between neighbours in that array
  Size of_element, of_row;  // the same, among the space's elements and among its results
};

/// Each list goes from the longest distance to the shortest.
struct Factors {
  std::vector<Factor> kept, folded;

  bool runs_along_rows() const { return kept.empty() || folded.back().distance < kept.back().distance; }
};

inline std::optional<Factors> factors_of(const Layout& layout, const Space& space) {
  const auto columns = cut(layout, space.inner);
  const auto rows = columns ? cut(columns->outer, space.length) : std::nullopt;
  if (!columns || !rows) return std::nullopt;
  const auto add = [](std::vector<Factor>& factors, const Layout& part, Size of_element, Size of_row) {
    Size period = part.size();
    for (const auto [size, stride] : part.axes()) {
      period /= size;
      factors.push_back({size, magnitude(stride), period * of_element, period * of_row});
    }
    sort_stably(factors, std::greater{}, &Factor::distance);
  };
  Factors factors;
  add(factors.kept, rows->outer, space.length * space.inner, space.parts * space.inner);
  add(factors.kept, columns->inner, 1, 1);
  add(factors.folded, rows->inner, space.inner, 0);
  return factors;
}

/// The section with its axes in this order, where the kept ones from `first_inner` on become the space's inner.
inline std::optional<Section> reordered(Section section, const Factors& order, size_t first_inner) {
  const Space old = section.space;
  Space& space = section.space = {1, old.length, 1, old.parts};
  Layout elements, results;
  bool fits = true;
  for (size_t k = 0; k <= order.kept.size(); ++k) {
    if (k == first_inner) {
      for (const Factor& factor : order.folded) fits &= elements.append({factor.size, factor.of_element});
      fits &= results.append({old.parts, old.inner});
    }
    if (k == order.kept.size()) break;
    const Factor& factor = order.kept[k];
    (k < first_inner ? space.outer : space.inner) *= factor.size;
    fits &= elements.append({factor.size, factor.of_element}) && results.append({factor.size, factor.of_row});
  }
  if (!fits) return std::nullopt;
  for (Instruction& instruction : section.code) {
    if (!moves_memory(instruction) && instruction.code != Instruction::Code::iota) continue;
    Layout& layout = instruction.access.layout;
    const auto turned = compose(layout.size() == old.elements() ? elements : results, layout);
    if (!turned) return std::nullopt;
    layout = *turned;
  }
  return section;
}

/// Splits the innermost of these axes and the one that is nearest in memory, and makes a small tile of their low parts.
inline bool tile(std::vector<Factor>& factors) {
  constexpr int64_t side = 8;
  if (factors.empty()) return false;
  const Size nearest = factors.back().of_element;
  sort_stably(factors, std::greater{}, &Factor::of_element);
  const auto place = static_cast<size_t>(std::ranges::find(factors, nearest, &Factor::of_element) - factors.begin());
  const size_t last = factors.size() - 1;
  if (place == last) return false;
  for (const size_t k : {place, last}) {
    Factor low = factors[k];
    low.size = low.size <= 2 * side ? low.size : gcd_of(low.size, side);
    factors[k] = {factors[k].size / low.size, 0, low.of_element * low.size, low.of_row * low.size};
    factors.push_back(low);
  }
  return true;
}

/// Where arrays still disagree on the nearest of the kept axes, or of the folded ones, a warp takes a tile of both.
inline std::optional<Section> tiled(const Section& section) {
  const Space& space = section.space;
  for (const Instruction& instruction : section.code) {
    if (!streams_elements(instruction, space) || !is_transposing(instruction.access.layout)) continue;
    auto order = factors_of(instruction.access.layout, space);
    if (!order || order->runs_along_rows() != (space.inner == 1)) continue;
    if (!tile(space.inner == 1 ? order->folded : order->kept)) continue;
    sort_stably(space.inner == 1 ? order->kept : order->folded, std::greater{}, &Factor::of_element);
    return reordered(section, *order, space.inner == 1 ? order->kept.size() : 0);
  }
  return std::nullopt;
}

inline std::optional<Section> as_in_memory(const Section& section) {
  const Space& space = section.space;
  const auto is_turned = [&](const Instruction& instruction) {
    return streams_elements(instruction, space) && is_transposing(instruction.access.layout);
  };
  if (std::ranges::none_of(section.code, is_turned)) return std::nullopt;
  std::optional<Factors> along, across;  // of the first array that runs along the rows, and the first that does not
  for (const Instruction& instruction : section.code) {
    if (!streams_elements(instruction, space)) continue;
    const auto factors = factors_of(instruction.access.layout, space);
    if (!factors) return std::nullopt;
    std::optional<Factors>& first = factors->runs_along_rows() ? along : across;
    if (!first) first = factors;
  }
  if (!along && !across) return std::nullopt;
  const Factors order{(across ? across : along)->kept, (along ? along : across)->folded};
  const auto is_outer = [&](const Factor& factor) { return along || factor.distance > order.folded.back().distance; };
  return reordered(section, order, std::ranges::count_if(order.kept, is_outer));
}

/// Roughly what a CPU takes to move the section's arrays: more for lanes that lie apart, and for idle ones.
inline Size moving_cost(const Section& section) {
  constexpr int lanes = 8, apart = 4;
  const Space& space = section.space;
  Size cost = 0;
  for (const Instruction& instruction : section.code) {
    if (!streams_elements(instruction, space)) continue;
    const auto [size, stride] = instruction.access.layout.innermost();
    const bool stores = instruction.code == Instruction::Code::store;
    const bool whole = size >= lanes && magnitude(stride) <= (stores ? 1 : CpuVectors::near_stride);
    cost += whole ? 1 : stores ? 2 * apart : apart;
  }
  return cost * lanes / lesser(space.inner > 1 ? space.inner : space.length, lanes);
}

}  // namespace orienting

KILN_INLINE bool streams_elements(const Instruction& instruction, const Space& space) {
  const Layout& layout = instruction.access.layout;
  return moves_memory(instruction) && layout.size() == space.elements() &&
         std::ranges::count(layout.axes(), Size(), &Layout::Axis::stride) == 0;
}

KILN_INLINE bool lies_across(const Layout& layout, const Space& space) {
  if (magnitude(layout.innermost().stride) < 4) return false;
  const auto rows = cut(layout, space.length);
  return rows && rows->outer.size() > 1 && magnitude(rows->outer.innermost().stride) <= 2;
}

KILN_INLINE std::optional<Section> in_whole_sectors(const Section& map) {
  if (std::ranges::count(map.code, Instruction::Code::gather, &Instruction::code) > 0) return std::nullopt;
  for (const Instruction& instruction : map.code) {
    const Layout& layout = instruction.access.layout;
    if (layout.axes().size() < 3 || !streams_elements(instruction, map.space)) continue;
    const auto [run, stride] = layout.innermost();
    if (stride != 1 || run * size_of(instruction.dtype) >= hardware::sector_bytes) continue;
    auto order = orienting::factors_of(layout, map.space);
    if (!order || order->kept.back().of_element != 1) continue;
    const orienting::Factor last = order->kept.back();
    order->kept.pop_back();
    if (order->kept.back().distance != run || !orienting::tile(order->kept)) continue;
    order->kept.push_back(last);
    return orienting::reordered(map, *order, order->kept.size());
  }
  return std::nullopt;
}

KILN_INLINE std::optional<Section> oriented(const Section& section) {
  const auto turned = orienting::as_in_memory(section);
  const auto in_tiles = turned ? orienting::tiled(*turned) : std::nullopt;
  return in_tiles ? in_tiles : turned;
}

KILN_INLINE std::optional<Section> oriented_for_vectors(const Section& section) {
  auto turned = orienting::as_in_memory(section);
  if (turned && orienting::moving_cost(*turned) >= orienting::moving_cost(section)) turned.reset();
  const Section& straight = turned ? *turned : section;
  const Space space = straight.space;
  // The order changes bits, so the limit is exact. It is asked first, since small folds of any length share a plan.
  if (space.inner > 1 || space.outer < hardware::least_cpu_share / 4 || space.length > orienting::short_row)
    return turned;
  const auto order = orienting::factors_of(Layout::identity(space.elements()), space);
  const auto by_columns = orienting::reordered(straight, order.value(), 0);
  return by_columns ? by_columns : turned;
}

}  // namespace kiln::detail
