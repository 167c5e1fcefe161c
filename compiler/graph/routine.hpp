// Operations that do not fuse: sorting, running sums, scatters, and users' own kernels.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "../base/dtype.hpp"
#include "../base/kernel_source.hpp"
#include "../base/size.hpp"
#include "../base/target.hpp"

namespace kiln::detail {

struct ArrayType {
  Sizes shape;
  DType dtype = f32;
};

struct RoutineArgument {
  enum class Kind : uint8_t {
    input,    // the dense buffer of input `value`, from its first byte; null if that is empty. Or all of a Feed's
    result,   // the same of result `value`
    scratch,  // scratch buffer `value`
    reports,  // the first two arguments of report_index(),
    check,    // for a routine that is called with a check
    scalar,   // input `value`, one of the call's scalars
    size,     // `size`, as a long
    number,   // `value` itself, as a long
  };
  Kind kind;
  int64_t value = 0;
  Size size = 0;
};

struct RoutineLaunch {
  KernelSource source;
  std::vector<RoutineArgument> arguments;
  Size groups = 1;
  Size bytes = 0, operations = 0;  // as a Command's. A launch that gives them may be joined with others
};

struct RoutinePlan {
  std::vector<RoutineLaunch> launches;
  std::vector<Size> scratch_bytes;

  /// Of a routine that updates its first input: result 0 need not start as that input. Only the last launch touches it,
  /// and writes all of it, each element after reading the input's. So the two may share a buffer, but never need a
  /// copy.
  bool rewrites = false;
};

/// An input that is never stored. A kernel declares `parameters` in place of its buffer, and gets the elements from a
/// position on, in their stored type, as `function`(position, `arguments`).
struct Feed {
  std::string function, parameters, arguments;  // all empty for an input that is in memory
};

/// A fixed sequence of launches over dense arrays.
class Routine {
 public:
  Routine() = default;
  Routine(const Routine&) = delete;
  Routine& operator=(const Routine&) = delete;
  virtual ~Routine() = default;

  /// Routines with equal keys give equal plans for equal types.
  virtual std::string key() const = 0;

  /// Whether result 0 starts as input 0, which the launches then change and do not read as an input. It costs no copy
  /// when nothing else needs that input.
  virtual bool updates_first_input() const { return false; }

  /// Whether the first axis of every input and result counts independent rows, of which it takes any number. vmap()
  /// then makes one call for all its slices, and not one for each.
  virtual bool works_on_rows() const { return false; }

  /// Whether this input of such a routine may instead have one row, which serves all.
  virtual bool shares_one_row(size_t /*input*/) const { return false; }

  /// Whether it may be given complex arrays. plan() then sees reals, each element's two parts side by side.
  virtual bool takes_complex() const { return false; }

  /// Whether its results should stay with its one input, for the next call on that array. See runtime/eval/memos.
  virtual bool is_worth_remembering() const { return false; }

  virtual RoutinePlan plan(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& results,
                           const Target& target) const = 0;

  /// Whether its kernels read every element of that input, so that a Feed's checks see them all.
  virtual bool reads_all_of(size_t /*input*/) const { return true; }

  /// How many elements its kernels would take from a Feed for that input at once. With 0, it must be in memory.
  virtual int feed_width(size_t /*input*/, const std::vector<ArrayType>& /*inputs*/,
                         const std::vector<ArrayType>& /*results*/, const Target& /*target*/) const {
    return 0;
  }

  /// Whether several of its launches each read all of that input, and so would each compute a Feed.
  virtual bool reads_again(size_t /*input*/, const std::vector<ArrayType>& /*inputs*/,
                           const std::vector<ArrayType>& /*results*/, const Target& /*target*/) const {
    return false;
  }

  /// As plan(), with a Feed for each input.
  virtual RoutinePlan fed_plan(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& results,
                               const Target& target, const std::vector<Feed>& /*feeds*/) const {
    return plan(inputs, results, target);
  }
};

}  // namespace kiln::detail
