// A plan: the launches that evaluate a graph, and the buffers between them. It holds no buffer and no scalar's value,
// so it serves every graph with the same signature.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "../base/kernel_source.hpp"
#include "../base/size_tape.hpp"
#include "../form/argument.hpp"
#include "../graph/graph.hpp"
#include "../graph/lineage.hpp"

namespace kiln::detail {

/// Memory that is not worth a launch to save.
inline constexpr int64_t slack_bytes = 8 << 20;

/// Elements of one of the graph's buffers, from the start of the graph's window `window`, or for -1 from its own.
struct InputRange {
  int buffer = -1, window = -1;
  int element_bytes = 0;
  Size bytes = 0;
};

/// Two commands, which launch nothing, enclose those of a block of a loop's steps. Their arguments are the block's
/// buffers, and then where its windows start. Between them, those windows stand in for the graph's.
struct Repeat {
  int64_t turns;
  std::vector<std::vector<int>> rings;  // of those buffers. After a turn, each stands for what the next one did
  std::vector<Size> strides;            // by which a turn moves each window
};

struct Command {
  int kernel = -1;  // among the plan's sources; -1 copies `bytes` from the first argument to the second
  std::vector<PlanArgument> arguments;
  Size groups = 1;
  Size bytes = 0;                              // read and written
  std::string reason;                          // why the kernel ends here
  std::vector<int> after = {};                 // the commands whose results it reads
  std::vector<int> taken = {}, released = {};  // the buffers that are allocated just before it, and freed just after
  Size operations = 0;                         // roughly; 0 if nothing is known
  InputRange weights = {};                     // the largest input that it seems to read whole
  std::shared_ptr<const Repeat> repeat = {};   // that it opens or closes; it is no copy then
  bool closes = false;                         //
  int64_t times = 1;                           // that a run comes to it
};

struct Plan {
  std::vector<KernelSource> sources;  // distinct
  std::vector<Command> commands;
  size_t length = 0;               // the commands of a run, with each repetition
  std::vector<Size> buffer_bytes;  // of the buffers to allocate, which are numbered after the graph's own
  std::vector<int> at_start;       // those that no command takes. Here and in a command they count from 0
  std::vector<int> outputs;        // the buffer of each of the graph's outputs; -1 for an empty one
  std::vector<std::pair<int, int>>
      written;                  // pairs of an output and its buffer, but for inputs that are passed through
  std::set<std::string> notes;  // as the graph's
  std::shared_ptr<const Lineage> lineage;
  std::shared_ptr<const SizeTape> tape;  // as the graph's
};

}  // namespace kiln::detail
