"""Running a plan.

An operator is a generator from a stream of blocks to a stream of blocks. It keeps no state that could be asked
for. Instead each block carries a checkpoint function, which gives the state after any of its rows, and an operator
starts from such a state. Work done ahead of use therefore never shows in a state.
"""
