// What the methods of a scatter share.
#pragma once

#include <string>
#include <string_view>

#include "../base/format.hpp"
#include "scatter.hpp"
#include "totals.hpp"

namespace kiln::detail::scattering {

struct Mode {
  std::string_view name, expression;
  Op op;
};

inline constexpr std::string_view clear_kernel = R"((global ELEMENT* result) {
  FOR_EACH_TASK(place) result[place] = 0;
})";

/// For UPDATES, say: that macro declares the input's parameters, PASS_UPDATES hands them on, and UPDATES_AT(i) is an
/// element.
inline void define_reading(RoutineSource& source, std::string_view macro, std::string_view stored_type,
                           std::string_view name, const Feed& feed) {
  const bool stored = feed.function.empty();
  source.define(macro, stored ? formatted("global const {}* restrict {}", stored_type, name) : feed.parameters);
  source.define(formatted("PASS_{}", macro), stored ? name : feed.arguments);
  source.define(
      formatted("{}_AT(i)", macro),
      stored ? formatted("{}[i]", name) : formatted("as_{}({}(i, {}))", stored_type, feed.function, feed.arguments));
}

struct Job {
  Mode mode;
  DType dtype;  // unsigned where only the width matters, which makes fewer kernels and lets integers wrap
  DType index_dtype;
  Size outer, n, m, inner, index_outer, index_inner;
  bool onto_zeros, ordered;
  Feed index_feed{}, update_feed{};

  Size places() const { return outer * n * inner; }
  Size updates() const { return outer * m * inner; }
  Size indices() const { return index_outer * m * index_inner; }
  bool has_few_rows() const { return n <= 4 * m; }  // beside its indices
  bool is_dense() const { return is_dense_scatter(places(), updates()); }

  RoutineArgument base_argument() const { return onto_zeros ? result_argument(0) : input_argument(0); }
  RoutineArgument indices_argument() const { return input_argument(onto_zeros ? 0 : 1); }
  RoutineArgument updates_argument() const { return input_argument(onto_zeros ? 1 : 2); }
  RoutineArgument order_argument(int result) const { return input_argument((onto_zeros ? 2 : 3) + result); }

  bool folds() const { return mode.op != Op::copy; }
  Totals totals() const { return {folds() ? mode.op : Op::add, dtype}; }  // an assignment combines nothing
  std::string name(std::string_view method) const { return formatted("{}_{}_{}", mode.name, method, dtype); }

  RoutineSource source(const Target& target) const {
    RoutineSource source("scatter", mode.expression, target);
    source.define_element("ELEMENT", dtype).define("INDEX", row_of(index_dtype).stored).define("FOLDS", folds());
    source.define_element("HELD", dtype, "private").define_each().with_reports();
    define_reading(source, "INDICES", row_of(index_dtype).stored, "indices", index_feed);
    define_reading(source, "UPDATES", row_of(dtype).stored, "updates", update_feed);
    totals().declare_in(source);
    return source;
  }

  /// The start of a plan whose last launch writes all of the result, and of one that changes some places of it.
  RoutinePlan rewriting() const { return {.launches = {}, .scratch_bytes = {}, .rewrites = !onto_zeros}; }
  RoutinePlan in_place(const Target& target) const {
    if (!onto_zeros) return {};
    return {{source(target).launch_tasks(name("clear"), clear_kernel, {result_argument(0)}, places())}, {}};
  }
};

}  // namespace kiln::detail::scattering
