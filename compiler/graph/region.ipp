#pragma once

#include <algorithm>
#include <functional>
#include <utility>

#include "../base/sort_stably.hpp"
#include "region.hpp"

namespace kiln::detail {

namespace regions {

/// Falling pitches, down to 1. They make an element's number into digits, as a shape makes it into coordinates.
using Frame = std::vector<Size>;

inline Frame frame_for(const Layout& a, const Layout& b) {
  Frame pitches{1};
  for (const Layout* layout : {&a, &b}) {
    for (const Layout::Axis axis : layout->axes()) {
      if (axis.stride != 0) pitches.push_back(magnitude(axis.stride));
    }
  }
  std::ranges::sort(pitches, std::greater{});
  pitches.erase(std::unique(pitches.begin(), pitches.end()), pitches.end());
  return pitches;
}

/// The values that one digit takes.
struct Interval {
  Size begin, end;
};

/// A layout in which each digit runs through an interval, whatever the others are.
struct Box {
  struct Side {
    int digit;  // -1 where the layout repeats its elements
    Size size;
    bool backwards;
  };
  std::vector<Interval> digits;
  std::vector<Side> sides;  // the layout's axes, cut where they run through several digits
};

inline std::optional<Box> box_of(const Layout& layout, const Frame& frame) {
  Box box;
  Size lowest = layout.bounds().first;
  for (const Size pitch : frame) {
    box.digits.push_back({lowest / pitch, lowest / pitch + 1});
    lowest = lowest % pitch;
  }
  std::vector<bool> moves(frame.size());
  for (const Layout::Axis axis : layout.axes()) {
    if (axis.stride == 0) {
      box.sides.push_back({-1, axis.size, false});
      continue;
    }
    const auto outermost = std::ssize(box.sides);
    Size left = axis.size;
    for (auto digit = std::ranges::find(frame, magnitude(axis.stride)) - frame.begin(); left != 1; --digit) {
      const bool spills = digit > 0 && (left - 1) * frame[digit] >= frame[digit - 1];
      const Size size = spills ? frame[digit - 1] / frame[digit] : left;
      if (moves[digit] || (spills && (frame[digit - 1] % frame[digit] != 0 || left % size != 0))) return std::nullopt;
      moves[digit] = true;
      box.digits[digit].end = box.digits[digit].begin + size;
      box.sides.insert(box.sides.begin() + outermost, {static_cast<int>(digit), size, axis.stride < 0});
      left = spills ? left / size : Size(1);
    }
  }
  Size highest = 0;  // no digit may carry into the next
  for (size_t digit = frame.size(); digit-- > 1;) {
    highest += (box.digits[digit].end - 1) * frame[digit];
    if (highest >= frame[digit - 1]) return std::nullopt;
  }
  return box;
}

/// The box's positions at which the digits are within `part`. They come in the order that `order` goes through them.
inline std::optional<Layout> positions(const Box& box, const std::vector<Interval>& part, const Box& order) {
  std::vector<Size> steps(part.size(), 0);  // between the positions of a digit's successive values
  std::vector<Size> periods(box.sides.size(), 1);
  Layout layout;
  for (size_t k = box.sides.size(); k-- > 0;) {
    const auto& [digit, size, backwards] = box.sides[k];
    if (k > 0) periods[k - 1] = periods[k] * size;
    if (digit < 0) continue;
    steps[digit] = backwards ? -periods[k] : periods[k];
    layout.offset += (part[digit].begin - box.digits[digit].begin - (backwards ? size - 1 : Size())) * steps[digit];
  }
  for (size_t k = 0; k < order.sides.size(); ++k) {
    const auto& [digit, size, backwards] = order.sides[k];
    Layout::Axis axis{size, &order == &box ? periods[k] : Size()};
    if (digit >= 0) {
      axis = {part[digit].end - part[digit].begin, backwards ? -steps[digit] : steps[digit]};
      if (backwards) layout.offset += (axis.size - 1) * steps[digit];
    }
    if (!layout.append(axis)) return std::nullopt;
  }
  return layout;
}

inline bool lie_apart(const Layout& a, const Layout& b) {
  const auto first = a.bounds(), second = b.bounds();
  return first.second < second.first || second.second < first.first;
}

}  // namespace regions

KILN_INLINE std::optional<Overlap> overlap(const Layout& first, const Layout& second) {
  using namespace regions;
  const Layout all = Layout::identity(first.size());
  if (lie_apart(first, second)) return Overlap{std::nullopt, {all}};
  if (first == second) return Overlap{{{all, all}}, {}};
  const Frame frame = frame_for(first, second);
  const std::optional<Box> a = box_of(first, frame), b = box_of(second, frame);
  if (!a || !b) return std::nullopt;
  for (size_t k = 0; k < frame.size(); ++k) {
    if (a->digits[k].end <= b->digits[k].begin || b->digits[k].end <= a->digits[k].begin)
      return Overlap{std::nullopt, {all}};
  }

  // Slabs are taken off either side of each digit in turn, so the first ones are the longest runs in memory.
  Overlap result;
  std::vector<Interval> core = a->digits;
  for (size_t k = 0; k < frame.size(); ++k) {
    const Interval own = a->digits[k], other = b->digits[k];
    for (const Interval slab : {Interval{own.begin, other.begin}, Interval{other.end, own.end}}) {
      if (slab.begin >= slab.end) continue;
      core[k] = slab;
      const auto part = positions(*a, core, *a);
      if (!part) return std::nullopt;
      result.rest.push_back(*part);
    }
    core[k] = {greater(own.begin, other.begin), lesser(own.end, other.end)};
  }
  const auto here = positions(*a, core, *a), there = positions(*b, core, *a);
  if (!here || !there) return std::nullopt;
  result.common = {*here, *there};
  return result;
}

KILN_INLINE bool disjoint(const Layout& a, const Layout& b) {
  if (regions::lie_apart(a, b)) return true;
  const auto both = overlap(a, b);
  return both && !both->common;
}

KILN_INLINE std::optional<std::vector<Layout>> complement(std::span<const Layout> pieces, Size elements) {
  // A run that starts within a row is no box beside a column, so those with long strides go first.
  std::vector<Layout> taken(pieces.begin(), pieces.end()), rest{Layout::identity(elements)};
  sort_stably(taken, std::greater{}, [](const Layout& region) { return regions::frame_for(region, Layout()).front(); });
  for (const Layout& region : taken) {
    for (const Layout& left : std::exchange(rest, {})) {
      const auto both = overlap(left, region);
      if (!both) return std::nullopt;
      for (const Layout& part : both->rest) {
        const auto still_left = compose(part, left);
        if (!still_left) return std::nullopt;
        rest.push_back(*still_left);
      }
    }
  }
  return rest;
}

}  // namespace kiln::detail
