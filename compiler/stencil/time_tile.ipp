#pragma once

#include <algorithm>
#include <iterator>
#include <utility>

#include "time_tile.hpp"

namespace kiln::detail {

namespace time_tiles {

using Code = Stencil::Term::Code;

inline std::vector<bool> kept_among(const Stencil& stencil, const std::vector<bool>& used) {
  std::vector<bool> kept(used.size());
  for (size_t k = 0; k < used.size(); ++k) {
    const Stencil::Term& term = stencil.terms[k];
    if (used[k] && term.code == Code::load) kept[k] = true;
    if (used[k] && term.code == Code::shift) kept[term.operands[0]] = true;
  }
  return kept;
}

/// Notes what a patch gets from others, where each of its cells reads at these distances. Only a march has `ages`.
inline void note_reads(KeptTerm& kept, const Point& patch, const std::vector<Point>& distances, bool ages) {
  std::vector<Point> received;
  for (const Point& distance : distances) {
    const int64_t age = ages ? -kept.lag - distance[0] : 0;
    kept.ages = std::max(kept.ages, age + 1);
    for (int64_t number = 0; number < patch.cells(); ++number) {
      const Point cell = patch.cell(number) + distance;
      const auto [other, within] = neighbour_at({{ages ? 0 : cell[0], cell[1], cell[2]}}, patch);
      if (other == Point() || std::ranges::count(received, cell) > 0) continue;
      received.push_back(cell);
      const auto sent = static_cast<int>(age * patch.cells() + patch.number_of(within));
      if (std::ranges::count(kept.sent, sent) == 0) kept.sent.push_back(sent);
    }
  }
  kept.received = static_cast<int>(received.size());
}

}  // namespace time_tiles

KILN_INLINE Neighbour neighbour_at(const Point& cell, const Point& patch) {
  const Point within = Point::of([&](int axis) { return (cell[axis] % patch[axis] + patch[axis]) % patch[axis]; });
  return {Point::of([&](int axis) { return (cell[axis] - within[axis]) / patch[axis]; }), within};
}

KILN_INLINE std::vector<KeptTerm> kept_terms(const Stencil& stencil, const Point& patch, bool core_only) {
  const std::vector<bool> used = stencil.used(core_only), is_kept = time_tiles::kept_among(stencil, used);
  std::vector<int> rounds(used.size());
  std::vector<std::vector<Point>> distances(used.size());
  for (size_t k = 0; k < used.size(); ++k) {
    const Stencil::Term& term = stencil.terms[k];
    if (!used[k]) continue;
    for (const int operand : term.operands) rounds[k] = std::max(rounds[k], rounds[operand]);
    if (term.code == time_tiles::Code::shift) ++rounds[k], distances[term.operands[0]].push_back(term.by);
  }
  std::vector<KeptTerm> kept;
  for (int k = 0; k < std::ssize(used); ++k) {
    if (is_kept[k]) time_tiles::note_reads(kept.emplace_back(KeptTerm{k, rounds[k]}), patch, distances[k], false);
  }
  return kept;
}

KILN_INLINE March march_of(const Stencil& stencil, const Point& patch) {
  using time_tiles::Code;
  const std::vector<bool> used = stencil.used(false), is_kept = time_tiles::kept_among(stencil, used);
  std::vector<int64_t> lags;
  for (const Stencil::Term& term : stencil.terms) {
    int64_t lag = 0;
    // A plane is loaded a turn before it is used.
    for (const int operand : term.operands)
      lag = std::max(lag, lags[operand] + (stencil.terms[operand].code == Code::load ? 1 : 0));
    if (term.code == Code::shift)
      lag = std::max<int64_t>(lag + term.by[0] + (term.by[1] != 0 || term.by[2] != 0 ? 1 : 0), 0);
    lags.push_back(lag);
  }
  March march;
  for (const int next : stencil.next) march.lag = std::max(march.lag, lags[next]);

  // By term: where it is read, from a cell of the plane that is being loaded.
  std::vector<std::vector<Point>> distances(used.size());
  for (const int next : stencil.next) distances[next] = {{{-march.lag, 0, 0}}};
  for (auto k = static_cast<int>(used.size()); k-- > 0;) {
    const Stencil::Term& term = stencil.terms[k];
    if (is_kept[k]) {
      time_tiles::note_reads(march.kept.emplace_back(KeptTerm{k, 0, lags[k]}), patch, distances[k], true);
      distances[k] = {{{-lags[k], 0, 0}}};
    }
    for (const int operand : term.operands) {
      for (const Point& own : distances[k]) {
        const Point read = term.code == Code::shift ? own + term.by : own;
        if (std::ranges::count(distances[operand], read) == 0) distances[operand].push_back(read);
      }
    }
  }
  std::ranges::reverse(march.kept);
  return march;
}

KILN_INLINE std::vector<std::vector<int>> lines_of_carries(const Stencil& stencil) {
  std::vector<std::vector<int>> lines;
  for (int carry = 0; carry < stencil.carries(); ++carry) {
    const auto follows = [&](const std::vector<int>& line) { return line.back() == stencil.next[carry]; };
    const auto leads = [&](const std::vector<int>& line) { return stencil.next[line.front()] == carry; };
    std::vector<int> own{carry};
    if (const auto later = std::ranges::find_if(lines, leads); later != lines.end()) {
      own.insert(own.end(), later->begin(), later->end());
      lines.erase(later);
    }
    if (const auto earlier = std::ranges::find_if(lines, follows); earlier != lines.end()) {
      earlier->insert(earlier->end(), own.begin(), own.end());
    } else {
      lines.push_back(std::move(own));
    }
  }
  return lines;
}

KILN_INLINE int64_t slack_of(const Stencil& stencil, const TimeTile& tile, const Target& target) {
  const Point furthest = stencil.reach + stencil.margin;
  if (!target.gpu) return (tile.patch.number_of(furthest) + 15) / 16 * 16;  // which keeps vectors aligned
  return tile.items.number_of(Point::of([&](int axis) {
    return axis == 0 && tile.march > 0 ? 0 : (furthest[axis] + tile.patch[axis] - 1) / tile.patch[axis];
  }));
}

}  // namespace kiln::detail
