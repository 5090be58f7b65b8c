"""Tables in any of their file formats, cut into pieces that a worker reads as one frame each."""
