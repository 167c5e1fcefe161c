#include "bench.hpp"

#include <iostream>

#include "timing.hpp"

namespace bench {
namespace {

int64_t bytes_of(const Arrays& arrays) {
  int64_t bytes = 0;
  for (const Array& x : arrays) bytes += x.size() * kiln::size_of(x.dtype());
  return bytes;
}

Figure counted(Figure figure) {
  figure.launches = kiln::stats().launches;
  figure.peak_bytes = kiln::stats().peak_bytes;
  return figure;
}

}  // namespace

Figure Bench::measure(const Job& job) const {
  Figure figure{.flops = job.flops};
  Arrays results;
  const auto call = [&] {
    results = job.build();
    kiln::eval(results);
  };

  kiln::sync();
  kiln::reset_stats();
  const Stopwatch first;
  results = job.build();
  if (options_.explain) std::cout << "\n" << workload_ << ":\n" << kiln::explain(results) << "\n";
  kiln::eval(results);
  kiln::sync();
  figure.first_microseconds = first.microseconds();
  if (options_.once) return counted(figure);
  if (!job.inputs.empty()) figure.bytes = bytes_of(job.inputs) + bytes_of(results);
  job.check(results);

  if (job.one_batch) call();  // what this or the next call compiles is not in the batch
  results.clear();
  kiln::sync();
  kiln::reset_stats();
  call();
  kiln::sync();
  figure = counted(figure);

  kiln::reset_stats();
  const kiln::profiler::Scope scope(workload_);
  const Timing timing = (job.one_batch ? time_one_batch : time_calls)(call, kiln::sync, job.calls);
  figure.microseconds = timing.microseconds;
  figure.host_microseconds = timing.host_microseconds;
  figure.late_compiles = kiln::stats().compiles;
  return figure;
}

void Bench::record(Figure figure) const {
  figure.workload = workload_;
  send(figure);
}

}  // namespace bench
