// Work that memory bounds: each is written from primitives, and should cost one pass over its inputs and outputs.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "elementwise.hpp"
#include "groups.hpp"

namespace bench {
namespace {

using namespace kiln;

constexpr int64_t row_length = 1024;

Arrays random_inputs(const std::vector<Shape>& shapes) {
  Arrays inputs;
  for (const Shape& shape : shapes) inputs.push_back(stored(random::uniform(shape, 0.5, 1.5)));
  return inputs;
}

Shape rows_of(const Bench& bench, int64_t length = row_length) { return {bench.stream_length() / length, length}; }

int64_t side_of(const Bench& bench) { return std::llround(std::sqrt(static_cast<double>(bench.stream_length()))); }

void record(const Bench& bench, const Arrays& inputs, const std::function<Array()>& build, const Reference& reference,
            double tolerance = 1e-5) {
  bench.record(bench.measure({
      .build = [&] { return Arrays{build()}; },
      .check = [&](const Arrays& results) { check_sample(results[0], inputs, reference, tolerance); },
      .inputs = inputs,
  }));
}

// ---- Element-wise

template <class T>
std::vector<T> chain(const std::vector<T>& in) {
  const T &a = in[0], &b = in[1], &c = in[2];
  return {((a * b + c) * a - b) * 0.5 + c};
}

template <class T>
std::vector<T> black_scholes(const std::vector<T>& in) {
  const T &spot = in[0], &strike = in[1], &years = in[2];
  constexpr double rate = 0.02, volatility = 0.3;
  const auto cdf = [](const T& x) { return 0.5 + 0.5 * erf(x * 0.70710678); };
  const T spread = volatility * sqrt(years);
  const T d1 = (log(spot / strike) + (rate + 0.5 * volatility * volatility) * years) / spread;
  const T n1 = cdf(d1), n2 = cdf(d1 - spread), discounted = strike * exp(-rate * years);
  return {spot * n1 - discounted * n2, discounted * (1 - n2) - spot * (1 - n1)};
}

template <class T>
std::vector<T> adam(const std::vector<T>& in) {
  const T &p = in[0], &g = in[3];
  const T m = 0.9 * in[1] + 0.1 * g, v = 0.999 * in[2] + 0.001 * g * g;
  return {p - 1e-3 * m / (sqrt(v) + 1e-8), m, v};
}

Workload elementwise(const char* name, size_t arity, Arrays (*on_device)(const Arrays&),
                     Vector (*on_host)(const Vector&), int64_t extra_elements = 0) {
  const auto run = [=](const Bench& bench) {
    const Arrays inputs = random_inputs(std::vector(arity, Shape{bench.stream_length() + extra_elements}));
    bench.record(bench.measure({
        .build = [&] { return on_device(inputs); },
        .check = [&](const Arrays& results) { check_elementwise(results, inputs, on_host); },
        .inputs = inputs,
    }));
  };
  return {name, Suits::any, run};
}

void chain_offset(const Bench& bench) {
  const Arrays inputs = random_inputs(std::vector(3, Shape{bench.stream_length() + 1}));
  const auto rest = [&](size_t i) { return inputs[i](range(1, _)); };
  bench.record(bench.measure({
      .build =
          [&] {
            return chain(Arrays{rest(0), rest(1), rest(2)});
          },
      .check = [&](const Arrays& results) { check_elementwise(results, inputs, chain<double>, 1e-5, 1); },
      .inputs = inputs,
  }));
}

// ---- Through views

void jacobi(const Bench& bench) {
  const int64_t side = side_of(bench);
  const Arrays inputs = random_inputs({{side, side}});
  const auto build = [&u = inputs[0]] {
    const Index before = range(_, -2), inner = range(1, -1), after = range(2, _);
    return 0.25 * (u(before, inner) + u(after, inner) + u(inner, before) + u(inner, after));
  };
  record(bench, inputs, build, [&](Reader& read, int64_t position) {
    const int64_t centre = (position / (side - 2) + 1) * side + position % (side - 2) + 1;
    double sum = 0;
    for (const int64_t neighbour : {centre - side, centre + side, centre - 1, centre + 1}) sum += read(0, neighbour);
    return sum / 4;
  });
}

void transpose_add(const Bench& bench) {
  const int64_t side = side_of(bench);
  const Arrays inputs = random_inputs({{side, side}, {side, side}});
  const auto build = [&] { return inputs[1] + 2 * transpose(inputs[0]); };
  record(bench, inputs, build, [&](Reader& read, int64_t position) {
    return read(1, position) + 2 * read(0, position % side * side + position / side);
  });
}

// ---- Through reductions

void softmax_rows(const Bench& bench, int64_t length) {
  const Arrays inputs = random_inputs({rows_of(bench, length)});
  const auto build = [&x = inputs[0]] {
    const Array e = exp(x - max(x, -1, keepdims));
    return e / sum(e, -1, keepdims);
  };
  record(bench, inputs, build, [&](Reader& read, int64_t position) {
    double total = 0;
    for (int64_t i = 0; i < length; ++i) total += exp(read(0, position / length * length + i));
    return exp(read(0, position)) / total;
  });
}

void layer_norm_rows(const Bench& bench) {
  const Arrays inputs = random_inputs({rows_of(bench), {row_length}, {row_length}});
  const auto build = [&x = inputs[0], &gain = inputs[1], &bias = inputs[2]] {
    const Array centred = x - mean(x, -1, keepdims);
    return centred / sqrt(mean(centred * centred, -1, keepdims) + 1e-5) * gain + bias;
  };
  record(bench, inputs, build, [&](Reader& read, int64_t position) {
    const int64_t column = position % row_length;
    double average = 0, squares = 0;
    for (int64_t i = 0; i < row_length; ++i) {
      const double x = read(0, position - column + i);
      average += x / row_length;
      squares += x * x / row_length;
    }
    return (read(0, position) - average) / sqrt(squares - average * average + 1e-5) * read(1, column) + read(2, column);
  });
}

void sum_sq_diff(const Bench& bench) {
  const Arrays inputs = random_inputs(std::vector(2, Shape{bench.stream_length()}));
  const auto check = [&](const Arrays& results) {
    const std::vector<float> a = inputs[0].to_vector<float>(), b = inputs[1].to_vector<float>();
    double total = 0;
    for (size_t i = 0; i < a.size(); ++i) total += (a[i] - b[i]) * (a[i] - b[i]);
    check_close("sum", to_host(results[0]), {total}, 1e-5);
  };
  const auto build = [&a = inputs[0], &b = inputs[1]] { return Arrays{sum((a - b) * (a - b))}; };
  bench.record(bench.measure({.build = build, .check = check, .inputs = inputs}));
}

void column_sum(const Bench& bench) {
  const Arrays inputs = random_inputs({rows_of(bench), rows_of(bench)});
  const auto build = [&] { return sum(inputs[0] * inputs[1], 0); };
  record(bench, inputs, build, [size = inputs[0].size()](Reader& read, int64_t column) {
    double total = 0;
    for (int64_t i = column; i < size; i += row_length) total += read(0, i) * read(1, i);
    return total;
  });
}

}  // namespace

Group streaming_group() {
  return {"streaming",
          {
              elementwise("chain", 3, chain, chain),
              elementwise("gelu", 1, gelu, gelu),
              elementwise("black_scholes", 3, black_scholes, black_scholes),
              elementwise("adam", 4, adam, adam),
              {"jacobi", Suits::any, jacobi},
              {"transpose_add", Suits::any, transpose_add},
              {"softmax", Suits::any, [](const Bench& bench) { softmax_rows(bench, row_length); }},
              {"layer_norm", Suits::any, layer_norm_rows},
              {"sum_sq_diff", Suits::any, sum_sq_diff},
              {"column_sum", Suits::any, column_sum},
          }};
}

Group rows_group() {
  Group group{"rows", {}};
  for (const int64_t length : {10, 65, 1000, 4097, 50257}) {
    const auto run = [length](const Bench& bench) { softmax_rows(bench, length); };
    group.workloads.push_back({fmt::format("softmax_{}", length), Suits::any, run});
  }
  return group;
}

Group unaligned_group() {
  return {"unaligned", {elementwise("chain_odd", 3, chain, chain, 1), {"chain_offset", Suits::any, chain_offset}}};
}

}  // namespace bench
