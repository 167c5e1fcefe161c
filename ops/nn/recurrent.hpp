// Stacked LSTM and GRU layers, each a scan over a cell of a few lines. Weights and gate orders are PyTorch's.
#pragma once

#include "module.hpp"

namespace kiln::nn {

/// One layer's weights in one direction. The gates lie side by side along the first axis.
struct RecurrentWeights {
  Array weight_ih, weight_hh;  // [gates * hidden, inputs] and [gates * hidden, hidden]
  std::optional<Array> bias_ih{}, bias_hh{};
};

struct LSTMState {
  Array h, c;
};

struct LSTMResult {
  Array output;  // h at every step
  LSTMState state;
};

struct GRUResult {
  Array output, h;
};

/// One layer over `x` of [steps, batch, inputs], from a state of [batch, hidden].
KILN_INLINE LSTMResult lstm(const Array& x, const LSTMState& state, const RecurrentWeights& weights,
                            bool reverse = false);
KILN_INLINE GRUResult gru(const Array& x, const Array& h, const RecurrentWeights& weights, bool reverse = false);

struct RecurrentOptions {
  int64_t layers = 1;
  bool bias = true;
  bool batch_first = false;  // inputs and outputs are [batch, steps, features]
  double dropout = 0;        // between layers
  bool bidirectional = false;
};

/// What LSTM and GRU share. Each part of a state is [layers * directions, batch, hidden], and zeros if none is given.
/// An input of [steps, inputs] is one sequence, and then the state has no batch axis either.
class Recurrent : public Module {
 public:
  KILN_INLINE Members members() override;

  std::vector<RecurrentWeights> weights;  // for each layer: forward, then in reverse if bidirectional

 protected:
  struct Pass {
    Array output;
    Arrays state;
  };
  using RunLayer = Pass (*)(const Array& x, const Arrays& state, const RecurrentWeights& weights, bool reverse);

  KILN_INLINE Recurrent(std::string_view name, int gates, int64_t inputs, int64_t hidden, RecurrentOptions options);
  KILN_INLINE Array zero_state(const Array& x) const;
  KILN_INLINE Pass run(const Array& x, const Arrays& state, RunLayer run_layer) const;

 private:
  KILN_INLINE Shape state_shape(const Array& x) const;
  size_t directions() const { return options_.bidirectional ? 2 : 1; }

  std::string_view name_;
  int64_t inputs_, hidden_;
  RecurrentOptions options_;
};

struct LSTM : Recurrent {
  LSTM(int64_t inputs, int64_t hidden, RecurrentOptions options = {}) : Recurrent("LSTM", 4, inputs, hidden, options) {}
  KILN_INLINE LSTMResult operator()(const Array& x, const LSTMState& state) const;
  LSTMResult operator()(const Array& x) const { return (*this)(x, {zero_state(x), zero_state(x)}); }
};

struct GRU : Recurrent {
  GRU(int64_t inputs, int64_t hidden, RecurrentOptions options = {}) : Recurrent("GRU", 3, inputs, hidden, options) {}
  KILN_INLINE GRUResult operator()(const Array& x, const Array& h) const;
  GRUResult operator()(const Array& x) const { return (*this)(x, zero_state(x)); }
};

}  // namespace kiln::nn
