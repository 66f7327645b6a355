"""The engine for processors: kernels compiled for one architecture and this machine's vectors.

Every number of the model is a vector with one lane for each window of a micro-batch. Windows
therefore never mix, no width needs padding, and a small model runs as efficiently as a large one.
"""
