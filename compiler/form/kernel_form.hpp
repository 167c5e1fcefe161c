// The one form of a kernel, between the generators, which make every choice, and render(), which writes all the text.
//
// What differs between a kernel of its own, a part of a merged kernel and a phase of a joined launch is data here, so
// nothing has to edit text. Expressions, and the hand-written loops of the products' units, are OpenCL C.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "../base/kernel_source.hpp"
#include "argument.hpp"

namespace kiln::detail {

struct Parameter {
  enum class Use : uint8_t { value, read, written };  // the last two are pointers to global memory

  std::string element;  // the type of the value, or of what it points to
  std::string name;
  PlanArgument argument;
  Use use = Use::value;
  bool unaliased = false;  // in a launch of its own, nothing else reaches that memory
};

struct LocalArray {
  std::string element, name;
  std::vector<int64_t> extents;
  int alignment = 0;  // in bytes, if it needs more than its elements do
  int64_t bytes = 0;
};

struct Statement {
  enum class Kind : uint8_t {
    text,      // opaque lines, each with its end
    value,     // the constant `name` of `type` is `text`: a position, or the result of a section's instruction
    variable,  // the same but not constant, and `text` may be empty. A pointer may be `unaliased`
    macro,     // `name`, which may have parameters, stands for `text` until the kernel ends
    barrier,   // of the work-group, for local memory
    block,     // `body`, with names of its own
    branch,    // the same under the head `text`: an if, or an else
    loop,      // the same for a loop, where a `do` has a `tail`
  };

  Kind kind = Kind::text;
  bool unaliased = false;
  std::string text{}, name{}, type{}, tail{};
  std::vector<Statement> body{};

  bool has_body() const { return kind >= Kind::block; }
};

/// It is always inlined.
struct KernelFunction {
  std::string result, name;
  std::vector<Parameter> parameters;
  std::vector<Statement> body;
};

struct KernelForm {
  KernelSource source;              // all but its text
  std::vector<Statement> preamble;  // at file scope, after the functions
  std::vector<KernelFunction> functions;
  std::vector<Parameter> parameters;
  std::vector<LocalArray> locals;
  std::vector<Statement> body;
  std::string opaque;  // in place of a body, a routine's own text: further parameters, and its statements in braces

  std::string_view index = "int";  // the type of positions
  std::string_view group;          // the variable that holds the work-group's number; empty if there is none
  int homes = 0;                   // if any, a launch of its own claims that number from so many
  bool packs_values = false;       // a launch of its own passes all values in one struct
  bool read_only_loads = false;    // its text uses the macro READ_ONLY_LOAD, which is PTX's name for a load
  bool own_vectors = false;        // the driver's compiler should make no further ones

  /// Its text knows more of the launch than `group`, `locals` and barriers of the whole work-group, so it is no phase.
  bool bound_to_launch = false;
};

}  // namespace kiln::detail
