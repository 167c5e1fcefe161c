#pragma once

#include <algorithm>
#include <cstdlib>

#include "../base/dtype.hpp"
#include "../base/error.hpp"
#include "builder.hpp"
#include "render.hpp"

namespace kiln::detail {

namespace kernel_building {

inline void add_once(std::vector<std::string>& texts, std::string_view text) {
  if (std::find(texts.begin(), texts.end(), text) == texts.end()) texts.emplace_back(text);
}

inline int64_t bytes_of_type(const std::string& type) {
  const size_t digits = std::min(type.find_first_of("123456789"), type.size());
  for (const DTypeRow& row : dtype_table) {
    if (row.stored == type.substr(0, digits))
      return row.bytes * std::max(std::strtoll(&type[digits], nullptr, 10), 1LL);
  }
  throw Error(formatted("the compiler has a fault: a local array of {}, which is no built-in type", type));
}

}  // namespace kernel_building

KILN_INLINE Parameter parameter_of(std::string_view type, std::string name, const PlanArgument& argument) {
  constexpr std::string_view written = "global ", read = "global const ";
  if (!type.starts_with(written)) return {std::string(type), std::move(name), argument};
  const bool constant = type.starts_with(read);
  type.remove_prefix(constant ? read.size() : written.size());
  return {std::string(type.substr(0, type.find('*'))), std::move(name), argument,
          constant ? Parameter::Use::read : Parameter::Use::written, type.ends_with("restrict")};
}

KILN_INLINE void take_needs(KernelSource& all, const KernelSource& part) {
  all.needs_f64 |= part.needs_f64;
  all.needs_sm_90a |= part.needs_sm_90a;
  for (const std::string& helper : part.helpers) kernel_building::add_once(all.helpers, helper);
}

KILN_INLINE Statement& KernelBuilder::add(Statement::Kind kind) {
  Statement& statement = open_.back()->emplace_back();
  statement.kind = kind;
  return statement;
}

KILN_INLINE void KernelBuilder::add_text(std::string_view line) {
  std::vector<Statement>& block = *open_.back();
  const bool goes_on = !block.empty() && block.back().kind == Statement::Kind::text;
  (goes_on ? block.back() : add(Statement::Kind::text)).text.append(line).push_back('\n');
}

KILN_INLINE void KernelBuilder::lines(std::string_view text) {
  if (!text.empty()) add_text(text.substr(0, text.size() - (text.ends_with('\n') ? 1 : 0)));
}

KILN_INLINE void KernelBuilder::open_block(std::string head) {
  using enum Statement::Kind;
  Statement& opened = add(head.empty() ? block : head.starts_with("if ") || head.starts_with("else") ? branch : loop);
  opened.text = std::move(head);
  open_.push_back(&opened.body);
}

KILN_INLINE void KernelBuilder::close(std::string_view tail) {
  open_.pop_back();
  open_.back()->back().tail = tail;
}

KILN_INLINE std::string KernelBuilder::let(std::string type, std::string name, std::string expression) {
  Statement& value = add(Statement::Kind::value);
  value.type = std::move(type);
  value.text = std::move(expression);
  return value.name = std::move(name);
}

KILN_INLINE void KernelBuilder::variable(const Parameter& like, std::string initial) {
  Statement& declared = add(Statement::Kind::variable);
  declared.type = type_of(like);
  declared.unaliased = like.unaliased;
  declared.name = like.name;
  declared.text = std::move(initial);
}

KILN_INLINE void KernelBuilder::constants(std::initializer_list<std::pair<std::string, int64_t>> values) {
  std::string list;
  for (const auto& [name, value] : values) list += formatted("{}{} = {}", list.empty() ? "" : ", ", name, value);
  write("enum {{ {} }};", list);
}

KILN_INLINE void KernelBuilder::define(std::string_view head, std::string_view text) {
  Statement& macro = add(Statement::Kind::macro);
  macro.name = head;
  macro.text = text;
}

KILN_INLINE void KernelBuilder::barrier() { add(Statement::Kind::barrier); }

KILN_INLINE void KernelBuilder::include(const KernelForm& part) {
  take_needs(form_->source, part.source);
  form_->read_only_loads |= part.read_only_loads;
  form_->bound_to_launch |= part.bound_to_launch;
  for (const LocalArray& array : part.locals) form_->locals.push_back(array);
  for (const Statement& statement : part.body) open_.back()->push_back(statement);
}

KILN_INLINE std::string KernelBuilder::add_parameter(std::string_view type, std::string name,
                                                     const PlanArgument& argument) {
  form_->parameters.push_back(parameter_of(type, std::move(name), argument));
  return form_->parameters.back().name;
}

KILN_INLINE void KernelBuilder::local_array(std::string element, std::string name, std::vector<int64_t> extents,
                                            int alignment) {
  int64_t bytes = kernel_building::bytes_of_type(element);
  for (const int64_t extent : extents) bytes *= extent;
  form_->locals.push_back({std::move(element), std::move(name), std::move(extents), alignment, bytes});
}

KILN_INLINE std::string KernelBuilder::function(std::string result, std::string name, std::vector<Parameter> own,
                                                std::vector<Statement> body) {
  std::string passed;
  for (const Parameter& parameter : form_->parameters) {
    passed += (passed.empty() ? "" : ", ") + parameter.name;
    own.push_back(parameter);
  }
  form_->source.symbols.push_back(name);
  form_->functions.push_back({std::move(result), std::move(name), std::move(own), std::move(body)});
  return passed;
}

KILN_INLINE void KernelBuilder::helper(std::string_view text) {
  kernel_building::add_once(form_->source.helpers, text);
}

}  // namespace kiln::detail
