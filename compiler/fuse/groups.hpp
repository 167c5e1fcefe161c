// The fuser's working state: groups of instances, each of which becomes a kernel or a section of one.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

/// Keeps compiles short.
inline constexpr int max_group_ops = 192;

/// A value as one group sees it. `layout` maps the group's elements, or its rows, to the value's.
struct Instance {
  int value;
  int group;
  Layout layout;
  bool from_memory = false;     // the group needs the whole value stored before it starts
  bool computed = false;        // from `operands`; otherwise it is loaded
  std::vector<int> operands{};  //
  int same_as = -1;             // an equal instance of the group, which stands for this one
  int next = -1;                // the group's instances make a ring
};

/// An instance written into part of a `place` value.
struct Piece {
  int instance;
  int place;
  Layout where;
};

struct Group {
  int stage = 0;            // groups run from the highest stage down to 0; those of one stage are independent
  Space space;              // of length 1 for a map
  int hero = -1;            // the product, routine or scan that shapes the kernel
  bool closed = false;      // nothing else may join
  std::string_view reason;  // why the kernel ends here
  int ops = 0;
  int argument_bytes = 0;    // at most
  Size written = 0;          // the bytes of the values that started it
  std::vector<int> reads{};  // the instances that the hero reads from memory
  std::vector<Piece> pieces{};
  int merged_into = -1;
  int member = -1;       // one of its instances
  bool accrues = false;  // it is a link of an accrual, and so should not wait
};

class Groups {
 public:
  KILN_INLINE Groups(const Graph& graph, const Target& target, int64_t most_written);

  /// The group that this one has become.
  KILN_INLINE int find(int group);  // which shortens the way for next time
  KILN_INLINE int find(int group) const;
  Group& group_of(int instance) { return groups[find(instances[instance].group)]; }

  /// Makes the instance a member of its group, and gives its number.
  KILN_INLINE int add(Instance instance);

  /// What `a` and `b` would be as one group, lists apart, if one kernel can do both within the device's limits.
  KILN_INLINE std::optional<Group> combined(const Group& a, const Group& b) const;

  /// Makes `from` part of `into`; they must combine.
  KILN_INLINE void merge(int into, int from);

  KILN_INLINE bool fits(const Group& group) const;

  /// The most argument bytes that reading or writing `value` through `layout` can take.
  KILN_INLINE int access_bytes(const Value& value, const Layout& layout) const;
  KILN_INLINE int product_bytes() const;

  std::vector<Instance> instances;
  std::vector<Group> groups;
  std::vector<int> definition;   // by value: the one instance that computes it and can store it, or -1
  std::vector<int> ready_stage;  // by value: the stage that finishes a place, a routine's or a scan's result, or -1
  std::set<std::string> notes;   // as a graph's

 private:
  const Target& target_;
  int64_t most_written_;  // by groups that are combined
  int index_bytes_;       // of an argument that is a size
};

}  // namespace kiln::detail
