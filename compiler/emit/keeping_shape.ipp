#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "../base/cost.hpp"
#include "../base/hardware.hpp"
#include "keeping_shape.hpp"
#include "orient.hpp"
#include "passes.hpp"

namespace kiln::detail {

namespace keeping {

// These are fitted to the times of 280 shapes of 75 kernels on an H200. In additions: each one on a row's totals, a
// level of a fold by shuffles, and an access. Then a work-item's other registers, and the bytes that a short run
// wastes.
inline constexpr int row_weight = 5, shuffle_additions = 2, access_additions = 5;
inline constexpr int other_registers = 24, wasted_bytes = 13;

// Of one member. Its unrolled loops grow too long beyond this.
inline constexpr int most_turns = 64;

// So many turns of so many instructions in all take NVIDIA's compiler 0.3 s or more. A team of twice the size halves
// that, and the norms of a ResNet were no slower for it.
inline constexpr int slow_turns = 16, slow_instructions = 400;

// The model cannot tell shapes apart whose times differ by less.
inline constexpr int tolerance_percent = 6;

struct Candidate {
  ReductionShape shape;
  bool keeps;  // its elements in registers
  int64_t time;
};

inline int bytes_loaded(const Section& section, const Pass& pass) {
  int bytes = 0;
  for (const int id : pass.loads)
    bytes += streams_elements(section.code[id], section.space) ? size_of(section.code[id].dtype) : 0;
  return bytes;
}

/// A fold in plain numbers. Its sizes are rounded up, so that one plan serves those nearby.
class Fold {
 public:
  Fold(const Section& section, const Target& target) : target_(target), columns_(section.space.inner > 1) {
    const Space& space = section.space;
    // The model is fitted to NVIDIA's GPUs. On others a finer length would buy nothing but plans.
    const int64_t step = greater(power_below(space.length) / (target.ptx > 0 ? 8 : 1), 1);
    length_ = ceil_div(space.length, step) * step;
    rows_ = power_above(lesser(space.results(), std::max<int64_t>(256 * hardware::filling(target) / length_, 2048)));
    inner_ = power_above(lesser(space.inner, 128));
    for (const Instruction& instruction : section.code) {
      folds_ += instruction.code == Instruction::Code::reduce ? 1 : 0;
      doubles_ |= instruction.code == Instruction::Code::reduce && instruction.dtype == f64;
      if (!streams_elements(instruction, space)) continue;
      const int bytes = size_of(instruction.dtype);
      (!columns_ && lies_across(instruction.access.layout, space) ? across_ : along_) += bytes;
      narrowest_ = std::min(narrowest_, bytes);
    }
    const Passes kept = order_passes(section, true), again = order_passes(section, false);
    for (const Pass& pass : kept.passes) additions_ += pass.additions, bytes_again_ -= bytes_loaded(section, pass);
    for (const Pass& pass : again.passes)
      additions_again_ += pass.additions, bytes_again_ += bytes_loaded(section, pass);
    row_additions_ = kept.row_additions, words_ = std::max(kept.live_words, 1), passes_ = std::ssize(kept.passes);
  }

  int64_t length() const { return length_; }

  int64_t turns(const ReductionShape& shape) const {
    return ceil_div(length_, int64_t{shape.team} * (columns_ ? 1 : shape.width));
  }

  /// Of the narrowest array, for one member.
  int64_t bytes_each(const ReductionShape& shape) const { return turns(shape) * shape.width * narrowest_; }

  /// The registers in which a member would keep its elements.
  int64_t words(const ReductionShape& shape) const { return slots_for(turns(shape)) * shape.width * words_; }

  int64_t time(const ReductionShape& shape, bool keeps) const {
    const int lanes = columns_ ? shape.width : 1;  // the rows of one work-item
    const int in_warp = std::clamp(hardware::warp / shape.spacing, 1, shape.team);
    const int64_t items = ceil_div(rows_, lanes) * shape.team;
    const int64_t on_totals =
        row_additions_ * row_weight + folds_ * shuffle_additions * std::countr_zero(static_cast<unsigned>(in_warp));
    const int64_t slots = keeps ? slots_for(turns(shape)) : Size(turns(shape));
    const int64_t arithmetic = slots * shape.width * (keeps ? additions_ : additions_again_) + lanes * on_totals;
    const int64_t accesses = slots * (along_ + across_ + (keeps ? 0 : bytes_again_)) / narrowest_;
    const int group_items = shape.team * shape.teams;
    return cost({.bytes = bytes(shape, in_warp, keeps),
                 .operations = items * (arithmetic * (doubles_ ? 3 : 2) / 2 + accesses * access_additions),
                 .passes = keeps ? 1 : passes_,
                 .groups = ceil_div(items, group_items),
                 .group_items = group_items,
                 .registers = other_registers + (keeps ? static_cast<int>(words(shape)) : 0)},
                target_);
  }

