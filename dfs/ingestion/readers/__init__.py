"""One reader per format. Each turns a file or a container into a RawTable."""
