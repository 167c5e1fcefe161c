#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "../base/hardware.hpp"
#include "../base/source_text.hpp"
#include "scatter_serial.hpp"

namespace kiln::detail::scattering {
namespace serial {

// Takes the updates from `first` to `last`, in `count` columns, through APPLY(to, from).
inline constexpr std::string_view walk = R"(
    const long outer = task / spans % outers, column = task % spans * span;
    const long count = ONE_COLUMN ? 1 : min(span, inner - column), pitch = ONE_COLUMN ? 1 : inner;
    global const INDEX* const line = indices + (index_outer > 1 ? outer * m : 0) * (OWN_INDICES ? pitch : 1);
    <start>
    for (long j = first; j < last; ++j) {
      for (long own = 0; own < (OWN_INDICES ? count : 1); ++own) {
        const long index = line[OWN_INDICES ? j * pitch + column + own : j];
        if (index < -n || index >= n) {
          report_index(reports, check, index);
          continue;
        }
        const long to = (outer * n + (index < 0 ? index + n : index)) * pitch + column + own;
        const long from = (outer * m + j) * pitch + column + own;
        for (long c = 0; c < (OWN_INDICES ? 1 : count); ++c) APPLY(to + c, from + c);
      }
    })";

inline constexpr std::string_view parameters = R"(
    global ELEMENT* restrict base, global const INDEX* restrict indices, global const ELEMENT* restrict updates,
    global long* reports, long check, long outers, long n, long m, long inner, long index_outer, long span, long spans)";

inline constexpr std::string_view in_base_kernel = R"((<parameters>) {
  FOR_EACH_TASK(task) {<walk>
  }
})";

// Each part has its own totals. A lone one gives them to the base at once.
inline constexpr std::string_view summing_kernel = R"((<parameters>,
    global Wide* restrict all_totals, long parts) {
  FOR_EACH_TASK(task) {<walk>
    if (parts == 1) EACH_PLACE(at) ELEMENT_STORE(base, at, rounded(plus(totals[at], ELEMENT_LOAD(base, at))));
  }
})";

inline constexpr std::string_view summing_start = R"(const long part = task / spans / outers;
    const long first = m / parts * part, last = part + 1 < parts ? first + m / parts : m;
    global Wide* const totals = all_totals + part * outers * n * inner;
    EACH_PLACE(at) totals[at] = (Wide)(-0.0f);)";

inline constexpr std::string_view parts_kernel = R"((
    global ELEMENT* restrict base, global const Wide* restrict totals, long parts) {
  FOR_EACH_TASK(at) {
    Wide total = totals[at];
    for (long part = 1; part < parts; ++part) total = together(total, totals[part * tasks + at]);
    ELEMENT_STORE(base, at, rounded(plus(total, ELEMENT_LOAD(base, at))));
  }
})";

inline constexpr std::string_view in_doubles = R"(
typedef double Wide;
Wide plus(Wide total, VALUE term) { return total + term; }
Wide together(Wide a, Wide b) { return a + b; }
VALUE rounded(Wide total) { return (VALUE)total; })";

// Where there is no wider type, y holds what rounding took from x, and gives it back with the next term.
inline constexpr std::string_view in_pairs = R"(
typedef PAIR Wide;
Wide plus(Wide total, VALUE term) {
  const VALUE all = term + total.y, sum = total.x + all, added = sum - total.x;
  const VALUE lost = (total.x - (sum - added)) + (all - added);
  return (Wide)(sum, lost != 0 && lost - lost == 0 ? lost : -0.0f);
}
Wide together(Wide a, Wide b) { return plus(plus(a, b.x), b.y); }
VALUE rounded(Wide total) { return total.x + total.y; })";

/// The columns of a task: whole cache lines, and as many as leave a task for each core.
inline Size span_of(const Job& job, const Target& target) {
  return ceil_div(ceil_div(job.inner, ceil_div(target.compute_units, job.outer)), 64) * 64;
}

inline RoutineLaunch launch_walk(RoutineSource source, const Job& job, std::string_view method, std::string_view kernel,
                                 std::string_view start, const std::vector<RoutineArgument>& further, Size parts,
                                 const Target& target) {
  const Size span = span_of(job, target), spans = ceil_div(job.inner, span);
  std::vector arguments =
      with_sizes({result_argument(0), job.indices_argument(), job.updates_argument(), reports_argument, check_argument},
                 {job.outer, job.n, job.m, job.inner, job.index_outer, span, spans});
  arguments.insert(arguments.end(), further.begin(), further.end());
  const std::string text =
      replaced(replaced(kernel, "<parameters>", parameters), "<walk>", replaced(walk, "<start>", start));
  return source.define("ONE_COLUMN", job.inner == 1)
      .define("OWN_INDICES", job.index_inner > 1)
      .launch_tasks(job.name(method), text, std::move(arguments), parts * job.outer * spans);
}

}  // namespace serial

KILN_INLINE RoutinePlan serial_plan(const Job& job, const Target& target) {
  RoutinePlan plan = job.in_place(target);
  RoutineSource source = job.source(target);
  source.define("APPLY(to, from)", job.folds()
                                       ? "{ const VALUE value = value_of(combine(total_of(ELEMENT_LOAD(base, to)), "
                                         "\\\n    total_of(ELEMENT_LOAD(updates, from)))); "
                                         "ELEMENT_STORE(base, to, value); }"
                                       : "base[to] = updates[from]");
  plan.launches.push_back(serial::launch_walk(source, job, "serial", serial::in_base_kernel,
                                              "const long first = 0, last = m;", {}, 1, target));
  return plan;
}

KILN_INLINE RoutinePlan summed_plan(const Job& job, const Target& target) {
  const DType value = job.totals().value();
  const bool doubles = target.f64 && value != f64;
  RoutineSource source = job.source(target);
  source.define_element("WIDEST", doubles ? f64 : value).define("PAIR", vector_of(row_of(value).stored, 2));
  source.declare(doubles ? serial::in_doubles : serial::in_pairs, {"Wide", "plus", "together", "rounded"});
  source.define("APPLY(to, from)", "totals[to] = plus(totals[to], ELEMENT_LOAD(updates, from))");
  source.define("EACH_PLACE(at)",
                "for (long i = outer * n; i < (outer + 1) * n; ++i) "
                "\\\n    for (long at = i * pitch + column; at < i * pitch + column + count; ++at)");

  // A part has more updates than totals, and enough to repay the second launch.
  const Size idle = target.compute_units / (job.outer * ceil_div(job.inner, serial::span_of(job, target)));
  const Size parts =
      clamped(lesser(job.m / greater(2 * job.n, 1), job.updates() / hardware::most_cpu_share), 1, greater(idle, 1));
  RoutinePlan plan = job.in_place(target);
  const RoutineArgument totals = add_scratch(plan, parts * job.places() * (value == f64 ? 16 : 8));
  plan.launches.push_back(serial::launch_walk(source, job, "summed", serial::summing_kernel, serial::summing_start,
                                              {totals, size_argument(parts)}, parts, target));
  if (parts > 1) {
    plan.launches.push_back(source.launch_tasks(job.name("parts"), serial::parts_kernel,
                                                {result_argument(0), totals, size_argument(parts)}, job.places()));
  }
  return plan;
}

}  // namespace kiln::detail::scattering
