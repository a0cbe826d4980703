import os

# The tests run in a process for each core, which leaves none for threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
