#pragma once

#include "../../compiler/base/format.hpp"
#include "../core/creation.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
#include "../indexing/concat.hpp"
#include "../scan/scan.hpp"
#include "layers.hpp"
#include "recurrent.hpp"

// In f16 and bf16 only the operands of the products, and the results, are rounded. The gates and the state are f32.

namespace kiln::detail::recurring {

inline DType result_dtype(std::string_view op, std::vector<const Array*> parts, const nn::RecurrentWeights& weights) {
  parts.insert(parts.end(), {&weights.weight_ih, &weights.weight_hh});
  if (weights.bias_ih) parts.push_back(&*weights.bias_ih);
  if (weights.bias_hh) parts.push_back(&*weights.bias_hh);
  return common_dtype(op, parts);
}

}  // namespace kiln::detail::recurring

namespace kiln::nn {

KILN_INLINE LSTMResult lstm(const Array& x, const LSTMState& state, const RecurrentWeights& weights, bool reverse) {
  using detail::unrounded_linear, detail::widened;
  const DType dtype = detail::recurring::result_dtype("lstm", {&x, &state.h, &state.c}, weights);
  const auto cell = [&](const Arrays& carry, const Arrays& step) -> ScanResult {
    const auto [i, f, g, o] = split<4>(step[0] + unrounded_linear(carry[0], weights.weight_hh), -1);
    const Array c = sigmoid(f) * carry[1] + sigmoid(i) * tanh(g);
    const Array h = astype(sigmoid(o) * tanh(c), dtype);
    return {{h, c}, {h}};
  };
  Array projected = unrounded_linear(x, weights.weight_ih, weights.bias_ih);
  if (weights.bias_hh) projected = projected + *weights.bias_hh;
  const Arrays start{astype(state.h, dtype), widened(astype(state.c, dtype))};
  const auto [last, outputs] = scan(cell, start, {projected}, {.reverse = reverse});
  return {outputs[0], {last[0], astype(last[1], dtype)}};
}

KILN_INLINE GRUResult gru(const Array& x, const Array& h, const RecurrentWeights& weights, bool reverse) {
  using detail::unrounded_linear, detail::widened;
  const DType dtype = detail::recurring::result_dtype("gru", {&x, &h}, weights);
  const auto cell = [&](const Arrays& carry, const Arrays& step) -> ScanResult {
    const auto [xr, xz, xn] = split<3>(step[0], -1);
    const auto [hr, hz, hn] =
        split<3>(unrounded_linear(astype(carry[0], dtype), weights.weight_hh, weights.bias_hh), -1);
    const Array n = tanh(xn + sigmoid(xr + hr) * hn);
    const Array next = n + sigmoid(xz + hz) * (carry[0] - n);
    return {{next}, {astype(next, dtype)}};
  };
  const Array projected = unrounded_linear(x, weights.weight_ih, weights.bias_ih);
  const auto [last, outputs] = scan(cell, {widened(astype(h, dtype))}, {projected}, {.reverse = reverse});
  return {outputs[0], astype(last[0], dtype)};
}

KILN_INLINE Recurrent::Recurrent(std::string_view name, int gates, int64_t inputs, int64_t hidden,
                                 RecurrentOptions options)
    : name_(name), inputs_(inputs), hidden_(hidden), options_(options) {
  if (options.layers < 1 || hidden < 1) {
    throw ShapeError(detail::formatted("{}: cannot have {} layers of {} units", name, options.layers, hidden));
  }
  detail::check_probability(name, options.dropout);
  const auto draw = [&](const Shape& shape) { return detail::initial_weights(shape, hidden); };
  const int64_t width = gates * hidden;
  while (weights.size() < static_cast<size_t>(options.layers) * directions()) {
    const int64_t below = weights.size() < directions() ? inputs : hidden * static_cast<int64_t>(directions());
    weights.push_back({draw({width, below}), draw({width, hidden})});
    if (options.bias) weights.back().bias_ih = draw({width});
    if (options.bias) weights.back().bias_hh = draw({width});
  }
}

KILN_INLINE Members Recurrent::members() {
  Members members;
  for (size_t i = 0; i < weights.size(); ++i) {
    const std::string suffix = detail::formatted("_l{}{}", i / directions(), i % directions() == 1 ? "_reverse" : "");
    members.emplace_back("weight_ih" + suffix, weights[i].weight_ih);
    members.emplace_back("weight_hh" + suffix, weights[i].weight_hh);
    members.emplace_back("bias_ih" + suffix, weights[i].bias_ih);
    members.emplace_back("bias_hh" + suffix, weights[i].bias_hh);
  }
  return members;
}

KILN_INLINE Shape Recurrent::state_shape(const Array& x) const {
  const Shape shape = x.shape();
  if (shape.size() < 2 || shape.size() > 3 || shape[-1] != inputs_) {
    throw ShapeError(detail::formatted("{}: the input must be [{}, {}] or [steps, {}], not {}", name_,
                                       options_.batch_first ? "batch, steps" : "steps, batch", inputs_, inputs_,
                                       shape));
  }
  if (shape.size() == 2) return {weights.size(), hidden_};
  return {weights.size(), shape[options_.batch_first ? 0 : 1], hidden_};
}

KILN_INLINE Array Recurrent::zero_state(const Array& x) const {
  return zeros(state_shape(x), detail::promote(name_, x.dtype(), weights[0].weight_hh.dtype()));
}

KILN_INLINE Recurrent::Pass Recurrent::run(const Array& x, const Arrays& state, RunLayer run_layer) const {
  for (const Array& part : state) {
    if (part.shape() != state_shape(x)) {
      throw ShapeError(detail::formatted("{}: the input {} needs a state of {}, not {}", name_, x.shape(),
                                         state_shape(x), part.shape()));
    }
  }
  const auto in_order = [&](const Array& a) { return options_.batch_first && a.ndim() == 3 ? swapaxes(a, 0, 1) : a; };

  Array sequence = in_order(x);
  std::vector<Arrays> last(state.size());  // for each part of the state, its final value in each layer
  for (size_t layer = 0; layer < weights.size(); layer += directions()) {
    if (layer > 0) sequence = dropout(sequence, options_.dropout, training());
    Arrays outputs;
    for (size_t i = layer; i < layer + directions(); ++i) {
      Arrays start;
      for (const Array& part : state) start.push_back(part(i));
      const Pass pass = run_layer(sequence, start, weights[i], i > layer);
      outputs.push_back(pass.output);
      for (size_t part = 0; part < state.size(); ++part) last[part].push_back(pass.state[part]);
    }
    sequence = concat(outputs, -1);
  }

  Pass whole{in_order(sequence), {}};
  for (const Arrays& layers : last) whole.state.push_back(stack(layers));
  return whole;
}

KILN_INLINE LSTMResult LSTM::operator()(const Array& x, const LSTMState& state) const {
  const Pass pass =
      run(x, {state.h, state.c}, [](const Array& x, const Arrays& start, const RecurrentWeights& w, bool reverse) {
        const auto [output, last] = lstm(x, {start[0], start[1]}, w, reverse);
        return Pass{output, {last.h, last.c}};
      });
  return {pass.output, {pass.state[0], pass.state[1]}};
}

KILN_INLINE GRUResult GRU::operator()(const Array& x, const Array& h) const {
  const Pass pass = run(x, {h}, [](const Array& x, const Arrays& start, const RecurrentWeights& w, bool reverse) {
    const auto [output, last] = gru(x, start[0], w, reverse);
    return Pass{output, {last}};
  });
  return {pass.output, pass.state[0]};
}

}  // namespace kiln::nn
