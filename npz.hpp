// NumPy's .npz archives. This header is optional: a program that includes it links kiln::npz too, which brings libzip.
#pragma once

#if !__has_include(<zip.h>)
#error "<kiln/npz.hpp> needs libzip. Install it (libzip-dev), and link kiln::npz."
#endif

#include "kiln.hpp"
#include "ops/npz/npz.hpp"
