#pragma once

#include <algorithm>
#include <map>

#include "../base/format.hpp"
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
  Lowerer(Builder& built, const Target& target, bool fusion) : built_(built), target_(target), fusion_(fusion) {}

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
    if (fusion_) verdict = schedule_loop(built_, value, used, target_);
    if (!verdict.schedule) {
      built_.graph.notes.insert(
          formatted("A scan of {} steps is a loop of launches: {}.", hint(loop.length), verdict.refusal));
      return unroll(value);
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

  /// The results of a scan, from a copy of its body for each step.
  std::vector<int> unroll(const Value& scan) {
    const Loop& loop = scan.loop();
    std::vector<Value> stacks;
    for (const Operation& result : scan.results()) {
      stacks.push_back({{.kind = Kind::place, .dtype = result.dtype, .size = result.size, .detail = Placement{}}});
    }
    std::vector<int> arguments = scan.inputs;
    const int64_t length = loop.length;
    for (int64_t step = 0; step < length; ++step) {
      const int64_t time = loop.reverse ? length - 1 - step : step;
      const auto slice = [&](Size total) { return Layout::strided(total / length, 1, total / length * time); };
      for (int k = loop.carries; k < loop.carries + loop.sequences; ++k) {
        arguments[k] = built_.view(scan.inputs[k], slice(built_.graph[scan.inputs[k]].size));
      }
      const std::vector<int> renamed = inline_graph(loop.body, arguments, scan.made);
      for (int k = 0; k < loop.carries; ++k) {
        arguments[k] = renamed[loop.body.outputs[k]];
        if (loop.carries >= many_carries && built_.graph[arguments[k]].kind == Kind::map)
          arguments[k] = built_.add(fence(built_.graph, arguments[k]));
      }
      for (size_t k = loop.carries; k < stacks.size(); ++k) {
        std::get<Placement>(stacks[k].detail).pieces.push_back(slice(stacks[k].size));
        stacks[k].inputs.push_back(renamed[loop.body.outputs[k]]);
      }
    }
    arguments.resize(loop.carries);
    for (size_t k = loop.carries; k < stacks.size(); ++k) arguments.push_back(built_.add(std::move(stacks[k])));
    return arguments;
  }

  Builder& built_;
  const Target& target_;
  bool fusion_;
};

}  // namespace scan_lowering

KILN_INLINE std::optional<Graph> lower_scans(const Graph& graph, const Target& target, bool fusion) {
  if (std::ranges::find(graph.values, Kind::scan, &Value::kind) == graph.values.end()) return std::nullopt;
  Copy copy(graph);
  copy.renamed = scan_lowering::Lowerer(copy.built, target, fusion).inline_graph(graph, {});
  return copy.finish();
}

}  // namespace kiln::detail
