// The bodies of loops and of vmap() that are being recorded. What is made from a body's placeholders may be used only
// meanwhile.
#pragma once

#include <cstdint>

#include "array.hpp"

namespace kiln::detail {

class OpenBody {
 public:
  enum class Use : uint8_t { steps, slices };

  KILN_INLINE explicit OpenBody(Use use = Use::steps);
  KILN_INLINE ~OpenBody();
  OpenBody(const OpenBody&) = delete;
  OpenBody& operator=(const OpenBody&) = delete;

  uint64_t id() const { return id_; }

  /// With the dtype and device of `like`.
  KILN_INLINE Array placeholder(const Array& like, const Shape& shape) const;

 private:
  uint64_t id_;
};

/// Of the body that placeholders have this number from. Throws unless it is still being recorded.
KILN_INLINE OpenBody::Use use_of(uint64_t body);
inline void require_recording(uint64_t body) { use_of(body); }

}  // namespace kiln::detail
