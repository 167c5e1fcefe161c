// A transform as a node of the graph: a routine of VkFFT's kernels, whose tables are arrays like any others.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "../../compiler/base/format.hpp"
#include "../../compiler/kernels/routine_source.hpp"
#include "../../runtime/eval/evaluate.hpp"
#include "../../runtime/eval/recent.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "../core/run.hpp"
#include "../core/transfer.hpp"
#include "generate.hpp"

namespace kiln::detail::fourier {

// Of the plans that are kept, with their tables. The latest is kept whatever its size.
inline constexpr size_t most_plan_bytes = 64 << 20;

/// Launches that were written for their very sizes and device.
class Prepared final : public Routine {
 public:
  Prepared(std::string key, RoutinePlan plan) : key_(std::move(key)), plan_(std::move(plan)) {}

  std::string key() const override { return key_; }
  bool takes_complex() const override { return true; }
  RoutinePlan plan(const std::vector<ArrayType>& /*inputs*/, const std::vector<ArrayType>& /*results*/,
                   const Target& /*target*/) const override {
    return plan_;
  }

 private:
  std::string key_;
  RoutinePlan plan_;
};

struct Job {
  std::shared_ptr<const Routine> routine;  // null if VkFFT has no way
  Arrays tables;                           // its inputs after the first
  size_t bytes = 0;                        // that it keeps

  Array operator()(const Array& input, const ArrayType& result, std::shared_ptr<const Rule> rule = nullptr) const {
    Arrays inputs{input};
    inputs.insert(inputs.end(), tables.begin(), tables.end());
    return call(routine, inputs, {result}, std::move(rule))[0];
  }
};

/// Turns the jobs of a recording into routines, and runs those that make tables.
class Assembly {
 public:
  Assembly(const Transform& transform, Context& context, const kiln_vkfft::Recording& recording)
      : transform_(transform), context_(context), recording_(recording) {}

  Job run() && {
    const size_t last = recording_.jobs.size() - 1;
    for (size_t number = 0; number < last; ++number) {
      const auto [from, to] = ends_of(recording_.jobs[number]);
      const Array made = job(number)(table(from), {Shape{recording_.buffers[to].bytes}, u8});
      eval(tables_[to] = made);
    }
    return job(last);
  }

 private:
  static std::pair<size_t, size_t> ends_of(const std::vector<kiln_vkfft::Launch>& launches) {
    return {launches.front().buffers[0], launches.back().buffers[1]};
  }

  const Array& table(size_t buffer) {
    Array& known = tables_[buffer];
    if (known.has_value()) return known;
    const std::vector<std::byte>& contents = recording_.buffers[buffer].contents;
    if (contents.empty())
      throw DeviceError(formatted("{}: VkFFT reads a table that it has not filled.", transform_.name()));
    const BufferRef memory = make_room(context_, std::ssize(contents));
    context_.upload(contents, *memory, 0);
    return known = from_buffer(context_, memory, {contents.size()}, u8);
  }

  Job job(size_t number) {
    const std::vector<kiln_vkfft::Launch>& launches = recording_.jobs[number];
    const auto [from, to] = ends_of(launches);
    std::map<size_t, RoutineArgument> roles{{from, input_argument(0)}, {to, result_argument(0)}};
    RoutinePlan plan;
    Job job;
    for (const kiln_vkfft::Launch& launch : launches) {
      const auto [x, y, z] = launch.groups;
      RoutineLaunch own{source_of(launch, transform_), {}, static_cast<int64_t>(x * y * z)};
      for (const size_t buffer : launch.buffers) {
        const auto bytes = static_cast<int64_t>(recording_.buffers[buffer].bytes);
        const bool is_table = own.arguments.size() > 1, is_written = own.arguments.size() == 1;
        // A long inverse of reals would work in its input. From its first write on, it gets other memory.
        if (is_written && (!roles.contains(buffer) || roles.at(buffer).kind == RoutineArgument::Kind::input))
          roles.insert_or_assign(buffer, add_scratch(plan, bytes));
        if (is_table && !roles.contains(buffer)) {
          job.tables.push_back(table(buffer));
          job.bytes += bytes;
          roles.emplace(buffer, input_argument(std::ssize(job.tables)));
        }
        own.arguments.push_back(roles.at(buffer));
      }
      job.bytes += own.source.text.size();
      plan.launches.push_back(std::move(own));
    }
    const Transform& t = transform_;
    job.routine = std::make_shared<const Prepared>(
        formatted("{} {} {} {} {} {}", t.name(), t.outer, t.length, t.inner, t.dtype, number), std::move(plan));
    return job;
  }

  const Transform& transform_;
  Context& context_;
  const kiln_vkfft::Recording& recording_;
  std::map<size_t, Array> tables_;  // by buffer
};

inline Job new_plan(const Transform& transform, Context& context) {
  if (transform.spectrum_bytes() >
      device_of(context).info().largest_allocation_bytes) {  // before the host makes tables of that size
    throw OutOfMemory(formatted("{}: the spectrum takes {} bytes, which is more than one array on {} can.",
                                transform.name(), transform.spectrum_bytes(), context.name()));
  }
  kiln_vkfft::Recording recording{};
  const int status = record(transform, context, recording);
  // In several launches, VkFFT's real transforms take only even lengths with small factors.
  const bool by_bluestein = recording.jobs.size() > 1;
  if (transform.real && (status != 0 || (by_bluestein && recording.jobs.back().size() > 1))) return {};
  if (status != 0) {
    throw DeviceError(formatted("{}: VkFFT has no plan for the length {} on {}: its error {}.", transform.name(),
                                transform.length, context.name(), status));
  }
  return Assembly(transform, context, recording).run();
}

/// For the device of `like`.
inline Job plan_for(const Transform& transform, const Array& like) {
  // Never destroyed, since no buffer may be released at exit.
  static auto& plans = *new Recent<Job>(most_plan_bytes);
  static auto& mutex = *new std::mutex;
  Context& context = *node_of(like).context();
  Signature signature;
  signature.add(reinterpret_cast<uintptr_t>(&context), transform.outer, transform.length, transform.inner,
                transform.dtype, transform.inverse, transform.real);
  const Digest key = signature.digest();
  {
    const std::lock_guard lock(mutex);
    if (const Job* known = plans.find(key)) return *known;
  }
  const Job fresh = new_plan(transform, context);
  const std::lock_guard lock(mutex);
  return plans.insert(key, fresh, sizeof fresh + fresh.bytes);
}

}  // namespace kiln::detail::fourier
