"""Makes the benchmark's models. Only this package needs PyTorch, and it runs in a process of its own."""
