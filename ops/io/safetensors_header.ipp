#pragma once

#include <nlohmann/json.hpp>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../../compiler/base/sort_stably.hpp"
#include "safetensors_header.hpp"

namespace kiln::detail {
namespace safetensors_format {

using Json = nlohmann::json;

inline constexpr int length_bytes = 8;
inline constexpr uint64_t max_header_bytes = 100'000'000;  // the format's own limit
inline constexpr std::string_view metadata_key = "__metadata__";

/// In the order of DType.
inline constexpr std::array<std::string_view, 13> type_names{"BOOL", "I8",  "I16", "I32",  "I64", "U8", "U16",
                                                             "U32",  "U64", "F16", "BF16", "F32", "F64"};

inline void check_length(uint64_t length) {
  if (length > max_header_bytes)
    throw FileError(formatted("its header of {} bytes is past the limit of 100 MB", length));
}

inline std::vector<uint64_t> sizes_at(const Json& entry, const char* field) {
  const auto list = entry.find(field);
  if (list == entry.end() || !list->is_array() || !std::ranges::all_of(*list, &Json::is_number_unsigned)) {
    throw FileError(formatted("its \"{}\" must be a list of sizes", field));
  }
  return list->get<std::vector<uint64_t>>();
}

/// Sets `refusal` for an array that is sound but of no use to Kiln, so that the file's other arrays can be read.
inline StoredArray read_entry(const Json& entry, int64_t data_offset, int64_t file_size, std::string& refusal) {
  const auto type = entry.find("dtype");
  if (type == entry.end() || !type->is_string()) throw FileError("it has no dtype");
  const auto& name = type->get_ref<const std::string&>();
  const std::vector<uint64_t> sizes = sizes_at(entry, "shape"), span = sizes_at(entry, "data_offsets");
  const bool is_span = span.size() == 2 && span[0] <= span[1];

  StoredArray stored;
  if (const auto row = std::ranges::find(type_names, name) - type_names.begin(); row < std::ssize(type_names)) {
    stored = {static_cast<DType>(row), stored_shape(sizes)};
  } else if (const Float8* float8 = float8_named(name)) {
    stored = {.dtype = bf16, .shape = stored_shape(sizes), .float8 = float8};
  } else {
    refusal = formatted("its dtype {} is unsupported: Kiln reads {}, and floats of 8 bits", excerpt(name),
                        fmt::join(type_names, ", "));
    if (!is_span) throw FileError(refusal);
    stored = {u8, stored_shape(std::array{span[1] - span[0]})};
  }

  if (!is_span || span[1] - span[0] != static_cast<uint64_t>(stored.bytes())) {
    throw FileError(formatted("{} of {} takes {} bytes, but its data_offsets are {}",
                              stored.float8 ? name : name_of(stored.dtype), stored.shape, stored.bytes(), span));
  }
  check_within("the data up to its end", data_offset, span[1], file_size);
  stored.offset = data_offset + static_cast<int64_t>(span[0]);
  return stored;
}

/// Takes each entry as the parser finishes it, and has the parser drop it. So a repeated name is seen, and a header of
/// any form is refused before it has become a large tree.
class Reader {
 public:
  Reader(int64_t data_offset, int64_t file_size) : data_offset_(data_offset), file_size_(file_size) {}

  bool operator()(int depth, Json::parse_event_t event, const Json& parsed) {
    using Event = Json::parse_event_t;
    if (depth == 0) return true;
    if (depth == 1 && event == Event::key) {
      name_ = parsed.get<std::string>();
      events_ = 0;
      return true;
    }
    const bool is_metadata = name_ == metadata_key;
    if (is_metadata ? depth > 2 || event == Event::array_start || (depth == 2 && event == Event::object_start)
                    : ++events_ > max_events) {
      throw FileError(formatted("the entry {} holds more than the format allows", excerpt(name_)));
    }
    if (depth > 1 || event == Event::object_start || event == Event::array_start) return true;
    is_metadata ? take_metadata(parsed) : take_array(parsed);
    return false;
  }

