// Kiln: lazy arrays that fuse into few OpenCL kernels. This is the one header that programs include.
#pragma once

// <windows.h> makes macros of these names.
#ifdef _WIN32
#pragma push_macro("min")
#pragma push_macro("max")
#pragma push_macro("near")
#pragma push_macro("far")
#pragma push_macro("small")
#undef min
#undef max
#undef near
#undef far
#undef small
#endif

#include "compiler/base/error.hpp"
#include "compiler/base/format.hpp"
#include "compiler/base/version.hpp"
#include "ops/arrange/makers.hpp"
#include "ops/arrange/rearrange.hpp"
#include "ops/calculus/resample.hpp"
#include "ops/calculus/samples.hpp"
#include "ops/core/array.hpp"
#include "ops/core/creation.hpp"
#include "ops/core/run.hpp"
#include "ops/core/transfer.hpp"
#include "ops/core/views.hpp"
#include "ops/elementwise/complex.hpp"
#include "ops/elementwise/dtypes.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/elementwise/special.hpp"
#include "ops/grad/grad.hpp"
#include "ops/indexing/concat.hpp"
#include "ops/indexing/indexing.hpp"
#include "ops/indexing/scatter.hpp"
#include "ops/interop/custom.hpp"
#include "ops/io/files.hpp"
#include "ops/io/print.hpp"
#include "ops/nn/attention.hpp"
#include "ops/nn/generation.hpp"
#include "ops/nn/layers.hpp"
#include "ops/nn/losses.hpp"
#include "ops/nn/module_list.hpp"
#include "ops/nn/recurrent.hpp"
#include "ops/nn/spatial.hpp"
#include "ops/nn/transformer.hpp"
#include "ops/optim/checkpoint.hpp"
#include "ops/optim/fit.hpp"
#include "ops/optim/rules.hpp"
#include "ops/optim/scaler.hpp"
#include "ops/optim/schedules.hpp"
#include "ops/product/autocast.hpp"
#include "ops/product/convolution.hpp"
#include "ops/product/einsum.hpp"
#include "ops/product/matmul.hpp"
#include "ops/product/pooling.hpp"
#include "ops/product/tensors.hpp"
#include "ops/random/random.hpp"
#include "ops/random/sampling.hpp"
#include "ops/reduce/compare.hpp"
#include "ops/reduce/cumulative.hpp"
#include "ops/reduce/reductions.hpp"
#include "ops/reduce/statistics.hpp"
#include "ops/scan/recompute.hpp"
#include "ops/scan/scan.hpp"
#include "ops/scan/while_loop.hpp"
#include "ops/sort/sets.hpp"
#include "ops/sort/sorting.hpp"
#include "ops/sparse/csr.hpp"
#include "ops/statistics/covariance.hpp"
#include "ops/statistics/histogram.hpp"
#include "ops/statistics/nan.hpp"
#include "ops/statistics/quantile.hpp"
#include "ops/transform/jacobian.hpp"
#include "ops/transform/vmap.hpp"
#include "runtime/cache_admin/disk_cache.hpp"
#include "runtime/device/device.hpp"
#include "runtime/device/tuning.hpp"
#include "runtime/profile/on_compile.hpp"
#include "runtime/profile/profiler.hpp"
#include "runtime/profile/stats.hpp"
#include "runtime/settings/settings.hpp"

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

#ifdef _WIN32
#pragma pop_macro("min")
#pragma pop_macro("max")
#pragma pop_macro("near")
#pragma pop_macro("far")
#pragma pop_macro("small")
#endif
