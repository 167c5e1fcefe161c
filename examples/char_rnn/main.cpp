// Learns a text byte by byte with a recurrent network, and writes more of it. The recipe is that of Andrej Karpathy's
// char-rnn. The network is in model.hpp.
#include <cmath>

#include "../common.hpp"
#include "model.hpp"
#include "text.hpp"

namespace char_rnn {
namespace {

struct Options {
  Recipe recipe;
  std::string recipe_given;  // the options that set it, as they were typed
  std::string text, loop = "scan", save, resume, sample, prompt;
  int64_t epochs = 50, iterations = 0, print_every = 50, validate_every = 1000, length = 500;
  uint64_t seed = 1;
  double temperature = 1;
};

CLI::App* add_recipe(CLI::App& app, Recipe& recipe) {
  const auto positive = example::at_least(1);
  CLI::App* group = app.add_option_group("Recipe", "A checkpoint brings its own");
  group->option_defaults()->always_capture_default();
  group->add_option("--model", recipe.model, "The cell")->check(CLI::IsMember(cells));
  group->add_option("--hidden", recipe.hidden, "Units in a layer")->check(positive);
  group->add_option("--layers", recipe.layers, "Recurrent layers")->check(positive);
  group->add_option("--batch", recipe.batch, "Sequences in a batch")->check(positive);
  group->add_option("--steps", recipe.steps, "Bytes in a sequence")->check(positive);
  group->add_option("--dropout", recipe.dropout, "After each layer")->check(CLI::Range(0.0, 1.0));
  return group;
}

std::string as_options(const Recipe& recipe) {
  const auto& [model, hidden, layers, batch, steps, dropout] = recipe;
  return fmt::format("--model {} --hidden {} --layers {} --batch {} --steps {} --dropout {}", model, hidden, layers,
                     batch, steps, dropout);
}

/// What a checkpoint holds beside the arrays.
struct Notes {
  Recipe recipe;
  Vocabulary vocabulary;
  int64_t iteration = 0;

  Metadata to_metadata() const {
    return {{"char_rnn.recipe", as_options(recipe)},
            {"char_rnn.vocabulary", vocabulary.set().to_string()},
            {"char_rnn.iteration", std::to_string(iteration)}};
  }

  /// The command line may repeat the checkpoint's recipe, but not contradict it.
  static Notes of_checkpoint(const std::string& path, const std::string& recipe_given) {
    const Metadata metadata = load_safetensors_metadata(path);
    Recipe recipe;
    CLI::App parser;
    add_recipe(parser, recipe);
    const Notes notes = [&]() -> Notes {
      try {
        parser.parse(metadata.at("char_rnn.recipe"));
        return {recipe, Vocabulary(Vocabulary::Set(metadata.at("char_rnn.vocabulary"))),
                std::max<int64_t>(std::stoll(metadata.at("char_rnn.iteration")), 0)};
      } catch (const std::exception&) {
        throw FileError(fmt::format("cannot load \"{}\": it is not a checkpoint of char_rnn", path));
      }
    }();
    parser.parse(recipe_given);
    if (recipe != notes.recipe) {
      throw FileError(
          fmt::format("cannot load \"{}\" with{}: it was made with {}", path, recipe_given, as_options(notes.recipe)));
    }
    return notes;
  }
};

double learning_rate(int64_t epochs_done) { return 2e-3 * std::pow(0.97, std::max<int64_t>(epochs_done - 9, 0)); }

/// A model with all that its training has made.
struct Learner {
  Learner(const Notes& notes, const Options& options, const std::string& checkpoint)
      : notes(notes),
        model(notes.recipe, notes.vocabulary.size(), loops.at(options.loop)),
        optimizer(model, {.alpha = 0.95}) {
    if (!checkpoint.empty()) optim::load_checkpoint(checkpoint, optimizer);
  }

  /// One iteration. It only enqueues work: reading the loss is what waits for the device.
  Array step(const Batches& batches) {
    const Array window = batches[notes.iteration % batches.training()];
    optimizer.lr = learning_rate(notes.iteration / batches.training());
    model.train();
    Array loss;
    Arrays grads = nn::value_and_grad(model, [&] {
                     loss = model.loss(window, model.carried);
                     return loss * notes.recipe.steps;  // a sum over time
                   }).grads;
    optim::clip_grad_value(grads, 5);
    optimizer.step(grads, {loss});
    ++notes.iteration;
    return loss;
  }

