"""Arrays in, arrays out: layers, attention, losses, optimizers and devices."""
