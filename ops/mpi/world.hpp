// Arrays between the ranks of an MPI job. OpenCL memory is closed to MPI, so they travel through the host. All is
// defined here, because kiln::compiled does not depend on MPI.
#pragma once

#include <mpi.h>

#include <bit>
#include <cstdio>
#include <map>
#include <memory>
#include <utility>

#include "../../compiler/base/format.hpp"
#include "../../runtime/device/device.hpp"
#include "../../runtime/settings/settings.hpp"
#include "../core/bytes.hpp"
#include "../core/primitives.hpp"
#include "../core/run.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../indexing/concat.hpp"
#include "../nn/module.hpp"

namespace kiln::detail::messages {

inline void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error(formatted("MPI: {}", text.data()));
}

/// Whether mpirun, mpiexec or srun started this process. One that started alone is spared MPI's daemon.
inline bool launched() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK", "PMI_PORT"},
                             [](const char* name) { return environment(name).has_value(); });
}

/// MPI has no 16-bit floats, and some builds saturate narrow integers where Kiln wraps; so both are added in 32 bits.
inline Array summand(const Array& array) {
  const DType dtype = array.dtype();
  if (dtype == boolean) throw TypeError("all_reduce: cannot add booleans. Cast them with astype.");
  require_real("all_reduce", dtype);
  return stop_gradient(size_of(dtype) >= 4 ? array : astype(array, is_float(dtype) ? f32 : i32));
}

/// A mean may fit where the sum does not, so floats shrink by a power of two, and integers widen.
inline Array summand_of_mean(const Array& array, double shrink) {
  const Array term = summand(array);
  return is_float(term.dtype()) ? term * shrink : astype(term, is_signed_integer(array.dtype()) ? i64 : u64);
}

inline MPI_Datatype summand_type(DType dtype) {
  if (is_float(dtype)) return dtype == f32 ? MPI_FLOAT : MPI_DOUBLE;
  return size_of(dtype) == 4 ? MPI_UINT32_T : MPI_UINT64_T;  // a wrapping sum has the same bits, signed or not
}

// Ranks must cut alike, whatever their devices. Every OpenCL device can allocate 128 MiB at once.
inline constexpr int64_t bucket_bytes = 64 << 20;

/// The places of the arrays that travel together: those of one dtype, while they fit. A larger array travels alone.
inline std::vector<std::vector<size_t>> deal_into_buckets(const Arrays& arrays) {
  struct Filling {
    size_t bucket;
    int64_t bytes;
  };
  std::vector<std::vector<size_t>> buckets;
  std::map<DType, Filling> open;
  for (size_t k = 0; k < arrays.size(); ++k) {
    const int64_t bytes = arrays[k].size() * size_of(arrays[k].dtype());
    Filling& filling = open.try_emplace(arrays[k].dtype(), Filling{buckets.size(), 0}).first->second;
    if (filling.bytes > 0 && filling.bytes + bytes > bucket_bytes) filling = {buckets.size(), 0};
    if (filling.bucket == buckets.size()) buckets.emplace_back();
    buckets[filling.bucket].push_back(k);
    filling.bytes += bytes;
  }
  return buckets;
}

/// What `exchange` makes of a flat array's bytes on the host.
template <class Exchange>
Array exchanged(const Array& flat, Exchange exchange) {
  const auto size = static_cast<size_t>(flat.size() * size_of(flat.dtype()));
  const auto memory = std::make_unique_for_overwrite<std::byte[]>(size);
  const std::span bytes(memory.get(), size);
  to_bytes(flat, bytes);
  constexpr size_t longest = size_t{1} << 30;  // MPI counts in int
  for (size_t done = 0; done < size; done += longest) {
    exchange(bytes.subspan(done, std::min(longest, size - done)), flat.dtype());
  }
  return from_bytes(bytes, flat.shape(), flat.dtype());
}

/// Packs the arrays into buckets, exchanges those, and returns views of the results. So a call costs one wait and one
/// message for each bucket, however many arrays there are.
template <class Exchange>
Arrays through_host(const Arrays& arrays, Exchange exchange) {
  const std::vector<std::vector<size_t>> buckets = deal_into_buckets(arrays);
  Arrays packed;
  for (const std::vector<size_t>& bucket : buckets) {
    Arrays parts;
    for (const size_t k : bucket) parts.push_back(reshape(arrays[k], {arrays[k].size()}));
    packed.push_back(concat(parts));
  }
  eval(packed);

  Arrays results(arrays.size());
  for (size_t b = 0; b < buckets.size(); ++b) {
    const Array data = exchanged(std::exchange(packed[b], {}), exchange);
    for (int64_t taken = 0; const size_t k : buckets[b]) {
      results[k] = reshape(data(range(taken, taken + arrays[k].size())), arrays[k].shape());
      taken += arrays[k].size();
    }
  }
  return results;
}

}  // namespace kiln::detail::messages

namespace kiln::mpi {

enum class Reduce { sum, mean };

/// The ranks of a job. Every rank makes the same calls in the same order, from one thread; where the calls, shapes or
/// dtypes differ, every rank throws. The results are constants to value_and_grad.
class World {
 public:
  /// This process alone, without MPI.
  World() = default;

