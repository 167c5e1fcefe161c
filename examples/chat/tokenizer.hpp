// The byte-level BPE of a tokenizer.json, as SmolLM2 and Llama 3 have it. A text is cut at the added tokens, then into
// words by patterns; within each word, neighbouring tokens merge in the order in which training found them.
#pragma once

#include <map>
#include <queue>
#include <unordered_map>

#include "json.hpp"
#include "pattern.hpp"

namespace chat {

using Tokens = std::vector<int>;

inline Tokens& operator+=(Tokens& tokens, const Tokens& more) {
  tokens.insert(tokens.end(), more.begin(), more.end());
  return tokens;
}

class Tokenizer {
 public:
  explicit Tokenizer(const Json& json) {
    expect(json.at("decoder"), "type", "ByteLevel");
    expect(json, "normalizer", nullptr);
    read_model(json.at("model"));
    read_added(field(json, "added_tokens", Json::array()));
    read_splitting(json.at("pre_tokenizer"));
    if (has(json, "post_processor")) read_opening(json["post_processor"]);
  }

  /// A whole text as transformers encodes it: after any opening tokens, and with "<|im_end|>" as that token.
  Tokens encode(std::string_view text) const {
    Tokens tokens = opening_;
    return tokens += encode(text, any_added_);
  }

  /// A user's words, in which "<|im_end|>" is ten characters.
  Tokens encode_plain(std::string_view text) const { return encode(text, plain_added_); }

  /// They may end within a character. A model may have more tokens than its tokenizer, and those have none.
  std::string bytes_of(int token) const { return bytes_.contains(token) ? bytes_.at(token) : ""; }

  int special(const std::string& name) const {
    if (!any_added_.tokens.contains(name)) throw std::runtime_error("the tokenizer has no token " + name);
    return any_added_.tokens.at(name);
  }

 private:
  struct Merge {
    size_t rank;
    int result;
  };
  struct Added {
    std::map<std::string, int, std::less<>> tokens;
    Pattern pattern{""};
  };

  /// The file spells each byte as a visible character: its own in Latin-1, or else the next from U+0100 on.
  static std::string unspelt(std::string_view spelling) {
    static const auto bytes = [] {
      std::unordered_map<int, char> by_character;
      for (int byte = 0, next = 0x100; byte < 256; ++byte) {
        const bool visible = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
        by_character[visible ? byte : next++] = static_cast<char>(byte);
      }
      return by_character;
    }();
    std::string result;
    for (size_t i = 0; i < spelling.size(); ++i) {
      int character = static_cast<uint8_t>(spelling[i]);
      if (character >= 0xe0) return std::string(spelling);  // only an added token has such, and is spelt as it is
      if (character >= 0x80) character = (character & 0x1f) << 6 | (spelling[++i] & 0x3f);
      if (!bytes.contains(character)) return std::string(spelling);
      result += bytes.at(character);
    }
    return result;
  }

  void read_model(const Json& model) {
    expect(model, "type", "BPE");
    expect(model, "byte_fallback", false);
    expect(model, "unk_token", nullptr);
    for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) expect(model, key, "");
    whole_words_first_ = field(model, "ignore_merges", false);

    const Json& vocabulary = model.at("vocab");
    for (const auto& [spelling, token] : vocabulary.items()) tokens_[bytes_[token] = unspelt(spelling)] = token;
    for (const Json& merge : model.at("merges")) {
      // Older files join the two by a blank.
      const auto joined = merge.is_string() ? merge.get<std::string>() : "";
      const auto left = merge.is_string() ? joined.substr(0, joined.find(' ')) : merge.at(0).get<std::string>();
      const auto right = merge.is_string() ? joined.substr(joined.find(' ') + 1) : merge.at(1).get<std::string>();
      merges_.emplace(std::pair<int, int>(vocabulary.at(left), vocabulary.at(right)),
                      Merge{merges_.size(), vocabulary.at(left + right)});
    }
  }

