// Kiln: lazy arrays that fuse into few OpenCL kernels. This is the one header that programs include.
#pragma once

#include "compiler/graph/error.hpp"
#include "compiler/graph/format.hpp"

#ifndef KILN_COMPILED
#include "compiler/definitions.hpp"
#include "ops/definitions.hpp"
#include "runtime/definitions.hpp"
#endif
