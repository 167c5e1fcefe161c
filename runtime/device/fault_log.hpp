// Bad indices, and the buffers that they spoil.
//
// The host does not wait to learn whether a run met one. So a run that checks indices, or reads what such a run wrote,
// opens an inquiry, and its outputs point to that. The device's reports come back behind other work: with the next
// read, or after many runs. Inquiries are then closed in order, nearly always at a glance.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "../../compiler/graph/lineage.hpp"
#include "../../compiler/kernels/report.hpp"
#include "../opencl/driver.hpp"
#include "context.hpp"
#include "staging.hpp"

namespace kiln::detail {

struct Fault {
  Check check;
  int64_t index;
};

struct Inquiry {
  std::shared_ptr<const Lineage> lineage;
  std::vector<Check> checks;
  std::vector<std::pair<int, Origin>> suspects;  // input buffers, by number
  std::shared_ptr<const Inquiry> earlier;        // into the first part of a run that was cut short

  // Once it is open.
  Argument reports{};
  int64_t first_check = 0;

  // Once it is closed.
  bool closed = false;
  std::vector<std::shared_ptr<const Fault>> faults;  // by vertex of the lineage, unless there are none
  std::atomic<bool> cleared = false;                 // there are none
};

inline bool is_suspect(const Buffer& buffer) { return buffer.origin.inquiry && !buffer.origin.inquiry->cleared; }

class FaultLog {
 public:
  FaultLog(const Queue& queue, const Staging& staging) : queue_(queue), staging_(staging) {}

  /// Gives the checks their places. The run is to be enqueued while the lock is held.
  [[nodiscard]] KILN_INLINE std::unique_lock<std::mutex> open(const std::shared_ptr<Inquiry>& inquiry);

  /// Asks for the reports so far. They are there when later work is done, so that what follows need not wait.
  KILN_INLINE void request();

  /// Throws ShapeError for a spoilt buffer.
  KILN_INLINE void require_unspoilt(const Buffer& buffer);

  /// Throws ShapeError if a bad index was met that nothing has thrown for yet.
  KILN_INLINE void require_no_news();

 private:
  /// The reports of consecutive runs.
  struct Page {
    Owned<cl_mem> memory;
    Staging::Pinned copy;  // of that, once it has been read. Into other memory, NVIDIA's driver takes twice as long
    std::span<IndexReport> reports;  // in the copy
    size_t used = 0;
    std::vector<std::shared_ptr<Inquiry>> inquiries;
    Owned<cl_event> read;
  };

  KILN_INLINE Page blank_page(size_t reports);
  KILN_INLINE void turn_page();

  /// Closes the inquiries on the oldest page that was turned, once the device has got there.
  KILN_INLINE void close_page();

  /// Says whether one of its own checks failed.
  KILN_INLINE bool close(Inquiry& inquiry, std::span<const IndexReport> reports);
  [[noreturn]] KILN_INLINE void raise(Fault fault);

  const Queue& queue_;
  const Staging& staging_;

  std::mutex mutex_;  // over the rest
  Page current_;
  std::deque<Page> turned_;
  std::vector<Page> blank_;
  std::vector<Fault> news_;  // the first few that nothing has thrown for
};

}  // namespace kiln::detail