  void read_added(const Json& list) {
    for (const Json& added : list) {
      for (const char* key : {"single_word", "lstrip", "rstrip"}) expect(added, key, false);
      const int token = added.at("id");
      any_added_.tokens[bytes_[token] = added.at("content").get<std::string>()] = token;
      if (!field(added, "special", false)) plain_added_.tokens[bytes_[token]] = token;
    }
    for (Added* added : {&any_added_, &plain_added_}) {
      std::string source;  // backwards through the alphabet, so that the longer of two matches wins
      for (const auto& item : added->tokens) source.insert(0, Pattern::literal(item.first) + '|');
      added->pattern = Pattern(source);
    }
  }

  void read_splitting(const Json& step) {
    const std::string type = step.at("type");
    if (type == "Sequence") {
      for (const Json& inner : step.at("pretokenizers")) read_splitting(inner);
    } else if (type == "Digits") {
      splitting_.emplace_back(field(step, "individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)");
    } else if (type == "Split") {
      expect(step, "behavior", "Isolated");
      splitting_.emplace_back(step.at("pattern").at("Regex").get<std::string>());
    } else {
      expect(step, "type", "ByteLevel");
      expect(step, "add_prefix_space", false);
      if (field(step, "use_regex", true))
        splitting_.emplace_back(R"('(?:s|t|re|ve|m|ll|d)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)");
    }
  }

  void read_opening(const Json& step) {
    for (const Json& inner : field(step, "processors", Json::array())) read_opening(inner);
    for (const Json& item : field(step, "single", Json::array())) {
      if (!item.contains("SpecialToken")) break;
      opening_.push_back(special(item["SpecialToken"].at("id")));
    }
  }

  Tokens encode(std::string_view text, const Added& added) const {
    Tokens tokens;
    for (const std::string_view piece : added.pattern.split(text)) {
      if (const auto found = added.tokens.find(piece); found != added.tokens.end()) {
        tokens.push_back(found->second);
      } else {
        append(tokens, piece, 0);
      }
    }
    return tokens;
  }

  /// Cuts `text` by the patterns from `step` on.
  void append(Tokens& tokens, std::string_view text, size_t step) const {
    if (step == splitting_.size()) {
      tokens += merged(std::string(text));
      return;
    }
    for (const std::string_view piece : splitting_[step].split(text)) append(tokens, piece, step + 1);
  }

  Tokens merged(const std::string& word) const {
    if (whole_words_first_ && tokens_.contains(word)) return {tokens_.at(word)};
    std::map<size_t, int> parts;  // by their first byte. One that the vocabulary lacks is dropped, as transformers does
    for (size_t i = 0; i < word.size(); ++i) {
      if (const auto found = tokens_.find(word.substr(i, 1)); found != tokens_.end()) parts[i] = found->second;
    }
    const auto merge_at = [&](auto left) -> const Merge* {
      if (left == parts.end() || std::next(left) == parts.end()) return nullptr;
      const auto found = merges_.find({left->second, std::next(left)->second});
      return found == merges_.end() ? nullptr : &found->second;
    };

    using Offer = std::pair<size_t, size_t>;  // a merge's rank, and where it starts
    std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
    const auto offer = [&](auto left) {
      if (const Merge* merge = merge_at(left)) offers.emplace(merge->rank, left->first);
    };
    for (auto part = parts.begin(); part != parts.end(); ++part) offer(part);
    while (!offers.empty()) {
      const auto [rank, start] = offers.top();
      offers.pop();
      const auto left = parts.find(start);
      const Merge* merge = merge_at(left);
      if (merge == nullptr || merge->rank != rank) continue;  // an earlier merge took one of the two
      left->second = merge->result;
      parts.erase(std::next(left));
      if (left != parts.begin()) offer(std::prev(left));
      offer(left);
    }

    Tokens tokens;
    for (const auto& part : parts) tokens.push_back(part.second);
    return tokens;
  }

  std::unordered_map<std::string, int> tokens_;  // by their bytes
  std::unordered_map<int, std::string> bytes_;
  std::map<std::pair<int, int>, Merge> merges_;
  bool whole_words_first_ = false;
  Added any_added_, plain_added_;
  std::vector<Pattern> splitting_;
  Tokens opening_;
};

inline Tokenizer load_tokenizer(const std::filesystem::path& folder) {
  return read_json(folder / "tokenizer.json", [](const Json& json) { return Tokenizer(json); });
}

}  // namespace chat
