#pragma once

#include <kiln/kiln.hpp>

/// tanh(x) * 2, evaluated in another source file.
kiln::Array evaluated_elsewhere(const kiln::Array& x);
kiln::Device device_elsewhere();
