// The core, with matrix products, einsum, convolutions and pooling.
#pragma once

#include "core.hpp"

#include "compiler/base/begin_part.hpp"

#include "ops/product/autocast.hpp"
#include "ops/product/convolution.hpp"
#include "ops/product/einsum.hpp"
#include "ops/product/matmul.hpp"
#include "ops/product/pooling.hpp"
#include "ops/product/tensors.hpp"

#ifndef KILN_COMPILED
#include "ops/product/autocast.ipp"
#include "ops/product/convolution.ipp"
#include "ops/product/einsum.ipp"
#include "ops/product/labelled.ipp"
#include "ops/product/matmul.ipp"
#include "ops/product/pairing.ipp"
#include "ops/product/pooling.ipp"
#include "ops/product/tensors.ipp"
#endif

#include "compiler/base/end_part.hpp"
