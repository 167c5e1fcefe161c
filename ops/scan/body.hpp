// A scan's body, closed: it refers to no array, so it can be replayed on any, as its gradient needs.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "../../runtime/eval/node.hpp"
#include "../core/array.hpp"
#include "../core/rule.hpp"

namespace kiln::detail {

struct Body {
  struct Entry {
    Operation operation;
    Shape shape;
    std::shared_ptr<const Rule> rule;
    std::vector<int> inputs;
  };

  std::vector<Entry> entries;  // the parameters come first, in the order of a Loop's
  std::vector<int> outputs;    // as a Loop's
  int carries = 0, sequences = 0, parameters = 0;
  int64_t length = 0;
  bool reverse = false;

  /// For the gradient: the outputs that hold the carries as each step found them, and the products. By entry.
  std::map<int, size_t> saved;

  /// Adds the outputs in `saved`. Those that no gradient uses are never computed.
  KILN_INLINE void save_for_gradient();

  /// An array for each entry.
  KILN_INLINE Arrays replay(const Arrays& arguments) const;
  KILN_INLINE Arrays outputs_for(const Arrays& arguments) const;

  KILN_INLINE std::vector<Shape> result_shapes() const;
};

/// A body with its carries, sequences and captures.
struct ClosedLoop {
  Body body;
  Arrays inputs;

  KILN_INLINE bool traced() const;
};

/// The results of running `body` on those.
KILN_INLINE Arrays run_loop(const std::shared_ptr<const Body>& body, const Arrays& inputs);

/// The same, and after them what a gradient needs, if one may be asked for.
KILN_INLINE Arrays run_saving(ClosedLoop loop);

/// The same with another rule than that of a scan.
KILN_INLINE Arrays loop_results(const Body& body, const Arrays& inputs, Rule rule);

}  // namespace kiln::detail
