// The JSON files of a model's folder, with errors that name the file.
#pragma once

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <kiln/kiln.hpp>
#include <nlohmann/json.hpp>

namespace chat {

using Json = nlohmann::json;

/// What `read` makes of the file's stream.
template <class Read>
auto read_file(const std::filesystem::path& file, Read read) {
  try {
    std::ifstream in(file, std::ios::binary);
    if (!in) throw std::runtime_error(std::strerror(errno));
    return read(in);
  } catch (const std::exception& fault) {
    throw kiln::FileError(fmt::format("cannot load \"{}\": {}", file.string(), fault.what()));
  }
}

/// What `read` makes of the file's value.
template <class Read>
auto read_json(const std::filesystem::path& file, Read read) {
  return read_file(file, [&](std::istream& in) { return read(Json::parse(in)); });
}

/// These files write null for what they leave out.
inline bool has(const Json& object, const std::string& key) { return object.contains(key) && !object[key].is_null(); }

template <class T>
T field(const Json& object, const std::string& key, const T& fallback) {
  return has(object, key) ? object[key].get<T>() : fallback;
}

/// Refuses a setting that would need code that is not here.
inline void expect(const Json& object, const std::string& key, const Json& only) {
  if (has(object, key) && object[key] != only) {
    throw std::runtime_error(
        fmt::format("its \"{}\" is {:.80}, and only {} is supported", key, object[key].dump(), only.dump()));
  }
}

}  // namespace chat
