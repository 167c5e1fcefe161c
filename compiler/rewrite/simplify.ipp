#pragma once

#include <fmt/format.h>

#include <map>

#include "../emit/reduction_shape.hpp"
#include "../fuse/builder.hpp"
#include "../fuse/operand.hpp"
#include "../loop/schedule.hpp"
#include "simplify.hpp"

namespace kiln::detail {

namespace simplifying {

class Simplifier {
 public:
  Simplifier(const Target& target, bool fusion) : target_(target), fusion_(fusion) {}

  /// Adds all of `graph`, with `arguments` for its parameters, and returns its outputs. A body is as old as its scan.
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
        renamed.push_back(add(std::move(value)));
      }
    }
    std::vector<int> outputs = graph.outputs;
    for (int& output : outputs) output = renamed[output];
    return outputs;
  }

  Graph finish() && { return std::move(built_.graph); }

 private:
  int add(Value value) {
    if (value.kind == Kind::reduce) return reduce(std::move(value));
    if (value.kind == Kind::product) return product(std::move(value));
    return built_.add(std::move(value));
  }

  /// Folds the [outer, parts, inner] results of `partial`.
  int second_stage(Value partial, Op op, const Space& space) {
    const Operation fold{
        .kind = Kind::reduce, .op = op, .dtype = partial.dtype, .size = space.results(), .detail = space};
    return built_.add({fold, {built_.add(std::move(partial))}});
  }

  /// The rows that a value follows from, as one of their results or of their elements; of length 1 if there are none.
  Space rows_of(int id) {
    while (std::ssize(rows_) <= id) {
      const Value& value = built_.graph.values[rows_.size()];
      Space rows;
      if (value.kind == Kind::reduce && value.space().inner == 1 && value.space().parts == 1) rows = value.space();
      if (value.kind == Kind::map || value.kind == Kind::view) {
        for (const int input : value.inputs) rows = rows_[input].length > 1 ? rows_[input] : rows;
      }
      if (value.kind == Kind::view && !narrow(value.layout(), rows).is_identity(rows.results())) rows = {};
      rows_.push_back(rows);
    }
    return rows_[id];
  }

  int reduce(Value value) {
    Space space = value.space();
    // The total of a softmax, say, is taken row by row first, in the softmax's own kernel.
    const Space rows = rows_of(value.inputs[0]);
    if (fusion_ && space.inner == 1 && rows.elements() == space.elements() && rows.length > 1 &&
        rows.length < space.length && space.length % rows.length == 0) {
      Value each_row = value;
      each_row.size = rows.results();
      each_row.detail = rows;
      value.inputs = {built_.add(std::move(each_row))};
      value.detail = Space{space.outer, space.length / rows.length};
      return reduce(std::move(value));
    }
    space.parts = reduction_parts(space, target_);
    if (space.parts == 1) return built_.add(std::move(value));
    const Op op = value.op;
    value.size = space.results();
    value.detail = space;
    return second_stage(std::move(value), op, {space.outer, space.parts, space.inner});
  }

  int product(Value value) {
    const int64_t parts = product_parts(describe_product(built_.graph, value), target_), results = value.size;
    if (parts == 1) return built_.add(std::move(value));
    const DType dtype = value.dtype;
    const int total = second_stage(in_parts(std::move(value), parts), Op::add, {1, parts, results});
    if (!is_half(dtype)) return total;
    return built_.add({{.kind = Kind::map, .op = Op::cast, .dtype = dtype, .size = results}, {total}});
  }

  /// The values of a scan's results, or at least of those in `used`.
  std::vector<int> scan(const Value& value, const std::vector<int>& used) {
    const Loop& loop = value.loop();
    Scheduling verdict{nullptr, "fusion is off"};
    if (fusion_) verdict = schedule_loop(built_.graph, value, used, target_);
    if (!verdict.schedule) {
      built_.graph.notes.insert(
          fmt::format("A scan of {} steps is a loop of launches: {}.", loop.length, verdict.refusal));
      return unroll(value);
    }
    const LoopBody& body = verdict.schedule->body;
    const Loop scheduled{body.graph, loop.length, loop.reverse,    static_cast<int>(body.carries.size()),
                         0,          {},          verdict.schedule};
    Value kernel{{.kind = Kind::scan, .detail = std::make_shared<const Loop>(scheduled)}};
    kernel.made = value.made;
    for (const LoopBody::Source& source : body.sources) kernel.inputs.push_back(source.outside);
    const int id = built_.add_distinct(kernel);
    std::vector<int> results(loop.body.outputs.size(), -1);
    for (const Operation& result : kernel.results()) results[body.results[result.number]] = built_.add({result, {id}});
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
    for (int64_t step = 0; step < loop.length; ++step) {
      const int64_t time = loop.reverse ? loop.length - 1 - step : step;
      const auto slice = [&](int64_t total) {
        return Layout::strided(total / loop.length, 1, total / loop.length * time);
      };
      for (int k = loop.carries; k < loop.carries + loop.sequences; ++k) {
        arguments[k] = built_.view(scan.inputs[k], slice(built_.graph[scan.inputs[k]].size));
      }
      const std::vector<int> outputs = inline_graph(loop.body, arguments, scan.made);
      std::copy_n(outputs.begin(), loop.carries, arguments.begin());
      for (size_t k = loop.carries; k < outputs.size(); ++k) {
        std::get<Placement>(stacks[k].detail).pieces.push_back(slice(stacks[k].size));
        stacks[k].inputs.push_back(outputs[k]);
      }
    }
    arguments.resize(loop.carries);
    for (size_t k = loop.carries; k < stacks.size(); ++k) arguments.push_back(built_.add(std::move(stacks[k])));
    return arguments;
  }

  const Target& target_;
  bool fusion_;
  Builder built_;
  std::vector<Space> rows_;  // by value, as far as they have been asked for
};

}  // namespace simplifying

KILN_INLINE Graph simplify(const Graph& graph, const Target& target, bool fusion) {
  simplifying::Simplifier simplifier(target, fusion);
  std::vector<int> outputs = simplifier.inline_graph(graph, {});
  Graph result = std::move(simplifier).finish();
  result.outputs = std::move(outputs);
  result.buffers = graph.buffers;
  result.notes.insert(graph.notes.begin(), graph.notes.end());
  return result;
}

}  // namespace kiln::detail
