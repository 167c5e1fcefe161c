// What a file's header says of one array, and the checks that both formats make before they believe it. Nothing here
// touches a device. A fault throws a FileError that gives the cause alone.
#pragma once

#include <bit>
#include <cstdint>
#include <iosfwd>
#include <span>
#include <string>
#include <string_view>

#include "../../compiler/base/shape.hpp"
#include "float8.hpp"

namespace kiln::detail {

struct StoredArray {
  DType dtype = f32;
  Shape shape;
  int64_t offset = 0;  // of the first element, from the start of the file
  std::endian byte_order = std::endian::little;
  bool fortran_order = false;
  const Float8* float8 = nullptr;  // if the file holds these, and `dtype` is what they are widened to

  /// Of an element, and of all, in the file.
  int width() const { return float8 ? 1 : size_of(dtype); }
  int64_t bytes() const { return shape.elements() * width(); }
};

/// The shape of `sizes`, if an array can have it.
KILN_INLINE Shape stored_shape(std::span<const uint64_t> sizes);

/// Refuses a file of `file_size` bytes in which `what` takes `bytes` from `offset` on.
KILN_INLINE void check_within(std::string_view what, int64_t offset, uint64_t bytes, int64_t file_size);

/// Refuses a file that is not of the format `wanted`, and says what it is if its first bytes tell.
[[noreturn]] KILN_INLINE void throw_other_format(std::string_view wanted, std::string_view start);

KILN_INLINE std::string read_bytes(std::istream& in, int64_t offset, int64_t count);

KILN_INLINE uint64_t from_little_endian(std::string_view bytes);
KILN_INLINE std::string to_little_endian(uint64_t number, int bytes);

/// Text from a file, as it may stand in a message: quoted, escaped and short.
KILN_INLINE std::string excerpt(std::string_view text);

}  // namespace kiln::detail
