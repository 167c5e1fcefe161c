// The OpenCL C API. Kiln calls nothing newer than version 1.2, but leaves a program the version that it would have had.
#pragma once

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 300  // the headers' own default, which they announce unless it is stated
#endif
#if CL_TARGET_OPENCL_VERSION < 120
#error "Kiln needs a CL_TARGET_OPENCL_VERSION of at least 120."
#endif

#ifdef __APPLE__
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif
