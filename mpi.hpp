// Kiln on many devices and machines. This header is optional: a program that includes it links MPI itself.
#pragma once

#include "kiln.hpp"
#include "ops/mpi/world.hpp"
