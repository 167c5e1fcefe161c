// Checks of results against the host, in double precision. Each throws std::runtime_error if the result is wrong.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "bench.hpp"

namespace bench {

using Vector = std::vector<double>;
using Vectors = std::vector<Vector>;

Vector to_host(const Array& x);
Vectors to_host(const Arrays& arrays);

/// Each element may be off by `tolerance` times its own size or the typical size, whichever is more. Where
/// rounding can send an element another way altogether, the share `strays` of them may be off by more.
void check_close(std::string_view what, const Vector& found, const Vector& expected, double tolerance,
                 double strays = 0);

/// The norm of the difference may be `tolerance` times that of `expected`: for long computations in 16 bits.
void check_norm(std::string_view what, const Vector& found, const Vector& expected, double tolerance);

/// Reads elements of arrays that are too large to download. A reference runs twice: the first time the reader only
/// notes the positions, so they must not depend on the values.
class Reader {
 public:
  explicit Reader(const Arrays& inputs) : inputs_(inputs), positions_(inputs.size()), next_(inputs.size()) {}

  /// The element of an input at a row-major position.
  double operator()(size_t input, int64_t position) {
    if (!values_.empty()) return values_[input][next_[input]++];
    positions_[input].push_back(position);
    ++reads_;
    return 1;
  }

  int64_t reads() const { return reads_; }

  /// Ends the first run.
  void fetch();

 private:
  const Arrays& inputs_;
  std::vector<std::vector<int64_t>> positions_;
  std::vector<size_t> next_;
  Vectors values_;
  int64_t reads_ = 0;
};

/// What the result holds at a row-major position.
using Reference = std::function<double(Reader& read, int64_t position)>;

/// Checks the first and last elements of `result`, and as many random ones as are cheap to work out.
void check_sample(const Array& result, const Arrays& inputs, const Reference& reference, double tolerance);

/// Checks each of `gradients` against finite differences of `loss`: along itself, which shows a wrong scale, and along
/// a random direction, which shows wrong elements. The latter may be off by `noise` times the gradient's norm.
void check_gradients(const std::function<double(const Vectors&)>& loss, Vectors at, const Vectors& gradients,
                     double noise);

}  // namespace bench
