#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "lower_complex.hpp"

namespace kiln::detail {

namespace complex_lowering {

inline bool has_complex(const Graph& graph) {
  return std::ranges::any_of(graph.values, [](const Value& value) {
    return is_complex(value.dtype) || (value.kind == Kind::scan && has_complex(value.loop().body));
  });
}

/// Where one part of the elements that `layout` reaches lies among the reals.
inline Layout of_part(const Layout& layout, int part) {
  Layout doubled(2 * layout.offset + part);
  for (const auto [size, stride] : layout.axes()) doubled.append({size, 2 * stride});
  return doubled;
}

/// Where both do, if a layout has room to say it.
inline std::optional<Layout> of_both(const Layout& layout) {
  Layout doubled = of_part(layout, 0);
  return doubled.append({2, 1}) ? std::optional(doubled) : std::nullopt;
}

/// How many values stand for the first `count` of some, whose dtypes `dtype_of` gives.
template <class DTypeOf>
int lowered_count(int count, DTypeOf dtype_of) {
  int total = count;
  for (int k = 0; k < count; ++k) total += is_complex(dtype_of(k)) ? 1 : 0;
  return total;
}

class Splitter {
 public:
  explicit Splitter(const Graph& from) : from_(from), forms_(from.values.size()) {
    for (int id = 0; id < from.size(); ++id) {
      made_ = from[id].made;
      forms_[id] = lowered(from[id]);
    }
  }

  Graph as_graph() && {
    for (const int output : from_.outputs) graph_.outputs.push_back(whole(output));
    graph_.buffers = from_.buffers;
    graph_.notes = from_.notes;
    return std::move(graph_);
  }

  /// A loop carries and stacks each part by itself.
  Graph as_body() && {
    graph_.outputs = apart(from_.outputs);
    return std::move(graph_);
  }

 private:
  /// What a value has become.
  struct Form {
    int whole = -1;                    // a real value itself, or a complex one's alternating parts
    std::array<int, 2> parts{-1, -1};  // of a complex one
    bool in_memory = false;            // the parts are views of the whole, not its pieces
  };

  Form lowered(const Value& value) {
    if (value.kind == Kind::scan) return {scan(value)};
    if (value.kind == Kind::routine) return {routine(value)};
    if (value.kind == Kind::result && from_[value.inputs[0]].kind == Kind::scan) return scan_result(value);
    if (value.kind == Kind::parameter) return by_parts(value, [&](Value& own, int) { own.number = parameters_++; });
    if (value.kind == Kind::map && (value.op == Op::real || value.op == Op::imag))
      return {forms_[value.inputs[0]].parts[value.op == Op::real ? 0 : 1]};
    if (!is_complex(value.dtype)) {
      for (const int input : value.inputs) require_real("eval", from_[input].dtype);
      return {add(on_wholes(value))};
    }
    switch (value.kind) {
      case Kind::scalar:  // which is empty
      case Kind::buffer:
      case Kind::result: return stored(add(on_wholes(value)));
      case Kind::view: return view(value);
      case Kind::place: return place(value);
      case Kind::gather: return gather(value);
      case Kind::map: return map(value);
      default: require_real("eval", value.dtype); return {};
    }
  }

  int add(Value value) {
    value.made = made_;
    return graph_.add(std::move(value));
  }

  int add_view(int source, const Layout& layout) {
    return add(
        {{.kind = Kind::view, .dtype = graph_[source].dtype, .size = layout.size(), .detail = layout}, {source}});
  }

  Form stored(int reals) {
    const Size size = graph_[reals].size / 2;
    if (graph_[reals].kind == Kind::scalar) return {reals, {reals, reals}};
    return {reals, {add_view(reals, Layout::strided(size, 2)), add_view(reals, Layout::strided(size, 2, 1))}, true};
  }

  /// Of an old value. The parts are put together only once something needs that.
  int whole(int id) {
    Form& form = forms_[id];
    if (form.whole >= 0) return form.whole;
    const Size size = from_[id].size;
    const Placement halves{false, {Layout::strided(size, 2), Layout::strided(size, 2, 1)}};
    Value both{{.kind = Kind::place, .dtype = part_of(from_[id].dtype), .size = 2 * size, .detail = halves},
               {form.parts[0], form.parts[1]}};
    both.made = from_[id].made;
    return form.whole = graph_.add(std::move(both));
  }

  std::vector<int> apart(const std::vector<int>& ids) const {
    std::vector<int> all;
    for (const int id : ids) {
      if (!is_complex(from_[id].dtype)) all.push_back(forms_[id].whole);
      if (is_complex(from_[id].dtype)) all.insert(all.end(), forms_[id].parts.begin(), forms_[id].parts.end());
    }
    return all;
  }

  /// The same operation, on all the reals.
  Value on_wholes(Value value) {
    for (int& input : value.inputs) input = whole(input);
    if (is_complex(value.dtype)) value.size *= 2;
    value.dtype = part_of(value.dtype);
    return value;
  }

