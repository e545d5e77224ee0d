"""`tf.data`: recipes for native datasets, whose columns are the leaves of an element, named "0", "1" and so on."""
