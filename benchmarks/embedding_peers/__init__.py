"""Our trainer, PyKEEN's and AmpliGraph's behind one signature, and the graphs that they are compared on."""
