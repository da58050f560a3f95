"""The expression language of `derive` and of equation files."""
