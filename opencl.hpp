// Kiln inside an OpenCL program. This header is optional, since it includes the OpenCL headers.
#pragma once

#include "kiln.hpp"
#include "ops/interop/interop.hpp"
