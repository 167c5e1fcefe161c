#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../../compiler/base/sort_stably.hpp"
#include "../../runtime/host/text.hpp"
#include "../../runtime/host/user_file.hpp"
#include "shards.hpp"
#include "stored_array.hpp"

namespace kiln::detail {
namespace sharding {

namespace fs = std::filesystem;

inline constexpr int64_t max_index_bytes = 100'000'000;  // as for a header
inline constexpr int max_depth = 32;
inline constexpr std::string_view file_suffix = ".safetensors", index_suffix = ".safetensors.index.json";

/// An index comes with a download, and must not lead to the user's other files.
inline fs::path shard_path(const std::string& name) {
  constexpr size_t longest = 1024;
  const bool plain = !name.empty() && name.size() <= longest &&
                     std::ranges::none_of(name, [](unsigned char c) { return c < ' ' || c == '\\' || c == ':'; });
  const fs::path path = plain ? path_from_text(name) : fs::path();
  if (!plain || path.has_root_path() || std::find(path.begin(), path.end(), "..") != path.end()) {
    throw FileError(formatted("the shard {} is not a file within the index's folder", excerpt(name)));
  }
  return path.lexically_normal();
}

inline std::vector<Shard> indexed(const fs::path& index) {
  std::map<fs::path, std::vector<std::string>> contents;
  read_file(index, [&](std::istream& in, int64_t size) {
    for (const auto& [name, file] : read_shard_index(in, size)) contents[file].push_back(name);
  });
  std::vector<Shard> shards;
  shards.reserve(contents.size());
  for (auto& [file, names] : contents) shards.push_back({index.parent_path() / file, std::move(names)});
  return shards;
}

/// Sorted. Hidden files are passed over: macOS leaves a "._model.safetensors" in archives.
inline std::vector<std::string> names_ending(const fs::path& folder, std::string_view suffix) {
  std::vector<std::string> names;
  with_path("load", folder, [&] {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      std::string name = text_of(entry.path().filename());
      if (name.ends_with(suffix) && !name.starts_with('.')) names.push_back(std::move(name));
    }
  });
  sort_stably(names);
  return names;
}

/// Whether these are STEM-00001-of-00003.safetensors and all the rest.
inline bool is_whole_series(const std::vector<std::string>& names) {
  const std::string stem = names[0].substr(0, names[0].rfind("-00001-of-"));
  return std::ranges::all_of(names, [&](const std::string& name) {
    return name == formatted("{}-{:05}-of-{:05}{}", stem, &name - names.data() + 1, names.size(), file_suffix);
  });
}

[[noreturn]] inline void throw_ambiguous(const fs::path& folder, const std::string& one, const std::string& other) {
  throw_file_error("load", folder,
                   formatted("it holds both {} and {}, and no index joins them. Give the path of the one to load.",
                             excerpt(one), excerpt(other)));
}

inline std::vector<Shard> in_folder(const fs::path& folder) {
  const auto indexes = names_ending(folder, index_suffix), files = names_ending(folder, file_suffix);
  if (indexes.size() > 1) throw_ambiguous(folder, indexes[0], indexes[1]);
  if (indexes.size() == 1) {
    std::vector<Shard> shards = indexed(folder / path_from_text(indexes[0]));
    // A model that is saved again as one file leaves its old index and shards behind.
    const std::string whole = indexes[0].substr(0, indexes[0].size() - index_suffix.size()).append(file_suffix);
    if (std::ranges::count(files, whole) > std::ranges::count(shards, folder / path_from_text(whole), &Shard::path)) {
      throw_ambiguous(folder, indexes[0], whole);
    }
    return shards;
  }

  if (files.empty()) throw_file_error("load", folder, "it is a folder with no .safetensors file in it");
  if (!is_whole_series(files)) {
    if (files[0].find("-of-0") != std::string::npos) {
      throw_file_error(
          "load", folder,
          formatted(
              "it holds the shard {}, but neither an index nor just that shard's series. Fetch the missing files.",
              excerpt(files[0])));
    }
    if (files.size() > 1) throw_ambiguous(folder, files[0], files[1]);
  }
  std::vector<Shard> shards;
  shards.reserve(files.size());
  for (const std::string& file : files) shards.push_back({folder / path_from_text(file), std::nullopt});
  return shards;
}

}  // namespace sharding

KILN_INLINE std::map<std::string, std::filesystem::path> read_shard_index(std::istream& in, int64_t file_size) {
  using namespace sharding;
  using Json = nlohmann::json;
  using Event = Json::parse_event_t;
  if (file_size > max_index_bytes)
    throw FileError(formatted("its {} bytes are past an index's limit of 100 MB", file_size));

  // The parser drops each value once it is seen, so that no text becomes a large tree.
  std::map<std::string, fs::path> files;
  std::string section, name;
  bool has_map = false;
  const auto take = [&](int depth, Event event, const Json& parsed) {
    if (depth > max_depth) throw FileError("it is nested too deeply for an index");
    if (event == Event::key) {
      (depth == 1 ? section : name) = parsed.get<std::string>();
      return true;
    }
    if (depth == 0 || section != "weight_map") return depth == 0 && event == Event::object_start;
    if (depth == 1 && (event == Event::object_start || event == Event::object_end)) return has_map = true;
    if (depth == 1 || !parsed.is_string())
      throw FileError("its \"weight_map\" must map the names of arrays to those of files");
    if (!files.emplace(name, shard_path(parsed.get<std::string>())).second) {
      throw FileError(formatted("it names the array {} twice", excerpt(name)));
    }
    return false;
  };
  const std::string text = read_bytes(in, 0, file_size);
  try {
    std::ignore = Json::parse(text, take);
  } catch (const Json::exception& fault) {
    if (section.empty()) throw_other_format("an index of shards, which is JSON in UTF-8", text.substr(0, 32));
    throw FileError(formatted("it is damaged: {}", excerpt(fault.what())));
  }
  if (!has_map) throw FileError("it is not an index of shards: it has no \"weight_map\"");
  return files;
}

KILN_INLINE std::vector<Shard> shards_of(const std::filesystem::path& path) {
  if (std::error_code told_on_opening; std::filesystem::is_directory(path, told_on_opening))
    return sharding::in_folder(path);
  if (path.extension() == ".json") return sharding::indexed(path);
  return {{path, std::nullopt}};
}

}  // namespace kiln::detail
