// Some routines prepare an array for other work, as the sort of a scatter's indices does. A program that uses the array
// again would repeat that at each step. So such results stay with the evaluated array, until that is freed, they
// are among the oldest, or memory runs out.
//
// A memo holds only buffers, never a pending node, so it makes no cycle. All of this is under the graph's lock.
#pragma once

#include <optional>

#include "node.hpp"

namespace kiln::detail {

struct Memo {
  Digest call;
  Scratch<NodeRef> results;  // none once it is forgotten
};

/// Where the results of one call are kept.
class MemoPlace {
 public:
  /// For a pending call whose input is an evaluated array, perhaps through views and casts.
  KILN_INLINE static std::optional<MemoPlace> of(const Node& call);

  bool operator==(const MemoPlace&) const = default;

  /// Evaluates `call` from the memo, if there is one.
  KILN_INLINE bool recall(Node& call) const;

  /// Once `call` is evaluated.
  KILN_INLINE void remember(const Node& call) const;

 private:
  MemoPlace(Node& array, const Digest& call) : array_(&array), call_(call) {}

  Node* array_;
  Digest call_;
};

/// Whether there were any.
KILN_INLINE bool forget_memos();

}  // namespace kiln::detail
