// Works out a lazy array one node at a time. Views, places and loops are done on the host, and the device sees only
// dense operands. So any number of programs share a few kernels, where eval() would write one for each layout.
#pragma once

#include <compiler/base/convert.hpp>
#include <compiler/graph/graph.hpp>
#include <kiln/kiln.hpp>
#include <map>
#include <numeric>
#include <ops/core/primitives.hpp>
#include <tests/support/host.hpp>
#include <vector>

namespace kiln::test {

class Stepwise {
 public:
  using Numbers = std::vector<double>;

  Numbers operator()(const Array& x) { return of(detail::typed(x))[0].values; }

 private:
  using Kind = detail::Kind;
  struct Flat {
    DType dtype;
    Numbers values;
  };
  using Flats = std::vector<Flat>;  // a value, or the results of a routine or a scan

  const Flats& of(const Array& x) {
    detail::Node& node = detail::node_of(x);
    if (const auto found = known_.find(&node); found != known_.end()) return found->second.second;
    Flats results{{node.dtype(), Numbers(static_cast<size_t>(node.size()))}};
    if (node.evaluated()) {
      results[0].values = x.to_vector<double>();
    } else if (node.kind() == Kind::scalar) {
      std::ranges::fill(results[0].values, std::bit_cast<double>(detail::convert_bits(node.dtype(), node.bits, f64)));
    } else if (node.kind() == Kind::iota) {
      std::iota(results[0].values.begin(), results[0].values.end(), 0);
    } else if (node.kind() != Kind::check) {
      Flats inputs;
      for (const detail::NodeRef& input : node.operands()) append(inputs, of(Array(input)));
      results = apply(node.operation(), inputs);
    }
    return known_.try_emplace(&node, x, results).first->second.second;
  }

  static void append(auto& all, const auto& more) { all.insert(all.end(), more.begin(), more.end()); }

  static size_t through(const detail::Layout& layout, int64_t position) {
    int64_t element = layout.offset;
    for (size_t k = layout.axes().size(); k-- > 0;) {
      const int64_t size = layout.axes()[k].size, stride = layout.axes()[k].stride;
      element += position % size * stride;
      position /= size;
    }
    return static_cast<size_t>(element);
  }

  static Flats apply(const detail::Operation& operation, const Flats& inputs) {
    if (operation.kind == Kind::result) return {inputs[operation.number]};
    if (operation.kind == Kind::scan) return loop(operation.loop(), inputs);
    if (operation.kind != Kind::view && operation.kind != Kind::place) return on_device(operation, inputs);
    Numbers values = operation.has_base() ? inputs[0].values : Numbers(int64_t{operation.size}, NAN);
    if (operation.kind == Kind::view) {
      for (int64_t k = 0; k < std::ssize(values); ++k) values[k] = inputs[0].values.at(through(operation.layout(), k));
    } else {
      auto piece = inputs.begin() + (operation.has_base() ? 1 : 0);
      for (const detail::Layout& layout : operation.placement().pieces) {
        for (int64_t k = 0; k < std::ssize(piece->values); ++k) values.at(through(layout, k)) = piece->values[k];
        ++piece;
      }
    }
    return {{operation.dtype, values}};
  }

  static Flats loop(const detail::Loop& scan, const Flats& inputs) {
    const int64_t length = scan.length;
    Flats arguments = inputs, results;
    for (const int output : scan.body.outputs) results.push_back({scan.body[output].dtype, {}});
    for (int64_t step = 0; step < length; ++step) {
      for (int k = scan.carries; k < scan.carries + scan.sequences; ++k) {
        const int64_t size = scan.body[k].size;
        const auto first = inputs[k].values.begin() + size * (scan.reverse ? length - 1 - step : step);
        arguments[k].values.assign(first, first + size);
      }
      std::vector<Flats> values;
      for (const detail::Value& value : scan.body.values) {
        Flats operands;
        for (const int input : value.inputs) append(operands, values[input]);
        values.push_back(value.kind == Kind::parameter ? Flats{arguments[value.number]} : apply(value, operands));
      }
      for (int k = 0; k < std::ssize(results); ++k) {
        const Flat& output = values[scan.body.outputs[k]][0];
        Numbers& all = results[k].values;
        if (k < scan.carries) all.clear(), arguments[k] = output;
        all.insert(scan.reverse ? all.begin() : all.end(), output.values.begin(), output.values.end());
      }
    }
    return results;
  }

  /// The operands of a map are lengthened to one size, so that each op takes one plan.
  static Flats on_device(const detail::Operation& operation, const Flats& inputs) {
    const bool is_map = operation.kind == Kind::map, is_routine = operation.kind == Kind::routine;
    const int64_t size = operation.size, length = is_map ? detail::ceil_div(size, 256) * 256 : size;
    Arrays operands;
    for (auto [dtype, values] : inputs) {
      if (is_map) values.resize(static_cast<size_t>(length), values.back());
      operands.push_back(upload({{values.size()}, dtype, {values.begin(), values.end()}}));
    }
    if (is_routine ? operands.size() > operation.call().inputs.size()
                   : operation.op == detail::Op::wrap_index || operation.op == detail::Op::check_index) {
      operands.back() = detail::check_node({"test", 0}, operands.back().shape(), operands[0]);
    }
    Arrays made{detail::make_node(detail::Sketch::of(operation), is_routine ? Shape() : Shape{length}, operands)};
    if (is_routine) {
      std::vector<Shape> shapes;
      for (const detail::ArrayType& type : operation.call().results) shapes.push_back(type.shape);
      made = detail::results_of(made[0], shapes);
    }
    Flats results;
    for (const Array& result : made) results.push_back({result.dtype(), result.to_vector<double>()});
    if (is_map) results[0].values.resize(static_cast<size_t>(size));
    return results;
  }

  std::map<const detail::Node*, std::pair<Array, Flats>> known_;  // the array keeps its address from being reused
};

}  // namespace kiln::test
