// How a model expects the turns of a conversation to be marked. Its folder says so in a Jinja template, which is not
// run here but recognised: as ChatML, which SmolLM2 uses, or as the headers of Llama 3.
#pragma once

#include <iterator>

#include "tokenizer.hpp"

namespace chat {

class Dialogue {
 public:
  Dialogue(const Tokenizer& tokenizer, std::string_view jinja)
      : tokenizer_(tokenizer), chatml_(jinja.find("<|im_start|>") != std::string_view::npos) {
    if (!chatml_ && jinja.find("<|start_header_id|>") == std::string_view::npos)
      throw std::runtime_error("the model has no chat template of ChatML's or Llama 3's form. Use --raw.");
    for (const std::string_view piece : Pattern(R"(<\|im_start\|>system\n[^'"{<]+<\|im_end\|>)").split(jinja)) {
      constexpr std::string_view start = "<|im_start|>system\n", end = "<|im_end|>";
      if (piece.starts_with(start) && piece.ends_with(end))
        system_ = piece.substr(start.size(), piece.size() - start.size() - end.size());
    }
  }

  /// With no `system`, the template's own message stands first, if it has one.
  Tokens opening(const std::optional<std::string>& system) const {
    Tokens tokens = chatml_ ? Tokens() : tokenizer_.encode("");
    if (system.value_or(system_).empty()) return tokens;
    return (tokens += turn("system", system.value_or(system_))) += closing();
  }

  /// The user's whole turn, and the start of the model's.
  Tokens question(const std::string& text) const {
    Tokens tokens = turn("user", text);
    return (tokens += closing()) += turn("assistant", "");
  }

  /// The first of these is the token by which the model ends its turn.
  Tokens closing() const {
    Tokens tokens{tokenizer_.special(chatml_ ? "<|im_end|>" : "<|eot_id|>")};
    return tokens += tokenizer_.encode_plain(chatml_ ? "\n" : "");
  }

 private:
  Tokens turn(const std::string& role, const std::string& text) const {
    Tokens tokens{tokenizer_.special(chatml_ ? "<|im_start|>" : "<|start_header_id|>")};
    if (chatml_) return tokens += tokenizer_.encode_plain(role + '\n' + text);
    (tokens += tokenizer_.encode_plain(role)).push_back(tokenizer_.special("<|end_header_id|>"));
    return tokens += tokenizer_.encode_plain("\n\n" + text);
  }

  const Tokenizer& tokenizer_;
  bool chatml_;
  std::string system_;
};

/// Version 5 of transformers gives the template a file of its own.
inline std::string load_chat_template(const std::filesystem::path& folder) {
  if (const auto file = folder / "chat_template.jinja"; exists(file))
    return read_file(file, [](std::istream& in) { return std::string(std::istreambuf_iterator<char>(in), {}); });
  return read_json(folder / "tokenizer_config.json",
                   [](const Json& json) { return field<std::string>(json, "chat_template", ""); });
}

/// The tokens by which the model ends a text.
inline Tokens load_end_tokens(const std::filesystem::path& folder) {
  const auto file = folder / "generation_config.json";
  return read_json(exists(file) ? file : folder / "config.json", [](const Json& json) {
    const Json ends = field(json, "eos_token_id", Json::array());
    return ends.is_array() ? ends.get<Tokens>() : Tokens{ends.get<int>()};
  });
}

}  // namespace chat
