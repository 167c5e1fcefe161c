// The core, the products and gradients, with scan, while_loop, recompute, vmap and Jacobians.
#pragma once

#include "grad.hpp"

#include "compiler/base/begin_part.hpp"

#include "ops/scan/recompute.hpp"
#include "ops/scan/scan.hpp"
#include "ops/scan/while_loop.hpp"
#include "ops/transform/jacobian.hpp"
#include "ops/transform/vmap.hpp"

#ifndef KILN_COMPILED
#include "ops/scan/batched.ipp"
#include "ops/scan/body.ipp"
#include "ops/scan/derivative.ipp"
#include "ops/scan/recompute.ipp"
#include "ops/scan/recorder.ipp"
#include "ops/scan/scan.ipp"
#include "ops/scan/while_loop.ipp"
#include "ops/transform/batch.ipp"
#include "ops/transform/jacobian.ipp"
#include "ops/transform/slices.ipp"
#include "ops/transform/vmap.ipp"
#endif

#include "compiler/base/end_part.hpp"
