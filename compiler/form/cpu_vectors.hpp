// How a CPU's vectors move between memory and registers.
//
// OpenCL's own ways are slow there: PoCL's vload() takes narrow elements one by one, and nothing in the language loads
// part of a vector. These are plain C, in the shapes of which LLVM makes single moves, masked moves and shuffles.
#pragma once

#include <string>
#include <string_view>

#include "../base/linkage.hpp"
#include "builder.hpp"

namespace kiln::detail {

/// Each function gives an expression, and adds the helpers that it needs. A `room` is the number of lanes that are
/// real, or empty for all. The others touch no memory, and in a load they repeat the first.
class CpuVectors {
 public:
  /// The longest stride, either way, at which lanes are picked out of whole vectors.
  static constexpr int near_stride = 4;

  /// Of `width` elements of a built-in type, in an address space.
  CpuVectors(KernelBuilder& out, std::string_view element, int width, std::string_view space)
      : out_(out), element_(element), width_(width), space_(space) {}

  /// The vector that starts anywhere, to read or to assign.
  KILN_INLINE std::string at(std::string_view pointer);

  KILN_INLINE std::string load(std::string_view pointer, std::string_view room);
  KILN_INLINE std::string store(std::string_view value, std::string_view pointer, std::string_view room);

  KILN_INLINE std::string load_apart(std::string_view pointer, std::string_view stride, std::string_view room);
  KILN_INLINE std::string store_apart(std::string_view value, std::string_view pointer, std::string_view stride,
                                      std::string_view room);

  /// As load_apart(), for a stride up to `near_stride`. It reads what lies between the lanes too.
  KILN_INLINE std::string load_near(std::string_view pointer, int stride, std::string_view room);

  /// The elements at a vector of positions of type `index`. Where those count up, as they mostly do in a padding or a
  /// roll, that is one load.
  KILN_INLINE std::string gather(std::string_view pointer, std::string_view positions, std::string_view index);

  /// Transposes a private array of `width` vectors.
  KILN_INLINE std::string turn(std::string_view square);

 private:
  KILN_INLINE std::string unaligned();
  KILN_INLINE std::string function(std::string_view name, std::string_view pattern, std::string_view lanes = {});
  KILN_INLINE std::string real(std::string_view room) const;

  /// For vectors of bytes and halves: the statements that move a part of one with no mask.
  KILN_INLINE bool is_narrow() const;
  KILN_INLINE std::string load_in_pieces();
  KILN_INLINE std::string store_in_pieces();

  KernelBuilder& out_;
  std::string element_;
  int width_;
  std::string_view space_;
};

/// `function`, an expression that makes 8 of `to` from the 8 <lanes> of `from`, for the `width` lanes of `operand`.
KILN_INLINE std::string by_eights(std::string_view function, std::string_view from, std::string_view to, int width,
                                  std::string_view operand);

/// Statements that return an f16's bits as a float, or the nearest f16's bits for a float, in each lane of `a`. They
/// use x86's instructions for that, and where the compiler has none, the statements `otherwise`.
KILN_INLINE std::string f16_value_on_cpu(int width, std::string_view otherwise);
KILN_INLINE std::string f16_bits_on_cpu(int width, std::string_view otherwise);

}  // namespace kiln::detail