  /// The same operation on each part, after what `adjust` does to it. A real value has one.
  template <class Adjust>
  Form by_parts(const Value& value, Adjust adjust) {
    const auto on_part = [&](int part) {
      Value own = value;
      own.dtype = part_of(value.dtype);
      for (int& input : own.inputs) input = is_complex(from_[input].dtype) ? forms_[input].parts[part] : whole(input);
      adjust(own, part);
      return add(std::move(own));
    };
    return is_complex(value.dtype) ? Form{.parts = {on_part(0), on_part(1)}} : Form{on_part(0)};
  }

  Form by_parts(const Value& value) {
    return by_parts(value, [](Value&, int) {});
  }

  Form map(const Value& value) {
    if (value.op == Op::to_complex) return {.parts = {whole(value.inputs[0]), whole(value.inputs[1])}};
    if (value.op == Op::copy && forms_[value.inputs[0]].in_memory) return stored(add(on_wholes(value)));
    if (value.op != Op::copy && value.op != Op::cast && value.op != Op::where)
      require_real(row_of(value.op).name, value.dtype);
    return by_parts(value);
  }

  Form view(const Value& value) {
    const Form& source = forms_[value.inputs[0]];
    const Value& old = from_[value.inputs[0]];
    if (value.layout().is_identity(old.size) && !old.floating()) return source;
    Form form = by_parts(value);
    if (const auto both = source.in_memory ? of_both(value.layout()) : std::nullopt)
      form.whole = add_view(source.whole, *both), form.in_memory = true;
    return form;
  }

  Form place(const Value& value) {
    const Placement& old = value.placement();
    Placement placement{old.has_base, {}};
    std::vector<int> inputs;
    if (old.has_base) inputs.push_back(whole(value.inputs[0]));
    for (size_t k = 0; k < old.pieces.size(); ++k) {
      const Form& piece = forms_[value.inputs[k + (old.has_base ? 1 : 0)]];
      if (const auto both = piece.in_memory ? of_both(old.pieces[k]) : std::nullopt) {
        inputs.push_back(piece.whole), placement.pieces.push_back(*both);
        continue;
      }
      for (const int part : {0, 1})
        inputs.push_back(piece.parts[part]), placement.pieces.push_back(of_part(old.pieces[k], part));
    }
    return stored(add(
        {{.kind = Kind::place, .dtype = part_of(value.dtype), .size = 2 * value.size, .detail = placement}, inputs}));
  }

  /// A gather needs its source dense, so from a strided part it would first copy all of that.
  Form gather(const Value& value) {
    const Form& source = forms_[value.inputs[0]];
    if (!source.in_memory) return by_parts(value);
    const int positions = whole(value.inputs[1]);
    const int doubled = add({{.kind = Kind::map, .op = Op::add, .dtype = graph_[positions].dtype, .size = value.size},
                             {positions, positions}});
    const std::array tables{source.whole, add_view(source.whole, Layout::strided(graph_[source.whole].size - 1, 1, 1))};
    return by_parts(value, [&](Value& own, int part) { own.inputs = {tables[part], doubled}; });
  }

  int routine(const Value& value) {
    RoutineCall call = value.call();
    for (auto* types : {&call.inputs, &call.results}) {
      for (ArrayType& type : *types) {
        if (is_complex(type.dtype)) type = {{2 * type.shape.elements()}, part_of(type.dtype)};
      }
    }
    Value real = on_wholes(value);
    real.detail = std::make_shared<const RoutineCall>(std::move(call));
    return add(std::move(real));
  }

  // The old digest still tells the loop from all others.
  int scan(const Value& value) {
    Loop loop = value.loop();
    const auto of_input = [&](int k) { return from_[value.inputs[k]].dtype; };
    const int varying = lowered_count(loop.carries + loop.sequences, of_input);
    loop.carries = lowered_count(loop.carries, of_input);
    loop.sequences = varying - loop.carries;
    loop.body = Splitter(value.loop().body).as_body();
    Value real = value;
    real.inputs = apart(value.inputs);
    real.detail = std::make_shared<const Loop>(std::move(loop));
    return add(std::move(real));
  }

  Form scan_result(const Value& value) {
    const Graph& body = from_[value.inputs[0]].loop().body;
    const int first = lowered_count(static_cast<int>(value.number), [&](int k) { return body[body.outputs[k]].dtype; });
    return by_parts(value, [&](Value& own, int part) { own.number = static_cast<uint64_t>(first) + part; });
  }

  const Graph& from_;
  Graph graph_;
  std::vector<Form> forms_;  // by old value
  uint64_t parameters_ = 0;  // which a body starts with, in their order
  uint64_t made_ = 0;        // of the value at hand
};

}  // namespace complex_lowering

KILN_INLINE std::optional<Graph> lower_complex(const Graph& graph) {
  if (!complex_lowering::has_complex(graph)) return std::nullopt;
  return complex_lowering::Splitter(graph).as_graph();
}

}  // namespace kiln::detail
