// Recurrent layers as a user writes them: a cell, and a loop over time around it.
#pragma once

#include <cstdint>
#include <span>

#include "../harness/check.hpp"
#include "host_layers.hpp"

namespace bench {

/// The new h and c, from gates in the order i, f, o, g.
Arrays lstm_gates(const Array& gates, const Array& c);

struct Cell {
  int64_t gates;
  size_t states;  // h is the first
  size_t biases;  // as many as the peer's model has
  Arrays (*step)(const Array& from_input, const Array& from_state, const Arrays& state);
  host::Cell on_host;
};
extern const Cell lstm, normed_lstm, gru;

enum class Loop : uint8_t { scan, plain };

/// Layers of one cell, each of which multiplies its whole input before its loop.
struct Stack {
  Cell cell;
  size_t layers;
  int64_t inputs, hidden;

  size_t arrays_per_layer() const { return 2 + cell.biases; }

  /// Evaluated, and uniform in [-bound, bound).
  Arrays random_weights(double bound, kiln::DType dtype) const;

  /// [steps, batch, inputs] to [steps, batch, hidden]. Further arrays after the layers' weights are ignored.
  Array operator()(Array x, std::span<const Array> weights, Loop loop) const;

  /// The same for one row of the batch.
  Vectors on_host(Vectors steps, std::span<const Vector> weights) const;
};

}  // namespace bench
