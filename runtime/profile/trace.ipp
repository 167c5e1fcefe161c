// A profile in Chrome's trace format. Events are written one by one, so a long timeline is never held as JSON.
#pragma once

#include <nlohmann/json.hpp>
#include <ostream>

#include "../../compiler/base/format.hpp"
#include "../host/user_file.hpp"
#include "profiler.hpp"

namespace kiln::detail::trace {

inline std::string dumped(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

inline void write_events(std::ostream& out, const Profile::Timeline& timeline) {
  out << R"({"ph":"M","pid":1,"name":"process_name","args":{"name":"Kiln"}})";
  for (size_t track = 0; track < timeline.tracks.size(); ++track) {
    out << ",\n"
        << dumped({{"ph", "M"},
                   {"pid", 1},
                   {"tid", track + 1},
                   {"name", "thread_name"},
                   {"args", {{"name", timeline.tracks[track]}}}});
  }
  std::vector<std::string> names;
  names.reserve(timeline.names.size());
  for (const std::string& name : timeline.names) names.push_back(dumped(name));
  int64_t bytes = -1;
  for (const Profile::Timeline::Span& span : timeline.spans) {
    out << ",\n"
        << formatted(R"({{"ph":"X","pid":1,"tid":{},"name":{},"ts":{:.3f},"dur":{:.3f}{}}})", span.track + 1,
                     names[span.name], span.start * 1e6, span.time * 1e6,
                     span.estimated ? R"(,"cat":"estimated")" : "");
    if (span.bytes_in_use < 0 || span.bytes_in_use == bytes) continue;
    bytes = span.bytes_in_use;
    out << ",\n"
        << formatted(R"({{"ph":"C","pid":1,"name":"device memory","ts":{:.3f},"args":{{"bytes":{}}}}})",
                     (span.start + span.time) * 1e6, bytes);
  }
}

}  // namespace kiln::detail::trace

namespace kiln {

KILN_INLINE void save_trace(const std::filesystem::path& file, const Profile& profile) {
  detail::write_output(file, [&](std::ostream& out) {
    out << "{\"traceEvents\":[\n";
    detail::trace::write_events(out, profile.timeline);
    out << "\n],\"otherData\":"
        << detail::trace::dumped({{"kiln_trace_version", 1},
                                  {"dropped_spans", profile.timeline.dropped},
                                  {"verdict", verdict(profile).text}})
        << "}\n";
  });
}

}  // namespace kiln
