"""Planning, examining, recording and summarizing a run, on one machine or on Dask."""
