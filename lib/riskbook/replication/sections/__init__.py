"""The sentences, captions and table layouts of the compendium's own sections."""
