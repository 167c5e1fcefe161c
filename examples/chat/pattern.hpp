// A regular expression over UTF-8, by PCRE2, that cuts a text into pieces.
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace chat {

class Pattern {
 public:
  explicit Pattern(std::string_view written) {
    const std::string source = with_unicode_spaces(written);
    int error = 0;
    size_t where = 0;
    code_.reset(pcre2_compile(units(source), source.size(), PCRE2_UTF | PCRE2_UCP, &error, &where, nullptr),
                pcre2_code_free);
    if (!code_) fail("a pattern is wrong", error);
  }

  /// The whole text, in pieces that are not empty: each match, and what lies between them.
  std::vector<std::string_view> split(std::string_view text) const {
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                    pcre2_match_data_free);
    std::vector<std::string_view> pieces;
    size_t done = 0;
    while (done < text.size()) {
      // Only the first search checks the encoding, since each would check all the rest.
      const uint32_t options = PCRE2_NOTEMPTY | (done > 0 ? PCRE2_NO_UTF_CHECK : 0);
      const int found = pcre2_match(code_.get(), units(text), text.size(), done, options, match.get(), nullptr);
      if (found == PCRE2_ERROR_NOMATCH) break;
      if (found < 0) fail("cannot read the text", found);
      const size_t* span = pcre2_get_ovector_pointer(match.get());
      if (span[0] > done) pieces.push_back(text.substr(done, span[0] - done));
      pieces.push_back(text.substr(span[0], span[1] - span[0]));
      done = span[1];
    }
    if (done < text.size()) pieces.push_back(text.substr(done));
    return pieces;
  }

  /// A pattern's source that matches just `text`.
  static std::string literal(std::string_view text) {
    std::string source;
    for (const char c : text) {
      if (std::string_view(R"(\^$.|?*+()[]{})").find(c) != std::string_view::npos) source += '\\';
      source += c;
    }
    return source;
  }

 private:
  /// PCRE2's own \s also takes U+180E, which a tokenizer's does not.
  static std::string with_unicode_spaces(std::string_view written) {
    std::string source;
    for (size_t at = 0; at < written.size();) {
      const std::string_view unit = written.substr(at, written[at] == '\\' ? 2 : 1);
      source += unit == R"(\s)" ? R"(\p{White_Space})" : unit == R"(\S)" ? R"(\P{White_Space})" : unit;
      at += unit.size();
    }
    return source;
  }

  static PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

  [[noreturn]] static void fail(const std::string& what, int error) {
    std::array<PCRE2_UCHAR, 256> cause{};
    pcre2_get_error_message(error, cause.data(), cause.size());
    throw std::runtime_error(what + ": " + reinterpret_cast<const char*>(cause.data()));
  }

  std::shared_ptr<pcre2_code> code_;
};

}  // namespace chat
