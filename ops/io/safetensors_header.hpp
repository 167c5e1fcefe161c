// The header of the safetensors format: a length of 8 bytes, then JSON such as
//     {"__metadata__": {"epoch": "3"}, "w": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}}
#pragma once

#include <map>

#include "stored_array.hpp"

namespace kiln::detail {

struct SafetensorsHeader {
  std::map<std::string, StoredArray> arrays;
  std::map<std::string, std::string> metadata;
  std::map<std::string, std::string> refusals =
      {};  // why Kiln cannot read the other arrays, which `arrays` has as bytes
};

/// The arrays that it returns fill the rest of the file, with no gap and no overlap.
KILN_INLINE SafetensorsHeader read_safetensors_header(std::istream& in, int64_t file_size);

/// Here the offsets count from the end of the header.
KILN_INLINE std::string safetensors_header(const SafetensorsHeader& header);

}  // namespace kiln::detail
