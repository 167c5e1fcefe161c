#pragma once

#include <algorithm>
#include <map>

#include "lower.hpp"
#include "rounding.hpp"
#include "survey.hpp"

namespace kiln::detail {

namespace chain_lowering {

using Code = Instruction::Code;

// A kernel holds its code dozens of times over, once for each element of a work-item.
inline constexpr int most_steps = 128;

/// What the sweeps of a middle have in common.
struct Setting {
  const Graph& graph;
  const Middle& middle;
  const std::vector<bool>& light;
  Rounding rounding;

  bool is_inside(int id) const { return std::ranges::binary_search(middle.values, id); }

  DType dtype_of(int id) const {
    const Value& value = graph[id];
    if (!rounding.wide || !is_half(value.dtype)) return value.dtype;
    const bool is_total = value.kind == Kind::reduce && std::ranges::count(middle.outlets, id, &Outlet::value) > 0;
    return is_total || is_inside(id) ? f32 : value.dtype;
  }
};

class Lowerer {
 public:
  Lowerer(const Setting& setting, const Sweep& sweep)
      : setting_(setting), graph_(setting.graph), sweep_(sweep), made_{{.extent = sweep.first().extent}} {
    chain_.turned = sweep.first().turned;
    chain_.turns = sweep.first().turns;
    chain_.liberty = setting.rounding.liberty;
  }

  std::optional<LoweredSweep> run() && {
    for (const Sweep::Member& member : sweep_.members) add_sink(member);
    if (failed_) return std::nullopt;
    made_.arrays = static_cast<int>(made_.inputs.size());
    for (Instruction& instruction : chain_.code) {
      if (instruction.code != Code::scalar) continue;
      made_.inputs.push_back(std::exchange(instruction.access.value, static_cast<int>(made_.inputs.size())));
    }
    chain_.survey = survey_of(chain_);
    return std::move(made_);
  }

 private:
  template <class T>
  static int place_in(std::vector<T>& list, const T& entry) {
    const auto place = std::ranges::find(list, entry) - list.begin();
    if (place == std::ssize(list)) list.push_back(entry);
    return static_cast<int>(place);
  }

  int add(Instruction instruction) {
    chain_.code.push_back(std::move(instruction));
    failed_ |= std::ssize(chain_.code) > most_steps;
    return static_cast<int>(chain_.code.size()) - 1;
  }

  int apply(Op op, std::vector<int> operands) { return add({Code::apply, f32, op, std::move(operands)}); }

  /// Input `k` of a product. Its lines are its rows, or else its columns.
  Chain::Operand operand_of(const Value& product, int k, bool by_rows) {
    const Sizes& shape = k == 0 ? product.contraction().a : product.contraction().b;
    const Reading whole{product.inputs[k], Layout::identity(shape.elements())};
    Reading reading = through_views(graph_, whole.value, whole.layout);
    if (!strides_along(reading.layout, shape)) reading = whole;
    const Sizes strides = strides_along(reading.layout, shape).value();
    Layout batch(reading.layout.offset);
    for (int axis = 0; axis + 2 < shape.size(); ++axis) batch.append({shape[axis], strides[axis]});

    const Value& value = graph_[reading.value];
    const DType dtype = setting_.dtype_of(reading.value);
    const int line = by_rows ? -2 : -1, term = by_rows ? -1 : -2, bytes = size_of(dtype);
    Size alignment = gcd_of(alignment_of(value, batch.offset), gcd_of(strides[line], shape[term]) * bytes);
    for (const Layout::Axis& axis : batch.axes()) alignment = gcd_of(alignment, axis.stride * bytes);
    return {{place_in(made_.inputs, reading.value), batch},
            strides[line],
            strides[term],
            static_cast<int>(shape[term]),
            dtype,
            strides[term] == 1 && alignment >= 16};
  }

