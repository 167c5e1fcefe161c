#pragma once

#include "graph.hpp"
#include "operation.hpp"

namespace kiln::detail {

KILN_INLINE std::vector<Operation> Operation::results() const {
  std::vector<Operation> all;
  const auto add = [&](DType type, Size elements) {
    all.push_back({.kind = Kind::result, .dtype = type, .size = elements, .number = all.size()});
  };
  if (kind != Kind::scan) {
    for (const ArrayType& type : kind == Kind::chain ? chain().results : call().results)
      add(type.dtype, type.shape.elements());
    return all;
  }
  const Loop& scan = loop();
  for (const int output : scan.body.outputs) {
    const bool carry = static_cast<int>(all.size()) < scan.carries;
    add(scan.body[output].dtype, scan.body[output].size * (carry ? Size(1) : scan.length));
  }
  return all;
}

}  // namespace kiln::detail
