"""Labels, simulated fields, losses, the training loop and evaluation."""
