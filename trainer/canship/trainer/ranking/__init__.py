"""The stages of the exported ranker, in TorchScript. Training runs the same code.

In shapes, B is the batch size, L the history length and C the number of candidates.
"""