  int add_source(const Reading& reading) {
    const Value& product = graph_[reading.value];
    const int first = reading.layout.contiguous() ? 1 : 0;  // then the sweep's rows are the product's columns
    const int of_rows = place_in(chain_.row_operands, operand_of(product, first, first == 0));
    const int of_columns = place_in(chain_.column_operands, operand_of(product, 1 - first, first == 1));
    chain_.sources.push_back({add({Code::product, setting_.dtype_of(reading.value)}), of_rows, of_columns});
    return chain_.sources.back().step;
  }

  // The limit on steps bounds this recursion.
  int step(int id, const Layout& layout) {
    const Reading reading = through_views(graph_, id, layout);
    if (const auto finished = totals_.find(reading.value); finished != totals_.end()) return finished->second;
    for (const auto& [access, known] : steps_) {
      if (access == Access{reading.value, reading.layout}) return known;
    }
    failed_ |= ++visits_ > 4 * most_steps;
    const int made = failed_ ? add({Code::scalar, f32}) : translate(reading);
    steps_.emplace_back(Access{reading.value, reading.layout}, made);
    return made;
  }

  int translate(const Reading& reading) {
    const Value& value = graph_[reading.value];
    const DType dtype = setting_.dtype_of(reading.value);
    const bool inside = setting_.is_inside(reading.value);
    if (value.kind == Kind::scalar) return add({Code::scalar, dtype, Op::copy, {}, {reading.value}});
    if (inside && value.kind == Kind::product) return add_source(reading);
    if (value.kind == Kind::map && (inside || setting_.light[reading.value])) return translate_map(reading, dtype);
    failed_ |= inside || !coordinates_of(reading.layout, chain_.extent);
    if (value.kind == Kind::iota) return add({Code::iota, dtype, Op::copy, {}, {-1, reading.layout}});
    return add({Code::load, dtype, Op::copy, {}, {place_in(made_.inputs, reading.value), reading.layout}});
  }

  int translate_map(const Reading& reading, DType dtype) {
    const Value& value = graph_[reading.value];
    if (rescaling_ != nullptr) {
      if (reading.value == rescaling_->power) return power_;
      const auto factor = std::ranges::find(rescaling_->factors, reading.value, &Rescaling::Factor::map);
      if (factor != rescaling_->factors.end()) return step(value.inputs[factor->through], reading.layout);
    }
    std::vector<int> operands;
    for (const int input : value.inputs) operands.push_back(step(input, reading.layout));
    const DType from = chain_.code[operands[0]].dtype;
    if (value.op == Op::copy || (value.op == Op::cast && dtype == f32 && (from == f32 || is_half(from))))
      return operands[0];
    if (value.op == Op::divide && dtype != f64 && chain_.liberty != Liberty::none && !failed_) {
      const std::vector<Reach> reaches = reaches_of(chain_.code, chain_.extent);
      // A sum of weights is at least 1 if they were shifted by their maximum. Another may have no reciprocal.
      const Reach& divisor = reaches[operands[1]];
      if (reaches[operands[0]].everywhere() && !divisor.everywhere() && (!divisor.memory || setting_.rounding.wide))
        return add({Code::apply, dtype, Op::multiply, {operands[0], apply(Op::reciprocal, {operands[1]})}});
    }
    return add(
        {Code::apply, dtype, value.op, std::move(operands), {}, value.op == Op::custom ? &value.snippet() : nullptr});
  }

  /// What takes a total against the running shift to the program's own.
  int scale_of(const Rescaling& rescaling) {
    const int shift = step(rescaling.shift.value, rescaling.shift.layout);
    int scale = apply(Op::exp, {apply(Op::subtract, {*chain_.shift, shift})});
    for (const Rescaling::Factor& factor : rescaling.factors)
      scale = apply(graph_[factor.map].op, {scale, step(factor.by.value, factor.by.layout)});
    return scale;
  }

