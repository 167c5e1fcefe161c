// What the compiler hands to the runtime to be built.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace kiln::detail {

struct KernelForm;

/// One OpenCL kernel. Several are built as one program: the runtime writes the pragmas (FP_CONTRACT OFF, and fp64
/// if `needs_f64`), then each distinct helper once, in order, then each text with its symbols made unique.
struct KernelSource {
  std::string name;                  // of the kernel function in `text`, such as map_mul_add_f32
  std::string kind;                  // map, row, reduce, matmul, convolution, scan, custom, ...
  std::string expression;            // what it computes, for people
  std::string signature;             // what it is specialised on, for people: one "property: value" a line
  std::vector<std::string> helpers;  // functions that kernels share; different texts define different names
  std::vector<std::string> symbols;  // the names besides `name` that `text` defines at file scope
  std::string text;                  // undefines its macros, unless it is custom and so built alone
  int group_size = 1;                // every launch is one-dimensional, in work-groups of this size
  bool needs_f64 = false;
  bool needs_sm_90a = false;  // holds wgmma, so the runtime builds its program through retargeted PTX

  // These are never stored, so a source from the disk can be built but not launched.
  int homes = 0;             // if any, the runtime sets a parameter before the arguments: see form/homes.hpp
  std::vector<bool> packed;  // by argument, or empty: those that are members of one struct, which follows the others
  std::shared_ptr<const KernelForm> form;  // that `text` was rendered from, if any
};

}  // namespace kiln::detail
