"""A batch as named arrays, for files that hold one."""

from minmax_agent.data.batch import Batch

batch_arrays = Batch.arrays
batch_from_arrays = Batch.from_arrays
