"""Tables, images, downloads and phantoms, with one module per data set."""
