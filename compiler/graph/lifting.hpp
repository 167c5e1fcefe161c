// Turns a graph of plain numbers into that of a family. It meets the numbers in the order in which a Signature sets
// them apart, and gives a variable for each that has been another in an earlier graph of the same structure.
#pragma once

#include <array>
#include <memory>
#include <span>

#include "graph.hpp"

namespace kiln::detail {

class Lifting {
 public:
  /// The numbers of earlier graphs. A sample that is empty does not count.
  using Earlier = std::array<std::span<const int64_t>, std::tuple_size_v<Samples> - 1>;

  explicit Lifting(const Earlier& earlier) : earlier_(earlier) {}

  KILN_INLINE void lift(Size& size);
  KILN_INLINE void lift(Layout& layout);
  KILN_INLINE void lift(Operation& operation);

  const std::shared_ptr<SizeTape> tape = std::make_shared<SizeTape>();

 private:
  Earlier earlier_;
  size_t next_ = 0;
};

}  // namespace kiln::detail
