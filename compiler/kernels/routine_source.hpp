// What the routines share: kernels written as OpenCL C with macros for their types and tiles.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "../base/linkage.hpp"
#include "../form/kernel_form.hpp"
#include "../graph/routine.hpp"

namespace kiln::detail {

constexpr RoutineArgument input_argument(int64_t number) { return {RoutineArgument::Kind::input, number}; }
constexpr RoutineArgument result_argument(int64_t number) { return {RoutineArgument::Kind::result, number}; }
constexpr RoutineArgument size_argument(Size size) { return {RoutineArgument::Kind::size, 0, size}; }
constexpr RoutineArgument number_argument(int64_t value) { return {RoutineArgument::Kind::number, value}; }
inline constexpr RoutineArgument reports_argument{RoutineArgument::Kind::reports};
inline constexpr RoutineArgument check_argument{RoutineArgument::Kind::check};

/// `arguments`, and then `sizes`.
KILN_INLINE std::vector<RoutineArgument> with_sizes(std::vector<RoutineArgument> arguments,
                                                    std::initializer_list<Size> sizes);

/// Adds a scratch buffer to `plan`.
KILN_INLINE RoutineArgument add_scratch(RoutinePlan& plan, Size bytes);

/// The work-items that share a task with use for `wanted` of them: a power of two, and 1 on a CPU.
KILN_INLINE int team_size(Size wanted, const Target& target);
KILN_INLINE int teams_in_group(int team, const Target& target);

/// The form of one kernel up to its own text, which is opaque: its macros, and functions of its own.
class RoutineSource {
 public:
  /// `kind` and `expression` are KernelSource's.
  KILN_INLINE RoutineSource(std::string_view kind, std::string_view expression, const Target& target);

  /// `macro` may have parameters: "LESS(a, b)".
  KILN_INLINE RoutineSource& define(std::string_view macro, std::string_view value);
  KILN_INLINE RoutineSource& define(std::string_view macro, int64_t value);

  /// Defines <prefix>, the type in memory, and <prefix>_LOAD(pointer, i) and <prefix>_STORE(pointer, i, value), which
  /// convert from and to the type in a register. The pointers are to that address `space`.
  KILN_INLINE RoutineSource& define_element(std::string_view prefix, DType dtype, std::string_view space = "global");

  /// Defines EACH(i, count), a loop that is unrolled.
  KILN_INLINE RoutineSource& define_each();

  /// Declares report_index().
  KILN_INLINE RoutineSource& with_reports();

  /// Adds types and functions, which define `symbols`.
  KILN_INLINE RoutineSource& declare(std::string_view text, const std::vector<std::string>& symbols);

  /// A launch whose work-items cooperate, in groups of GROUP. `text` is the kernel's parameter list and body.
  KILN_INLINE RoutineLaunch launch_groups(std::string_view name, std::string_view text,
                                          std::vector<RoutineArgument> arguments, int group_size, Size groups) const;

  /// A launch of `tasks` independent tasks, which `text` visits with FOR_EACH_TASK(task). Neighbouring tasks go to
  /// neighbouring work-items on a GPU, and to one work-item on a CPU.
  KILN_INLINE RoutineLaunch launch_tasks(std::string_view name, std::string_view text,
                                         std::vector<RoutineArgument> arguments, Size tasks) const;

  /// The same, with a team of TEAM work-items for each task: as many as team_size() gives. A work-item is member LANE
  /// of team TEAM_NUMBER, of the TEAMS in its group. SYNC() is a barrier, so all teams of a group must come to it:
  /// those that have nothing to do get a task from `tasks` on.
  KILN_INLINE RoutineLaunch launch_teams(std::string_view name, std::string_view text,
                                         std::vector<RoutineArgument> arguments, Size tasks, int team) const;

  /// Defines VALUE, the type in a register, and MULTIPLY_ADD(a, b, c) of it.
  KILN_INLINE RoutineSource& define_arithmetic(DType dtype);

 private:
  KernelForm form_;
  Target target_;
};

}  // namespace kiln::detail
