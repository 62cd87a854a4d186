"""Structured pruning: removing whole channels from a trained network.

`run.prune_model` is a whole run, and `shrink.shrink_network` has the steps that remove channels.
`channel_graph` finds the weights that each channel touches
and what they cost, and `sensitivity` estimates how much the loss needs each channel.

The torch-pruning library is not used. It finds the channels that belong together by following
PyTorch's autograd graph, where each of our fused kernels is one opaque node. It could not see that
a kernel concatenates its inputs, or that the columns of a layer stand for neighbours. Our networks
declare their channels through `learn.widths` instead.
"""
