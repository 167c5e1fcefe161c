// The choice of a method.
#pragma once

#include <algorithm>
#include <array>

#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "scatter.hpp"
#include "scatter_buckets.hpp"
#include "scatter_copies.hpp"
#include "scatter_marks.hpp"
#include "scatter_packs.hpp"
#include "scatter_serial.hpp"
#include "scatter_single.hpp"
#include "scatter_sorted.hpp"
#include "scatter_sums.hpp"
#include "scatter_tiles.hpp"

namespace kiln::detail {
namespace scattering {

/// In the order of ScatterMode.
inline constexpr std::array<Mode, 5> modes{{
    {"scatter", "base[indices] = updates", Op::copy},
    {"scatter_add", "base[indices] += updates", Op::add},
    {"scatter_prod", "base[indices] *= updates", Op::multiply},
    {"scatter_max", "base[indices] = maximum(base[indices], updates)", Op::maximum},
    {"scatter_min", "base[indices] = minimum(base[indices], updates)", Op::minimum},
}};

enum class Method : uint8_t { serial, summed, single, copies, marks, tiles, integer_sums, buckets, sorted };

inline Method method_for(const Job& job, const Target& target) {
  const Op op = job.mode.op;
  if (job.ordered) return Method::sorted;
  if (target.gpu) {
    if (is_single(job)) return Method::single;
    if (suits_copies(job, target)) return Method::copies;
    if (suits_marks(job, target)) return Method::marks;
    if (suits_tiles(job, target)) return Method::tiles;
    if (job.m <= fan) return Method::marks;
    if (suits_integer_sums(job)) return Method::integer_sums;
    return suits_buckets(job, target) ? Method::buckets : Method::sorted;
  }
  const bool rounds = (op == Op::add || op == Op::multiply) && is_float(job.dtype);
  // In the base, a total would be rounded to 16 bits after each update, and a product might overflow on its way.
  if (!rounds || job.m <= (is_half(job.dtype) || op == Op::multiply ? 1 : fan)) return Method::serial;
  // Wider totals cost memory and time in proportion to the base, so they are not for a few updates to a large one.
  return op == Op::add && job.n <= 16 * job.m ? Method::summed : Method::sorted;
}

inline RoutinePlan plan_for(const Job& job, const Target& target) {
  if (job.updates() == 0) return job.places() == 0 ? RoutinePlan() : job.in_place(target);
  switch (method_for(job, target)) {
    case Method::single: return single_plan(job, target);
    case Method::marks: return marks_plan(job, target);
    case Method::copies: return copies_plan(job, target);
    case Method::tiles: return tiles_plan(job, target);
    case Method::integer_sums: return integer_sums_plan(job, target);
    case Method::buckets: return buckets_plan(job, target);
    case Method::sorted: return sorted_plan(job, target);
    case Method::summed: return summed_plan(job, target);
    default: return serial_plan(job, target);
  }
}

inline Job job_of(ScatterKind kind, const ArrayType& base, const ArrayType& indices) {
  const Mode& mode = modes[static_cast<size_t>(kind.mode)];
  const bool only_width =
      mode.op == Op::copy || ((mode.op == Op::add || mode.op == Op::multiply) && is_integer(base.dtype));
  return {.mode = mode,
          .dtype = only_width ? integer_of(size_of(base.dtype), false) : base.dtype,
          .index_dtype = indices.dtype,
          .outer = base.shape[0],
          .n = base.shape[1],
          .m = indices.shape[1],
          .inner = base.shape[2],
          .index_outer = indices.shape[0],
          .index_inner = indices.shape[2],
          .onto_zeros = kind.onto_zeros,
          .ordered = kind.ordered};
}

class Scatter final : public Routine {
 public:
  explicit Scatter(ScatterKind kind) : kind_(kind) {}

  std::string key() const override {
    return formatted("{}{}{}", modes[static_cast<size_t>(kind_.mode)].name, kind_.onto_zeros ? " onto zeros" : "",
                     kind_.ordered ? " in order" : "");
  }
  bool updates_first_input() const override { return !kind_.onto_zeros; }
  bool works_on_rows() const override { return true; }
  bool reads_all_of(size_t input) const override { return input <= indices() || kind_.mode != ScatterMode::assign; }
  bool shares_one_row(size_t input) const override { return input == indices() || input > updates(); }

  // A sort reads the indices from memory, and those that many columns share would be computed again for each.
  int feed_width(size_t input, const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& results,
                 const Target& target) const override {
    const Job job = job_for(inputs, results);
    if (!target.gpu || input < indices() || input > updates() || job.updates() == 0) return 0;
    const Method method = method_for(job, target);
    if (method == Method::single || (method == Method::tiles && tiles_read_scraps(job, target))) return 0;
    if (input == indices())
      return method != Method::sorted && job.updates() <= greater(4 * job.indices(), hardware::filling(target)) ? 1 : 0;
    return method == Method::marks || method == Method::sorted ? packing_of(job, target).width() : 1;
  }

  // Integer sums survey their floats before they add them, and buckets count their indices before they deal.
  bool reads_again(size_t input, const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& results,
                   const Target& target) const override {
    const Job job = job_for(inputs, results);
    const Method method = method_for(job, target);
    return input == indices() ? method == Method::buckets : method == Method::integer_sums && is_float(job.dtype);
  }

  RoutinePlan plan(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& results,
                   const Target& target) const override {
    return fed_plan(inputs, results, target, std::vector<Feed>(inputs.size()));
  }

  RoutinePlan fed_plan(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& results,
                       const Target& target, const std::vector<Feed>& feeds) const override {
    Job job = job_for(inputs, results);
    job.index_feed = feeds[indices()];
    job.update_feed = feeds[updates()];
    return plan_for(job, target);
  }

 private:
  size_t indices() const { return kind_.onto_zeros ? 0 : 1; }
  size_t updates() const { return indices() + 1; }

  Job job_for(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& results) const {
    return job_of(kind_, results[0], inputs[indices()]);
  }

  ScatterKind kind_;
};

class IndexOrder final : public Routine {
 public:
  std::string key() const override { return "index_order"; }
  bool works_on_rows() const override { return true; }
  bool is_worth_remembering() const override { return true; }

  RoutinePlan plan(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& results,
                   const Target& target) const override {
    return inputs[0].shape.elements() == 0 ? RoutinePlan() : order_plan(inputs[0], results[1].shape[2] - 1, target);
  }
};

}  // namespace scattering

KILN_INLINE std::shared_ptr<const Routine> scatter_routine(ScatterKind kind) {
  return std::make_shared<scattering::Scatter>(kind);
}

KILN_INLINE std::shared_ptr<const Routine> index_order_routine() { return std::make_shared<scattering::IndexOrder>(); }

// With many more places than indices, the starts would be most of the order.
KILN_INLINE bool scatter_takes_order(ScatterKind kind, const ArrayType& base, const ArrayType& indices,
                                     const Target& target) {
  const scattering::Job job = scattering::job_of(kind, base, indices);
  return target.gpu && job.m > scattering::fan && job.has_few_rows() && greater(job.n, job.m) <= INT32_MAX &&
         scattering::method_for(job, target) == scattering::Method::sorted;
}

}  // namespace kiln::detail
