#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "../../compiler/join/mail.hpp"
#include "driver.hpp"
#include "mailbox.hpp"

namespace kiln::detail {

/// They are used in turn. Box 0 stands for none.
struct Mailbox::Boxes {
  struct Box {
    alignas(uint64_t) std::atomic<uint32_t> runs = 0;
    std::array<uint64_t, mail::box_words - 1> letters;
  };
  static_assert(sizeof(Box) == mail::box_words * sizeof(uint64_t));
  static constexpr size_t count = 256;

  alignas(4096) std::array<Box, count> all;
};

KILN_INLINE Mailbox::Mailbox() = default;

KILN_INLINE Mailbox::~Mailbox() {
  if (memory_ != nullptr) clReleaseMemObject(memory_);
}

KILN_INLINE void Mailbox::employ(cl_context context) {
  boxes_ = std::make_unique<Boxes>();
  const cl_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR;
  memory_ = create("clCreateBuffer", clCreateBuffer, context, flags, sizeof(Boxes), boxes_.get()).release();
}

KILN_INLINE bool Mailbox::post(const Kernel& kernel, std::span<const Argument> arguments, size_t buffers) {
  if (&kernel != kernel_.get() || commands_ != command_ || !shared_ || dismissed_) return false;
  Boxes::Box& box = boxes_->all[box_];
  uint32_t runs = box.runs;
  if (runs == 0 || runs * arguments.size() > box.letters.size()) return false;
  uint64_t* const letter = &box.letters[(runs - 1) * arguments.size()];
  for (size_t k = 0; k < arguments.size(); ++k) {
    letter[k] = k < buffers ? std::ranges::find(buffers_, arguments[k].bits) - buffers_.begin() : arguments[k].bits;
    if (k < buffers && letter[k] == buffers) return false;
  }
  return box.runs.compare_exchange_strong(runs, runs + 1);
}

KILN_INLINE void Mailbox::open(std::shared_ptr<const Kernel> kernel, std::vector<Argument>& arguments, size_t buffers) {
  const size_t next = box_ % (Boxes::count - 1) + 1;
  const bool free = boxes_ && boxes_->all[next].runs == 0;
  arguments.push_back({reinterpret_cast<uintptr_t>(memory_), sizeof(cl_mem)});
  arguments.push_back({free ? next : 0, sizeof(uint64_t)});
  kernel_.reset();
  if (!free) return;
  shared_ = shared_ || (first_ != 0 && boxes_->all[first_].runs == 0);
  buffers_.resize(buffers);
  std::ranges::transform(arguments.begin(), arguments.begin() + std::ssize(buffers_), buffers_.begin(),
                         &Argument::bits);
  box_ = next, command_ = commands_ + 1, kernel_ = std::move(kernel);
  if (first_ == 0) first_ = box_;
  boxes_->all[box_].runs = 1;
}

KILN_INLINE void Mailbox::withdraw() {
  if (!std::exchange(kernel_, nullptr)) return;
  boxes_->all[box_].runs = 0;
  if (first_ == box_) first_ = 0;
}

}  // namespace kiln::detail
