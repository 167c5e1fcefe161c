// Kiln: lazy arrays that fuse into few OpenCL kernels. This is the one header that programs include.
#pragma once

#include "compiler/graph/error.hpp"
#include "compiler/graph/format.hpp"
#include "compiler/version.hpp"
#include "ops/array.hpp"
#include "ops/creation.hpp"
#include "ops/elementwise.hpp"
#include "ops/grad/grad.hpp"
#include "ops/indexing.hpp"
#include "ops/io/files.hpp"
#include "ops/matmul.hpp"
#include "ops/nn/layers.hpp"
#include "ops/nn/losses.hpp"
#include "ops/nn/recurrent.hpp"
#include "ops/optim/checkpoint.hpp"
#include "ops/optim/rules.hpp"
#include "ops/print.hpp"
#include "ops/random.hpp"
#include "ops/reductions.hpp"
#include "ops/run.hpp"
#include "ops/scan/scan.hpp"
#include "ops/views.hpp"
#include "runtime/device.hpp"
#include "runtime/profiler.hpp"
#include "runtime/settings.hpp"
#include "runtime/stats.hpp"

#ifndef KILN_COMPILED
#include "compiler/definitions.hpp"
#include "ops/definitions.hpp"
#include "runtime/definitions.hpp"
#endif
