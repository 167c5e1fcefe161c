// NVIDIA's instructions on two f16 or two bf16 in one 32-bit word.
//
// A sum, a difference or a product that is rounded to f32 and then to 16 bits is what one rounding gives. So these give
// the bits that f32 registers would, subnormals and signed zeros included. Every NaN that they make is 0x7fff.
#pragma once

#include <string>

#include "writer.hpp"

namespace kiln::detail {

/// Whether the device converts two at a time.
inline bool has_pairs(const Target& target, DType dtype) { return is_half(dtype) && target.ptx >= 80; }

/// Whether it also has `op` for them.
inline bool has_pairs(const Target& target, DType dtype, Op op) {
  return has_pairs(target, dtype) && (dtype == f16 || target.ptx >= 90) &&
         (op == Op::add || op == Op::subtract || op == Op::multiply);
}

/// Each adds a helper for vectors of an even width, and gives its name.
class HalfPairs {
 public:
  HalfPairs(Writer& out, DType dtype, int width) : out_(out), dtype_(dtype), width_(width) {}

  /// From floats to their stored type, and back.
  KILN_INLINE std::string pack();
  KILN_INLINE std::string unpack();

  /// `op`, from the stored type to the stored type.
  KILN_INLINE std::string apply(Op op);

 private:
  KILN_INLINE std::string word(std::string_view vector, int pair) const;

  Writer& out_;
  DType dtype_;
  int width_;
};

}  // namespace kiln::detail
