"""The default method: kernel CCA on random partitions, in elimination rounds."""
