"""An R-CNN's training step, over a whole batch at once. The model and its mathematics are MMDetection's.

The stock step loops over images, levels and objects, and waits for the GPU about 160 times, so the GPU mostly idles.
Here objects and boxes are padded to fixed shapes, and the host waits only for NMS and for each stage's sampled RoIs.

Shapes: B images, G objects in the fullest one, A anchors in each, N boxes in each.
"""
