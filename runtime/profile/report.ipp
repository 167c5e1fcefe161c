// A profile as tables.
#pragma once

#include <ostream>

#include "../../compiler/base/format.hpp"
#include "../host/table.hpp"
#include "../host/text.hpp"
#include "profiler.hpp"

namespace kiln::detail::report {

inline std::string bytes_cell(int64_t bytes) { return bytes == 0 ? "" : format_bytes(bytes); }

inline std::string rate_cell(int64_t bytes, double time) {
  return bytes == 0 || time <= 0 ? "" : formatted("{:.1f}", static_cast<double>(bytes) / time * 1e-9);
}

inline std::string kernel_table(const Profile& profile) {
  Table table{"<id", "<kernel", "launches", "device", "each", "host", "bytes", "GB/s"};
  for (const Profile::Kernel& kernel : profile.kernels) {
    table.add({kernel.id.substr(0, 8), kernel.name, std::to_string(kernel.launches), format_seconds(kernel.device_time),
               format_seconds(kernel.device_time / static_cast<double>(kernel.launches)),
               format_seconds(kernel.host_time), bytes_cell(kernel.bytes),
               rate_cell(kernel.bytes, kernel.device_time)});
  }
  return table.text();
}

inline std::string stage_table(const Profile& profile) {
  Table table{"<stage", "count", "host", "bytes"};
  for (const Profile::Stage& stage : profile.stages) {
    table.add({stage.name, std::to_string(stage.count), format_seconds(stage.time), bytes_cell(stage.bytes)});
  }
  return table.text();
}

inline std::string scope_table(const Profile& profile) {
  Table table{"<scope", "calls", "first: host", "device", "launches", "mean of the rest: host", "device", "launches"};
  for (const Profile::Scope& scope : profile.scopes) {
    std::vector<std::string> row{std::string(2 * static_cast<size_t>(scope.depth), ' ') + scope.name,
                                 std::to_string(scope.first.count + scope.rest.count)};
    for (const Profile::Calls& calls : {scope.first, scope.rest}) {
      const auto count = static_cast<double>(calls.count);
      row.push_back(count == 0 ? "" : format_seconds(calls.host_time / count));
      row.push_back(count == 0 ? "" : format_seconds(calls.device_time / count));
      row.push_back(count == 0 ? "" : formatted("{:.6g}", static_cast<double>(calls.launches) / count));
    }
    table.add(std::move(row));
  }
  return table.text();
}

}  // namespace kiln::detail::report

namespace kiln {

KILN_INLINE std::string to_string(const Profile& profile) {
  using namespace detail;
  std::string text = "Kiln profile: " + format_seconds(profile.time);
  for (const std::string& device : profile.devices) text.append(", on ").append(device);
  text += "\n\n";
  if (!profile.kernels.empty()) text += report::kernel_table(profile) + '\n';
  if (profile.estimated_launches > 0) {
    text += detail::formatted("The device times of {} launches are estimated from those of their like.\n\n",
                              profile.estimated_launches);
  }
  if (profile.untimed_launches > 0) {
    text +=
        detail::formatted("{} launches have no device time: is the queue one without CL_QUEUE_PROFILING_ENABLE?\n\n",
                          profile.untimed_launches);
  }
  text += report::stage_table(profile) + '\n';
  if (!profile.scopes.empty()) text += report::scope_table(profile) + '\n';
  return text + verdict(profile).text + '\n';
}

KILN_INLINE std::ostream& operator<<(std::ostream& out, const Profile& profile) { return out << to_string(profile); }

}  // namespace kiln
