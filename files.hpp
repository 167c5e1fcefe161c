// The core, with .npy and safetensors files.
#pragma once

#include "core.hpp"

#include "compiler/base/begin_part.hpp"

#include "ops/io/files.hpp"

#ifndef KILN_COMPILED
#include "ops/io/elements.ipp"
#include "ops/io/files.ipp"
#include "ops/io/named_arrays.ipp"
#include "ops/io/npy_header.ipp"
#include "ops/io/safetensors_header.ipp"
#include "ops/io/safetensors_reader.ipp"
#include "ops/io/shards.ipp"
#include "ops/io/stored_array.ipp"
#endif

#include "compiler/base/end_part.hpp"
