#pragma once

#include <charconv>
#include <set>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "npy_header.hpp"

namespace kiln::detail {
namespace npy_format {

inline constexpr std::string_view signature = "\x93NUMPY";
inline constexpr uint64_t max_header_bytes = 1 << 20;

/// In the order of DType. NumPy has no bf16.
inline constexpr std::array<std::string_view, 15> type_codes{"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4",
                                                             "u8", "f2", "",   "f4", "f8", "c8", "c16"};

/// As much of Python's literal syntax as a header of plain numbers uses.
class Literal {
 public:
  explicit Literal(std::string_view text) : rest_(text) {}

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail(token);
  }

  void expect_end() {
    skip_space();
    if (!rest_.empty()) fail("its end");
  }

  std::string_view string() {
    const char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    const size_t length = rest_.find(quote);
    if (quote == '\0' || length == std::string_view::npos) fail("a string");
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return text;
  }

  bool truth() {
    if (accept("True")) return true;
    if (!accept("False")) fail("True or False");
    return false;
  }

  uint64_t size() {
    skip_space();
    uint64_t number = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (error != std::errc()) fail("a size");
    rest_.remove_prefix(static_cast<size_t>(end - rest_.data()));
    accept("L");  // as Python 2 wrote it
    return number;
  }

  /// Calls `item` for each item between the brackets. A comma may follow the last.
  template <class Item>
  void sequence(std::string_view open, std::string_view close, Item item) {
    expect(open);
    while (!accept(close)) {
      item();
      if (!accept(",")) return expect(close);
    }
  }

 private:
  void skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  [[noreturn]] void fail(std::string_view wanted) const {
    throw FileError(formatted("its header is damaged: expected {} before {}", wanted, excerpt(rest_)));
  }

  std::string_view rest_;
};

inline void read_type(Literal& literal, StoredArray& stored) {
  if (literal.accept("[")) throw FileError("its dtype is structured, and Kiln reads only plain numbers");
  const std::string_view descr = literal.string();
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  const auto row = std::ranges::find(type_codes, code) - type_codes.begin();
  if (code == "V2" || code == "V1" || code == "f1") {  // how NumPy writes the types of ml_dtypes
    throw FileError(
        formatted("its dtype {} is what NumPy writes for a type that it lacks, such as {}, and does not tell which. "
                  "Save the array "
                  "with safetensors, which does, and use load_safetensors.",
                  excerpt(descr), code == "V2" ? "bfloat16" : "a float8"));
  }
  if (code.empty() || row == std::ssize(type_codes)) {
    throw FileError(
        formatted("its dtype {} is unsupported: Kiln reads booleans, integers, floats of 16 to 64 bits, and "
                  "complex64 and complex128",
                  excerpt(descr)));
  }
  stored.dtype = static_cast<DType>(row);
  stored.byte_order = descr[0] == '>' ? std::endian::big : descr[0] == '<' ? std::endian::little : std::endian::native;
}

inline StoredArray parse(std::string_view header) {
  StoredArray stored;
  std::set<std::string_view> seen;
  std::vector<uint64_t> sizes;
  Literal literal(header);
  literal.sequence("{", "}", [&] {
    const std::string_view key = literal.string();
    if (!seen.insert(key).second) throw FileError(formatted("its header has the key {} twice", excerpt(key)));
    literal.expect(":");
    if (key == "descr") {
      read_type(literal, stored);
    } else if (key == "fortran_order") {
      stored.fortran_order = literal.truth();
    } else if (key == "shape") {
      literal.sequence("(", ")", [&] { sizes.push_back(literal.size()); });
    } else {
      throw FileError(formatted("its header has the unknown key {}", excerpt(key)));
    }
  });
  literal.expect_end();
  if (seen.size() != 3) throw FileError("its header lacks one of descr, fortran_order and shape");
  stored.shape = stored_shape(sizes);
  return stored;
}

}  // namespace npy_format

KILN_INLINE StoredArray read_npy_header(std::istream& in, int64_t file_size) {
  using namespace npy_format;
  const std::string start = read_bytes(in, 0, std::min<int64_t>(file_size, 32));
  if (start.empty() || !signature.starts_with(start.substr(0, signature.size())))
    throw_other_format("a .npy file", start);
  check_within("the header", 0, 8, file_size);
  const int version = static_cast<uint8_t>(start[6]);
  if (version < 1 || version > 3) {
    throw FileError(formatted("it is of .npy version {}, and Kiln reads versions 1 to 3", version));
  }

  const int text_offset = version == 1 ? 10 : 12;
  check_within("the header", 0, static_cast<uint64_t>(text_offset), file_size);
  const uint64_t length = from_little_endian(start.substr(8, static_cast<size_t>(text_offset - 8)));
  check_within("the header", text_offset, length, file_size);
  if (length > max_header_bytes)
    throw FileError(formatted("its header of {} bytes is past the limit of 1 MiB", length));

  StoredArray stored = parse(read_bytes(in, text_offset, static_cast<int64_t>(length)));
  stored.offset = text_offset + static_cast<int64_t>(length);
  check_within(formatted("{} of {}", stored.dtype, stored.shape), stored.offset, static_cast<uint64_t>(stored.bytes()),
               file_size);
  return stored;
}

KILN_INLINE std::string npy_header(const Shape& shape, DType dtype) {
  using namespace npy_format;
  if (dtype == bf16) throw FileError("NumPy has no bf16. Cast to f32 with astype, or use save_safetensors.");
  std::string text = formatted("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                               size_of(dtype) == 1 ? '|' : '<', type_codes[static_cast<size_t>(dtype)],
                               fmt::join(shape.begin(), shape.end(), ", "), shape.size() == 1 ? "," : "");
  constexpr size_t text_offset = 10, alignment = 64;  // of the elements
  text.append(alignment - 1 - (text_offset + text.size()) % alignment, ' ').push_back('\n');
  return std::string(signature) + to_little_endian(1, 2) + to_little_endian(text.size(), 2) + text;
}

}  // namespace kiln::detail
