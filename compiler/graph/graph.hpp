// The compiler's input: operations in an order where inputs come first, with no buffers and no scalar values.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "../base/size_tape.hpp"
#include "operation.hpp"
#include "signature.hpp"

namespace kiln::detail {

struct Value : Operation {
  std::vector<int> inputs{};
  uint64_t twin = 0;  // of a scalar: the number of the first one with the same bits
  uint64_t made = 0;  // when the program made it. No part of the signature, so it only advises on the order of commands
};

struct Graph {
  struct InputBuffer {
    Size donated_bytes = 0;  // its size, if nothing needs it after this graph; else 0
  };

  std::vector<Value> values;
  std::vector<int> outputs;  // the values to be left in memory
  std::vector<int> checks;   // the values that hold each check's number, until the first pass
  std::vector<InputBuffer> buffers;
  std::set<std::string> notes;     // for people, on what was decided
  std::shared_ptr<SizeTape> tape;  // if some of its sizes are formulas. Only the compiler's input has it
  bool simple = false;             // a Builder has made it, so there is nothing left to simplify

  const Value& operator[](int value) const { return values[static_cast<size_t>(value)]; }
  int size() const { return static_cast<int>(values.size()); }

  int add(Value value) {
    values.push_back(std::move(value));
    return size() - 1;
  }
};

struct Schedule;

/// A scan. Its inputs, and the parameters of its body, are the carries, then the sequences (of which the body sees
/// one step), then what the body captures. Its results, and the body's outputs, are the carries, then the rest,
/// stacked.
struct Loop {
  Graph body;
  Size length = 0;
  bool reverse = false;
  int carries = 0, sequences = 0;
  Digest digest;                               // of all the above but the length
  std::shared_ptr<const Schedule> schedule{};  // once it is to be one kernel, whose sources are then its inputs
  bool launched = false;                       // it is not to be one kernel
};

}  // namespace kiln::detail
