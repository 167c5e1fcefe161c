#pragma once

#include <kiln/core.hpp>

/// tanh(x) * 2, evaluated in another source file, which includes only the core.
kiln::Array evaluated_elsewhere(const kiln::Array& x);
kiln::Device device_elsewhere();
