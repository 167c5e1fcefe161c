// Kiln: lazy arrays that fuse into few OpenCL kernels. This is the one header that programs include.
#pragma once

#include "compiler/graph/error.hpp"
#include "compiler/graph/format.hpp"
#include "compiler/version.hpp"
#include "ops/array.hpp"
#include "ops/compare.hpp"
#include "ops/convolution.hpp"
#include "ops/creation.hpp"
#include "ops/cumulative.hpp"
#include "ops/custom.hpp"
#include "ops/elementwise.hpp"
#include "ops/grad/grad.hpp"
#include "ops/indexing.hpp"
#include "ops/io/files.hpp"
#include "ops/makers.hpp"
#include "ops/matmul.hpp"
#include "ops/nn/layers.hpp"
#include "ops/nn/losses.hpp"
#include "ops/nn/recurrent.hpp"
#include "ops/nn/spatial.hpp"
#include "ops/optim/checkpoint.hpp"
#include "ops/optim/fit.hpp"
#include "ops/optim/rules.hpp"
#include "ops/pooling.hpp"
#include "ops/print.hpp"
#include "ops/random.hpp"
#include "ops/rearrange.hpp"
#include "ops/reductions.hpp"
#include "ops/run.hpp"
#include "ops/sampling.hpp"
#include "ops/scan/scan.hpp"
#include "ops/scatter.hpp"
#include "ops/sorting.hpp"
#include "ops/statistics.hpp"
#include "ops/transfer.hpp"
#include "ops/views.hpp"
#include "runtime/device.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/profiler.hpp"
#include "runtime/settings.hpp"
#include "runtime/stats.hpp"
#include "runtime/tuning.hpp"

#ifndef KILN_COMPILED
// At -O3, GCC takes the variant in a temporary Value for uninitialised.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include "compiler/definitions.hpp"
#include "ops/definitions.hpp"
#include "runtime/definitions.hpp"
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif
#endif
