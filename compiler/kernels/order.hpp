// The choices that sorting and searching offer.
#pragma once

#include <cstdint>

namespace kiln {

enum class Order : uint8_t { ascending, descending };

/// Where a value goes among those equal to it.
enum class Side : uint8_t { left, right };

}  // namespace kiln
