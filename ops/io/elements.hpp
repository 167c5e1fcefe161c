// Moves an array's elements between a file and a device, a piece at a time, so that the host never holds the array. A
// fault throws a FileError that gives the cause alone.
#pragma once

#include <iosfwd>

#include "../core/bytes.hpp"
#include "stored_array.hpp"

namespace kiln::detail {

/// Gives the elements as the host holds `stored.dtype`.
KILN_INLINE void read_pieces(std::istream& in, const StoredArray& stored, const TakePiece& take);

/// An array on its way from a file to the current device. It takes its memory when it is made, so that what cannot fit
/// is refused before anything is read.
class Arrival {
 public:
  /// The elements are converted to `dtype` on the host, as by astype.
  KILN_INLINE Arrival(const StoredArray& stored, DType dtype);

  KILN_INLINE Array read(std::istream& in) const;

 private:
  StoredArray stored_;
  DType dtype_;
  Context* context_;
  BufferRef buffer_;
};

/// Little-endian, in C order.
KILN_INLINE void write_elements(std::ostream& out, const Array& array);

}  // namespace kiln::detail
