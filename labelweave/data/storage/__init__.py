"""The inside of the model file: packing objects, upgrading old formats and checking what is loaded."""
