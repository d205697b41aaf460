"""Makes the benchmark's models. Only this package needs PyTorch and Keras, each in a process of its own."""
