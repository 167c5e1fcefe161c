#pragma once

#include <algorithm>
#include <array>
#include <map>

#include "../base/format.hpp"
#include "../base/sort_stably.hpp"
#include "../base/source_text.hpp"
#include "../chain/chain.hpp"
#include "../loop/schedule.hpp"
#include "../plan/explain.hpp"
#include "../plan/launch.hpp"
#include "print.hpp"

namespace kiln::detail {

namespace printing {

/// Such as " %1 %2".
inline std::string names(char sign, const std::vector<int>& numbers) {
  std::string text;
  for (const int number : numbers) text += formatted(" {}{}", sign, number);
  return text;
}

inline std::string indented(const std::string& lines) {
  return lines.empty() ? "" : "    " + replaced(lines.substr(0, lines.size() - 1), "\n", "\n    ") + "\n";
}

inline std::string space_text(const Space& space) {
  if (space.length == 1) return std::to_string(hint(space.elements()));
  return formatted("{}x{}x{}{}", space.outer, space.length, space.inner,
                   space.parts > 1 ? formatted("/{}", space.parts) : "");
}

inline std::string_view op_name(Op op, const Snippet* snippet) {
  return snippet != nullptr ? snippet->name : row_of(op).name;
}

inline std::string window_text(const Window& window) {
  return formatted("buffer {}{}", window.buffer,
                   window.whole             ? ""
                   : window.alignment >= 16 ? ", in part"
                                            : ", in part, unaligned");
}

inline std::string place_text(const Value& value) {
  const Placement& placement = value.placement();
  std::vector<std::string> parts;
  auto input = value.inputs.begin() + (placement.has_base ? 1 : 0);
  for (const Layout& where : placement.pieces) parts.push_back(formatted("%{} at {}", *input++, print(where)));
  if (placement.has_base) parts.push_back(formatted("over %{}", value.inputs[0]));
  return formatted("place {}", fmt::join(parts, ", "));
}

inline std::string product_text(const Value& value) {
  const Contraction& what = value.contraction();
  const char* form = std::array{"matmul", "convolution", "input_grad", "weight_grad"}[static_cast<int>(what.spec.form)];
  return formatted("{}{} as {} by {}{}{}", form, names('%', value.inputs), what.a, what.b,
                   what.spec.channels_last != 0 ? ", channels last" : "",
                   what.parts > 1 ? formatted(" in {} parts", what.parts) : "");
}

inline std::string operation_text(const Value& value) {
  const std::string inputs = names('%', value.inputs);
  switch (value.kind) {
    case Kind::buffer: return window_text(value.window());
    case Kind::parameter: return formatted("parameter {}", value.number);
    case Kind::scalar: return formatted("scalar {}", value.number);
    case Kind::iota: return "iota";
    case Kind::check: return "check";
    case Kind::map: return std::string(op_name(value.op, value.op == Op::custom ? &value.snippet() : nullptr)) + inputs;
    case Kind::view: return formatted("view{} {}", inputs, print(value.layout()));
    case Kind::place: return place_text(value);
    case Kind::gather: return "gather" + inputs;
    case Kind::reduce:
      return formatted("reduce {}{} over {}", row_of(value.op).name, inputs, space_text(value.space()));
    case Kind::product: return product_text(value);
    case Kind::routine: {
      const std::string key = value.call().routine->key();  // a user's holds a whole kernel
      return formatted("routine{} ({:.40})", inputs, key.substr(0, key.find('\n')));
    }
    case Kind::scan: {
      const Loop& loop = value.loop();
      return formatted("scan{}, {} steps{}, {} carried", inputs, loop.length, loop.reverse ? " in reverse" : "",
                       loop.carries);
    }
    case Kind::chain: {
      const Chain& chain = *value.chain().chain;
      return formatted("chain{} over {}x{}x{} in tiles of {}x{}{}{}", inputs, chain.extent.batches, chain.extent.rows,
                       chain.extent.columns, chain.tile.rows, chain.tile.columns, chain.shift ? ", online" : "",
                       chain.survey ? ", masked" : "");
    }
    case Kind::result: return formatted("result {} of{}", value.number, inputs);
  }
  return {};
}

inline std::string body_text(const Loop& loop) {
  if (!loop.schedule) return print(loop.body);
  const Schedule& schedule = *loop.schedule;
  return formatted("{}schedule: rows {}, team {}\n{}", print(loop.body), schedule.rows, schedule.team,
                   print(schedule.phases));
}

/// Of a group or a section.
template <class Kernel>
std::string heading(std::string_view what, size_t number, const Kernel& kernel) {
  return formatted("{} {}: stage {}, over {}{}{}{}\n", what, number, kernel.stage, space_text(kernel.space),
                   kernel.hero >= 0 ? formatted(", hero %{}", kernel.hero) : "", kernel.reason.empty() ? "" : "; ",
                   kernel.reason);
}

inline std::string instance_text(const Graph& graph, const Groups& groups, int id) {
  const Instance& instance = groups.instances[id];
  const Value& value = graph[instance.value];
  if (instance.same_as >= 0) return formatted("#{} = #{}\n", id, instance.same_as);
  std::string how = instance.from_memory ? "from memory" : "loaded";
  if (instance.computed) {
    const std::string operation = operation_text(value);
    how = operation.substr(0, operation.find(' ')) + names('#', instance.operands);
  }
  return formatted("#{} = %{} {} {}{}\n", id, instance.value, print(instance.layout), how,
                   groups.definition[instance.value] == id ? ", its definition" : "");
}

inline std::string access_text(const Access& access) { return formatted("%{} {}", access.value, print(access.layout)); }

inline std::string instruction_text(const Instruction& instruction, size_t number) {
  using Code = Instruction::Code;
  const std::string operands = names('v', instruction.operands), access = access_text(instruction.access);
  const std::string_view op = op_name(instruction.op, instruction.snippet);
  const std::string head = formatted("v{} = {} ", number, instruction.dtype);
  switch (instruction.code) {
    case Code::load: return head + "load " + access;
    case Code::scalar: return formatted("{}scalar %{}", head, instruction.access.value);
    case Code::iota: return head + "iota " + print(instruction.access.layout);
    case Code::apply: return formatted("{}{}{}", head, op, operands);
    case Code::gather: return formatted("{}gather {} at{}", head, access, operands);
    case Code::reduce: return formatted("{}reduce {}{}", head, op, operands);
    case Code::product: return head + "product" + operands;
    case Code::store: return formatted("store{} to {}", operands, access);
  }
  return {};
}

inline std::string code_text(const std::vector<Instruction>& code) {
  std::string lines;
  for (size_t k = 0; k < code.size(); ++k) lines += instruction_text(code[k], k) + "\n";
  return lines;
}

/// Each loop, branch and barrier has a line. So has all that lies between two of them.
inline std::string outline(const std::vector<Statement>& statements) {
  using enum Statement::Kind;
  std::string all, values;
  int64_t lines = 0, macros = 0;
  const auto end_run = [&] {
    std::string run = values.empty() ? "" : ", values" + values;
    if (macros > 0) run += formatted(", {} macro{}", macros, macros > 1 ? "s" : "");
    if (lines > 0) run += formatted(", {} line{} of text", lines, lines > 1 ? "s" : "");
    if (!run.empty()) all += run.substr(2) + "\n";
    values.clear(), lines = macros = 0;
  };
  for (const Statement& statement : statements) {
    if (statement.kind == value || statement.kind == variable) values += " " + statement.name;
    if (statement.kind == macro) ++macros;
    if (statement.kind == text) lines += std::ranges::count(statement.text, '\n');
    if (statement.kind != barrier && !statement.has_body()) continue;
    end_run();
    all += statement.kind == barrier ? "barrier" : statement.kind == block ? "block" : statement.text + statement.tail;
    all += "\n" + indented(outline(statement.body));
  }
  end_run();
  return all;
}

inline std::string parameters_text(const std::vector<Parameter>& parameters) {
  constexpr std::array uses{"", " read", " written"};
  std::string text;
  for (const Parameter& parameter : parameters) {
    text += formatted("{}{}{}{}", text.empty() ? "" : ", ", parameter.name, uses[static_cast<size_t>(parameter.use)],
                      parameter.unaliased ? "!" : "");
  }
  return text;
}

/// A kernel's form follows its first launch.
inline std::string launches_text(const std::vector<Launch>& launches) {
  std::string text;
  std::vector<const KernelForm*> shown;
  for (const Launch& launch : launches) {
    const KernelSource none, &source = launch.source ? *launch.source : none;
    text += formatted("{}{} ->{}, {} x {} work-items\n", source.name, names('%', launch.reads),
                      names('%', launch.writes), launch.command.groups, source.group_size);
    if (!source.form || std::ranges::count(shown, source.form.get()) > 0) continue;
    shown.push_back(source.form.get());
    text += indented(print(*source.form));
  }
  return text;
}

}  // namespace printing

KILN_INLINE std::string print(const Layout& layout) {
  std::vector<std::string> axes;
  for (const auto [size, stride] : layout.axes()) axes.push_back(formatted("{}:{}", size, stride));
  return formatted("[{}]{}", fmt::join(axes, ", "), layout.offset != 0 ? formatted("{:+}", layout.offset) : "");
}

KILN_INLINE std::string print(const Graph& graph) {
  std::string text;
  for (int id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    const std::string type = value.has_results() ? "" : formatted("{}[{}] ", value.dtype, value.size);
    text += formatted("%{} = {}{}\n", id, type, printing::operation_text(value));
    if (value.kind == Kind::scan) text += printing::indented(printing::body_text(value.loop()));
    if (value.kind == Kind::chain) text += printing::indented(printing::code_text(value.chain().chain->code));
  }
  return text + "outputs" + printing::names('%', graph.outputs) + "\n";
}

KILN_INLINE std::string print(const Graph& graph, const Groups& groups) {
  std::map<std::pair<int, int>, std::vector<int>, std::greater<>> members;  // by stage and group
  for (int id = 0; id < std::ssize(groups.instances); ++id) {
    const int group = groups.find(groups.instances[id].group);
    members[{groups.groups[group].stage, group}].push_back(id);
  }
  std::string text;
  for (auto& [key, instances] : members) {
    const Group& group = groups.groups[key.second];
    sort_stably(instances, {}, [&](int id) { return groups.instances[id].value; });
    std::string lines;
    for (const int id : instances) lines += printing::instance_text(graph, groups, id);
    for (const Piece& piece : group.pieces)
      lines += formatted("piece #{} of %{} {}\n", piece.instance, piece.place, print(piece.where));
    text += printing::heading("group", key.second, group) + printing::indented(lines);
  }
  return text;
}

KILN_INLINE std::string print(std::span<const Section> sections) {
  std::string text;
  for (size_t number = 0; number < sections.size(); ++number) {
    const Section& section = sections[number];
    std::string lines;
    for (const Access& access : section.reads) lines += "read " + printing::access_text(access) + "\n";
    lines += printing::code_text(section.code);
    text += printing::heading("section", number, section) + printing::indented(lines);
  }
  return text;
}

KILN_INLINE std::string print(const KernelForm& kernel) {
  using namespace printing;
  std::string text;
  for (const KernelFunction& function : kernel.functions)
    text += formatted("function {}({})\n{}", function.name, parameters_text(function.parameters),
                      indented(outline(function.body)));
  std::string body;
  for (const LocalArray& array : kernel.locals) body += formatted("local {}, {} bytes\n", array.name, array.bytes);
  body += kernel.opaque.empty() ? outline(kernel.body) : "opaque\n";
  text += outline(kernel.preamble);
  return text + formatted("kernel({}){}\n{}", parameters_text(kernel.parameters),
                          kernel.bound_to_launch ? ", bound to its launch" : "", indented(body));
}

KILN_INLINE std::string print(const Form& form) {
  if (form.plan != nullptr) return plan_as_text(*form.plan);
  if (form.launches != nullptr) return printing::launches_text(*form.launches);
  if (form.sections != nullptr) return print(*form.sections);
  return form.groups != nullptr ? print(*form.graph, *form.groups) : print(*form.graph);
}

}  // namespace kiln::detail
