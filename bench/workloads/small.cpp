// Work so small that the host's path from an expression to a launch is all that counts.
#include "elementwise.hpp"
#include "groups.hpp"
#include "host_layers.hpp"
#include "recurrent_layers.hpp"

namespace bench {
namespace {

using namespace kiln;

constexpr int calls = 500;

void tiny_op(const Bench& bench) {
  const auto input = [] { return stored(random::uniform({6400})); };
  const Array a = input(), b = input(), c = input();
  const auto on_host = [](const Vector& in) { return Vector{in[0] * in[1] + in[2]}; };
  const auto check = [&](const Arrays& results) { check_elementwise(results, {a, b, c}, on_host); };
  const auto build = [&] { return Arrays{a * b + c}; };
  bench.record(bench.measure({.build = build, .check = check, .inputs = {a, b, c}, .calls = calls}));
}

void lstm_cell(const Bench& bench) {
  constexpr int64_t batch = 50, hidden = 128;
  const Array gates = stored(random::uniform({batch, 4 * hidden})), c = stored(random::uniform({batch, hidden}));
  const auto check = [&](const Arrays& results) {
    const Vectors in = to_host({gates, c}), out = to_host(results);
    for (size_t row = 0; row < batch; ++row) {
      host::State state{Vector(hidden), host::row_of(in[1], row, hidden)};
      host::lstm_gates(host::row_of(in[0], row, 4 * hidden), state);
      check_close("h", host::row_of(out[0], row, hidden), state.h, 1e-5);
      check_close("c", host::row_of(out[1], row, hidden), state.c, 1e-5);
    }
  };
  const auto build = [&] { return lstm_gates(gates, c); };
  bench.record(bench.measure({.build = build, .check = check, .inputs = {gates, c}, .calls = calls}));
}

}  // namespace

Group small_group() { return {"small", {{"tiny_op", Suits::any, tiny_op}, {"lstm_cell", Suits::any, lstm_cell}}}; }

}  // namespace bench
