// The profiler of host and device time.
#pragma once

#include "profile/stage.hpp"
