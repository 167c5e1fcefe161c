// Every definition in compiler/, for header-only use.
#pragma once

#include "graph/dtype.ipp"
#include "graph/shape.ipp"
#include "emit/vector_math.ipp"
