"""One reader or writer for each file format, simdla's own and those of other tools."""