 private:
  /// As many as take the same time. Short runs and loads of less than a word waste some; the cache spares some.
  int64_t bytes(const ReductionShape& shape, int in_warp, bool keeps) const {
    const auto with_waste = [&](int64_t elements) {
      const auto run = static_cast<double>(elements * narrowest_);
      if (run < 2 * hardware::sector_bytes) return 1 + wasted_bytes / run;
      return columns_ && run < 4 * hardware::sector_bytes ? 1.05 : 1.0;
    };
    const int64_t side_by_side = int64_t{shape.spacing} * shape.width;
    int64_t run = !columns_ ? int64_t{in_warp} * shape.width : side_by_side >= inner_ ? inner_ * in_warp : side_by_side;
    const bool whole_rows = turns(shape) == 1 || 2 * length_ * narrowest_ <= hardware::sector_bytes;
    if (!columns_ && shape.spacing == 1 && whole_rows) run = hardware::group_items;  // which follow each other
    const double once = along_ * with_waste(run) + across_ * with_waste(shape.spacing);
    const double each =
        (once + (keeps ? 0 : bytes_again_ * with_waste(run) * 2 / 3)) * (shape.width * narrowest_ < 4 ? 1.15 : 1);
    return static_cast<int64_t>(each * static_cast<double>(rows_ * length_));
  }

  const Target& target_;
  bool columns_, doubles_ = false;
  int64_t rows_, length_, inner_, passes_;
  int64_t folds_ = 0, row_additions_, words_;
  int64_t additions_ = 0, additions_again_ = 0;  // for each element, if it is kept and if not
  int along_ = 0, across_ = 0, narrowest_ = 8;   // the bytes of an element of the arrays that lie so, and the fewest
  int bytes_again_ = 0;                          // that are read once more if they are not kept
};

}  // namespace keeping

KILN_INLINE ReductionShape keeping_shape(const Section& section, int widest, int largest, bool interleaved,
                                         const Target& target) {
  const keeping::Fold fold(section, target);
  const bool columns = section.space.inner > 1;
  const int least_group = std::min(128, largest);
  std::vector<keeping::Candidate> candidates;
  const auto consider = [&](int width, int team, int spacing) {
    const ReductionShape shape{
        .width = width, .team = team, .teams = std::max(spacing, least_group / team), .spacing = spacing};
    const int group = team * shape.teams;
    const bool brief = fold.turns(shape) <= keeping::most_turns;
    if (brief && fold.words(shape) <= row_words(group, target))
      candidates.push_back({shape, true, fold.time(shape, true)});
    // Large work-groups have few rows under way, which they find in the cache again.
    if (group == largest || fold.turns(shape) == 1 || (brief && 2 * group == largest))
      candidates.push_back({shape, false, fold.time(shape, false)});
  };
  for (int width = widest; width >= (columns ? 1 : widest); width /= 2) {
    for (int team = 1; team <= largest && team < 2 * fold.length(); team *= 2) {
      const int least_spacing = columns ? std::max(least_group / team, 1) : interleaved ? 2 : 1;
      const int most_spacing = std::min(columns ? 256 : interleaved ? 8 : 1, largest / team);
      for (int spacing = least_spacing; spacing <= most_spacing; spacing *= 2) consider(width, team, spacing);
    }
  }
  const keeping::Candidate& quickest = *std::ranges::min_element(candidates, {}, &keeping::Candidate::time);
  // Along plain rows, a larger team that is as good, and no more idle, compiles sooner, and its last work-groups end
  // sooner.
  const keeping::Candidate* best = &quickest;
  for (const keeping::Candidate& other : candidates) {
    const ReductionShape &a = other.shape, &b = quickest.shape;
    const bool alike = !columns && !interleaved && other.keeps == quickest.keeps;
    if (alike && a.team > b.team && 100 * other.time <= (100 + keeping::tolerance_percent) * quickest.time &&
        fold.turns(a) * a.team <= fold.turns(b) * b.team && fold.bytes_each(a) >= hardware::sector_bytes)
      best = &other;
    const int64_t turns = fold.turns(best->shape);
    const bool slow = turns > keeping::slow_turns && turns * std::ssize(section.code) > keeping::slow_instructions;
    if (alike && other.keeps && slow && a.team > best->shape.team) best = &other;
  }
  ReductionShape shape = best->shape;
  if (best->keeps) keep_row(shape, section, row_words(shape.team * shape.teams, target));
  return shape;
}

}  // namespace kiln::detail
