"""The layer beside real TensorFlow. Nothing imports these modules unless the program wants that too."""
