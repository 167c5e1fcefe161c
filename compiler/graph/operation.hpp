// The primitives. Everything else that Kiln offers is composed from these.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "../base/linkage.hpp"
#include "layout.hpp"
#include "op.hpp"
#include "product_spec.hpp"
#include "routine.hpp"

namespace kiln::detail {

enum class Kind : uint8_t {
  buffer,     // in device memory. In a Graph it has a Window, and `number` counts the windows
  parameter,  // of a loop's body; `number` says which
  scalar,     // one number everywhere. `number` is its bits in a Sketch, and counts the scalars in a Graph
  iota,       // each element is its own position
  check,      // a Check's number among those of its run. Only a Node is one: a Graph has a view of an iota instead
  map,        // `op` of inputs of the same size
  view,       // the input through a Layout
  place,      // pieces written through the layouts of a Placement
  gather,     // input 0 at the positions in input 1, which are in range
  reduce,     // the rows of a Space folded by `op`: add, multiply, maximum or minimum
  product,    // a Contraction of two inputs
  routine,    // a RoutineCall; its results are values of their own
  scan,       // a Loop; likewise
  chain,      // a ChainCall; likewise. Only the compiler makes one
  result,     // result `number` of one of those three
};

/// Where a graph's input starts in a buffer. But for a whole buffer, that is known only when the plan runs, so that
/// the next slice of the same data reuses the plan.
struct Window {
  int buffer = 0;
  bool whole = true;
  Size alignment = 64;  // in bytes
};

/// Disjoint pieces. With a base, input 0 fills the rest; without one, the pieces cover everything.
struct Placement {
  bool has_base = false;
  std::vector<Layout> pieces;
  Window window{};  // floats only for a repeated block's share of a stack, once that is fused
};

/// What an operation demands of an array of indices, of integers that it stores in another dtype, or of `bound`
/// matrices.
struct Check {
  const char* operation;
  int64_t bound;
  DType from = i64, to = i64;    // differ only for such integers
  const char* defect = nullptr;  // of a matrix whose place is reported, such as "is singular"
};

struct Contraction {
  ProductSpec spec;
  Sizes a, b, result;
  int64_t parts = 1;  // as Product's
};

struct RoutineCall {
  std::shared_ptr<const Routine> routine;
  std::vector<ArrayType> inputs, results;  // a further input, which has no type here, is a check
  int scalars = 0;                         // or else there are so many, which are scalars. Only the compiler passes any
};

/// A user's element-wise operation.
struct Snippet {
  std::string name;  // an identifier
  std::string body;  // of an OpenCL C function of the scalars a, b, c, ..., whose result has the type T
};

struct Loop;
struct Chain;

struct ChainCall {
  std::shared_ptr<const Chain> chain;
  int arrays;  // so many inputs are read from memory, and the rest are scalars
  std::vector<ArrayType> results;
};

/// What a value is, apart from its inputs. It has a size but no shape: a reshape computes nothing.
struct Operation {
  Kind kind = Kind::scalar;
  Op op = Op::copy;
  DType dtype = f32;
  Size size = 1;
  uint64_t number = 0;
  std::variant<std::monostate, Window, Layout, Space, Placement, Check, std::shared_ptr<const Contraction>,
               std::shared_ptr<const RoutineCall>, std::shared_ptr<const Loop>, std::shared_ptr<const Snippet>,
               std::shared_ptr<const ChainCall>>
      detail{};

  const Window& window() const { return kind == Kind::place ? placement().window : std::get<Window>(detail); }
  const Layout& layout() const { return std::get<Layout>(detail); }
  const Space& space() const { return std::get<Space>(detail); }
  const Placement& placement() const { return std::get<Placement>(detail); }
  const Check& check() const { return std::get<Check>(detail); }
  const Contraction& contraction() const { return *std::get<std::shared_ptr<const Contraction>>(detail); }
  const RoutineCall& call() const { return *std::get<std::shared_ptr<const RoutineCall>>(detail); }
  const Snippet& snippet() const { return *std::get<std::shared_ptr<const Snippet>>(detail); }
  const Loop& loop() const { return *std::get<std::shared_ptr<const Loop>>(detail); }
  const ChainCall& chain() const { return *std::get<std::shared_ptr<const ChainCall>>(detail); }

  Size bytes() const { return size * size_of(dtype); }
  /// Of a Graph's value: its window, which `number` counts, starts where only the running plan knows.
  bool floating() const { return (kind == Kind::buffer || kind == Kind::place) && !window().whole; }
  /// Whether each of its elements follows from a few others, and so has the same bits in any kernel.
  bool is_light() const { return kind >= Kind::map && kind <= Kind::gather; }
  bool has_base() const { return kind == Kind::place && placement().has_base; }
  bool has_results() const { return kind >= Kind::routine && kind < Kind::result; }

  /// The result values of a routine, a scan or a chain.
  KILN_INLINE std::vector<Operation> results() const;
};

}  // namespace kiln::detail
