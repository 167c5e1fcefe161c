// The core and the products, with gradients.
#pragma once

#include "products.hpp"

#include "compiler/base/begin_part.hpp"

#include "ops/grad/grad.hpp"

#ifndef KILN_COMPILED
#include "ops/grad/backward.ipp"
#include "ops/grad/cotangent.ipp"
#include "ops/grad/derivatives.ipp"
#include "ops/grad/grad.ipp"
#endif

#include "compiler/base/end_part.hpp"