  double validate(const Batches& batches) {
    model.eval();
    Model::State state = model.blank_state(notes.recipe.batch);
    Arrays losses;
    for (int64_t batch = batches.training(); batch < batches.count(); ++batch) {
      losses.push_back(model.loss(batches[batch], state));
      eval(losses.back(), Model::flat(state));
    }
    double total = 0;
    for (const Array& loss : losses) total += loss.item<double>();
    return total / static_cast<double>(losses.size());
  }

  /// `prompt`, and `length` bytes more. It leaves the random stream as it was, so training does not depend on it.
  std::string write(const std::string& prompt, int64_t length, double temperature) {
    const Vocabulary& vocabulary = notes.vocabulary;
    const std::string start =
        !prompt.empty() ? prompt : std::string(1, vocabulary.contains('\n') ? '\n' : vocabulary.decode(0));
    std::vector<uint8_t> tokens = vocabulary.encode(start, "the prompt");
    const random::State stream = random::state();
    model.eval();
    Model::State state = model.blank_state(1);
    std::string text = prompt;
    for (size_t t = 0; std::ssize(text) < std::ssize(prompt) + length; ++t) {
      const Array scores = model(array({tokens[t]}, {1, 1}), state);
      // With Gumbel noise added, the highest score is a draw from softmax(scores / temperature).
      const Array next = argmax(scores - temperature * log(-log(random::uniform(scores.shape(), 1e-30, 1))));
      eval(next, Model::flat(state));
      if (t + 1 < tokens.size()) continue;  // still within the prompt
      tokens.push_back(next.item<uint8_t>());
      text += vocabulary.decode(tokens.back());
    }
    random::set_state(stream);
    return text;
  }

  Notes notes;
  Model model;
  optim::RMSprop optimizer;
};

/// Prints the time and launches that a batch has taken since the last line.
class ProgressLines {
 public:
  explicit ProgressLines(int64_t iteration) : iteration_(iteration) {}

  void print(int64_t iteration, int64_t total, int64_t per_epoch, double loss) {
    const auto batches = static_cast<double>(iteration - iteration_);
    fmt::print("{}/{} (epoch {:.2f}) train_loss = {:.4f}, {:.3f} ms and {:.0f} launches a batch, {} compiles so far\n",
               iteration, total, static_cast<double>(iteration) / static_cast<double>(per_epoch), loss,
               1e3 * watch_.seconds() / batches, static_cast<double>(stats().launches - launches_) / batches,
               stats().compiles);
    *this = ProgressLines(iteration);
  }

