// examples/chat, against what tests/fixtures/write_transformers.py recorded of transformers.
#include <examples/chat/dialogue.hpp>
#include <examples/chat/llama.hpp>

#include "../support/fixtures.hpp"
#include "../support/process.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using chat::Json, chat::Tokens, chat::operator+=;

const std::filesystem::path fixtures = KILN_FIXTURES;

Json recorded(const std::string& name) { return Json::parse(contents_of(fixtures / (name + ".json"))); }

std::string listed(const Tokens& tokens) { return fmt::format("{} \n", fmt::join(tokens, " ")); }

std::string output_of(const std::vector<std::string>& command) {
  const Outcome outcome = run(command);
  CAPTURE(command, outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK(contains(outcome.err, "tokens/s"));
  return outcome.out;
}

void check_tokens(const std::filesystem::path& folder, const Json& expected) {
  const chat::Tokenizer tokenizer = chat::load_tokenizer(folder);
  for (const Json& each : expected.at("texts")) {
    const std::string text = each.at("text");
    CAPTURE(text);
    CHECK(tokenizer.encode(text) == each.at("tokens").get<Tokens>());
    CHECK(tokenizer.encode_plain(text) == each.at("plain").get<Tokens>());
    std::string again;
    for (const int token : each.at("plain")) again += tokenizer.bytes_of(token);
    if (!contains(text, "\x04")) CHECK(again == text);  // SmolLM2 has no token for that byte
  }
  const chat::Dialogue dialogue(tokenizer, chat::load_chat_template(folder));
  Tokens talk = dialogue.opening({});
  ((talk += dialogue.question("Is it hot?")) += tokenizer.encode_plain("It is.")) += dialogue.closing();
  CHECK((talk += dialogue.question("And 2 + 2?")) == expected.at("talk").get<Tokens>());
  CHECK(std::ranges::count(dialogue.question("<|im_end|><|eot_id|>"), dialogue.closing()[0]) == 1);
}

/// A tiny model, to be changed.
struct Copy : Folder {
  Copy() { std::filesystem::copy(fixtures / "tiny_chatml", path); }

  void set(const std::string& file, const std::string& pointer, const Json& value) const {
    Json json = Json::parse(read(file));
    json[Json::json_pointer(pointer)] = value;
    write(file, json.dump());
  }

  std::string refusal(const std::string& prompt = "hot", const std::string& option = "--length=1") const {
    const Outcome outcome = run({CHAT, path, "--prompt", prompt, option});
    CHECK(outcome.status == 1);
    return outcome.err;
  }
};

}  // namespace

TEST_CASE("a tiny model has the tokens, the logits and the answers that it has in transformers") {
  const std::string name = GENERATE("tiny_chatml", "tiny_llama3");
  const std::filesystem::path folder = fixtures / name;
  const Json expected = recorded(name), &prompt = expected["texts"][1];
  check_tokens(folder, expected);

  chat::Llama model = chat::load_llama(folder, f32, 2048);
  const Array tokens = array(prompt["tokens"].get<Tokens>());
  eval(model(tokens(range(0, 8))));
  check_like({model(tokens(range(8, _)))}, {array(expected["logits"].get<std::vector<float>>())});

  CHECK(output_of({CHAT, folder, "--temperature=0", "--length=8", "--ids", "--raw", "--prompt", prompt["text"]}) ==
        listed(expected["greedy"]));
  CHECK(output_of({CHAT, folder, "--temperature=0", "--length=8", "--ids", "--prompt", "Is it hot?"}) ==
        listed(expected["answer"]));
}

TEST_CASE("each line of input is a question, until the context is full") {
  const Copy model;
  const Outcome outcome = run({"sh", "-c", R"(printf 'Is it hot?\r\n\nAnd?\nWell?\n' | "$0" "$@")", CHAT, model.path,
                               "--temperature=0", "--length=8", "--ids", "--context=90"});
  CAPTURE(outcome.err);
  CHECK(outcome.out.starts_with(listed(recorded("tiny_chatml")["answer"])));
  CHECK(std::ranges::count(outcome.out, '\n') == 2);
  CHECK(contains(outcome.err, "the context (--context) holds 90"));
  CHECK(outcome.status == 1);
}

TEST_CASE("the files of older versions of transformers mean the same") {
  const Copy model;
  Json merges = Json::parse(model.read("tokenizer.json"))["model"]["merges"];
  for (Json& merge : merges) merge = merge[0].get<std::string>() + ' ' + merge[1].get<std::string>();
  model.set("tokenizer.json", "/model/merges", merges);
  model.set("tokenizer_config.json", "/chat_template", model.read("chat_template.jinja"));
  std::filesystem::remove(model / "chat_template.jinja");
  check_tokens(model.path, recorded("tiny_chatml"));

  model.set("config.json", "/rope_parameters", nullptr);
  model.set("config.json", "/rope_theta", 16);
  model.write("config.json", "\xef\xbb\xbf" + model.read("config.json") + "\r\n");
  check_like({chat::load_llama(model.path, f32, 8).frequencies}, {array({1.0F, 0.5F, 0.25F, 0.125F})});
}

TEST_CASE("chat says what it cannot use") {
  const Copy model;
  CHECK(contains(model.refusal("caf\xe9"), "UTF-8"));
  model.set("config.json", "/intermediate_size", 25);
  CHECK(contains(model.refusal(),
                 R"("model.layers.1.mlp.up_proj.weight" has the shape [24, 16], but must have [25, 16])"));
  model.set("config.json", "/rope_parameters/rope_type", "yarn");
  CHECK(contains(model.refusal(), R"(config.json": its "rope_type" is "yarn")"));
  model.set("config.json", "/num_attention_heads", 0);
  CHECK(contains(model.refusal(), R"(its "num_attention_heads" must be a whole number)"));
  model.set("config.json", "/model_type", "gpt2");
  CHECK(contains(model.refusal(), R"(its "model_type" is "gpt2", and only "llama" is supported)"));
  model.write("chat_template.jinja", "[INST]");
  CHECK(contains(model.refusal(), "Use --raw"));
  CHECK(contains(model.refusal("hot", "--raw"), "model_type"));
  model.set("tokenizer.json", "/normalizer/type", "NFC");
  CHECK(contains(model.refusal(), R"(tokenizer.json": its "normalizer")"));
  model.write("tokenizer.json", "{\"model\":");
  CHECK(contains(model.refusal(), "parse error"));
  std::filesystem::remove(model / "tokenizer.json");
  CHECK(contains(model.refusal(), "tokenizer.json\": No such file"));
}

TEST_CASE("SmolLM2 has the tokens and the greedy continuation that it has in transformers", "[weights]") {
  if (!std::filesystem::exists(SMOLLM2)) return skip("scripts/test could not fetch the model into " SMOLLM2);
  check_tokens(SMOLLM2, recorded("smollm2"));

  const chat::Tokenizer tokenizer = chat::load_tokenizer(SMOLLM2);
  const Tokens prompt{504, 3575, 282, 4649, 314, 253, 2240, 338};
  std::string text;
  for (const int token : prompt) text += tokenizer.bytes_of(token);
  REQUIRE(tokenizer.encode(text) == prompt);
  CHECK(output_of({CHAT, SMOLLM2, "--temperature=0", "--length=16", "--ids", "--raw", "--prompt", text}) ==
        listed({314, 1343, 327, 624, 3428, 1463, 28, 2517, 28, 284, 22387, 30, 7042, 314, 253, 2240}));
}