  /// For a program that starts MPI itself.
  explicit World(MPI_Comm communicator) : communicator_(communicator) {
    detail::messages::check(MPI_Comm_rank(communicator, &rank_));
    detail::messages::check(MPI_Comm_size(communicator, &size_));
  }

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Gives the ranks on each machine one device each, in turn among those of the best one's kind and platform: two
  /// platforms may list the same hardware. KILN_DEVICE overrules it.
  void spread_over_devices() const {
    using detail::messages::check;
    if (size_ == 1) return;
    agree("spread_over_devices");
    MPI_Comm machine = MPI_COMM_NULL;
    int local_rank = 0;
    check(MPI_Comm_split_type(communicator_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &machine));
    check(MPI_Comm_rank(machine, &local_rank));
    check(MPI_Comm_free(&machine));
    if (detail::environment("KILN_DEVICE")) return;

    const DeviceInfo& best = find_device("").info();
    std::vector<Device> alike = devices();
    std::erase_if(alike, [&](const Device& device) {
      return device.info().kind != best.kind || device.info().platform != best.platform;
    });
    set_device(alike[static_cast<size_t>(local_rank) % alike.size()]);
  }

  /// The sum or mean over the ranks, element by element. f16 and bf16 are added in f32.
  Arrays all_reduce(const Arrays& arrays, Reduce reduce = Reduce::sum) const {
    using namespace detail::messages;
    const double shrink = 1.0 / std::bit_ceil(static_cast<unsigned>(size_));
    Arrays results;
    for (const Array& array : arrays)
      results.push_back(reduce == Reduce::sum ? summand(array) : summand_of_mean(array, shrink));
    if (size_ > 1) {
      agree(reduce == Reduce::sum ? "all_reduce" : "all_reduce to a mean", arrays);
      results = through_host(results, [&](std::span<std::byte> bytes, DType dtype) {
        const int count = static_cast<int>(bytes.size()) / size_of(dtype);
        check(MPI_Allreduce(MPI_IN_PLACE, bytes.data(), count, summand_type(dtype), MPI_SUM, communicator_));
      });
    }
    for (size_t i = 0; i < arrays.size(); ++i) {
      const bool floats = is_float(arrays[i].dtype());
      if (reduce == Reduce::mean) results[i] = results[i] / (floats ? size_ * shrink : size_);
      if (reduce == Reduce::sum || floats) results[i] = astype(results[i], arrays[i].dtype());
    }
    return results;
  }
  Array all_reduce(const Array& array, Reduce reduce = Reduce::sum) const {
    return all_reduce(Arrays{array}, reduce)[0];
  }

  /// The values that the rank `root` has. The other ranks pass arrays of the same shapes and dtypes.
  Arrays broadcast(const Arrays& arrays, int root = 0) const {
    using namespace detail::messages;
    if (root < 0 || root >= size_)
      throw Error(detail::formatted("broadcast: there is no rank {} among {}", root, size_));
    Arrays constants;
    for (const Array& array : arrays) constants.push_back(stop_gradient(array));
    if (size_ == 1) return constants;
    agree(detail::formatted("broadcast from rank {}", root), arrays);
    return through_host(constants, [&](std::span<std::byte> bytes, DType) {
      check(MPI_Bcast(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, root, communicator_));
    });
  }
  Array broadcast(const Array& array, int root = 0) const { return broadcast(Arrays{array}, root)[0]; }

  /// Gives `module` the parameters and buffers that it has on the rank `root`.
  void broadcast(nn::Module& module, int root = 0) const {
    nn::StateDict state = module.state_dict();
    Arrays values;
    for (const auto& [name, value] : state) values.push_back(value);
    values = broadcast(values, root);
    for (auto next = values.begin(); auto& [name, value] : state) value = *next++;
    module.load_state_dict(state);
  }

  /// Waits until every rank is here.
  void barrier() const { agree("barrier"); }

 private:
  template <std::invocable<const World&> Work>
  friend void run(Work work);

  /// MPI hangs, or mixes unrelated bytes, where ranks make different calls. So each call begins with this one, which is
  /// the same for all, and compares what the ranks are about to do.
  void agree(std::string_view call, const Arrays& arrays = {}) const {
    if (size_ == 1) return;
    std::string described(call);
    for (const Array& array : arrays) described += detail::formatted(" {}{}", array.dtype(), array.shape());
    const uint64_t digest = std::hash<std::string>{}(described);
    std::array both_ways{digest, ~digest};  // the largest complement gives the smallest digest
    detail::messages::check(MPI_Allreduce(MPI_IN_PLACE, both_ways.data(), 2, MPI_UINT64_T, MPI_MAX, communicator_));
    if (both_ways[0] != ~both_ways[1]) {
      throw Error(detail::formatted("the ranks disagree: this one is at `{:.400}`, and another is not", described));
    }
  }

  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0, size_ = 1;
};

/// Starts MPI, calls `work` and shuts MPI down; once in a process. If `work` throws on any rank, that rank prints the
/// message and ends the whole job with status 1. Without a launcher there is one rank, and exceptions pass through.
template <std::invocable<const World&> Work>
void run(Work work) {
  static_assert(std::is_void_v<std::invoke_result_t<Work, const World&>>, "a rank reports a failure by throwing");
  if (!detail::messages::launched()) return work(World());
  int provided = 0;
  detail::messages::check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided));
  const World world(MPI_COMM_WORLD);
  try {
    work(world);
    world.agree("the end of its work");
  } catch (const std::exception& error) {
    std::fflush(stdout);
    fmt::print(stderr, "rank {}: {}\n", world.rank(), error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}

}  // namespace kiln::mpi
