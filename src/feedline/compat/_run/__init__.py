"""`feedline run`: what does not depend on the framework. Each layer's `_real` package has the rest."""
