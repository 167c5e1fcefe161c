#pragma once

#include "../fuse/operand.hpp"
#include "excerpt.hpp"

namespace kiln::detail {

KILN_INLINE void Excerpt::add_value(int id) {
  if (id < 0) return key_.add(-1);
  if (number_of_[id] >= 0) return key_.add(number_of_[id]);
  const Value& value = whole_[id];
  const int number = number_of_[id] = graph_.size();
  const bool told_apart = value.kind == Kind::buffer || value.kind == Kind::scalar || value.kind == Kind::place;
  Value& own = graph_.values.emplace_back();
  own.kind = told_apart ? value.kind : Kind::result;
  own.dtype = value.dtype;
  own.size = value.size;
  own.number = static_cast<uint64_t>(number);
  origins_.push_back(id);
  key_.add(number, own.kind, own.dtype, own.size.word());
  if (value.kind == Kind::place) {
    own.detail = Placement{false, {}, value.window()};
    key_.add(value.window().whole, value.window().alignment.word());
  }
  if (value.kind != Kind::buffer) return;
  const auto [buffer, whole, alignment] = value.window();
  if (first_window_[buffer] < 0) first_window_[buffer] = number;
  own.detail = Window{first_window_[buffer], whole, alignment};
  key_.add(first_window_[buffer], whole, alignment.word());
}

KILN_INLINE void Excerpt::add_access(const Access& access) {
  add_value(access.value);
  key_.add(access.layout.axes().size());
  Layout::each_size(access.layout, [&](Size size) { key_.add(size.word()); });
}

KILN_INLINE void Excerpt::take(const Section& section) {
  for (const int id : origins_) {
    number_of_[id] = -1;
    if (whole_[id].kind == Kind::buffer) first_window_[whole_[id].window().buffer] = -1;
  }
  origins_.clear(), graph_.values.clear(), key_.clear(), product_.reset();
  section_ = &section;

  const auto [outer, length, inner, parts] = section.space;
  key_.add(outer.word(), length.word(), inner.word(), parts.word(), section.reads.size(), section.code.size());
  add_value(section.hero);
  if (section.hero >= 0) {
    product_ = describe_product(whole_, whole_[section.hero]);
    const Digest product = digest_of(*product_);
    key_.add(product.low, product.high);
  }
  for (const Access& access : section.reads) add_access(access);
  for (const Instruction& instruction : section.code) {
    key_.add(instruction.code, instruction.dtype, instruction.op, instruction.operands.size());
    for (const int operand : instruction.operands) key_.add(operand);
    add_access(instruction.access);
    if (const Snippet* snippet = instruction.snippet) {
      key_.add_bytes(snippet->name.data(), snippet->name.size());
      key_.add_bytes(snippet->body.data(), snippet->body.size());
    }
  }
}

KILN_INLINE Section Excerpt::section() const {
  Section own{
      .space = section_->space, .hero = section_->hero, .reads = section_->reads, .code = section_->code, .reason = {}};
  const auto rename = [&](int& value) { value = value < 0 ? value : number_of_[value]; };
  rename(own.hero);
  for (Access& access : own.reads) rename(access.value);
  for (Instruction& instruction : own.code) rename(instruction.access.value);
  return own;
}

KILN_INLINE Part Excerpt::bind(const Draft& draft) const {
  using Takes = PlanArgument::Kind;
  Launch launch = draft.launch;
  launch.command.reason = section_->reason;
  launch.command.arguments.reserve(draft.parameters.size());
  for (const Parameter& parameter : draft.parameters) {
    PlanArgument& argument = launch.command.arguments.emplace_back(parameter.argument);
    if (argument.index < 0) continue;
    const int id = origins_[argument.index];
    argument.index = argument.kind == Takes::buffer ? id : static_cast<int>(whole_[id].number);
    if (argument.kind == Takes::scalar) argument.value = static_cast<int64_t>(whole_[id].twin);
  }
  for (auto& [value, read] : launch.in_place) value = origins_[value], read = origins_[read];
  for (const auto list : {&Launch::writes, &Launch::reads}) {  // a place may be read before its first piece is there
    for (int& value : launch.*list) {
      value = origins_[value];
      if (whole_[value].has_base()) launch.bases.emplace_back(value, whole_[value].inputs[0]);
    }
  }
  return {&draft, std::move(launch)};
}

}  // namespace kiln::detail
