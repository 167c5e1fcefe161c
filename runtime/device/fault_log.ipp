#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "fault_log.hpp"

namespace kiln::detail {

namespace fault_log {

inline constexpr size_t page_reports = 4096, page_inquiries = 1024, most_news = 64;

inline std::shared_ptr<const Fault> fault_of(const Origin& origin) {
  return origin.inquiry->faults.empty() ? nullptr : origin.inquiry->faults[origin.vertex];
}

}  // namespace fault_log

KILN_INLINE std::unique_lock<std::mutex> FaultLog::open(const std::shared_ptr<Inquiry>& inquiry) {
  std::unique_lock lock(mutex_);
  const size_t count = inquiry->checks.size();
  if (current_.used + count > current_.reports.size() || current_.inquiries.size() >= fault_log::page_inquiries) {
    turn_page();
    while (!turned_.empty() && has_ended(turned_.front().read.get())) close_page();
    if (count > 0) current_ = blank_page(std::max(count, fault_log::page_reports));
  }
  inquiry->reports = {reinterpret_cast<uintptr_t>(current_.memory.get()), sizeof(cl_mem)};
  inquiry->first_check = static_cast<int64_t>(current_.used);
  current_.used += count;
  current_.inquiries.push_back(inquiry);
  return lock;
}

KILN_INLINE FaultLog::Page FaultLog::blank_page(size_t reports) {
  Page page;
  if (!blank_.empty()) {
    page = std::move(blank_.back());
    blank_.pop_back();
  }
  if (page.reports.size() < reports) {
    page.copy = staging_.pin(reports * sizeof(IndexReport));
    page.reports = {reinterpret_cast<IndexReport*>(page.copy.mapped), reports};
    page.memory.reset();
  }
  if (page.memory) return page;
  std::uninitialized_value_construct(page.reports.begin(), page.reports.end());
  const cl_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR;
  page.memory = create("clCreateBuffer", clCreateBuffer, queue_.context.get(), flags, page.reports.size_bytes(),
                       page.reports.data());
  return page;
}

KILN_INLINE void FaultLog::turn_page() {
  if (current_.inquiries.empty()) return;
  if (current_.used == 0) {
    current_.read = mark(queue_);
  } else {
    cl_event read = nullptr;
    check(clEnqueueReadBuffer(queue_.caught_up(), current_.memory.get(), CL_FALSE, 0,
                              current_.used * sizeof(IndexReport), current_.reports.data(), 0, nullptr, &read),
          "clEnqueueReadBuffer");
    current_.read.reset(read);
  }
  turned_.push_back(std::exchange(current_, {}));
}

KILN_INLINE void FaultLog::close_page() {
  cl_event read = turned_.front().read.get();
  if (!has_ended(read)) wait_for(queue_, read);
  const auto status = query<cl_int>(clGetEventInfo, read, CL_EVENT_COMMAND_EXECUTION_STATUS);
  Page page = std::move(turned_.front());
  turned_.pop_front();
  check_wait(queue_, status, "a read");  // if the device failed, all that the page could have spoilt is lost anyway

  for (const auto& inquiry : page.inquiries) {
    if (close(*inquiry, page.reports.subspan(inquiry->first_check))) page.memory.reset();
  }
  page.used = 0, page.inquiries.clear(), page.read.reset();
  if (!page.reports.empty()) blank_.push_back(std::move(page));
}

KILN_INLINE bool FaultLog::close(Inquiry& inquiry, std::span<const IndexReport> reports) {
  const Lineage& lineage = *inquiry.lineage;
  auto& faults = inquiry.faults;
  const auto spoil = [&](int vertex, const std::shared_ptr<const Fault>& fault) {
    if (!fault) return;
    faults.resize(lineage.vertices);
    if (!faults[vertex]) faults[vertex] = fault;
  };
  if (inquiry.earlier) faults = inquiry.earlier->faults;
  for (const auto& [buffer, origin] : inquiry.suspects) spoil(buffer, fault_log::fault_of(origin));
  bool failed = false;
  for (size_t k = 0; k < inquiry.checks.size(); ++k) {
    if (reports[k].claimed == 0) continue;
    const auto fault = std::make_shared<const Fault>(Fault{inquiry.checks[k], reports[k].index});
    spoil(lineage.checks[k], fault);
    if (news_.size() < fault_log::most_news) news_.push_back(*fault);
    failed = true;
  }
  if (!faults.empty()) {
    for (const auto [from, to] : lineage.edges) spoil(to, faults[from]);
  }
  inquiry.suspects.clear(), inquiry.earlier.reset();  // or a weight would keep the inquiries of all its steps
  inquiry.closed = true;
  inquiry.cleared = faults.empty();
  return failed;
}

KILN_INLINE void FaultLog::request() {
  const std::lock_guard lock(mutex_);
  turn_page();
}

KILN_INLINE void FaultLog::require_unspoilt(const Buffer& buffer) {
  if (!is_suspect(buffer)) return;
  const std::lock_guard lock(mutex_);
  while (!buffer.origin.inquiry->closed && !turned_.empty()) close_page();
  if (const auto fault = fault_log::fault_of(buffer.origin)) raise(*fault);
}

KILN_INLINE void FaultLog::require_no_news() {
  const std::lock_guard lock(mutex_);
  while (!turned_.empty()) close_page();
  if (!news_.empty()) raise(std::exchange(news_, {}).front());
}

KILN_INLINE void FaultLog::raise(Fault fault) {
  // A gradient checks the same indices again.
  std::erase_if(
      news_, [&](const Fault& other) { return other.index == fault.index && other.check.bound == fault.check.bound; });
  const Check& check = fault.check;
  if (check.defect != nullptr) {
    throw LinAlgError(
        formatted("{}: matrix {} of the batch {}. What is computed from the batch cannot be read or saved.",
                  check.operation, fault.index, check.defect));
  }
  if (check.from != check.to) {
    throw TypeError(formatted(
        "{}: {} cannot hold {}. What is computed from it cannot be read or saved. Use a wider type, or cast with "
        "astype().",
        check.operation, check.to,
        check.from == u64 ? fmt::to_string(static_cast<uint64_t>(fault.index)) : fmt::to_string(fault.index)));
  }
  throw ShapeError(formatted(
      "{}: index {} is out of range for an axis of size {}. What is computed from it cannot be read or saved.",
      check.operation, fault.index, check.bound));
}

}  // namespace kiln::detail
