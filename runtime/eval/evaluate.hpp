// Evaluating nodes. One lock guards the edges and buffers of all nodes; planning and compiling happen outside it.
#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "../../compiler/plan.hpp"
#include "../context.hpp"
#include "node.hpp"

namespace kiln::detail {

KILN_INLINE std::mutex& graph_mutex();

/// Plans the nodes of each device together, and enqueues the kernels. Empty nodes need nothing.
KILN_INLINE void evaluate(std::vector<Node*> roots);

/// What evaluate() would run on the first root's device.
KILN_INLINE Plan plan_of(std::vector<Node*> roots);

struct Resident {
  BufferRef buffer;  // while this is held, nothing overwrites it
  Layout layout;
};

/// Evaluates a node that is not empty.
KILN_INLINE Resident resident(Node& node);

/// Completes a node that no other thread has seen, and evaluates it if too much is pending behind it.
KILN_INLINE void admit(Node& node);

KILN_INLINE void set_pending_limit(uint32_t nodes);

/// While it lasts, nodes whose trace is at least id() keep their inputs when they are evaluated.
class Trace {
 public:
  KILN_INLINE Trace();
  KILN_INLINE ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  uint64_t id() const { return id_; }

 private:
  uint64_t id_;
};

/// Whether a gradient may yet be asked to flow through the node.
KILN_INLINE bool is_traced(const Node& node);

}  // namespace kiln::detail
