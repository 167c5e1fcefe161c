// What every move of a random program needs: chance, inputs, and statements that keep its results exact.
#pragma once

#include <numeric>

#include "../../support/functions.hpp"
#include "../../support/paper.hpp"
#include "program.hpp"

namespace kiln::test {

struct Recipe {
  /// A polynomial is all f64, and has a derivative everywhere.
  enum Numbers : uint8_t { any, without_f64, polynomial } numbers = any;
  bool heavy = false;   // with scans, batched products and convolutions
  bool to_run = false;  // short, and with no function that may be an ulp off, so that the host ends with the same bits
};

/// Fusion may change the order in which a reduction goes, so floats are made tidy before one. Then every array of a
/// program has the same bits however it is planned.
class ProgramWriter {
 public:
  Program statements;

 protected:
  ProgramWriter(unsigned seed, Recipe recipe)
      : generator_(seed), recipe_(recipe), smooth_(recipe.numbers == Recipe::polynomial), large_(chance(4)) {}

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
    return smooth_ ? f64 : dtype == f64 && recipe_.numbers == Recipe::without_f64 ? f32 : dtype;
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
    const OnPaper device(paper::gpu);  // where a shape costs nothing to learn
    Arrays operands;
    for (const int operand : statement.operands) operands.push_back(given(shape(operand), dtype(operand)));
    const Array result = statement.on_device(operands);
    statement.shape = result.shape();
    statement.dtype = result.dtype();
    statements.push_back(std::move(statement));
    return static_cast<int>(statements.size()) - 1;
  }

  Shape shape(int x) const { return statements[x].shape; }
  DType dtype(int x) const { return statements[x].dtype; }

  int constant(std::string text, const std::function<Host()>& values, const std::function<Array()>& make,
               bool is_tidy) {
    return add(
        {std::move(text), {}, [=](Arrays&) { return make(); }, [=](const Hosts&) { return values(); }, 0, is_tidy});
  }

  int input(const Shape& size, DType type) {
    const unsigned seed = generator_();
    if (chance(10)) {
      const auto values = [=] { return Host{size, type, std::vector<Real>(size.elements(), 1)}; };
      return constant(
          "ones", values, [=] { return ones(size, type); }, true);
    }
    if (chance(10) && size.elements() <= 128 && type != boolean) {
      const auto values = [=] { return tabulated(size, type, [next = 0](const Place&) mutable { return next++; }); };
      return constant(
          "arange", values, [=] { return kiln::reshape(arange(size.elements(), type), size); }, true);
    }
    std::vector<std::pair<int, Real>> odd;
    if (!smooth_ && is_float(type) && size.elements() > 0 && chance(4)) {
      for (const Real value : {not_a_number, infinite, -infinite, -Real{0}})
        odd.emplace_back(below(size.elements()), value);
    }
    const auto values = [=] {
      Host all = tidy(size, type, seed);
      for (const auto& [position, value] : odd) all.values[position] = value;
      return all;
    };
    return constant(
        "upload", values, [=] { return is_on_paper() ? given(size, type) : upload(values()); }, odd.empty());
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

  std::mt19937 generator_;
  Recipe recipe_;
  bool smooth_, large_;
};

}  // namespace kiln::test
