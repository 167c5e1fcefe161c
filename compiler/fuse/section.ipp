#pragma once

#include "section.hpp"

namespace kiln::detail {

KILN_INLINE Section copy_section(const Graph& graph, const Reading& from, const Access& to) {
  using Code = Instruction::Code;
  const Value& value = graph[to.value];
  const auto& [source, layout] = from;
  Section copy;
  copy.space = {to.layout.size()};
  copy.code = {
      {graph[source].kind == Kind::scalar ? Code::scalar : Code::load, value.dtype, Op::copy, {}, {source, layout}},
      {Code::store, value.dtype, Op::copy, {0}, to}};
  return copy;
}

}  // namespace kiln::detail
