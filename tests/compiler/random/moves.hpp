// The light moves of a random program: maps, views, reductions and assignments.
#pragma once

#include "writer.hpp"

namespace kiln::test {

class LightMoves : public ProgramWriter {
 protected:
  using ProgramWriter::ProgramWriter;

  /// A range on each axis.
  struct Part {
    std::vector<Index> indices;
    host::Choice choice;
    std::string text;

    void add(int64_t first, int64_t count, int64_t step) {
      const int64_t stop = first + count * step;
      indices.push_back(count == 0 ? range(0, 0) : stop < 0 ? range(first, _, step) : range(first, stop, step));
      choice.emplace_back();
      for (int64_t k = 0; k < count; ++k) choice.back().push_back(first + k * step);
      text += fmt::format(" {}:{}:{}", first, stop, step);
    }
  };

  Part random_part(const Shape& of) {
    Part part;
    for (const int64_t size : of) {
      const int64_t step = one_of(std::array{1, 1, 1, 1, 2, 3, -1, -2}), reach = std::abs(step);
      const int64_t most = (size + reach - 1) / reach;
      const int64_t count = most == 0 ? 0 : one_of(std::array<int64_t, 4>{most, most, (most + 1) / 2, 1 + below(most)});
      const int64_t span = count == 0 ? 0 : (count - 1) * reach + 1,
                    low = chance(2) ? size - span : below(size - span + 1);
      part.add(step > 0 ? low : low + span - 1, count, step);
    }
    return part;
  }

  int part_of(int x, const Part& part) {
    return view(
        "slice" + part.text, x, [=](const Array& a) { return a(part.indices); },
        [=](const Host& a) { return host::select(a, part.choice); });
  }

  /// Keeps the axes, with a size of 1.
  int fold(int x) {
    std::vector<int> axes;
    const bool last_only = chance(2);
    for (int axis = 0; axis < shape(x).size(); ++axis) {
      if (last_only ? axis + 1 == shape(x).size() : chance(2)) axes.push_back(axis);
    }
    const int kind = smooth_ || shape(x).elements() == 0 ? 0 : below(7);
    const auto on_device = [=](Arrays& in) {
      if (kind < 3) return sum(in[0], axes, keepdims);
      if (kind < 5) return kind == 3 ? max(in[0], axes, keepdims) : min(in[0], axes, keepdims);
      return kind == 5 ? argmax(in[0], axes, keepdims) : argmin(in[0], axes, keepdims);
    };
    const auto on_host = [=](const Hosts& in) {
      if (kind < 3) return host::sum(in[0], axes);
      return kind < 5 ? host::extreme(in[0], axes, kind == 3) : host::arg_extreme(in[0], axes, kind == 5);
    };
    const char* name = std::array{"sum", "sum", "sum", "max", "min", "argmax", "argmin"}[kind];
    return add({fmt::format("{} {}", name, axes), {kind < 5 ? tidied(x) : x}, on_device, on_host});
  }

  // ---- Moves: each adds a few statements that start from `x`.

  void map(int x) {
    const Function& function =
        functions[below(smooth_ || chance(2) ? 3 : std::ssize(functions))];  // +, - and * are first
    if (!function.takes(dtype(x)) || (recipe_.to_run && function.ulps > 0)) return;
    if (function.arity == 2 && dtype(x) != boolean && chance(4)) {
      apply(function, x, below(4));
      return;
    }
    std::vector<int> operands{x};
    while (std::ssize(operands) < function.arity) operands.push_back(fitting(shape(x), dtype(x), false));
    apply(function, operands);
  }

  void cast(int x) { cast_to(x, random_dtype()); }
  void slice(int x) { part_of(x, random_part(shape(x))); }

  void permute(int x) {
    std::vector<int> order(shape(x).size());
    std::iota(order.begin(), order.end(), 0);
    shuffle(order);
    view(
        fmt::format("transpose {}", order), x, [=](const Array& a) { return transpose(a, order); },
        [=](const Host& a) { return host::transpose(a, order); });
  }

  void reshape(int x) {
    std::vector<int64_t> sizes{shape(x).elements()};
    for (int cuts = below(3); cuts > 0; --cuts) {
      sizes.push_back(std::gcd(sizes[0], one_of(std::array<int64_t, 6>{1, 2, 3, 8, 20, 48})));
      sizes[0] /= sizes.back();
    }
    shuffle(sizes);
    reshape_to(x, sizes);
  }

  void broadcast(int x) {
    std::vector<int64_t> sizes;
    if (shape(x).size() < 5 && chance(2)) sizes.push_back(1 + below(4));
    for (const int64_t size : shape(x)) sizes.push_back(size == 1 ? one_of(std::array{1, 3, 16}) : size);
    if (Shape(sizes).elements() > most_elements) return;
    view(
        "broadcast_to", x, [=](const Array& a) { return broadcast_to(a, sizes); },
        [=](const Host& a) { return host::broadcast_to(a, sizes); });
  }

  void reduce(int x) { fold(x); }

  /// As softmax and layer norm do.
  void centre(int x) {
    const Function& function = function_named(smooth_ || chance(2) ? "+" : "maximum");
    apply(function, {x, cast_to(fold(x), dtype(x))});
  }

  /// Two parts of one shape, which may overlap.
  std::array<Part, 2> shifted_parts(const Shape& of) {
    std::array<Part, 2> parts;
    for (const int64_t size : of) {
      const int64_t shift = std::min(one_of(std::array<int64_t, 3>{0, 1, size / 2}), size / 2);
      const int first = below(2);
      parts[first].add(0, size - shift, 1);
      parts[1 - first].add(shift, size - shift, 1);
    }
    return parts;
  }

  void stencil(int x) {
    const auto [one, other] = shifted_parts(shape(x));
    apply(function_named("+"), {part_of(x, one), part_of(x, other)});
  }

  void assign(int x) {
    const bool from_itself = chance(3);
    const std::array parts = shifted_parts(shape(x));
    const Part part = from_itself ? parts[0] : random_part(shape(x));
    const int value = from_itself ? part_of(x, parts[1]) : fitting(host::shape_of(part.choice), dtype(x), false);
    const auto on_device = [=](Arrays& in) {
      in[0].at(part.indices) = in[1];
      return std::move(in[0]);
    };
    add({"assign" + part.text, {x, value}, on_device, [=](const Hosts& in) {
           return host::assign(in[0], part.choice, in[1]);
         }});
  }

  void join(int x) {
    if (shape(x).size() == 0 || shape(x).elements() > most_elements / 2) return;
    const int axis = below(shape(x).size());
    Shape other = shape(x);
    if (chance(2)) other[axis] = below(3);
    add({fmt::format("concat {}", axis),
         {x, fitting(other, dtype(x), true)},
         [=](Arrays& in) { return concat(in, axis); },
         [=](const Hosts& in) { return host::concat(in[0], in[1], axis); }});
  }

  void gather(int x) {
    if (shape(x).size() == 0 || shape(x).elements() == 0) return;
    const int axis = below(shape(x).size());
    const int64_t size = shape(x)[axis];
    Part whole;
    for (const int64_t each : shape(x)) whole.add(0, each, 1);
    std::vector<int64_t> indices(1 + below(size + 1));
    whole.choice[axis].clear();
    for (int64_t& index : indices) {
      whole.choice[axis].push_back(below(size));
      index = whole.choice[axis].back() - (chance(4) ? size : 0);
    }
    view(
        fmt::format("take {}", axis), x, [=](const Array& a) { return take(a, array(indices), axis); },
        [=](const Host& a) { return host::select(a, whole.choice); });
  }
};

}  // namespace kiln::test
