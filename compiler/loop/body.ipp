#pragma once

#include <algorithm>
#include <map>

#include "../base/convert.hpp"
#include "../fuse/builder.hpp"
#include "../fuse/operand.hpp"
#include "body.hpp"

namespace kiln::detail {

namespace body_closing {

// So much of the weights is read as it lies, and put in order on chip. More is worth a launch that copies it.
inline constexpr int64_t most_turned_bytes = 64 << 10;

class Closer {
 public:
  Closer(const Graph& outer, const Recast& form, const std::vector<int>& used)
      : outer_(outer),
        scan_(form.scan),
        loop_(scan_.loop()),
        orders_(form.orders),
        room_to_turn_(orders_.empty() ? 0 : most_turned_bytes),
        packed_(form.packed),
        used_(used),
        live_(live_values(loop_, used)),
        renamed_(live_.size(), -1) {}

  ClosedBody run(std::span<const LoopTile> tiles) && {
    auto tile = tiles.begin();
    for (int id = 0; id < loop_.body.size(); ++id) {
      if (!live_[id]) continue;
      Value value = loop_.body[id];
      for (int& input : value.inputs) input = renamed_[input];
      renamed_[id] = value.kind == Kind::parameter ? parameter(id)
                     : value.kind == Kind::product ? product(std::move(value), (tile++)->parts)
                                                   : built_.add(std::move(value));
    }
    auto carry = body_.carries.begin();
    std::map<int, std::vector<int>> stacks;  // results, by the output that they go in
    for (int k = 0; k < std::ssize(loop_.body.outputs); ++k) {
      if (k < loop_.carries && live_[k]) (carry++)->next = add_output({k});
      if (k >= loop_.carries && std::ranges::find(used_, k) != used_.end())
        stacks[packed_ ? static_cast<int>(loop_.body[loop_.body.outputs[k]].dtype) : k].push_back(k);
    }
    for (const auto& [key, results] : stacks) add_output(results);
    body_.graph = std::move(built_.graph);
    return {std::move(body_), std::move(inputs_)};
  }

 private:
  int parameter(int k) {
    const Value& inside = loop_.body[k];
    const bool sequence = k >= loop_.carries && k < loop_.carries + loop_.sequences;
    const int value = import(scan_.inputs[k], inside.size, k >= loop_.carries && !sequence, shapes_as_weights(k));
    if (k >= loop_.carries) return value;
    return body_.carries.emplace_back(LoopBody::Carry{value, built_.add_distinct(inside), -1}).now;
  }

  /// One for each product that multiplies by this parameter.
  std::vector<Sizes> shapes_as_weights(int k) const {
    std::vector<Sizes> shapes;
    for (int id = k; id < loop_.body.size(); ++id) {
      const Value& value = loop_.body[id];
      if (live_[id] && value.kind == Kind::product && value.inputs[1] == k) shapes.push_back(value.contraction().b);
    }
    return shapes;
  }

  /// The `size` elements of an outer value that one step sees.
  int import(int input, Size size, bool captured, const std::vector<Sizes>& weights) {
    const Layout whole = Layout::identity(outer_[input].size);
    const auto [base, layout] = through_views(outer_, input, whole);
    const Value& value = outer_[base];
    if (weights.empty() && (value.kind == Kind::scalar || (value.kind == Kind::iota && captured))) {
      return built_.view(built_.add(value), captured ? layout : Layout::identity(size));
    }
    // Weights are worth a copy that lays their rows along memory, and a small slice of a map is worth computing alone.
    const auto is_readable = [&, &lying = layout, dtype = value.dtype](const Sizes& matrix) {
      if (!strides_along(lying, matrix)) return false;
      const Layout::Axis last = lying.innermost();
      if (last.stride == 1 && last.size % matrix[1] == 0) return true;
      const int64_t bytes = size * size_of(register_dtype(dtype));
      if (bytes > room_to_turn_) return false;
      room_to_turn_ -= bytes;
      return true;
    };
    const auto parts = cut(layout, size);
    const bool in_place = parts && parts->outer.axes().size() <= 1 &&
                          (value.kind != Kind::map || 2 * layout.size() >= value.size) &&
                          std::ranges::all_of(weights, is_readable);
    return in_place ? add_source(base, *parts) : add_source(input, cut(whole, size).value());
  }

