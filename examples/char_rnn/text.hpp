// From bytes to batches of tokens. Any bytes are text: nothing is decoded.
#pragma once

#include <bitset>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <kiln/kiln.hpp>
#include <set>
#include <sstream>

namespace char_rnn {

inline std::string read_text(const std::filesystem::path& file) {
  std::ifstream in(file, std::ios::binary);
  if (!in || std::filesystem::is_directory(file)) {
    throw kiln::FileError(fmt::format("cannot read \"{}\": {}", file.string(), std::strerror(in ? EISDIR : errno)));
  }
  std::ostringstream text;
  text << in.rdbuf();
  return std::move(text).str();
}

inline std::string read_kiln_sources(const std::filesystem::path& root) {
  std::set<std::filesystem::path> files;
  for (const char* folder : {"compiler", "runtime", "ops"}) {
    if (!std::filesystem::is_directory(root / folder)) {
      throw kiln::FileError(
          fmt::format("Kiln's sources are no longer in \"{}\". Name a file with --text.", root.string()));
    }
    for (const auto& entry : std::filesystem::recursive_directory_iterator(root / folder)) {
      if (entry.is_regular_file()) files.insert(entry.path());
    }
  }
  std::string text;
  for (const auto& file : files) text += read_text(file);
  return text;
}

/// A set of bytes, numbered in ascending order.
class Vocabulary {
 public:
  using Set = std::bitset<256>;

  explicit Vocabulary(const Set& set) : set_(set) {
    for (size_t byte = 0; byte < set.size(); ++byte) {
      tokens_[byte] = static_cast<uint8_t>(bytes_.size());
      if (set[byte]) bytes_.push_back(static_cast<char>(byte));
    }
  }

  static Vocabulary of(std::string_view text) {
    Set set;
    for (const char byte : text) set.set(static_cast<uint8_t>(byte));
    return Vocabulary(set);
  }

  /// `what` names the text in an error.
  std::vector<uint8_t> encode(std::string_view text, std::string_view what) const {
    std::vector<uint8_t> tokens;
    tokens.reserve(text.size());
    for (const char letter : text) {
      const auto byte = static_cast<uint8_t>(letter);
      if (!set_[byte]) {
        throw kiln::Error(fmt::format("{} has the byte 0x{:02x} at offset {}, which the model has never seen", what,
                                      byte, tokens.size()));
      }
      tokens.push_back(tokens_[byte]);
    }
    return tokens;
  }

  char decode(uint8_t token) const { return bytes_.at(token); }
  bool contains(char byte) const { return set_[static_cast<uint8_t>(byte)]; }
  int64_t size() const { return std::ssize(bytes_); }
  const Set& set() const { return set_; }

 private:
  Set set_;
  std::array<uint8_t, 256> tokens_{};
  std::string bytes_;
};

/// The text is cut into `rows` long rows, and batch n is their nth block of `steps` columns. So each batch continues
/// the one before, and the network's state can be carried over. The first 95% of the batches train; the rest validate.
class Batches {
 public:
  Batches(std::vector<uint8_t> tokens, int64_t rows, int64_t steps)
      : tokens_(std::move(tokens)), rows_(rows), steps_(steps), count_(std::ssize(tokens_) / (rows * steps)) {
    if (count_ < 2) {
      throw kiln::FileError(fmt::format(
          "the text is too short: it has {} bytes, and one batch to train on and one to validate on take {}. "
          "Use a longer text, or a smaller --batch or --steps.",
          tokens_.size(), 2 * rows * steps));
    }
    tokens_.resize(static_cast<size_t>(count_ * rows * steps));
    tokens_.push_back(tokens_.front());  // a target for the very last token
  }

  int64_t count() const { return count_; }
  int64_t training() const { return count_ * 95 / 100; }

  /// [steps + 1, rows]: the batch, and the token after it. The upload does not wait for the device.
  kiln::Array operator[](int64_t batch) const {
    std::vector<uint8_t> window;
    window.reserve(static_cast<size_t>((steps_ + 1) * rows_));
    for (int64_t t = 0; t <= steps_; ++t) {
      for (int64_t row = 0; row < rows_; ++row)
        window.push_back(tokens_[static_cast<size_t>((row * count_ + batch) * steps_ + t)]);
    }
    return kiln::array(window, {steps_ + 1, rows_});
  }

 private:
  std::vector<uint8_t> tokens_;
  int64_t rows_, steps_, count_;
};

}  // namespace char_rnn
