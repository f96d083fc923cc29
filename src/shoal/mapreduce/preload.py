"""What a worker process loads while it waits for its first MapReduce task."""

import llvmlite.binding  # noqa: F401

import shoal.mapreduce.compiled.steps
import shoal.mapreduce.result  # noqa: F401
