// A forward pass leaves buffers, such as running means, pending on its batch. If that batch then turns out too large
// for the device they could never be read again, so the module's next use takes the pass back.
#pragma once

#include <cstdint>
#include <vector>

#include "../core/array.hpp"

namespace kiln::detail {

class BufferUndo {
 public:
  /// After a pass, which found `before` in the buffers, and began when refusals() was `since`.
  KILN_INLINE void record(const std::vector<Array*>& buffers, Arrays before, uint64_t since);

  /// Whether any evaluation was refused since the pass began. It says so once.
  KILN_INLINE bool in_doubt();

  /// If the buffers wait for what was refused, puts back what they held before the passes that are still pending.
  KILN_INLINE void recover(const std::vector<Array*>& buffers);

 private:
  struct Change {
    Array before;
    const Node* after = nullptr;  // perhaps gone, and so only compared
    uint64_t serial = 0;          // of that
  };

  /// Whether buffer `k` holds what the last pass left there, unevaluated.
  KILN_INLINE bool is_pending(size_t k, const Array& buffer) const;

  std::vector<Change> changes_;  // by buffer
  uint64_t refusals_ = 0;
};

}  // namespace kiln::detail
