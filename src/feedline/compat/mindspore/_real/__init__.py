"""The layer beside real MindSpore. Nothing imports these modules unless the program has imported that."""
