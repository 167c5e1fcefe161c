// Arrays in files: NumPy's .npy for one, safetensors for many. A save evaluates and waits, and replaces the old file
// only once the new one is whole and on the disk. A fault throws a FileError that names the file and the cause.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "../core/array.hpp"
#include "named_arrays.hpp"

namespace kiln {

KILN_INLINE void save_npy(const std::filesystem::path& path, const Array& array);
KILN_INLINE Array load_npy(const std::filesystem::path& path);

/// Text that a safetensors file holds beside its arrays.
using Metadata = std::map<std::string, std::string>;

KILN_INLINE void save_safetensors(const std::filesystem::path& path, const std::map<std::string, Array>& arrays,
                                  const Metadata& metadata = {});

/// `path` is a file, the index of a model in shards, or a folder that holds one model. Floats of 8 bits become bf16.
KILN_INLINE NamedArrays load_safetensors(const std::filesystem::path& path);

/// Only the arrays of these names, each of which must be there.
KILN_INLINE NamedArrays load_safetensors(const std::filesystem::path& path, const std::vector<std::string>& names);

/// Reads only the headers.
KILN_INLINE Metadata load_safetensors_metadata(const std::filesystem::path& path);

}  // namespace kiln
