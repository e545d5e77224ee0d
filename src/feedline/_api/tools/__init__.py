"""The functions that work on whole files of any format. The `feedline` command is a front for them."""