  void add_sink(const Sweep::Member& member) {
    const Outlet& outlet = member.outlet;
    const Value& value = graph_[outlet.value];
    const Extent& extent = chain_.extent;
    const DType dtype = outlet.turns ? f32 : setting_.dtype_of(outlet.value);
    rescaling_ = member.rescaling ? &*member.rescaling : nullptr;
    const int term = step(outlet.term.value, outlet.term.layout);

    Chain::Sink sink{.total = -1, .rescaled = rescaling_ != nullptr};
    Size width = outlet.turns ? extent.columns : Size(1);
    if (outlet.factor < 0) {
      sink.total = add({Code::reduce, dtype, value.op, {term}});
    } else {
      sink.factor = place_in(chain_.column_operands, operand_of(value, outlet.factor, outlet.factor == 1));
      sink.total = add({Code::product, f32, Op::add, {term}});
      width = chain_.column_operands[sink.factor].terms;
    }
    if (sink.rescaled) sink.scale = scale_of(*rescaling_);
    const int finished = sink.rescaled ? apply(Op::multiply, {sink.total, sink.scale}) : sink.total;
    totals_[outlet.value] = finished;

    const Extent stored{chain_.batches_of_a_launch(), extent.rows, width};
    const Access result{static_cast<int>(chain_.sinks.size()), stored.by_columns()};
    sink.store = add({Code::store, dtype, Op::copy, {finished}, result});
    made_.results.push_back({{stored.elements()}, dtype});
    chain_.sinks.push_back(sink);
    if (!sweep_.online() || chain_.shift) return;
    chain_.shift = add({Code::reduce, f32, Op::maximum, {term}});
    power_ = apply(Op::exp, {apply(Op::subtract, {term, *chain_.shift})});
  }

  const Setting& setting_;
  const Graph& graph_;
  const Sweep& sweep_;
  LoweredSweep made_;
  Chain& chain_ = made_.chain;
  std::vector<std::pair<Access, int>> steps_;  // by value and layout
  std::map<int, int> totals_;                  // by outlet, the step that has finished it
  const Rescaling* rescaling_ = nullptr;       // of the sink in hand
  int power_ = -1;                             // exp(x - the running shift)
  int visits_ = 0;
  bool failed_ = false;
};

/// At most: a pointer and an offset; a stride for each axis, and a period and its reciprocal between two of a
/// coordinate.
inline int argument_bytes(const Chain& chain) {
  const auto of_map = [](const Layout& map) {
    return map.uniform() ? 0 : 24 * static_cast<int>(map.axes().size()) - 16;
  };
  int bytes = 96;  // the chain's own sizes
  for (const auto* operands : {&chain.row_operands, &chain.column_operands}) {
    for (const Chain::Operand& operand : *operands) bytes += 40 + of_map(operand.batch.layout);
  }
  for (const Instruction& step : chain.code) {
    if (step.code == Code::scalar) bytes += 8;
    if (step.code == Code::store) bytes += 32;
    if (step.code != Code::load && step.code != Code::iota) continue;
    const auto [batch, column, row] = coordinates_of(step.access.layout, chain.extent).value();
    bytes += 16 + of_map(batch) + of_map(column) + of_map(row);
  }
  return bytes;
}

}  // namespace chain_lowering

KILN_INLINE std::optional<std::vector<LoweredSweep>> lower_sweeps(const Graph& graph, const Middle& middle,
                                                                  const std::vector<Sweep>& sweeps,
                                                                  const std::vector<bool>& light,
                                                                  const Target& target) {
  using namespace chain_lowering;
  const Setting setting{graph, middle, light, rounding_of(graph, middle, sweeps)};
  const auto is_rounded_to_tf32 = [&](int id) {  // when it is stored, and not in a chain
    return target.ptx >= 80 && graph[id].kind == Kind::product &&
           graph[id].contraction().spec.precision != Precision::f32;
  };
  if (setting.rounding.liberty == Liberty::none && std::ranges::any_of(middle.values, is_rounded_to_tf32))
    return std::nullopt;
  std::vector<LoweredSweep> all;
  for (const Sweep& sweep : sweeps) {
    std::optional<LoweredSweep> lowered = Lowerer(setting, sweep).run();
    if (!lowered || argument_bytes(lowered->chain) > target.argument_bytes) return std::nullopt;
    all.push_back(std::move(*lowered));
  }
  return all;
}

}  // namespace kiln::detail
