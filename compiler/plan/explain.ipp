#pragma once

#include "../base/format.hpp"
#include "../base/source_text.hpp"
#include "explain.hpp"

namespace kiln::detail {

namespace explaining {

inline std::string name_of(const Plan& plan, const Command& command) {
  if (command.repeat) return command.closes ? "end of repeat" : "repeat";
  return command.kernel < 0 ? "copy" : plan.sources[command.kernel].name;
}

inline std::string expression_of(const Plan& plan, const Command& command) {
  return command.kernel < 0 ? "" : plan.sources[command.kernel].expression + "\n";
}

/// For a label, with its lines flush left.
inline std::string dot_string(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    result += c == '\n' ? "\\l" : c == '&' ? "&amp;" : std::string(1, c);
  }
  return result + '"';
}

}  // namespace explaining

KILN_INLINE std::string plan_as_text(const Plan& plan) {
  int64_t launches = 0;
  for (const Command& command : plan.commands) launches += command.kernel >= 0 ? command.times : 0;
  std::string text = formatted("{} launch{} of {} kernel{}\n", launches, launches == 1 ? "" : "es", plan.sources.size(),
                               plan.sources.size() == 1 ? "" : "s");
  for (const std::string& note : plan.notes) text += note + "\n";
  for (size_t k = 0; k < plan.commands.size(); ++k) {
    const Command& command = plan.commands[k];
    if (command.repeat) {
      text += formatted("\n{}. {}: {}\n", k + 1, explaining::name_of(plan, command), command.reason);
      continue;
    }
    text += formatted("\n{}. {}, moving {} bytes\n     ", k + 1, explaining::name_of(plan, command), command.bytes);
    text += replaced(explaining::expression_of(plan, command), "\n", "\n     ");
    text += formatted("ends: {}\n", command.reason);
  }
  return text;
}

KILN_INLINE std::string plan_as_graphviz(const Plan& plan) {
  using explaining::dot_string;
  std::string text =
      "digraph plan {\n  graph [fontname=Helvetica, style=rounded, compound=true];\n"
      "  node [fontname=Courier, fontsize=10, shape=plaintext];\n";
  for (size_t k = 0; k < plan.commands.size(); ++k) {
    const Command& command = plan.commands[k];
    text += formatted("  subgraph cluster_{0} {{\n    label={1};\n    command{0} [label={2}];\n  }}\n", k + 1,
                      dot_string(formatted("{}. {}", k + 1, explaining::name_of(plan, command))),
                      dot_string(formatted("{}ends: {}\n", explaining::expression_of(plan, command), command.reason)));
    for (const int earlier : command.after) {
      text += formatted("  command{0} -> command{1} [ltail=cluster_{0}, lhead=cluster_{1}];\n", earlier + 1, k + 1);
    }
  }
  return text + "}\n";
}

}  // namespace kiln::detail
