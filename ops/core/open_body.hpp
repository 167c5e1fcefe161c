// The bodies of loops that are being recorded. What is made from a body's placeholders may be used only meanwhile.
#pragma once

#include <cstdint>

#include "../../compiler/base/linkage.hpp"

namespace kiln::detail {

class OpenBody {
 public:
  KILN_INLINE OpenBody();
  KILN_INLINE ~OpenBody();
  OpenBody(const OpenBody&) = delete;
  OpenBody& operator=(const OpenBody&) = delete;

  uint64_t id() const { return id_; }

 private:
  uint64_t id_;
};

/// Throws unless the scan whose placeholders have this `body` is still being recorded.
KILN_INLINE void require_recording(uint64_t body);

}  // namespace kiln::detail
