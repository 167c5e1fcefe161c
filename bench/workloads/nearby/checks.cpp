#include "checks.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "../elementwise.hpp"

namespace bench::nearby {
namespace {

constexpr double in_f64 = 1e-12, in_f32 = 1e-4, in_tf32_or_f16 = 1e-2, in_bf16 = 5e-2;

/// `count` elements of an input, `step` apart.
Vector line(Reader& read, size_t input, int64_t first, int64_t count, int64_t step = 1) {
  Vector values;
  for (int64_t i = 0; i < count; ++i) values.push_back(read(input, first + i * step));
  return values;
}

double dot(const Vector& a, const Vector& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

double sum_of_exps(const Vector& values) {
  double total = 0;
  for (const double value : values) total += exp(value);
  return total;
}

/// The mean and the variance.
Vector moments(const Vector& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  return {mean, dot(values, values) / count - mean * mean};
}

/// An element of the first input times the transpose of the second.
double product_of_rows(const Arrays& in, Reader& read, int64_t position) {
  const int64_t columns = in[1].shape()[0], depth = in[1].shape()[1];
  return dot(line(read, 0, position / columns * depth, depth), line(read, 1, position % columns * depth, depth));
}

/// Calls visit(i, j) for the places within 1 of (row, column) that lie in a square of `side`.
template <class Visit>
void around(int64_t row, int64_t column, int64_t side, const Visit& visit) {
  for (int64_t i = std::max<int64_t>(row - 1, 0); i <= std::min(row + 1, side - 1); ++i) {
    for (int64_t j = std::max<int64_t>(column - 1, 0); j <= std::min(column + 1, side - 1); ++j) visit(i, j);
  }
}

}  // namespace

void check_gelu(const Arrays& in, const Arrays& out) { check_elementwise(out, in, gelu, in_bf16); }

void check_chain(const Arrays& in, const Arrays& out) {
  const auto formula = [](const Vector& v) { return Vector{exp(v[0]) * v[1] + v[0]}; };
  check_elementwise(out, in, formula, in_f64);
}

void check_softmax_middle(const Arrays& in, const Arrays& out) {
  const int64_t length = in[0].shape()[1], step = in[0].shape()[2];
  const auto reference = [&](Reader& read, int64_t position) {
    const double own = exp(read(0, position));
    return own / sum_of_exps(line(read, 0, position - position / step % length * step, length, step));
  };
  check_sample(out[0], in, reference, in_f32);
}

void check_rms_norm_grad(const Arrays& in, const Arrays& out) {
  const Vector gain = to_host(in[1]);
  const size_t width = gain.size();
  Vector x = to_host(in[0]), of_gain(width);
  for (size_t first = 0; first < x.size(); first += width) {  // each row becomes its gradient
    double squares = 0, weighted = 0;
    for (size_t j = 0; j < width; ++j) {
      const double share = x[first + j] * x[first + j] / static_cast<double>(width);
      squares += share;
      weighted += share * gain[j] * gain[j];
    }
    squares += 1e-6;
    for (size_t j = 0; j < width; ++j) {
      of_gain[j] += 2 * gain[j] * x[first + j] * x[first + j] / squares;
      x[first + j] *= 2 * (gain[j] * gain[j] - weighted / squares) / squares;
    }
  }
  const auto reference = [&](Reader&, int64_t position) { return x[static_cast<size_t>(position)]; };
  check_sample(out[0], {}, reference, in_bf16);
  check_close("gradient of the gain", to_host(out[1]), of_gain, in_bf16);
}

void check_batch_norm(const Arrays& in, const Arrays& out) {
  const int64_t batch = in[0].shape()[0], image = in[0].size() / batch, plane = image / in[0].shape()[1];
  const auto reference = [&](Reader& read, int64_t position) {
    Vector channel;
    for (int64_t n = 0; n < batch; ++n) {
      const Vector part = line(read, 0, n * image + position % image / plane * plane, plane);
      channel.insert(channel.end(), part.begin(), part.end());
    }
    const Vector m = moments(channel);
    return std::max((read(0, position) - m[0]) / sqrt(m[1] + 1e-5), 0.0);
  };
  check_sample(out[0], in, reference, in_f32);
}

void check_argmax_rows(const Arrays& in, const Arrays& out) {
  const auto reference = [width = in[0].shape()[1]](Reader& read, int64_t row) {
    const Vector values = line(read, 0, row * width, width);
    return static_cast<double>(std::ranges::max_element(values) - values.begin());
  };
  check_sample(out[0], in, reference, 0);
}

void check_sum_of_3(const Arrays& in, const Arrays& out) {
  const auto reference = [](Reader& read, int64_t row) {
    const Vector values = line(read, 0, 3 * row, 3);
    return sqrt(dot(values, values));
  };
  check_sample(out[0], in, reference, in_f32);
}

void check_mean_and_var(const Arrays& in, const Arrays& out) {
  check_close("mean and variance", {to_host(out[0])[0], to_host(out[1])[0]}, moments(to_host(in[0])), 1e-5);
}

void check_permute_4d(const Arrays& in, const Arrays& out) {
  const auto reference = [shape = in[0].shape()](Reader& read, int64_t position) {
    const int64_t c = position % shape[2], a = position / shape[2] % shape[0], rest = position / shape[2] / shape[0];
    return 2 * read(0, ((a * shape[1] + rest % shape[1]) * shape[2] + c) * shape[3] + rest / shape[1]);
  };
  check_sample(out[0], in, reference, 0);
}

void check_gather_rows(const Arrays& in, const Arrays& out) {
  const std::vector<int32_t> rows = in[1].to_vector<int32_t>();
  const auto reference = [&rows, width = in[0].shape()[1]](Reader& read, int64_t position) {
    return 2 * read(0, rows[static_cast<size_t>(position / width)] * width + position % width);
  };
  check_sample(out[0], in, reference, 0);
}

/// The windows are centred on even rows and columns. An element gets twice itself from each whose maximum it is.
void check_max_pool_grad(const Arrays& in, const Arrays& out) {
  const auto reference = [side = in[0].shape()[3]](Reader& read, int64_t position) {
    const int64_t within = position % (side * side), plane = position - within;
    const double own = read(0, position);
    double gradient = 0;
    around(within / side, within % side, side, [&](int64_t row, int64_t column) {
      if (row % 2 != 0 || column % 2 != 0) return;
      double largest = own;
      around(row, column, side,
             [&](int64_t i, int64_t j) { largest = std::max(largest, read(0, plane + i * side + j)); });
      if (largest == own) gradient += 2 * own;
    });
    return gradient;
  };
  check_sample(out[0], in, reference, in_f32);
}

void check_sort_rows(const Arrays& in, const Arrays& out) {
  const auto reference = [width = in[0].shape()[1]](Reader& read, int64_t position) {
    Vector values = line(read, 0, position / width * width, width);
    std::ranges::nth_element(values, values.begin() + position % width);
    return values[static_cast<size_t>(position % width)];
  };
  check_sample(out[0], in, reference, 0);
}

/// Whole rows, because a sample would hardly ever fall on a label.
void check_cross_entropy_grad(const Arrays& in, const Arrays& out) {
  const std::vector<int32_t> labels = in[1].to_vector<int32_t>();
  const size_t rows = labels.size();
  for (const size_t row : {size_t{0}, rows / 3, rows - 1}) {
    Vector expected = to_host(in[0](row));
    const double total = sum_of_exps(expected), share = 1 / static_cast<double>(rows);
    for (double& value : expected) value = share * exp(value) / total;
    expected[static_cast<size_t>(labels[row])] -= share;
    check_close("row of the gradient", to_host(out[0](row)), expected, 1e-5);
  }
}

void check_gemm_mlp(const Arrays& in, const Arrays& out) {
  const auto reference = [&](Reader& read, int64_t position) {
    const double x = product_of_rows(in, read, position) + read(2, position % in[2].size());
    return 0.5 * x * (1 + erf(x / sqrt(2.0)));
  };
  check_sample(out[0], in, reference, in_bf16);
}

void check_gemm_transposed(const Arrays& in, const Arrays& out) {
  const auto reference = [&](Reader& read, int64_t position) { return product_of_rows(in, read, position); };
  check_sample(out[0], in, reference, in_bf16);
}

void check_gemm(const Arrays& in, const Arrays& out) {
  const auto reference = [side = in[0].shape()[0]](Reader& read, int64_t position) {
    return dot(line(read, 0, position / side * side, side), line(read, 1, position % side, side, side));
  };
  check_sample(out[0], in, reference, in_f64);
}

/// Windows of 3 x 3 with a padding of 1, as many planes out as in, and any number of groups.
void check_conv(const Arrays& in, const Arrays& out) {
  const int64_t planes = in[0].shape()[1], side = in[0].shape()[3], group = in[1].shape()[1];
  const auto reference = [&](Reader& read, int64_t position) {
    const int64_t row = position / side % side, column = position % side, plane = position / side / side;
    double total = 0;
    for (int64_t c = 0; c < group; ++c) {
      const int64_t from = plane - plane % group + c, window = plane % planes * group + c;
      around(row, column, side, [&](int64_t i, int64_t j) {
        total += read(0, (from * side + i) * side + j) * read(1, (window * 3 + i - row + 1) * 3 + j - column + 1);
      });
    }
    return total;
  };
  check_sample(out[0], in, reference, in_tf32_or_f16);
}

}  // namespace bench::nearby
