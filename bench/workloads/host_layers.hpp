// Layers as plain loops in double precision, one sample at a time: what training steps are checked against.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace bench::host {

using Vector = std::vector<double>;
using Vectors = std::vector<Vector>;

Vector row_of(const Vector& matrix, size_t row, size_t length);

/// bias + x times weights, which are [inputs, outputs].
Vector affine(const Vector& x, const Vector& weights, Vector bias);

double cross_entropy(const Vector& logits, size_t label);

/// Convolution of square planes, bias, tanh, and the maximum over each square of `pool` by `pool`.
Vector convolve_tanh_pool(const Vector& x, size_t side, const Vector& weights, const Vector& bias, size_t window,
                          size_t pool);

struct State {
  Vector h, c;
};

void lstm_gates(const Vector& gates, State& state);

/// A cell takes the products of the step's input and of h with their weights.
using Cell = void (*)(const Vector& from_input, const Vector& from_state, State& state);
void lstm(const Vector& from_input, const Vector& from_state, State& state);
void normed_lstm(const Vector& from_input, const Vector& from_state, State& state);
void gru(const Vector& from_input, const Vector& from_state, State& state);

/// The h of each step. `weights` are those of the input, those of the state, and then each bias.
Vectors recur(Cell cell, const Vectors& steps, std::span<const Vector> weights);

}  // namespace bench::host
