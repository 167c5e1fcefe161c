// Random programs of array operations, each statement with its meaning on the host.
#pragma once

#include <fmt/ranges.h>

#include <numeric>

#include "../support/functions.hpp"

namespace kiln::test {

using Hosts = std::vector<Host>;

/// Makes one array from earlier ones.
struct Statement {
  std::string text;
  std::vector<int> operands;
  std::function<Array(Arrays&)> on_device;  // may move from its operands
  std::function<Host(const Hosts&)> on_host;
  double ulps = 0;
  bool tidy = false;  // sums and products of its elements are exact, and it holds no -0
  Shape shape{};
  DType dtype = f32;
};

/// Fusion may change the order in which a reduction goes, so floats are made tidy before one. Then every array of a
/// program has the same bits however it is planned.
class RandomGraph {
 public:
  /// A polynomial is all f64, and has a derivative everywhere.
  enum class Kind : uint8_t { any, without_f64, polynomial };

  RandomGraph(unsigned seed, Kind kind) : generator_(seed), kind_(kind), smooth_(kind == Kind::polynomial) {
    large_ = chance(4);
    input(random_shape(), random_dtype());
    const std::array moves{&RandomGraph::map,       &RandomGraph::map,    &RandomGraph::map,     &RandomGraph::map,
                           &RandomGraph::cast,      &RandomGraph::slice,  &RandomGraph::permute, &RandomGraph::reshape,
                           &RandomGraph::broadcast, &RandomGraph::reduce, &RandomGraph::reduce,  &RandomGraph::assign,
                           &RandomGraph::join,      &RandomGraph::gather, &RandomGraph::centre,  &RandomGraph::stencil,
                           &RandomGraph::multiply};
    for (const size_t length = chance(12) ? 60 : 4 + below(14); statements.size() < length;)
      (this->*one_of(moves))(recent());
  }

  std::vector<Statement> statements;

 private:
  static constexpr int64_t most_elements = 150'000;

  // ---- Chance. The standard distributions differ between libraries, and a seed must mean the same everywhere.

  int below(int64_t count) { return static_cast<int>(generator_() % count); }
  bool chance(int one_in) { return below(one_in) == 0; }
  template <class List>
  typename List::value_type one_of(const List& list) {
    return list[below(std::ssize(list))];
  }
  template <class T>
  void shuffle(std::vector<T>& list) {
    for (size_t k = 1; k < list.size(); ++k) std::swap(list[k], list[below(k + 1)]);
  }

  int recent() {
    const auto count = std::ssize(statements);
    return static_cast<int>(count) - 1 - below(chance(4) ? count : std::min<int64_t>(count, 2));
  }

  DType random_dtype() {
    const DType dtype = chance(2) ? f32 : one_of(all_dtypes);
    return smooth_ ? f64 : dtype == f64 && kind_ == Kind::without_f64 ? f32 : dtype;
  }

  Shape random_shape() {
    const std::vector<Shape> large{{70'001},    {2, 66'000}, {1100, 20},  {1030, 3}, {64, 64},  {40, 130},
                                   {3, 4, 512}, {9, 1000},   {5, 48, 24}, {2, 9000}, {300, 10}, {4, 8, 16, 8}};
    if (large_) return one_of(large);
    Shape shape;
    for (int rank = one_of(std::array{0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5}); shape.size() < rank;) {
      const int size = chance(40) ? 0 : one_of(std::array{1, 1, 2, 2, 3, 4, 4, 5, 6, 8, 12, 16, 17, 32, 33});
      shape.push_back(shape.elements() * size > 3000 ? 2 : size);
    }
    return shape;
  }

  // ---- Statements

  int add(Statement statement) {
    Hosts blanks;
    for (const int operand : statement.operands) {
      blanks.push_back({shape(operand), dtype(operand), std::vector<Real>(shape(operand).elements())});
    }
    const Host blank = statement.on_host(blanks);
    statement.shape = blank.shape;
    statement.dtype = blank.dtype;
    statements.push_back(std::move(statement));
    return static_cast<int>(statements.size()) - 1;
  }

  Shape shape(int x) const { return statements[x].shape; }
  DType dtype(int x) const { return statements[x].dtype; }

  int constant(std::string text, const Host& values, const std::function<Array()>& make, bool is_tidy) {
    return add(
        {std::move(text), {}, [=](Arrays&) { return make(); }, [=](const Hosts&) { return values; }, 0, is_tidy});
  }

