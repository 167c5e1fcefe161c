#pragma once

#include <mutex>

#include "../host/fork.hpp"
#include "open_queues.hpp"

namespace kiln::detail {
namespace queue_list {

struct List {
  std::mutex mutex;
  std::vector<const Queue*> queues;
};

inline List& list() {
  static auto* const list = new List;
  return *list;
}

}  // namespace queue_list

KILN_INLINE void add_open_queue(const Queue& queue) {
  const std::lock_guard lock(queue_list::list().mutex);
  queue_list::list().queues.push_back(&queue);
}

KILN_INLINE std::vector<const Queue*> open_queues() {
  refuse_if_forked();
  const std::lock_guard lock(queue_list::list().mutex);
  return queue_list::list().queues;
}

}  // namespace kiln::detail
