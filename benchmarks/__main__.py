"""python -m benchmarks: the speed and memory ratios of docs/reference/measurements.md."""

from benchmarks import pipeline, simulator, sweep

for module in (simulator, pipeline, sweep):
    module.main()
