// A forward pass leaves buffers, such as running means, pending on its batch. If that batch turns out too large for the
// device they could never be read again, so the step that finds this out takes the pass back.
#pragma once

#include <cstdint>
#include <vector>

#include "../array.hpp"

namespace kiln::detail {

class BufferUndo {
 public:
  /// After a pass, which found `before` in the buffers.
  KILN_INLINE void record(const std::vector<Array*>& buffers, Arrays before);

  /// Puts back what preceded the passes that are still pending.
  KILN_INLINE void undo(const std::vector<Array*>& buffers);

  /// The old values that this keeps, and lets go with clear().
  KILN_INLINE std::vector<Node*> kept() const;
  void clear() { changes_.clear(); }

 private:
  struct Change {
    Array before;
    const Node* after = nullptr;  // perhaps gone, and so only compared
    uint64_t serial = 0;          // of that
  };

  /// Whether buffer `k` holds what the last pass left there, unevaluated.
  KILN_INLINE bool is_pending(size_t k, const Array& buffer) const;

  std::vector<Change> changes_;  // by buffer
};

}  // namespace kiln::detail