  int add_source(int outside, Cut parts) {
    const Value& value = outer_[outside];
    const auto [low, high] = parts.inner.bounds();
    const Size start = parts.outer.offset + low, stride = parts.outer.innermost().stride;
    const bool aligned = alignment_of(value, gcd_of(start, stride)) >= 16;
    const Window window{static_cast<int>(body_.sources.size()), false, aligned ? 16 : size_of(value.dtype)};
    const int inside =
        built_.add_distinct({{.kind = Kind::buffer, .dtype = value.dtype, .size = high - low + 1, .detail = window}});
    inputs_.push_back(outside);
    body_.sources.push_back({inside, start, stride});
    parts.inner.offset = -low;
    return built_.view(inside, parts.inner);
  }

  /// The parts lie as [rows, parts, columns], so that a row's are together.
  int product(Value value, int64_t parts) {
    if (parts == 1) return built_.add(std::move(value));
    const int64_t rows = value.contraction().a[0], size = value.size, columns = size / rows;
    const DType dtype = value.dtype;
    const int partial = built_.add(in_parts(std::move(value), parts));
    const Operation add{.kind = Kind::map, .op = Op::add, .dtype = built_.graph[partial].dtype, .size = size};
    std::vector<int> terms;
    for (int64_t part = 0; part < parts; ++part) {
      terms.push_back(built_.view(partial, Layout::of({rows, columns}, {parts * columns, 1}, part * columns)));
    }
    for (size_t k = 0; k + 1 < terms.size(); k += 2) terms.push_back(built_.add({add, {terms[k], terms[k + 1]}}));
    if (add.dtype == dtype) return terms.back();
    return built_.add({{.kind = Kind::map, .op = Op::cast, .dtype = dtype, .size = size}, {terms.back()}});
  }

  /// One that has these results side by side. A carry keeps the body's order until the loop ends.
  int add_output(const std::vector<int>& results) {
    Value place{{.kind = Kind::place, .size = 0, .detail = Placement{}}};
    for (const int k : results) {
      const Value& value = loop_.body[loop_.body.outputs[k]];
      Layout where = orders_.empty() ? Layout::identity(value.size) : orders_[k];
      where.offset += place.size;
      body_.results.push_back({k, static_cast<int>(built_.graph.outputs.size()), where});
      std::get<Placement>(place.detail).pieces.push_back(k < loop_.carries ? Layout::identity(value.size) : where);
      place.inputs.push_back(renamed_[loop_.body.outputs[k]]);
      place.dtype = value.dtype;
      place.size += value.size;
    }
    return built_.graph.outputs.emplace_back(built_.add_distinct(std::move(place)));
  }

  const Graph& outer_;
  const Value& scan_;
  const Loop& loop_;
  const std::vector<Layout>& orders_;
  int64_t room_to_turn_;  // bytes
  bool packed_;
  const std::vector<int>& used_;
  std::vector<bool> live_;
  std::vector<int> renamed_;
  Builder built_;
  LoopBody body_;
  std::vector<int> inputs_;
};

}  // namespace body_closing

KILN_INLINE std::vector<bool> live_values(const Loop& loop, const std::vector<int>& used) {
  std::vector<bool> live(loop.body.values.size());
  std::vector<int> work;
  work.reserve(used.size());
  for (const int result : used) work.push_back(result < loop.carries ? result : loop.body.outputs[result]);
  while (!work.empty()) {
    const int id = work.back();
    work.pop_back();
    if (live[id]) continue;
    live[id] = true;
    work.insert(work.end(), loop.body[id].inputs.begin(), loop.body[id].inputs.end());
    if (id < loop.carries) work.push_back(loop.body.outputs[id]);
  }
  return live;
}

KILN_INLINE ClosedBody close_body(const Graph& outer, const Recast& form, const std::vector<int>& used,
                                  std::span<const LoopTile> tiles) {
  return body_closing::Closer(outer, form, used).run(tiles);
}

}  // namespace kiln::detail
