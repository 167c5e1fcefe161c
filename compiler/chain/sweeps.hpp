// Deals a middle's outlets to as few sweeps as their dependences allow. Each sweep computes the middle anew, from the
// narrow operands and from what earlier sweeps have found out about its rows.
#pragma once

#include <optional>
#include <vector>

#include "../base/linkage.hpp"
#include "middles.hpp"

namespace kiln::detail {

/// How an outlet's term is in proportion to exp(x - h), where h follows from the greatest x of the row.
struct Rescaling {
  /// A multiplication or a division on the way, by what is known only when the row is finished.
  struct Factor {
    int map;
    int through;  // which of its inputs leads to the power
    Reading by;
  };
  int maximum;  // the value of that outlet
  int power;
  Reading shift;  // h
  std::vector<Factor> factors;
};

struct Sweep {
  struct Member {
    Outlet outlet;
    std::optional<Rescaling> rescaling{};
  };
  std::vector<Member> members;  // in order
  int level;

  const Outlet& first() const { return members.front().outlet; }
  /// If so, the first is the maximum that all the others are rescaled by.
  bool online() const { return members.back().rescaling.has_value(); }
};

struct Sweeps {
  std::vector<std::vector<Sweep>> of_middle;

  /// By value, the sweeps on the longest way to it. A sweep reads only values of lower levels.
  std::vector<int> levels;

  /// By value, whether a chain computes it where it is needed, rather than load it.
  std::vector<bool> light;
};

KILN_INLINE Sweeps plan_sweeps(const Graph& graph, const std::vector<Middle>& middles);

}  // namespace kiln::detail
