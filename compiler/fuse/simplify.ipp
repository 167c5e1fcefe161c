#pragma once

#include <map>
#include <unordered_map>

#include "../emit/reduction_shape.hpp"
#include "operand.hpp"
#include "simplify.hpp"

namespace kiln::detail {

namespace simplifier {

class Builder {
 public:
  explicit Builder(const Target& target) : target_(target) {}

  /// Adds all of `graph`, with `arguments` for its parameters, and returns its outputs.
  std::vector<int> inline_graph(const Graph& graph, const std::vector<int>& arguments) {
    std::vector<int> renamed;
    std::map<int, std::vector<int>> unrolled;  // the results of each scan that is gone
    renamed.reserve(graph.values.size());
    for (Value value : graph.values) {
      const auto loop = value.kind == Kind::result ? unrolled.find(value.inputs[0]) : unrolled.end();
      for (int& input : value.inputs) input = renamed[input];
      if (value.kind == Kind::parameter) {
        renamed.push_back(arguments[value.number]);
      } else if (loop != unrolled.end()) {
        renamed.push_back(loop->second[value.number]);
      } else if (value.kind == Kind::scan) {
        unrolled[static_cast<int>(renamed.size())] = unroll(value);
        renamed.push_back(-1);
      } else {
        renamed.push_back(add(std::move(value)));
      }
    }
    std::vector<int> outputs = graph.outputs;
    for (int& output : outputs) output = renamed[output];
    return outputs;
  }

  Graph finish() && { return std::move(graph_); }

 private:
  int add(Value value) {
    switch (value.kind) {
      case Kind::view: return view(value.inputs[0], value.layout());
      case Kind::map: return map(std::move(value));
      case Kind::reduce: return reduce(std::move(value));
      case Kind::product: return product(std::move(value));
      default: return intern(std::move(value));
    }
  }

  /// The first value equal to this one. Equal scalars count as one when their users are compared, but stay apart
  /// themselves: each is an argument of its own, or a kernel's text would depend on which numbers coincide.
  int intern(Value value) {
    key_.clear();
    key_.add_operation(value);
    key_.add(value.twin);
    for (const int input : value.inputs) key_.add(first_equal_[input]);
    const auto [entry, fresh] = known_.try_emplace(key_.digest(), graph_.size());
    if (!fresh && value.kind != Kind::scalar) return entry->second;
    first_equal_.push_back(entry->second);
    return graph_.add(std::move(value));
  }

  int view(int input, Layout layout) {
    while (graph_[input].kind == Kind::view) {
      const auto both = compose(layout, graph_[input].layout());
      if (!both) break;
      layout = *both;
      input = graph_[input].inputs[0];
    }
    Value source = graph_[input];
    const bool floating = source.kind == Kind::buffer && !source.window().whole;
    if (layout.is_identity(source.size) && !floating) return input;
    if (source.kind == Kind::scalar) {
      source.size = layout.size();
      return intern(std::move(source));
    }
    return intern({{.kind = Kind::view, .dtype = source.dtype, .size = layout.size(), .detail = layout}, {input}});
  }

  int map(Value value) {
    const Value& first = graph_[value.inputs[0]];
    const bool involution = value.op == Op::negative || value.op == Op::bitwise_invert;
    if (involution && first.kind == Kind::map && first.op == value.op) return first.inputs[0];
    return intern(std::move(value));
  }

  /// Folds the [outer, parts, inner] results of `partial`.
  int second_stage(int partial, Op op, const Space& space) {
    return intern(
        {{.kind = Kind::reduce, .op = op, .dtype = graph_[partial].dtype, .size = space.results(), .detail = space},
         {partial}});
  }

  int reduce(Value value) {
    Space space = value.space();
    space.parts = reduction_parts(space, target_);
    if (space.parts == 1) return intern(std::move(value));
    const Op op = value.op;
    value.size = space.results();
    value.detail = space;
    return second_stage(intern(std::move(value)), op, {space.outer, space.parts, space.inner});
  }

  int product(Value value) {
    Contraction contraction = value.contraction();
    contraction.parts = product_parts(describe_product(graph_, value), target_);
    if (contraction.parts == 1) return intern(std::move(value));
    const int64_t results = value.size;
    const DType dtype = value.dtype;
    if (is_half(dtype)) value.dtype = f32;  // the operands still say what the product's own dtype is
    value.size *= contraction.parts;
    value.detail = std::make_shared<const Contraction>(contraction);
    const int total = second_stage(intern(std::move(value)), Op::add, {1, contraction.parts, results});
    if (!is_half(dtype)) return total;
    return intern({{.kind = Kind::map, .op = Op::cast, .dtype = dtype, .size = results}, {total}});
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
        arguments[k] = view(scan.inputs[k], slice(graph_[scan.inputs[k]].size));
      }
      const std::vector<int> outputs = inline_graph(loop.body, arguments);
      std::copy_n(outputs.begin(), loop.carries, arguments.begin());
      for (size_t k = loop.carries; k < outputs.size(); ++k) {
        std::get<Placement>(stacks[k].detail).pieces.push_back(slice(stacks[k].size));
        stacks[k].inputs.push_back(outputs[k]);
      }
    }
    arguments.resize(loop.carries);
    for (size_t k = loop.carries; k < stacks.size(); ++k) arguments.push_back(intern(std::move(stacks[k])));
    return arguments;
  }

  const Target& target_;
  Graph graph_;
  Signature key_;
  std::unordered_map<Digest, int, Digest::Hash> known_;
  std::vector<int> first_equal_;
};

}  // namespace simplifier

KILN_INLINE Graph simplify(const Graph& graph, const Target& target) {
  simplifier::Builder builder(target);
  std::vector<int> outputs = builder.inline_graph(graph, {});
  Graph result = std::move(builder).finish();
  result.outputs = std::move(outputs);
  result.buffers = graph.buffers;
  return result;
}

}  // namespace kiln::detail
