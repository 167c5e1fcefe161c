// What each rank does in the tests of ranks.cmake: mpirun -n 2 mpi_ranks SCENE.
#include <chrono>
#include <cmath>
#include <kiln/mpi.hpp>

using namespace kiln;

namespace {

void require(bool holds, std::string_view what) {
  if (!holds) throw Error(fmt::format("wrong {}", what));
}

void collectives(const mpi::World& world) {
  const int rank = world.rank();
  const Array mine = array({rank, 10 * rank});
  const Arrays sums =
      world.all_reduce({mine, array({0.5F}, Shape{}), zeros({0, 3}), array({200}, u8), array({1.5}, f16), mine});
  require(sums[0].to_vector<int>() == std::vector{1, 10} && sums[5].to_vector<int>() == std::vector{1, 10}, "sum");
  require(sums[1].ndim() == 0 && sums[1].item<float>() == 1 && sums[2].shape() == Shape{0, 3}, "shapes");
  require(sums[3].dtype() == u8 && sums[3].item<int>() == 144, "wrapping sum");
  require(sums[4].dtype() == f16 && sums[4].item<float>() == 3, "f16 sum");
  require(world.all_reduce(mine, mpi::Reduce::mean).to_vector<float>() == std::vector{0.5F, 5.0F}, "mean");
  const Arrays means = world.all_reduce(Arrays{array({3e38F}), array({2'000'000'000})}, mpi::Reduce::mean);
  require(means[0].item<float>() == 3e38F && means[1].item<float>() == 2e9F, "mean of large numbers");
  require(world.broadcast(mine, 1).to_vector<int>() == std::vector{1, 10}, "broadcast");
  require(mine.to_vector<int>()[0] == rank, "argument afterwards");
}

/// More than a device with little memory can allocate at once.
void buckets(const mpi::World& world) {
  constexpr int64_t count = 25 << 20;
  const Arrays sums = world.all_reduce(
      Arrays{full({count}, 1.0F), array({5}), full({count}, 2.0F), full({count}, 3.0F), array({4.0F})});
  const std::array expected{2.0F, 10.0F, 4.0F, 6.0F, 8.0F};
  for (size_t k = 0; k < sums.size(); ++k)
    require(sums[k](0).item<float>() == expected[k] && sums[k](-1).item<float>() == expected[k], "sum");
}

void training(const mpi::World& world) {
  random::seed(1);
  const Array x = random::normal({16, 4}), labels = argmax(x, -1);
  eval(x, labels);
  random::seed(static_cast<uint64_t>(world.rank()));
  nn::Sequential shared{nn::Linear(4, 8), nn::Tanh(), nn::Linear(8, 4)};
  world.broadcast(shared);
  nn::Sequential alone = shared;
  const Arrays start = shared.parameters();

  optim::SGD shared_sgd(shared, {.lr = 0.1, .momentum = 0.9}), alone_sgd(alone, {.lr = 0.1, .momentum = 0.9});
  const Index half = range(8 * world.rank(), 8 * world.rank() + 8);
  for (int step = 0; step < 20; ++step) {
    const Arrays grads =
        nn::value_and_grad(shared, [&] { return nn::cross_entropy(shared(x(half)), labels(half)); }).grads;
    shared_sgd.step(world.all_reduce(grads, mpi::Reduce::mean));
    alone_sgd.step(nn::value_and_grad(alone, [&] { return nn::cross_entropy(alone(x), labels); }));
  }

  const auto distance = [](const Arrays& a, const Arrays& b) {
    float most = 0;
    for (size_t i = 0; i < a.size(); ++i) {
      const auto u = a[i].to_vector<float>(), v = b[i].to_vector<float>();
      for (size_t j = 0; j < u.size(); ++j) most = std::abs(u[j] - v[j]) <= most ? most : std::abs(u[j] - v[j]);
    }
    return most;
  };
  const Arrays learnt = shared.parameters();
  fmt::print("two ranks differ from one by {}\n", distance(learnt, alone.parameters()));
  require(distance(learnt, start) > 0.1F && distance(learnt, alone.parameters()) < 1e-5F, "training");
  require(distance(learnt, world.broadcast(learnt)) == 0, "agreement between the ranks");
}

/// Not a test: the source of the figures in docs/mpi.md.
void timing(const mpi::World& world) {
  for (const int64_t megabytes : {1, 100}) {
    const Array x = random::uniform({megabytes * 250'000});
    std::vector<std::chrono::duration<double, std::milli>> times(11);
    eval(x);
    for (auto& time : times) {
      world.barrier();
      const auto start = std::chrono::steady_clock::now();
      eval(world.all_reduce(x));
      kiln::sync();
      time = std::chrono::steady_clock::now() - start;
    }
    std::ranges::sort(times);
    if (world.rank() == 0) fmt::print("{}: {} MB in {:.2f} ms\n", current_device().name(), megabytes, times[5].count());
  }
}

void one_throws(const mpi::World& world) {
  if (world.rank() == 1) throw Error("the disk is on fire");
  world.all_reduce(array({1}));
}

void one_leaves(const mpi::World& world) {
  if (world.rank() == 0) world.all_reduce(array({1}));
}

void shapes_differ(const mpi::World& world) { world.all_reduce(zeros({world.rank() + 1})); }

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(const mpi::World&)> scenes{
      {"collectives", collectives}, {"buckets", buckets},       {"training", training},          {"timing", timing},
      {"one_throws", one_throws},   {"one_leaves", one_leaves}, {"shapes_differ", shapes_differ}};
  mpi::run([&](const mpi::World& world) {
    require(argc == 2 && scenes.contains(argv[1]) && world.size() == 2, "use: mpirun -n 2 mpi_ranks SCENE");
    world.spread_over_devices();
    scenes.at(argv[1])(world);
  });
  return 0;
}
