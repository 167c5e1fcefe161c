// The builder for kernels over a graph's values: it adds a parameter for each buffer, scalar and size when a statement
// first asks for it, and notes what the launch reads and writes.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "../base/convert.hpp"
#include "../base/format.hpp"
#include "../base/linkage.hpp"
#include "../base/source_text.hpp"
#include "../form/builder.hpp"
#include "../fuse/section.hpp"
#include "../plan/launch.hpp"

namespace kiln::detail {

/// A form with its launch. Its statements may use `group`, the number of the work-group.
struct Draft : KernelForm {
  Launch launch;              // without its source and arguments
  int64_t scratch_bytes = 0;  // of the local array `scratch`, which the parts of a merged kernel share
  bool mergeable = false;     // it may share a launch with others
  std::string likeness;       // equal for drafts with equal statements, and as long as their text
};

/// Where a stored value lives while a kernel runs.
struct Storage {
  std::string pointer;
  std::string_view space = "global";
  Size rows = 0;  // if not 0, the value has so many rows, and only the current one is here
};

class Writer : public KernelBuilder {
 public:
  /// `wide` makes positions 64-bit.
  KILN_INLINE Writer(const Graph& graph, const Target& target, bool wide);

  /// `stem`, or with a number if that is taken.
  KILN_INLINE std::string fresh(std::string_view stem);

  /// Declares a position, and gives its name.
  KILN_INLINE std::string position(std::string_view stem, std::string_view expression, int width = 1);

  KILN_INLINE std::string parameter(std::string_view type, std::string_view stem, const PlanArgument& argument);

  /// A size is an argument, so that a new one compiles nothing. Equal sizes with one stem share it.
  KILN_INLINE std::string size(std::string_view stem, Size value);

  /// `position` / `divisor`, for a position that is not negative.
  KILN_INLINE std::string quotient(const std::string& position, Size divisor, int width = 1);

  /// Whether the kernel may rely on `size` being a multiple of `width`, a power of two.
  KILN_INLINE bool divides(int width, Size size) const;

  KILN_INLINE std::string scalar(int value);

  /// Where bad indices are reported, and the place there of the run's check 0.
  KILN_INLINE std::string reports();
  KILN_INLINE std::string first_check();

  /// The buffer of `value`, unless it has been given another place.
  KILN_INLINE Storage storage(int value, bool written);
  void set_storage(int value, Storage where) { placed_[value] = std::move(where); }

  /// A pointer to the element at `offset` in `storage`, which holds `value`.
  KILN_INLINE std::string pointer(const Storage& storage, const Access& access);

  /// The OpenCL C type that holds `dtype` in a register, or in memory.
  KILN_INLINE std::string type(DType dtype, int width = 1);
  KILN_INLINE std::string stored_type(DType dtype, int width = 1);
  KILN_INLINE std::string index(int width = 1) const;

  const Graph& graph;
  const Target& target;
  Draft draft;
  Size elements = 0;         // of the kernel's space
  std::string prefix;        // of parameters
  bool exact_sizes = false;  // sizes are written as numbers
  bool no_aliases = true;    // nothing is overwritten in place

 private:
  /// The parameter for `key`, which is added at the first call.
  KILN_INLINE std::string shared(const std::string& key, std::string_view type, std::string_view stem,
                                 const PlanArgument& argument);

  std::map<std::string, int, std::less<>> uses_of_stem_;
  std::map<std::string, std::string> shared_;
  std::map<int, Storage> placed_;
};

inline PlanArgument scalar_argument(const Value& scalar) {
  return {.kind = PlanArgument::Kind::scalar,
          .size = static_cast<uint8_t>(size_of(register_dtype(scalar.dtype))),
          .index = static_cast<int>(scalar.number),
          .value = static_cast<int64_t>(scalar.twin)};
}

/// Puts the parameters in their order, and renders the kernel.
KILN_INLINE Launch finish(Draft draft, const Target& target);

}  // namespace kiln::detail
