// Solvers and decompositions. This header is optional: a program that includes it links kiln::linalg too, which brings
// LAPACK.
#pragma once

#if !__has_include(<lapacke.h>)
#error "<kiln/linalg.hpp> needs LAPACKE. Install it (liblapacke-dev), and link kiln::linalg."
#endif

#include "kiln.hpp"
#include "ops/linalg/decompositions.hpp"
#include "ops/linalg/derived.hpp"
#include "ops/linalg/solvers.hpp"