  int input(const Shape& size, DType type) {
    Host values = tidy(size, type, generator_());
    if (chance(10)) {
      std::ranges::fill(values.values, 1);
      return constant(
          "ones", values, [=] { return ones(size, type); }, true);
    }
    if (chance(10) && size.elements() <= 128 && type != boolean) {
      std::iota(values.values.begin(), values.values.end(), 0);
      return constant(
          "arange", values, [=] { return kiln::reshape(arange(size.elements(), type), size); }, true);
    }
    const bool odd = !smooth_ && is_float(type) && size.elements() > 0 && chance(4);
    if (odd) {
      for (const Real value : {not_a_number, infinite, -infinite, -Real{0}})
        values.values[below(size.elements())] = value;
    }
    return constant(
        "upload", values, [=] { return upload(values); }, !odd);
  }

  /// An array of this dtype that broadcasts to `size`: an earlier one if there is one.
  int fitting(Shape size, DType type, bool exactly) {
    const auto fits = [&](const Shape& own) {
      if (exactly || own.size() > size.size()) return own == size;
      for (int axis = -own.size(); axis < 0; ++axis) {
        if (own[axis] != 1 && own[axis] != size[axis]) return false;
      }
      return true;
    };
    for (int tries = 0; tries < 6; ++tries) {
      const int x = below(std::ssize(statements));
      if (fits(shape(x))) return cast_to(x, type);
      if (shape(x).elements() == size.elements()) return cast_to(reshape_to(x, size), type);
    }
    for (int axis = 0; axis < size.size(); ++axis) size[axis] = !exactly && chance(3) ? 1 : size[axis];
    return input(size, type);
  }

  int apply(const Function& function, const std::vector<int>& operands) {
    const Shape size = shape(operands[0]);
    const auto on_host = [&function, size](Hosts in) {
      for (Host& operand : in) operand = host::broadcast_to(operand, size);
      return function.on_host(in);
    };
    const int y =
        add({std::string(function.name), operands, [&function](Arrays& in) { return function(in); }, on_host});
    statements[y].ulps = function.ulps_in(dtype(y));
    return y;
  }

  /// With a weak number as the second operand.
  int apply(const Function& function, int x, int number) {
    const auto on_host = [&function, number](const Hosts& in) {
      return function.on_host({in[0], {in[0].shape, in[0].dtype, std::vector<Real>(in[0].values.size(), number)}});
    };
    const auto on_device = [&function, number](Arrays& in) { return function({in[0], number}); };
    const int y = add({fmt::format("{} {}", function.name, number), {x}, on_device, on_host});
    statements[y].ulps = function.ulps_in(dtype(y));
    return y;
  }

  int cast_to(int x, DType type) {
    if (dtype(x) == type) return x;
    return add({"astype",
                {x},
                [=](Arrays& in) { return astype(in[0], type); },
                [=](const Hosts& in) { return host::astype(in[0], type); }});
  }

  int view(std::string text, int x, const std::function<Array(const Array&)>& on_device,
           const std::function<Host(const Host&)>& on_host) {
    return add({std::move(text),
                {x},
                [=](Arrays& in) { return on_device(in[0]); },
                [=](const Hosts& in) { return on_host(in[0]); },
                0,
                statements[x].tidy});
  }

  int reshape_to(int x, const Shape& size) {
    return view(
        "reshape", x, [=](const Array& a) { return kiln::reshape(a, size); },
        [=](const Host& a) { return host::reshape(a, size); });
  }

  int tidied(int x) {
    if (smooth_ || statements[x].tidy || !is_float(dtype(x))) return x;
    const auto on_host = [](Hosts in) {
      for (Real& value : in[0].values)
        value = std::isnan(value) ? value : std::floor(std::clamp<Real>(value, -8, 8)) + 0;
      return in[0];
    };
    return add({"tidy", {x}, [](Arrays& in) { return floor(clip(in[0], -8, 8)) + 0; }, on_host, 0, true});
  }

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
    if (!function.takes(dtype(x))) return;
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
  void centre(int x) { apply(function_named(smooth_ || chance(2) ? "+" : "maximum"), {x, cast_to(fold(x), dtype(x))}); }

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

  void multiply(int x) {
    if (shape(x).size() != 2 || !is_float(dtype(x)) || shape(x)[1] > 1000 || shape(x)[0] > 2000) return;
    const int left = tidied(x), right = tidied(fitting({shape(x)[1], one_of(std::array{1, 4, 9, 32})}, dtype(x), true));
    // A sum of zeros may have either sign.
    add({"matmul",
         {left, right},
         [](Arrays& in) { return matmul(in[0], in[1]) + 0; },
         [](const Hosts& in) { return host::matmul(in[0], in[1]); }});
  }

  std::mt19937 generator_;
  Kind kind_;
  bool smooth_, large_ = false;
};

}  // namespace kiln::test
