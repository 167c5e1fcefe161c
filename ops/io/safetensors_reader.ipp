#pragma once

#include <algorithm>
#include <set>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "elements.hpp"
#include "named_arrays.hpp"
#include "safetensors_header.hpp"
#include "safetensors_reader.hpp"
#include "shards.hpp"

namespace kiln::detail {

KILN_INLINE void SafetensorsReader::open(const std::filesystem::path& path, const std::vector<std::string>* names) {
  const auto asked = names ? std::set(names->begin(), names->end()) : std::set<std::string>();
  const auto is_wanted = [&](const std::string& name) { return !names || asked.contains(name); };

  std::vector<std::string> offered;
  for (const Shard& shard : shards_of(path)) {
    if (shard.names && !asked.empty() && std::ranges::none_of(*shard.names, is_wanted)) {
      offered.insert(offered.end(), shard.names->begin(), shard.names->end());
      continue;
    }
    files_.emplace_back(shard.path).read([&](std::istream& in, int64_t size) {
      SafetensorsHeader header = read_safetensors_header(in, size);
      metadata_.merge(header.metadata);
      const auto enter = [&](const std::string& name) {
        offered.push_back(name);
        if (!is_wanted(name)) return;
        if (!header.arrays.contains(name))
          throw FileError(formatted("it lacks the array {}, which the index puts in it", excerpt(name)));
        if (header.refusals.contains(name))
          throw FileError(formatted("the array {}: {}", excerpt(name), header.refusals.at(name)));
        if (!entries_.emplace(name, Entry{header.arrays.at(name), files_.size() - 1}).second) {
          throw FileError(formatted("the array {} is in another shard too", excerpt(name)));
        }
      };
      if (shard.names) {
        std::ranges::for_each(*shard.names, enter);
      } else {
        for (const auto& [name, stored] : header.arrays) enter(name);
      }
    });
  }
  for (const std::string& name : asked) {
    if (!entries_.contains(name))
      throw_file_error("load", path, formatted("it has no array {}{}", excerpt(name), nearest_names(name, offered)));
  }
}

KILN_INLINE Array SafetensorsReader::load(const std::string& name, DType dtype) {
  const Entry& entry = entries_.at(name);
  Array array;
  files_[entry.file].read([&](std::istream& in, int64_t) { array = Arrival(entry, dtype).read(in); });
  return array;
}

KILN_INLINE std::map<std::string, Array> SafetensorsReader::load_all() {
  std::map<const Entry*, Arrival> arrivals;
  for (const auto& item : entries_) {
    const Entry& entry = item.second;
    files_[entry.file].read([&](std::istream&, int64_t) { arrivals.emplace(&entry, Arrival(entry, entry.dtype)); });
  }
  std::map<std::string, Array> arrays;
  for (const auto& item : entries_) {
    const Entry& entry = item.second;
    files_[entry.file].read(
        [&](std::istream& in, int64_t) { arrays.emplace(item.first, arrivals.at(&entry).read(in)); });
  }
  return arrays;
}

KILN_INLINE void SafetensorsReader::read_pieces(const std::string& name, const TakePiece& take) {
  const Entry& entry = entries_.at(name);
  files_[entry.file].read([&](std::istream& in, int64_t) { detail::read_pieces(in, entry, take); });
}

}  // namespace kiln::detail
