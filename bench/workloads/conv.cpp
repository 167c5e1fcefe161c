// The five layers of Soumith Chintala's convnet-benchmarks: no padding, stride 1, square images and windows.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "../harness/check.hpp"
#include "groups.hpp"

namespace bench {
namespace {

using namespace kiln;

struct Layer {
  int64_t planes_in, planes_out, window, side, batch = 128;

  int64_t side_out() const { return side - window + 1; }

  // Row-major positions in the input, the weights and the output.
  int64_t in_x(int64_t n, int64_t c, int64_t row, int64_t column) const {
    return ((n * planes_in + c) * side + row) * side + column;
  }
  int64_t in_w(int64_t o, int64_t c, int64_t row, int64_t column) const {
    return ((o * planes_in + c) * window + row) * window + column;
  }
  int64_t in_y(int64_t n, int64_t o, int64_t row, int64_t column) const {
    return ((n * planes_out + o) * side_out() + row) * side_out() + column;
  }
};

/// The four indices of a row-major position among [any, planes, side, side].
std::array<int64_t, 4> indices_of(int64_t position, int64_t planes, int64_t side) {
  return {position / side / side / planes, position / side / side % planes, position / side % side, position % side};
}

/// The sum of term(a, i, j) over [count, side, side].
template <class Term>
double sum_over(int64_t count, int64_t side, const Term& term) {
  double total = 0;
  for (int64_t a = 0; a < count; ++a) {
    for (int64_t i = 0; i < side; ++i) {
      for (int64_t j = 0; j < side; ++j) total += term(a, i, j);
    }
  }
  return total;
}

enum Input : size_t { x, w, dy };

double output_at(const Layer& layer, Reader& read, int64_t position) {
  const auto at = indices_of(position, layer.planes_out, layer.side_out());
  return sum_over(layer.planes_in, layer.window, [&](int64_t c, int64_t i, int64_t j) {
    return read(x, layer.in_x(at[0], c, at[2] + i, at[3] + j)) * read(w, layer.in_w(at[1], c, i, j));
  });
}

double input_gradient_at(const Layer& layer, Reader& read, int64_t position) {
  const auto at = indices_of(position, layer.planes_in, layer.side);
  return sum_over(layer.planes_out, layer.window, [&](int64_t o, int64_t i, int64_t j) {
    const int64_t row = at[2] - i, column = at[3] - j;
    if (std::min(row, column) < 0 || std::max(row, column) >= layer.side_out()) return 0.0;
    return read(dy, layer.in_y(at[0], o, row, column)) * read(w, layer.in_w(o, at[1], i, j));
  });
}

double weight_gradient_at(const Layer& layer, Reader& read, int64_t position) {
  const auto at = indices_of(position, layer.planes_in, layer.window);
  return sum_over(layer.batch, layer.side_out(), [&](int64_t n, int64_t i, int64_t j) {
    return read(dy, layer.in_y(n, at[0], i, j)) * read(x, layer.in_x(n, at[1], i + at[2], j + at[3]));
  });
}

struct Pass {
  const char* name;
  bool forward, backward;
};

void convolve(const Bench& bench, Layer layer, Pass pass, Precision precision) {
  if (bench.options().smoke) layer = {3, 8, layer.window, layer.window + 5, 2};
  const Shape output{layer.batch, layer.planes_out, layer.side_out(), layer.side_out()};
  Arrays inputs{stored(random::normal({layer.batch, layer.planes_in, layer.side, layer.side})),
                stored(random::normal({layer.planes_out, layer.planes_in, layer.window, layer.window}))};
  if (pass.backward) inputs.push_back(stored(random::normal(output)));

  const auto build = [&] {
    Arrays results;
    if (pass.backward) {
      const auto projected = [&](const Arrays& at) { return sum(conv2d(at[x], at[w]) * inputs[dy]); };
      results = value_and_grad(projected, {inputs[x], inputs[w]}).grads;
    }
    if (pass.forward) results.push_back(conv2d(inputs[x], inputs[w]));
    return results;
  };

  std::vector<double (*)(const Layer&, Reader&, int64_t)> references;
  if (pass.backward) references = {input_gradient_at, weight_gradient_at};
  if (pass.forward) references.push_back(output_at);
  const auto check = [&](const Arrays& results) {
    for (size_t i = 0; i < references.size(); ++i) {
      const auto reference = [&](Reader& read, int64_t position) { return references[i](layer, read, position); };
      check_sample(results[i], inputs, reference, precision == Precision::f32 ? 3e-4 : 1e-2);
    }
  };

  const int64_t products = layer.batch * layer.side_out() * layer.side_out() * inputs[w].size();
  const double flops = 2 * static_cast<double>(products) * static_cast<double>(references.size());
  set_matmul_precision(precision);
  bench.record(bench.measure({.build = build, .check = check, .inputs = inputs, .flops = flops, .calls = 3}));
}

}  // namespace

Group conv_group() {
  const std::array<Layer, 5> layers{
      {{3, 96, 11, 128}, {64, 128, 9, 64}, {128, 128, 9, 32}, {128, 128, 7, 16}, {384, 384, 3, 13}}};
  Group group{"conv", {}};
  for (const Precision precision : {Precision::tf32, Precision::f32}) {
    const auto add = [&](size_t number, Pass pass) {
      const auto run = [=, layer = layers[number - 1]](const Bench& bench) { convolve(bench, layer, pass, precision); };
      const char* suffix = precision == Precision::f32 ? "f32" : "tf32";
      group.workloads.push_back({fmt::format("conv_L{}_{}_{}", number, pass.name, suffix), Suits::gpu, run});
    };
    for (size_t number = 1; number <= layers.size(); ++number) {
      add(number, {"forward", true, false});
      add(number, {"backward", false, true});
    }
    add(2, {"both_ways", true, true});  // for its peak of memory
  }
  return group;
}

}  // namespace bench
