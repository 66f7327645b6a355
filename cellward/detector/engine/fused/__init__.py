"""The engine for processors: kernels compiled for one architecture and this machine's vectors.

Every number of the model is a vector with one lane for each window of a micro-batch. Windows
therefore never mix, no width needs padding, and a small model runs as efficiently as a large one.

`engine` feeds the `kernels`. A kernel runs the `model`, a chain of `stages`, and in training then
forms each window's `gradients` for `clipping`. All but `engine` is written in the `jit` language.
"""