  SafetensorsHeader header;

 private:
  static constexpr int max_events = 256;  // of the parser's, within the entry of one array

  void take_array(const Json& entry) {
    try {
      std::string refusal;
      if (!header.arrays.emplace(name_, read_entry(entry, data_offset_, file_size_, refusal)).second)
        throw FileError("it occurs twice");
      if (!refusal.empty()) header.refusals.emplace(name_, refusal);
    } catch (const FileError& fault) {
      throw FileError(formatted("the array {}: {}", excerpt(name_), fault.what()));
    }
  }

  void take_metadata(const Json& entry) {
    if (entry.is_null()) return;
    if (!entry.is_object() || !std::ranges::all_of(entry, &Json::is_string))
      throw FileError("its metadata must map text to text");
    entry.get_to(header.metadata);
  }

  int64_t data_offset_, file_size_;
  std::string name_;
  int events_ = 0;
};

/// With overlaps, a small file could ask for any amount of memory.
inline void check_tiling(const SafetensorsHeader& header, int64_t data_offset, int64_t file_size) {
  std::vector<std::tuple<int64_t, int64_t, std::string_view>> tiles;
  for (const auto& [name, stored] : header.arrays) tiles.emplace_back(stored.offset, stored.bytes(), name);
  sort_stably(tiles);
  int64_t end = data_offset;
  for (const auto& [offset, bytes, name] : tiles) {
    if (offset != end) {
      throw FileError(formatted("the array {} {}", excerpt(name), offset < end ? "overlaps another" : "follows a gap"));
    }
    end += bytes;
  }
  if (end != file_size) throw FileError(formatted("its last {} bytes belong to no array", file_size - end));
}

}  // namespace safetensors_format

KILN_INLINE SafetensorsHeader read_safetensors_header(std::istream& in, int64_t file_size) {
  using namespace safetensors_format;
  const std::string start = read_bytes(in, 0, std::min<int64_t>(file_size, 32));
  if (start.empty() || (start.size() > length_bytes && start[length_bytes] != '{')) {
    throw_other_format("a safetensors file", start);
  }
  check_within("the header", 0, length_bytes + 1, file_size);
  const uint64_t length = from_little_endian(start.substr(0, length_bytes));
  check_within("the header", length_bytes, length, file_size);
  check_length(length);

  const int64_t data_offset = length_bytes + static_cast<int64_t>(length);
  Reader reader(data_offset, file_size);
  try {
    std::ignore = Json::parse(read_bytes(in, length_bytes, static_cast<int64_t>(length)), std::ref(reader));
  } catch (const Json::exception& fault) {
    throw FileError(formatted("its header is damaged: {}", excerpt(fault.what())));
  }
  check_tiling(reader.header, data_offset, file_size);
  return std::move(reader.header);
}

KILN_INLINE std::string safetensors_header(const SafetensorsHeader& header) {
  using namespace safetensors_format;
  Json json = Json::object();
  for (const auto& [name, stored] : header.arrays) {
    if (name == metadata_key) throw FileError(formatted("the format reserves the name {}", metadata_key));
    if (is_complex(stored.dtype)) {
      throw FileError(formatted("{} is {}. Save its real() and imag(), or use save_npy.", excerpt(name), stored.dtype));
    }
    json[name] = {{"dtype", type_names[static_cast<size_t>(stored.dtype)]},
                  {"shape", std::vector(stored.shape.begin(), stored.shape.end())},
                  {"data_offsets", {stored.offset, stored.offset + stored.bytes()}}};
  }
  if (!header.metadata.empty()) json[std::string(metadata_key)] = header.metadata;

  std::string text;
  try {
    text = json.dump();
  } catch (const Json::type_error& fault) {
    throw FileError(formatted("names and metadata must be UTF-8: {}", fault.what()));
  }
  text.resize((text.size() + 7) / 8 * 8, ' ');  // aligns the data
  check_length(text.size());
  return to_little_endian(text.size(), length_bytes) + text;
}

}  // namespace kiln::detail
