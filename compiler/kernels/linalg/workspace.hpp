// What the kernels of linear algebra share. A team copies a block of a matrix into its workspace, works on it there
// with a barrier for each column, and copies it back. The workspace is in local memory where it fits, and else in a
// scratch buffer, so each kernel is right for any size on any device.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../../base/format.hpp"
#include "../routine_source.hpp"

namespace kiln::detail::factoring {

/// Some rows or columns.
struct Stretch {
  int64_t first, count;
  int64_t end() const { return first + count; }
};

/// One for each of `tasks`: `extra` elements, and then `rows` of `pitch` elements. An odd pitch spreads a column over
/// the banks of local memory.
struct Workspace {
  DType dtype;
  Size tasks;
  int team;
  Size rows;
  int64_t pitch, extra = 0;

  /// The most rows that local memory has room for. Drivers keep a few bytes for themselves.
  int64_t local_rows(const Target& target) const {
    return ((target.local_bytes - 256) / size_of(dtype) / teams_in_group(team, target) - extra) / pitch;
  }
};

/// The constant that a kernel for so many columns is written with. A CPU has one kernel for all narrow blocks.
inline int64_t rounded_width(Size columns, const Target& target) {
  return power_above(greater(columns, target.gpu ? 2 : 32));
}

// Neighbouring work-items take neighbouring columns, of which there are at most `most`, a power of two.
inline constexpr std::string_view team_elements = R"(\
  for (int c = LANE % (most); c < (columns); c += TEAM) \
    UNROLL for (int r = LANE / (most); r < (rows); r += (TEAM + (most) - 1) / (most)))";
inline constexpr std::string_view lone_elements =
    "for (int r = 0; r < (rows); ++r) for (int c = 0; c < (columns); ++c)";

/// A source whose kernel starts with OWN_WORKSPACE(block), and then has AT(r, c). The extra elements are from `block`
/// on, and SPACE is the address space of both.
class BlockSource : public RoutineSource {
 public:
  BlockSource(std::string_view expression, const Workspace& space, const Target& target)
      : RoutineSource("linalg", expression, target),
        space_(space),
        teams_(teams_in_group(space.team, target)),
        local_(target.gpu && space.rows <= space.local_rows(target)) {
    define_arithmetic(space.dtype).define("PITCH", space.pitch).define("SPACE", local_ ? "local" : "global");
    if (local_) {
      define("CAPACITY",
             int64_t{lesser(power_above(space.rows), space.local_rows(target)) * space.pitch + space.extra});
      define("OWN_WORKSPACE(p)", "local VALUE spaces[TEAMS][CAPACITY]; local VALUE* const p = spaces[TEAM_NUMBER]");
    } else {
      define("OWN_WORKSPACE(p)", "global VALUE* const p = spaces + get_global_id(0) / TEAM * capacity");
    }
    define("AT(r, c)", formatted("block[{} + (r) * PITCH + (c)]", space.extra));
    define("UNROLL", target.ptx > 0 ? "_Pragma(\"unroll 4\")" : "");
    define("FOR_EACH_ELEMENT(r, c, rows, columns, most)", space.team > 1 ? team_elements : lone_elements);
  }

  void add_launch(RoutinePlan& plan, std::string_view name, std::string_view text,
                  std::vector<RoutineArgument> arguments) const {
    const Size capacity = space_.rows * space_.pitch + space_.extra;
    if (!local_) arguments.insert(arguments.begin(), {add_scratch(plan, 0), size_argument(capacity)});
    const std::string all = formatted("({}{}", local_ ? "" : " global VALUE* spaces, long capacity,", text.substr(1));
    const RoutineLaunch& launch = plan.launches.emplace_back(
        launch_teams(formatted("{}_{}", name, space_.dtype), all, std::move(arguments), space_.tasks, space_.team));
    if (!local_) plan.scratch_bytes.back() = launch.groups * teams_ * capacity * size_of(space_.dtype);
  }

 private:
  Workspace space_;
  int teams_;
  bool local_;
};

}  // namespace kiln::detail::factoring
