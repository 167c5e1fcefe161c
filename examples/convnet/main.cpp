// Classifies 28 x 28 pictures with a small convolutional network. Under `mpirun -n N` each rank takes its share of
// every batch, and the ranks add up their gradients.
#include "../common.hpp"
#include "idx.hpp"

#ifdef CONVNET_MPI
#include <kiln/mpi.hpp>
#endif

using namespace kiln;

namespace {

constexpr int classes = 10;

struct Options {
  std::string data = "/usr/share/datasets/fashion-mnist", save;
  int64_t epochs = 5, batch = 128;
  uint64_t seed = 1;
};

nn::Sequential network() {
  // clang-format off
  return {nn::Conv2d(1, 32, 5),  nn::Tanh(), nn::MaxPool2d(3),
          nn::Conv2d(32, 64, 5), nn::Tanh(), nn::MaxPool2d(2),
          nn::Flatten(),
          nn::Linear(256, 200),  nn::Tanh(),
          nn::Linear(200, classes)};
  // clang-format on
}

/// Pictures and their labels, as bytes on the device.
struct Samples {
  Samples(const std::string& folder, const std::string& part) {
    const idx::Bytes pictures = idx::read(idx::find(folder, part + "-images", 3), {28, 28});
    const std::filesystem::path label_file = idx::find(folder, part + "-labels", 1);
    const idx::Bytes answers = idx::read(label_file, {});
    count = pictures.shape[0];
    if (const int highest = std::ranges::max(answers.values); answers.shape[0] != count || highest >= classes) {
      throw FileError(fmt::format("cannot load \"{}\": it must hold {} labels below {}, and holds {} up to {}",
                                  label_file.string(), count, classes, answers.shape[0], highest));
    }
    images = array(pictures.values, {count, 1, 28, 28});
    labels = array(answers.values);
  }

  int64_t count;
  Array images, labels;
};

double accuracy(nn::Sequential& net, const Samples& test) {
  constexpr int64_t batch = 1000;
  int64_t right = 0;
  for (int64_t first = 0; first < test.count; first += batch) {
    const Index part = range(first, first + batch);
    right += sum(argmax(net(test.images(part) / 255), -1) == test.labels(part)).item<int64_t>();
  }
  return static_cast<double>(right) / static_cast<double>(test.count);
}

/// The processes that train together. By default there is one.
struct Team {
  int rank = 0, size = 1;
  std::function<Arrays(const Arrays&)> add_up = std::identity{};
};

void train(const Options& options, const Team& team) {
  const Samples training(options.data, "train"), test(options.data, "t10k");
  example::print_device();
  set_matmul_precision(Precision::tf32);
  random::seed(options.seed);  // so every rank has the same weights, and shuffles alike
  nn::Sequential net = network();
  optim::SGD sgd(net, {.lr = 0.05, .momentum = 0.9});
  const auto save = [&] {
    if (team.rank == 0 && !options.save.empty()) nn::save(options.save, net);
  };
  if (!std::filesystem::is_regular_file(options.save)) save();  // a path that cannot be written shows at once

  for (int64_t epoch = 1; epoch <= options.epochs; ++epoch) {
    const example::Stopwatch watch;
    const Arrays batches = optim::shuffled_batches(training.count, options.batch);
    int64_t done = 0;
    for (const Array& batch : batches) {
      const int64_t size = batch.size();
      const Array share = batch(range(size * team.rank / team.size, size * (team.rank + 1) / team.size));
      const Array x = take(training.images, share, 0) / 255, y = take(training.labels, share, 0);
      auto [loss, sums] = nn::value_and_grad(
          net, [&] { return nn::cross_entropy(net(x), y, {.reduction = nn::Reduction::sum}) / size; });

      sums.push_back(loss);  // it travels with the gradients
      sums = team.add_up(sums);
      loss = sums.back();
      sums.pop_back();
      sgd.step(sums, {loss});

      if ((++done % 100 == 0 || done == std::ssize(batches)) && team.rank == 0) {
        const auto value = loss.item<double>();
        fmt::print("epoch {}, batch {}/{}: train_loss = {:.4f}, {:.3f} ms a batch\n", epoch, done, batches.size(),
                   value, 1e3 * watch.seconds() / static_cast<double>(done));
      }
    }
    if (team.rank == 0) fmt::print("test accuracy = {:.2f}%\n", 100 * accuracy(net, test));
    save();
  }
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  CLI::App app("Trains a convolutional network on Fashion-MNIST, or on other pictures in its format.");
  app.option_defaults()->always_capture_default();
  app.add_option("--data", options.data, "The folder of the four IDX files");
  app.add_option("--epochs", options.epochs, "Passes over the pictures")->check(example::at_least(1));
  app.add_option("--batch", options.batch, "Pictures in a batch, over all ranks")->check(example::at_least(1));
  app.add_option("--seed", options.seed, "Of the random numbers");
  app.add_option("--save", options.save, "Write the weights to this safetensors file after each epoch");

  return example::run(app, argc, argv, [&] {
#ifdef CONVNET_MPI
    mpi::run([&](const mpi::World& world) {
      if (app.count("--device") == 0) world.spread_over_devices();
      train(options, {world.rank(), world.size(), [&](const Arrays& parts) { return world.all_reduce(parts); }});
    });
#else
    train(options, {});
#endif
  });
}