 private:
  int64_t iteration_, launches_ = stats().launches;
  example::Stopwatch watch_;
};

std::string one_line(std::string text) {
  std::ranges::replace_if(
      text, [](char c) { return c < ' ' || c > '~'; }, ' ');
  return text;
}

void train(const Options& options) {
  if (std::error_code absent; std::filesystem::equivalent(options.save, options.text, absent)) {
    throw FileError(fmt::format("--save would overwrite the text \"{}\"", options.text));
  }
  const std::string text = options.text.empty() ? read_kiln_sources(KILN_SOURCE_DIR) : read_text(options.text);
  const Notes notes = options.resume.empty() ? Notes{options.recipe, Vocabulary::of(text)}
                                             : Notes::of_checkpoint(options.resume, options.recipe_given);
  const std::string source = options.text.empty() ? "Kiln's sources" : options.text;
  const Batches batches(notes.vocabulary.encode(text, source), notes.recipe.batch, notes.recipe.steps);
  notes.vocabulary.encode(options.prompt, "the prompt");  // better refused now than after the training
  const int64_t total = options.iterations > 0 ? options.iterations : options.epochs * batches.training();

  example::print_device();
  random::seed(options.seed);
  Learner learner(notes, options, options.resume);
  int64_t parameters = 0;
  for (const Array& parameter : learner.model.parameters()) parameters += parameter.size();
  fmt::print("text: {}, {} bytes, {} distinct; {} batches to train on and {} to validate on\n", source, text.size(),
             notes.vocabulary.size(), batches.training(), batches.count() - batches.training());
  fmt::print("model: {} x {} {}, {} parameters, {} loop\n", notes.recipe.layers, notes.recipe.hidden,
             notes.recipe.model, parameters, options.loop);

  const auto save = [&] {
    if (!options.save.empty()) optim::save_checkpoint(options.save, learner.optimizer, learner.notes.to_metadata());
  };
  const auto validate = [&] {
    fmt::print("validation loss = {:.4f} after {} iterations\n", learner.validate(batches), learner.notes.iteration);
    save();
  };
  if (!std::filesystem::is_regular_file(options.save)) save();  // a path that cannot be written shows at once

  const example::Stopwatch watch;
  ProgressLines progress(notes.iteration);
  for (int64_t i = notes.iteration + 1; i <= total; ++i) {
    const Array loss = learner.step(batches);
    const bool pause = i % options.validate_every == 0 && i < total;
    if (i <= notes.iteration + 5 || i % options.print_every == 0 || pause || i == total) {
      progress.print(i, total, batches.training(), loss.item<double>());
    }
    if (pause) {
      validate();
      fmt::print("  \"{}\"\n", one_line(learner.write("", 70, options.temperature)));
      progress = ProgressLines(i);
    }
  }
  validate();
  const double seconds = watch.seconds();
  const std::string sample = learner.write(options.prompt, options.length, options.temperature);
  fmt::print("trained for {:.1f} s; {} compiles in all\n\n{}\n", seconds, stats().compiles, sample);
}

void sample(const Options& options) {
  Learner learner(Notes::of_checkpoint(options.sample, options.recipe_given), options, options.sample);
  fmt::print(stderr, "device: {}\n", current_device().name());
  random::seed(options.seed);
  fmt::print("{}\n", learner.write(options.prompt, options.length, options.temperature));
}

}  // namespace
}  // namespace char_rnn

int main(int argc, char** argv) {
  using example::at_least;
  char_rnn::Options options;
  CLI::App app("Learns a text byte by byte with a recurrent network, and writes more of it.");
  app.option_defaults()->always_capture_default()->take_last();
  auto* text = app.add_option("--text", options.text, "The file to learn; by default Kiln's own sources");
  app.add_option("--epochs", options.epochs, "Passes over the text")->check(at_least(1));
  app.add_option("--iterations", options.iterations, "Stop at this batch, instead of after --epochs")
      ->check(at_least(1))
      ->default_str("");
  app.add_option("--loop", options.loop, "How to run the cell over time")->check(CLI::IsMember(char_rnn::loops));
  app.add_option("--seed", options.seed, "Of the random numbers");
  app.add_option("--print-every", options.print_every, "Iterations between progress lines")->check(at_least(1));
  app.add_option("--validate-every", options.validate_every, "Iterations between validations")->check(at_least(1));
  auto* save = app.add_option("--save", options.save, "Write this checkpoint at each validation");
  auto* resume = app.add_option("--resume", options.resume, "Continue from this checkpoint");
  app.add_option("--sample", options.sample, "Only write text, from this checkpoint")->excludes(text, save, resume);
  app.add_option("--prompt", options.prompt, "How the written text begins");
  app.add_option("--length", options.length, "Bytes to write")->check(at_least(0));
  app.add_option("--temperature", options.temperature, "Lower is tamer; 0 takes the likeliest byte")
      ->check(CLI::Range(0.0, 100.0));
  CLI::App* recipe = char_rnn::add_recipe(app, options.recipe);

  return example::run(app, argc, argv, [&] {
    for (const CLI::Option* option : recipe->get_options()) {
      if (*option) options.recipe_given += fmt::format(" {} {}", option->get_name(), option->results().back());
    }
    if (std::isnan(options.temperature)) throw std::invalid_argument("--temperature: nan is no number");
    kiln::set_matmul_precision(kiln::Precision::tf32);
    options.sample.empty() ? char_rnn::train(options) : char_rnn::sample(options);
  });
}
