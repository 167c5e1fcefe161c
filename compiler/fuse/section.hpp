// The fuser's output: straight-line code over an index space, which the emitter turns into a kernel.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "../base/linkage.hpp"
#include "../graph/graph.hpp"
#include "operand.hpp"

namespace kiln::detail {

/// Memory, as an instruction reaches it.
struct Access {
  int value = -1;  // whose buffer
  Layout layout{};
  bool operator==(const Access&) const = default;
};

struct Instruction {
  enum class Code : uint8_t {
    load,     // `access`
    scalar,   // `access.value`, which is a kernel argument
    iota,     // what `access.layout` gives for the position
    apply,    // `op` to the operands
    gather,   // from `access`, at the operand
    reduce,   // the operand along the row, by `op`
    product,  // the result of the section's hero
    store,    // the operand to `access`
  };
  Code code;
  DType dtype;
  Op op = Op::copy;
  std::vector<int> operands{};  // earlier instructions
  Access access{};
  const Snippet* snippet = nullptr;  // of Op::custom
};

/// When the program made a value, and which value that is.
using Moment = std::pair<uint64_t, int>;

struct Section {
  int stage = 0;
  Space space;                    // of length 1 for a map; otherwise each layout is over its elements or its results
  int hero = -1;                  // a product, a routine or a scan
  std::vector<Access> reads;      // the hero's operands
  std::vector<Instruction> code;  // empty for a routine or a scan
  std::string_view reason;
  Moment made{};  // of the last value that it computes or loads
};

/// Stores `from`, which reads a scalar or a value in memory.
KILN_INLINE Section copy_section(const Graph& graph, const Reading& from, const Access& to);

/// The same, as all of `to`.
inline Section copy_section(const Graph& graph, const Reading& from, int to) {
  return copy_section(graph, from, Access{to, Layout::identity(graph[to].size)});
}

}  // namespace kiln::detail
