// The header of NumPy's .npy format: a signature, a version, a length, and a Python dictionary such as
//     {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#pragma once

#include "stored_array.hpp"

namespace kiln::detail {

/// Reads versions 1 to 3. What it returns lies within the file.
KILN_INLINE StoredArray read_npy_header(std::istream& in, int64_t file_size);

/// Version 1, for little-endian elements in C order.
KILN_INLINE std::string npy_header(const Shape& shape, DType dtype);

}  // namespace kiln::detail
