// Talks with a model of the Llama family, from a folder as Hugging Face gives it.
#include <iostream>

#include "../common.hpp"
#include "dialogue.hpp"
#include "llama.hpp"

namespace {

using namespace chat;

const std::map<std::string, DType> dtypes{{"f32", f32}, {"bf16", bf16}, {"f16", f16}};

struct Options {
  std::string folder;
  std::optional<std::string> prompt, system;
  bool raw = false, ids = false;
  std::string dtype = "f32";
  int64_t context = 2048, length = 512;
  nn::SampleOptions sampling{.temperature = 0.2, .top_k = 50, .top_p = 0.9};
  uint64_t seed = 1;
};

/// A model, and the text that it continues.
class Writer {
 public:
  Writer(const Options& options, const Tokenizer& tokenizer, Tokens ends)
      : options_(options),
        tokenizer_(tokenizer),
        ends_(std::move(ends)),
        model_(load_llama(options.folder, dtypes.at(options.dtype), options.context)) {}

  void add(const Tokens& tokens) { unread_ += tokens; }

  /// Prints each token as it comes, and then the speed.
  void write() {
    const int64_t prompt = std::ssize(unread_), room = model_.context() - model_.length() - prompt + 1;
    if (prompt == 0) throw std::runtime_error("the prompt is empty");
    if (room < 1) {
      throw std::runtime_error(fmt::format("the text has {} tokens, and the context (--context) holds {}",
                                           model_.length() + prompt, model_.context()));
    }
    const example::Stopwatch clock;
    std::vector<double> times;  // at which each token was known
    bool ended = false;
    while (std::ssize(times) < std::min(options_.length, room)) {
      const int token = next();
      times.push_back(clock.seconds());
      ended = std::ranges::count(ends_, token) > 0;
      if (ended) break;
      show(token);
      unread_.push_back(token);
    }
    example::stream("\n");
    fmt::print(stderr, "[read {} tokens in {:.2f} s; wrote {}", prompt, times[0], times.size());
    if (times.size() > 1) fmt::print(stderr, " at {:.1f} tokens/s", (times.size() - 1) / (times.back() - times[0]));
    if (!ended) fmt::print(stderr, "; stopped by --{}", room < options_.length ? "context" : "length");
    fmt::print(stderr, "]\n");
  }

 private:
  int next() {
    constexpr size_t most = 512;  // tokens at once, since attention takes memory for each of them with each before it
    std::span<const int> rest = unread_;
    for (; rest.size() > most; rest = rest.subspan(most)) eval(model_(array(rest.first(most))));
    const Array token = nn::sample(model_(array(rest)), options_.sampling);
    unread_.clear();
    return token.item<int>();
  }

  void show(int token) const { example::stream(options_.ids ? fmt::format("{} ", token) : tokenizer_.bytes_of(token)); }

  const Options& options_;
  const Tokenizer& tokenizer_;
  Tokens ends_, unread_;
  Llama model_;
};

void talk(const Options& options) {
  const Tokenizer tokenizer = load_tokenizer(options.folder);
  std::optional<Dialogue> dialogue;
  Tokens ends = load_end_tokens(options.folder);
  if (!options.raw) ends.push_back(dialogue.emplace(tokenizer, load_chat_template(options.folder)).closing()[0]);

  fmt::print(stderr, "device: {}\n", current_device().name());
  Writer writer(options, tokenizer, ends);
  random::seed(options.seed);
  if (options.raw) {
    writer.add(tokenizer.encode(*options.prompt));
    return writer.write();
  }

  const auto answer = [&](const std::string& question) {
    writer.add(dialogue->question(question));
    writer.write();
    writer.add(dialogue->closing());
  };
  writer.add(dialogue->opening(options.system));
  if (options.prompt) return answer(*options.prompt);
  for (std::string line; fmt::print(stderr, "> "), std::getline(std::cin, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty()) answer(line);
  }
  fmt::print(stderr, "\n");
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  CLI::App app(
      "Talks with a model of the Llama family. Answers go to standard output, and all else to standard error.");
  app.option_defaults()->always_capture_default();
  app.add_option("folder", options.folder, "With config.json, the safetensors and the tokenizer's files")
      ->required()
      ->check(CLI::ExistingDirectory);
  auto* prompt = app.add_option("--prompt", options.prompt, "One question. Without it, each line of input is one");
  auto* system = app.add_option("--system", options.system, "In place of the model's own instructions");
  app.add_flag("--raw", options.raw, "Continues the prompt, as a text that is no conversation")
      ->needs(prompt)
      ->excludes(system);
  app.add_flag("--ids", options.ids, "Prints the numbers of the tokens");
  app.add_option("--length", options.length, "The most tokens of an answer")->check(example::at_least(1));
  app.add_option("--context", options.context, "The most tokens in all")->check(example::at_least(1));
  app.add_option("--temperature", options.sampling.temperature, "0 takes the likeliest token");
  app.add_option("--top-k", options.sampling.top_k, "Draws from so many of the likeliest tokens")->default_str("50");
  app.add_option("--top-p", options.sampling.top_p, "And of those from the fewest with this share of the probability");
  app.add_option("--seed", options.seed);
  app.add_option("--dtype", options.dtype, "Of the weights")->check(CLI::IsMember(dtypes));
  return example::run(app, argc, argv, [&] { talk(options); });
}
