#pragma once

#include <algorithm>
#include <map>

#include "../base/format.hpp"
#include "../loop/block.hpp"
#include "../loop/recast.hpp"
#include "../loop/schedule.hpp"
#include "copy.hpp"
#include "lower_scans.hpp"

namespace kiln::detail {

namespace scan_lowering {

// Steps with so many carries are not fused with each other: kernels would end at ever new places within them, and each
// would have to be compiled.
inline constexpr int many_carries = 16;

class Lowerer {
 public:
  Lowerer(Builder& built, const Target& target, bool fusion, bool sparing)
      : built_(built), target_(target), fusion_(fusion), may_repeat_(fusion && !sparing) {}

  /// Adds all of `graph`, with `arguments` for its parameters, and returns what each value has become. A body is as old
  /// as its scan.
  std::vector<int> inline_graph(const Graph& graph, const std::vector<int>& arguments, uint64_t made = 0) {
    std::map<int, std::vector<int>> used, results;  // by scan
    for (const Value& value : graph.values) {
      if (value.kind == Kind::result) used[value.inputs[0]].push_back(static_cast<int>(value.number));
    }
    std::vector<int> renamed;
    renamed.reserve(graph.values.size());
    for (Value value : graph.values) {
      const int id = static_cast<int>(renamed.size());
      const auto loop = value.kind == Kind::result ? results.find(value.inputs[0]) : results.end();
      for (int& input : value.inputs) input = renamed[input];
      value.made = std::max(value.made, made);
      if (value.kind == Kind::parameter) {
        renamed.push_back(arguments[value.number]);
      } else if (loop != results.end()) {
        renamed.push_back(loop->second[value.number]);
      } else if (value.kind == Kind::scan) {
        results[id] = scan(value, used[id]);
        renamed.push_back(-1);
      } else {
        renamed.push_back(built_.add(std::move(value)));
      }
    }
    return renamed;
  }

 private:
  /// The values of a scan's results, or at least of those in `used`.
  std::vector<int> scan(const Value& value, const std::vector<int>& used) {
    const Loop& loop = value.loop();
    Scheduling verdict{nullptr, "fusion is off"};
    if (fusion_ && !loop.launched) verdict = schedule_loop(built_, value, used, target_);
    if (!verdict.schedule) {
      if (!loop.launched) {
        built_.graph.notes.insert(
            formatted("A scan of {} steps is a loop of launches: {}.", hint(loop.length), verdict.refusal));
      }
      return launches(value, used);
    }
    const LoopBody& body = verdict.schedule->body;
    const Loop scheduled{body.graph, loop.length, loop.reverse,    static_cast<int>(body.carries.size()),
                         0,          {},          verdict.schedule};
    Value kernel{{.kind = Kind::scan, .detail = std::make_shared<const Loop>(scheduled)}, verdict.inputs};
    kernel.made = value.made;
    const int id = built_.add_distinct(kernel);
    std::vector<int> results(loop.body.outputs.size(), -1);
    const std::vector<Operation> outputs = kernel.results();
    for (const auto& [number, output, where] : body.results) {
      results[number] = built_.add({outputs[output], {id}});
      const Size width = body.graph[body.graph.outputs[output]].size;
      if (where.size() == width) continue;
      const Layout share = Layout::strided(where.size(), 1, where.offset);
      results[number] = built_.view(results[number], repeated(share, loop.length, width));
    }
    return results;
  }

  /// Blocks take the earliest times, if the scan is long. Each other step gets a copy of the body.
  std::vector<int> launches(Value scan, const std::vector<int>& used) {
    const Loop& loop = scan.loop();
    const int64_t length = loop.length, block = may_repeat_ && !used.empty() ? steps_in_block(loop) : 0;
    const int64_t repeated = block > 0 ? length - length % block : 0;
    const std::vector<Operation> types = scan.results();
    std::vector<Value> stacks;
    for (size_t k = loop.carries; k < types.size(); ++k)
      stacks.push_back({{.kind = Kind::place, .dtype = types[k].dtype, .size = types[k].size, .detail = Placement{}}});

    std::vector<int> results(types.size(), -1);
    const auto repeat = [&] {
      results = add_blocks(built_, scan, used, block);
      for (int k = 0; k < loop.carries; ++k) scan.inputs[k] = results[k] < 0 ? scan.inputs[k] : results[k];
    };
    if (block > 0 && !loop.reverse) repeat();
    for (int64_t time = repeated; time < length; ++time)
      add_step(scan, loop.reverse ? length - 1 - time + repeated : time, stacks);
    if (block > 0 && loop.reverse) repeat();

    std::copy_n(scan.inputs.begin(), loop.carries, results.begin());
    for (size_t k = loop.carries; k < types.size(); ++k) {
      Value& stack = stacks[k - loop.carries];
      if (block > 0 && (results[k] < 0 || repeated == length)) continue;
      if (block > 0) stack.inputs.insert(stack.inputs.begin(), results[k]);
      std::get<Placement>(stack.detail).has_base = block > 0;
      results[k] = built_.add(std::move(stack));
    }
    return results;
  }

  /// Replaces the scan's carries by the next, and gives each stack a piece.
  void add_step(Value& scan, int64_t time, std::vector<Value>& stacks) {
    const Loop& loop = scan.loop();
    const int64_t length = loop.length;
    const auto slice = [&](Size total) { return Layout::strided(total / length, 1, total / length * time); };
    std::vector<int> arguments = scan.inputs;
    for (int k = loop.carries; k < loop.carries + loop.sequences; ++k)
      arguments[k] = built_.view(scan.inputs[k], slice(built_.graph[scan.inputs[k]].size));
    const std::vector<int> renamed = inline_graph(loop.body, arguments, scan.made);
    for (int k = 0; k < loop.carries; ++k) {
      int& carry = scan.inputs[k] = renamed[loop.body.outputs[k]];
      if (loop.carries >= many_carries && built_.graph[carry].kind == Kind::map)
        carry = built_.add(fence(built_.graph, carry));
    }
    for (size_t k = 0; k < stacks.size(); ++k) {
      std::get<Placement>(stacks[k].detail).pieces.push_back(slice(stacks[k].size));
      stacks[k].inputs.push_back(renamed[loop.body.outputs[loop.carries + k]]);
    }
  }

  Builder& built_;
  const Target& target_;
  bool fusion_, may_repeat_;
};

}  // namespace scan_lowering

KILN_INLINE std::optional<Graph> lower_scans(const Graph& graph, const Target& target, bool fusion, bool sparing) {
  if (std::ranges::find(graph.values, Kind::scan, &Value::kind) == graph.values.end()) return std::nullopt;
  Copy copy(graph);
  copy.renamed = scan_lowering::Lowerer(copy.built, target, fusion, sparing).inline_graph(graph, {});
  return copy.finish();
}

}  // namespace kiln::detail
