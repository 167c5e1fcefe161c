#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "../fuse/operand.hpp"
#include "batch.hpp"
#include "recast.hpp"

namespace kiln::detail {

namespace recasting {

// So few terms cost less in one work-item than the exchange between the lanes that would share them.
inline constexpr int64_t short_fold = 16;

// Up to this depth a product's own kernel, whose tiles stay almost empty, is no quicker than a fold.
inline constexpr int64_t tiny_depth = 8;

inline Layout transposed(int64_t rows, int64_t columns) { return Layout::of({columns, rows}, {1, columns}); }

class Recaster {
 public:
  Recaster(Builder& outer, const Value& scan, const std::vector<bool>& live, bool keep_weights)
      : outer_(outer),
        loop_(scan.loop()),
        body_(loop_.body),
        live_(live),
        batch_(find_batch(loop_, live)),
        keep_weights_(keep_weights),
        renamed_(live.size(), -1),
        result_{scan} {}

  Recast run() && {
    const int parameters = static_cast<int>(result_.scan.inputs.size());
    add_parameters(parameters);
    for (int id = 0; id < body_.size(); ++id) {
      if (live_[id]) renamed_[id] = id < loop_.carries ? id : id < parameters ? ordered(id, id) : translate(id);
    }
    for (int k = 0; k < std::ssize(body_.outputs); ++k) {
      const int output = body_.outputs[k];
      const Layout& layout = result_.orders.emplace_back(order(k < loop_.carries ? k : output));
      built_.graph.outputs.push_back(live_[output] ? read(output, layout) : -1);
      if (k >= loop_.carries) count_turned(output);
    }
    result_.scan.detail = std::make_shared<const Loop>(
        Loop{std::move(built_.graph), loop_.length, loop_.reverse, loop_.carries, loop_.sequences, {}});
    return std::move(result_);
  }

 private:
  const Layout& order(int id) const { return batch_.orders[id]; }

  // Of an old value: as the program sees it; through a layout of that; and from that to its own order.
  int plain(int id) { return built_.view(renamed_[id], inverse(order(id))); }
  int read(int id, const Layout& layout) { return layout == order(id) ? renamed_[id] : built_.view(plain(id), layout); }
  int ordered(int value, int id) { return built_.view(value, order(id)); }

  void count_turned(int id) {
    if (live_[id] && !order(id).contiguous()) result_.turned += body_[id].size;
  }

  /// Which operand of a product stays its weights, if it stays a product.
  std::optional<int> kept_weights(const Value& value) const {
    const auto weights = keep_weights_ && value.kind == Kind::product ? weights_of(loop_, value) : std::nullopt;
    return weights && value.contraction().result[1 - *weights] == batch_.size ? weights : std::nullopt;
  }

  /// The old ones keep their numbers. Weights that change sides come once more, transposed.
  void add_parameters(int count) {
    std::vector<int>& inputs = result_.scan.inputs;
    for (int id = 0; id < count; ++id) {
      built_.add_distinct(body_[id]);
      if (id < loop_.carries && !order(id).contiguous()) inputs[id] = outer_.view(inputs[id], order(id));
      if (id >= loop_.carries) count_turned(id);
    }
    for (int id = count; id < body_.size(); ++id) {
      const Value& value = body_[id];
      if (!live_[id] || kept_weights(value) != 0) continue;
      const Sizes& matrix = value.contraction().a;
      const int input = outer_.view(inputs[value.inputs[0]], transposed(matrix[0], matrix[1]));
      const auto known = std::find(inputs.begin() + count, inputs.end(), input);
      turned_weights_[id] = static_cast<int>(known - inputs.begin());
      if (known != inputs.end()) continue;
      Value parameter = body_[value.inputs[0]];
      parameter.number = inputs.size();
      built_.add_distinct(std::move(parameter));
      inputs.push_back(input);
    }
  }

  int translate(int id) {
    Value value = body_[id];
    if (value.kind == Kind::reduce) return reduction(id);
    if (value.kind == Kind::product && !kept_weights(value)) return folded_product(id);
    if (turned_weights_.contains(id)) return turned_product(id);
    if (value.kind == Kind::map || value.kind == Kind::gather) {
      for (int& input : value.inputs) {
        const bool table = value.kind == Kind::gather && &input == value.inputs.data();
        input = table ? plain(input) : read(input, order(id));
      }
      return built_.add(std::move(value));
    }
    if (const auto placed = value.kind == Kind::place ? place(id) : std::nullopt) return *placed;
    for (int& input : value.inputs) input = plain(input);
    return ordered(built_.add(std::move(value)), id);
  }

