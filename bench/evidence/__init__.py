"""From runs of the benchmarks to result files, tables and the chart."""
