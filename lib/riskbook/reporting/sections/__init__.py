"""The sentences, captions and table layouts of the sections of a paper."""
