// The groups of workloads. Each is in the file or folder of its name, but for rows and unaligned, which are in
// streaming.
#pragma once

#include <vector>

#include "../harness/bench.hpp"

namespace bench {

Group bare_group();
Group streaming_group();
Group rows_group();
Group unaligned_group();
Group small_group();
Group first_group();
Group gemm_group();
Group solvers_group();
Group conv_group();
Group recurrent_group();
Group big_lstm_group();
Group nets_group();
Group graphs_group();
Group upload_group();
Group nearby_group();
Group models_group();
Group science_group();
Group fft_group();

/// First results come first, so that their processes have the device to themselves. Small work follows the bare launch
/// that it is held against, because a shared host's speed drifts within seconds.
inline std::vector<Group> all_groups() {
  return {first_group(),  bare_group(),   small_group(),     streaming_group(), rows_group(), unaligned_group(),
          gemm_group(),   conv_group(),   recurrent_group(), big_lstm_group(),  nets_group(), graphs_group(),
          upload_group(), nearby_group(), models_group(),    science_group(),   fft_group(),  solvers_group()};
}

}  // namespace bench
