// How two layouts over one array meet. All that is known of writes follows from this: which reads see a piece, what a
// later piece leaves of an earlier one, and what no piece covers. Where strides cannot tell, nothing is claimed.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "../base/linkage.hpp"
#include "layout.hpp"

namespace kiln::detail {

/// The positions of one layout, parted by whether another reaches the same element.
struct Overlap {
  struct Common {
    Layout here, there;  // the positions in the first, and for each of them one in the second
  };
  std::optional<Common> common;
  std::vector<Layout> rest;  // the other positions in the first
};
KILN_INLINE std::optional<Overlap> overlap(const Layout& first, const Layout& second);

/// Whether they are known to share no element.
KILN_INLINE bool disjoint(const Layout& a, const Layout& b);

/// The elements of an array that none of these pieces has.
KILN_INLINE std::optional<std::vector<Layout>> complement(std::span<const Layout> pieces, Size elements);

}  // namespace kiln::detail
