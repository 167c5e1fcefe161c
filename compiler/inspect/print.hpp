// The compiler's forms, for the people who work on it. One value, instance or instruction stands on each line.
//
//   %3                 a value of the graph, or its memory
//   #3, v3             an instance of a group; an instruction of a section
//   f32[4096]          a dtype and a size
//   [64:1, 8:64]+2     a layout: each axis as size:stride, then the offset
//   64x128x1/4         a space: outer, length and inner, then the parts
//   x0 read!           a kernel's pointer, how it is used, and with ! that it is unaliased
#pragma once

#include <span>
#include <string>

#include "../base/linkage.hpp"
#include "../form/kernel_form.hpp"
#include "../fuse/groups.hpp"
#include "../fuse/section.hpp"
#include "observer.hpp"

namespace kiln::detail {

KILN_INLINE std::string print(const Layout& layout);
KILN_INLINE std::string print(const Graph& graph);
KILN_INLINE std::string print(const Graph& graph, const Groups& groups);
KILN_INLINE std::string print(std::span<const Section> sections);
KILN_INLINE std::string print(const KernelForm& kernel);
KILN_INLINE std::string print(const Form& form);

}  // namespace kiln::detail
