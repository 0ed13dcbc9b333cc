"""RCD training: phase 1, phase 2, and the run folder that they fill."""
