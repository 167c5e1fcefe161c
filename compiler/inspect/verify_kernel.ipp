#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "../base/format.hpp"
#include "../form/render.hpp"
#include "../plan/launch.hpp"
#include "site.hpp"
#include "verify.hpp"

namespace kiln::detail {

namespace verifying {

/// What would mean something else in a joined launch, or read stale values.
inline bool knows_its_launch(std::string_view text) {
  constexpr std::array signs{"get_global_", "get_group_id", "get_num_groups", "get_local_size", "restrict", ".nc",
                             "%%",          "bar.",         "\"barrier.",     "maxnreg",        ".shared ", "exit;"};
  return std::ranges::any_of(signs, [&](const char* sign) { return text.find(sign) != std::string_view::npos; });
}

inline bool declares_local_memory(std::string_view lines) {
  for (size_t at = 0; (at = lines.find("local ", at)) != std::string_view::npos; ++at) {
    const size_t mark = lines.find_first_of("*[;", at);
    if ((at == 0 || lines[at - 1] == '\n') && mark != std::string_view::npos && lines[mark] != '*') return true;
  }
  return false;
}

/// The variable that the head of a loop declares first, if any.
inline std::string_view counter_of(std::string_view head) {
  const size_t end = head.find(" = "), start = head.rfind(' ', end - 1) + 1;
  return head.starts_with("for (") && end < head.find(';') && head[start] != '(' ? head.substr(start, end - start) : "";
}

/// An inner block may compute an instruction again, for its own lanes.
inline bool names_instruction(std::string_view name) {
  return name.size() > 1 && name[0] == 'v' && name[1] >= '0' && name[1] <= '9';
}

class KernelChecker {
 public:
  KernelChecker(const Site& site, bool may_be_phase) : site_(site), may_be_phase_(may_be_phase) {}

  void text(std::string_view text) const {
    site_.require(!may_be_phase_ || !knows_its_launch(text),
                  "text that asks about its launch, or reads memory as constant, must be bound to its launch");
  }

  void function(const std::vector<Parameter>& parameters, const std::vector<LocalArray>& locals,
                const std::vector<Statement>& body) const {
    std::vector<std::string_view> names;
    for (const Parameter& parameter : parameters) {
      site_.require(parameter.element.find('*') == std::string::npos, "a pointer must say how it is used");
      declare(names, parameter.name);
    }
    for (const LocalArray& array : locals) declare(names, array.name);
    block(body, names);
  }

 private:
  void declare(std::vector<std::string_view>& names, std::string_view name) const {
    if (std::ranges::count(names, name) > 0)
      site_.require(false, formatted("`{}` must not repeat or hide a name: take it from fresh()", name));
    names.push_back(name);
  }

  void block(const std::vector<Statement>& body, std::vector<std::string_view> names) const {
    using enum Statement::Kind;
    bool after_if = false;
    for (const Statement& statement : body) {
      this->text(statement.text);
      if (statement.kind == value || statement.kind == variable) declare(names, statement.name);
      site_.require(statement.kind != Statement::Kind::text || !declares_local_memory(statement.text),
                    "local memory must be among the kernel's local arrays");
      site_.require(statement.kind != branch || after_if || statement.text.starts_with("if "),
                    "an else must follow an if");
      site_.require((statement.text == "do") == !statement.tail.empty(),
                    "a do, and only a do, must end with its condition");
      after_if = statement.kind == branch && statement.text != "else";
      if (!statement.has_body()) continue;
      std::vector<std::string_view> inner = names;
      std::erase_if(inner, names_instruction);
      if (const std::string_view counter = counter_of(statement.text); !counter.empty()) declare(inner, counter);
      this->block(statement.body, std::move(inner));
    }
  }

  const Site& site_;
  bool may_be_phase_;
};

inline void check_kernel(const Site& site, const KernelForm& form, const Target& target) {
  site.require(local_bytes_of(form) <= target.local_bytes, "local arrays must fit in the device's limit");
  site.require(form.opaque.empty() || form.bound_to_launch, "a routine's own text must be bound to its launch");
  const KernelChecker checker(site, !form.bound_to_launch);
  for (const std::string& helper : form.source.helpers) checker.text(helper);
  for (const Statement& statement : form.preamble) checker.text(statement.text);
  for (const KernelFunction& function : form.functions) checker.function(function.parameters, {}, function.body);
  checker.function(form.parameters, form.locals, form.body);
}

/// A joined launch orders its phases by what their parameters say.
inline void check_arguments(const Site& site, const Launch& launch, const KernelForm& form) {
  const std::vector<PlanArgument>& arguments = launch.command.arguments;
  site.require(arguments.size() == form.parameters.size(), "a launch must have an argument for each parameter");
  for (size_t k = 0; k < arguments.size(); ++k) {
    if (arguments[k].kind != PlanArgument::Kind::buffer) continue;
    const Parameter& parameter = form.parameters[k];
    const int value = arguments[k].index;
    site.require(parameter.use != Parameter::Use::value, "a buffer must be passed to a pointer");
    site.require(parameter.use != Parameter::Use::written || std::ranges::count(launch.writes, value) > 0,
                 "a launch must list what its kernel writes");
    const auto overwrites = [&](const std::pair<int, int>& pair) { return pair.first == value; };
    site.require(!parameter.unaliased || std::ranges::none_of(launch.in_place, overwrites),
                 "what may be written in place must not be unaliased");
  }
}

}  // namespace verifying

KILN_INLINE void verify(const std::vector<Launch>& launches, const Target& target) {
  std::vector<const KernelForm*> checked;
  for (int k = 0; k < std::ssize(launches); ++k) {
    const KernelForm* form = launches[k].source ? launches[k].source->form.get() : nullptr;
    if (form == nullptr) continue;
    const verifying::Site site{"launch ", k};
    const bool repeated = launches[k].command.times > 1;  // it was checked with its block, in the values of that
    if (form->opaque.empty() && !repeated) verifying::check_arguments(site, launches[k], *form);
    if (std::ranges::count(checked, form) > 0) continue;
    checked.push_back(form);
    verifying::check_kernel(site, *form, target);
  }
}

}  // namespace kiln::detail
