"""One schema for every dataset, the builders that write it, and the reader."""
