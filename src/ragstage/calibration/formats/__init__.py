"""Reading and writing files of labels."""
