// Which files make up a model. A large one comes in shards, with an index such as
//     {"metadata": {"total_size": 48}, "weight_map": {"w": "model-00001-of-00002.safetensors", ...}}
// Nothing here touches a device.
#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "../../compiler/base/linkage.hpp"

namespace kiln::detail {

/// The file of each array: a relative path that does not climb. A FileError gives the cause alone.
KILN_INLINE std::map<std::string, std::filesystem::path> read_shard_index(std::istream& in, int64_t file_size);

struct Shard {
  std::filesystem::path path;
  std::optional<std::vector<std::string>> names;  // of the arrays to take from it, if an index says
};

/// `path` is a safetensors file, an index, or a folder that holds one model.
KILN_INLINE std::vector<Shard> shards_of(const std::filesystem::path& path);

}  // namespace kiln::detail
