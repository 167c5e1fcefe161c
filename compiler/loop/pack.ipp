#pragma once

#include <map>
#include <utility>

#include "../fuse/operand.hpp"
#include "pack.hpp"

namespace kiln::detail {

namespace loop_packing {

struct Member {
  int* input;
  Size size;  // in each step of the pack. If 1 where the input has more, they are all one element
};

/// A pack is [steps, the members' sizes in all], so no offset in it depends on the loop's length.
inline void join(Builder& outer, const std::vector<Member>& members, Size steps) {
  Size width = 0, offset = 0;
  for (const Member& member : members) width += member.size;
  Value all{{.kind = Kind::place, .dtype = outer.graph[*members[0].input].dtype, .size = steps * width}};
  std::vector<Layout> pieces;
  for (const auto& [input, size] : members) {
    pieces.push_back(repeated(Layout::strided(size, 1, offset), steps, width));
    all.inputs.push_back(outer.view(*input, Layout::identity(steps * size)));
    offset += size;
  }
  all.detail = Placement{false, pieces};
  const int packed = outer.add(std::move(all));
  for (size_t k = 0; k < members.size(); ++k) {
    const Size size = outer.graph[*members[k].input].size;
    const bool whole = size == pieces[k].size();
    *members[k].input = outer.view(packed, whole ? pieces[k] : Layout::strided(size, 0, pieces[k].offset));
  }
}

}  // namespace loop_packing

KILN_INLINE Recast pack_loop(Builder& outer, Recast form, const std::vector<bool>& live) {
  const Loop& loop = form.scan.loop();
  std::map<std::pair<DType, bool>, std::vector<loop_packing::Member>> packs;  // by dtype, and whether they have steps
  for (int k = 0; k < std::ssize(form.scan.inputs); ++k) {
    if (!live[k]) continue;
    int& input = form.scan.inputs[k];
    const auto [base, layout] = through_views(outer.graph, input, Layout::identity(outer.graph[input].size));
    if (outer.graph[base].kind == Kind::iota) continue;  // it needs no memory
    const bool uniform = outer.graph[base].kind == Kind::scalar || layout.uniform();
    const bool steps = !uniform && k >= loop.carries && k < loop.carries + loop.sequences;
    packs[{loop.body[k].dtype, steps}].push_back({&input, uniform ? Size(1) : loop.body[k].size});
  }
  for (const auto& [kind, members] : packs) {
    if (members.size() > 1) loop_packing::join(outer, members, kind.second ? loop.length : Size(1));
  }
  form.packed = true;
  return form;
}

}  // namespace kiln::detail
