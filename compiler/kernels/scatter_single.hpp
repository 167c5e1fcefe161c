// An assignment at one index, as a decoder makes to its cache. No two updates can meet, so a work-item copies each. The
// kernel asks only for the number of its work-group, and so can be a phase of a joined launch.
#pragma once

#include <algorithm>
#include <string_view>
#include <utility>

#include "../base/format.hpp"
#include "../form/builder.hpp"
#include "../form/render.hpp"
#include "report.hpp"
#include "scatter_job.hpp"

namespace kiln::detail::scattering {

inline constexpr std::string_view single_text = R"(const int from = group * GROUP + (int)get_local_id(0);
if (from < count) {
  const int outer = from / (int)inner, column = from % (int)inner;
  const long index = indices[(index_outer > 1 ? outer * index_inner : 0) + (index_inner > 1 ? column : 0)];
  const ELEMENT update = updates[from];
  if (index < -n || index >= n) report_index(reports, check, index);
  else base[(outer * n + (index < 0 ? index + n : index)) * inner + column] = update;
}
)";

/// Over a short axis, or with many updates, a pass over the whole base costs as little and never needs a copy of it.
inline bool is_single(const Job& job) {
  return !job.folds() && !job.onto_zeros && job.m == 1 && job.n >= 64 && job.updates() <= (1 << 20);
}

inline RoutinePlan single_plan(const Job& job, const Target& target) {
  const int group_size = std::min(target.max_group_size, 256);
  const std::string_view element = row_of(job.dtype).stored;
  KernelForm form;
  form.source.name = job.name("single");
  form.source.kind = "scatter";
  form.source.expression = job.mode.expression;
  form.source.group_size = group_size;
  form.group = "group";
  KernelBuilder out(form);
  out.add_parameter(formatted("global {}* restrict", element), "base");
  out.add_parameter(formatted("global const {}* restrict", row_of(job.index_dtype).stored), "indices");
  out.add_parameter(formatted("global const {}* restrict", element), "updates");
  out.add_parameter("global long*", "reports");
  for (const char* name : {"check", "count", "n", "inner", "index_outer", "index_inner"})
    out.add_parameter("long", name);
  out.helper(report_function);
  out.define("ELEMENT", element);
  out.constants({{"GROUP", group_size}});
  out.lines(single_text);

  RoutineLaunch launch{
      rendered_kernel(std::move(form)),
      with_sizes({result_argument(0), job.indices_argument(), job.updates_argument(), reports_argument, check_argument},
                 {job.updates(), job.n, job.inner, job.index_outer, job.index_inner}),
      ceil_div(job.updates(), group_size)};
  launch.bytes = 2 * job.updates() * size_of(job.dtype) + job.indices() * size_of(job.index_dtype);
  launch.operations = job.updates();
  return {{std::move(launch)}, {}};
}

}  // namespace kiln::detail::scattering
