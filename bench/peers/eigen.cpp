// Eigen at its best: built for this processor, on every core, in blocks small enough for temporaries to stay in cache.
#include <Eigen/Dense>
#include <unsupported/Eigen/SpecialFunctions>

#include "peer.hpp"

namespace bench {
namespace {

constexpr int block = 1024, blocks = stream_length / block;
using Block = Eigen::Array<float, block, 1>;
using Blocks = Eigen::Array<float, block, Eigen::Dynamic>;  // a column is a row of the workload's array
using Square = Eigen::ArrayXXf;

Blocks random_blocks() { return Blocks::Random(block, blocks) / 2 + 1; }
Square random_square() { return Square::Random(stream_side, stream_side) / 2 + 1; }

double time_call(const std::function<void()>& call, int calls = 20) {
  const auto no_wait = [] {};
  return time_peer(call, no_wait, calls);
}

template <class Body>
double time_loop(int count, const Body& body) {
  return time_call([&] {
#pragma omp parallel for
    for (int i = 0; i < count; ++i) body(i);
  });
}

double chain(const std::string&) {
  const Blocks a = random_blocks(), b = random_blocks(), c = random_blocks();
  Blocks y(block, blocks);
  return time_loop(
      blocks, [&](int i) { y.col(i) = ((a.col(i) * b.col(i) + c.col(i)) * a.col(i) - b.col(i)) * 0.5F + c.col(i); });
}

double gelu(const std::string&) {
  const Blocks in = random_blocks();
  Blocks y(block, blocks);
  return time_loop(blocks, [&](int i) {
    const auto x = in.col(i);
    y.col(i) = 0.5F * x * (1 + tanh(0.79788456F * (x + 0.044715F * x * x * x)));
  });
}

double black_scholes(const std::string&) {
  constexpr float rate = 0.02F, volatility = 0.3F;
  const Blocks spot = random_blocks(), strike = random_blocks(), years = random_blocks();
  Blocks call(block, blocks), put(block, blocks);
  return time_loop(blocks, [&](int i) {
    const Block spread = volatility * sqrt(years.col(i));
    const Block d1 = (log(spot.col(i) / strike.col(i)) + (rate + volatility * volatility / 2) * years.col(i)) / spread;
    const Block n1 = 0.5F + 0.5F * erf(d1 * 0.70710678F), n2 = 0.5F + 0.5F * erf((d1 - spread) * 0.70710678F);
    const Block discounted = strike.col(i) * exp(-rate * years.col(i));
    call.col(i) = spot.col(i) * n1 - discounted * n2;
    put.col(i) = discounted * (1 - n2) - spot.col(i) * (1 - n1);
  });
}

double adam(const std::string&) {
  const Blocks p = random_blocks(), m = random_blocks(), v = random_blocks(), g = random_blocks();
  Blocks new_p(block, blocks), new_m(block, blocks), new_v(block, blocks);
  return time_loop(blocks, [&](int i) {
    new_m.col(i) = 0.9F * m.col(i) + 0.1F * g.col(i);
    new_v.col(i) = 0.999F * v.col(i) + 0.001F * g.col(i) * g.col(i);
    new_p.col(i) = p.col(i) - 1e-3F * new_m.col(i) / (sqrt(new_v.col(i)) + 1e-8F);
  });
}

double jacobi(const std::string&) {
  constexpr int n = stream_side - 2;
  const Square u = random_square();
  Square y(n, n);
  return time_loop(n, [&](int i) {
    y.col(i) =
        0.25F * (u.col(i).segment(1, n) + u.col(i + 2).segment(1, n) + u.col(i + 1).head(n) + u.col(i + 1).tail(n));
  });
}

double transpose_add(const std::string&) {
  constexpr int tile = 64, tiles = stream_side / tile;
  const Square a = random_square(), b = random_square();
  Square y(stream_side, stream_side);
  return time_loop(tiles * tiles, [&](int i) {
    const int row = i % tiles * tile, column = i / tiles * tile;
    const Eigen::Array<float, tile, tile> near = a.block<tile, tile>(column, row);
    y.block<tile, tile>(row, column) = b.block<tile, tile>(row, column) + 2 * near.transpose();
  });
}

double softmax(const std::string&) {
  const Blocks x = random_blocks();
  Blocks y(block, blocks);
  return time_loop(blocks, [&](int i) {
    const Block e = exp(x.col(i) - x.col(i).maxCoeff());
    y.col(i) = e / e.sum();
  });
}

double layer_norm(const std::string&) {
  const Blocks x = random_blocks();
  const Block gain = Block::Random(), bias = Block::Random();
  Blocks y(block, blocks);
  return time_loop(blocks, [&](int i) {
    const Block centred = x.col(i) - x.col(i).mean();
    y.col(i) = centred / std::sqrt(centred.square().mean() + 1e-5F) * gain + bias;
  });
}

// The reductions leave a few partial sums, too few for their adding up to count.
constexpr int parts = 64, blocks_per_part = blocks / parts;

double sum_sq_diff(const std::string&) {
  const Blocks a = random_blocks(), b = random_blocks();
  Eigen::ArrayXf partial(parts);
  return time_loop(parts, [&](int part) {
    const int first = part * blocks_per_part;
    partial[part] = (a.middleCols(first, blocks_per_part) - b.middleCols(first, blocks_per_part)).square().sum();
  });
}

double column_sum(const std::string&) {
  const Blocks a = random_blocks(), b = random_blocks();
  Blocks partial(block, parts);
  return time_loop(parts, [&](int part) {
    Block total = Block::Zero();
    for (int i = part * blocks_per_part; i < (part + 1) * blocks_per_part; ++i) total += a.col(i) * b.col(i);
    partial.col(part) = total;
  });
}

double gemm(const std::string&) {
  const Eigen::MatrixXf a = Eigen::MatrixXf::Random(gemm_side, gemm_side);
  const Eigen::MatrixXf b = Eigen::MatrixXf::Random(gemm_side, gemm_side);
  Eigen::MatrixXf c(gemm_side, gemm_side);
  return time_call([&] { c.noalias() = a * b; }, 10);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  using namespace bench;
  const PeerWorkloads workloads{{"chain", chain},
                                {"gelu", gelu},
                                {"black_scholes", black_scholes},
                                {"adam", adam},
                                {"jacobi", jacobi},
                                {"transpose_add", transpose_add},
                                {"softmax", softmax},
                                {"layer_norm", layer_norm},
                                {"sum_sq_diff", sum_sq_diff},
                                {"column_sum", column_sum},
                                {"gemm_1024_f32", gemm}};
  return run_peer("Eigen", workloads, argc, argv);
}
