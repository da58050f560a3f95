"""The HTML, Word, Excel and calculator exports."""
