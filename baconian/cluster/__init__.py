"""Work in other processes and on other machines, through Ray. No TensorFlow."""