  /// Nothing, if no layout says where a piece goes.
  std::optional<int> place(int id) {
    Value value = body_[id];
    auto input = value.inputs.begin();
    if (value.has_base()) *input = read(*input, order(id)), ++input;
    for (Layout& piece : std::get<Placement>(value.detail).pieces) {
      auto where = compose(order(*input), piece);
      if (where) where = compose(*where, inverse(order(id)));
      if (!where) return std::nullopt;
      piece = *where;
      *input = renamed_[*input], ++input;
    }
    return built_.add(std::move(value));
  }

  int turned_product(int id) {
    Value value = body_[id];
    const Contraction what = value.contraction();
    const int64_t m = what.a[0], k = what.a[1], n = what.b[1];
    value.inputs = {read(value.inputs[1], transposed(k, n)), turned_weights_.at(id)};
    value.detail = std::make_shared<const Contraction>(Contraction{what.spec, {n, k}, {k, m}, {n, m}});
    return ordered(built_.view(built_.add(std::move(value)), transposed(n, m)), id);
  }

  int folded_product(int id) {
    const Value& value = body_[id];
    const Contraction& what = value.contraction();
    const int64_t m = what.a[-2], k = what.a[-1], n = what.b[-1];
    const Shape terms{value.size / (m * n), m, n, k};
    const DType dtype = is_half(value.dtype) ? f32 : value.dtype;
    const auto factor = [&](int operand, const Strides& strides) {
      return cast(built_.view(stored(plain(value.inputs[operand])), Layout::of(terms, strides)), dtype);
    };
    if (k > tiny_depth) result_.folded += terms.elements();
    return fold(id, Op::add, map(Op::multiply, dtype, {factor(0, {m * k, k, 0, 1}), factor(1, {k * n, 0, 1, n})}));
  }

  int reduction(int id) {
    const Value& value = body_[id];
    const int64_t outer = value.space().outer, length = value.space().length, inner = value.space().inner;
    const int lines = read(value.inputs[0], Layout::of({outer, inner, length}, {length * inner, 1, inner}));
    return fold(id, value.op, cast(lines, is_half(value.dtype) ? f32 : value.dtype));
  }

  /// The old value `id`, from a line of terms for each of its elements.
  int fold(int id, Op op, int lines) {
    const DType dtype = built_.graph[lines].dtype;
    const int64_t size = body_[id].size, length = built_.graph[lines].size / size;
    Layout terms = compose(order(id), Layout::strided(size, length)).value();
    if (length > short_fold) {
      terms.append({length, 1});
      const Operation reduce{
          .kind = Kind::reduce, .op = op, .dtype = dtype, .size = size, .detail = Space{size, length}};
      return cast(built_.add({reduce, {built_.view(lines, terms)}}), body_[id].dtype);
    }
    int total = built_.view(lines, terms);
    for (terms.offset = 1; terms.offset < length; terms.offset += 1)
      total = map(op, dtype, {total, built_.view(lines, terms)});
    return cast(total, body_[id].dtype);
  }

  /// A factor is read many times, and the fuser would compute a cheap one again for each.
  int stored(int value) {
    const auto [source, layout] = through_views(built_.graph, value, Layout::identity(built_.graph[value].size));
    return built_.graph[source].kind == Kind::map ? built_.view(built_.add(fence(built_.graph, source)), layout)
                                                  : value;
  }

  int map(Op op, DType dtype, std::vector<int> inputs) {
    const Size size = built_.graph[inputs[0]].size;
    return built_.add({{.kind = Kind::map, .op = op, .dtype = dtype, .size = size}, std::move(inputs)});
  }

  int cast(int value, DType dtype) {
    return built_.graph[value].dtype == dtype ? value : map(Op::cast, dtype, {value});
  }

  Builder& outer_;
  const Loop& loop_;
  const Graph& body_;
  const std::vector<bool>& live_;
  LoopBatch batch_;
  bool keep_weights_;
  Builder built_;
  std::vector<int> renamed_;           // by old value, in its order
  std::map<int, int> turned_weights_;  // parameters, by old product
  Recast result_;
};

}  // namespace recasting

KILN_INLINE Value fence(const Graph& graph, int value) {
  const Size size = graph[value].size;
  const Placement whole{false, {Layout::identity(size)}};
  return {{.kind = Kind::place, .dtype = graph[value].dtype, .size = size, .detail = whole}, {value}};
}

KILN_INLINE Recast recast(Builder& outer, const Value& scan, const std::vector<bool>& live, bool keep_weights) {
  return recasting::Recaster(outer, scan, live, keep_weights).run();
}

}  // namespace kiln::detail
